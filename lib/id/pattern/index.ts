import { type Formatter, Run } from '../run.js';
import { NEW_YEAR, type Unit } from './calendar.js';
import { CHECKS } from './checks.js';
import { checkMinutes, resetUnit } from './dates.js';
import { PatternFormatter } from './formatter.js';
import { ALL_YEARS, SHORT_YEARS, type Years } from './local-time.js';
import { type PatternOptions, type Piece, piecesOf } from './pieces.js';
import { PatternReader, type Shown } from './reader.js';
import { separatorsOf } from './separators.js';
import type { Form } from './shape.js';
import { checkNames, checkScope, readDigits, readValue, type Values } from './values.js';

export type { Unit } from './calendar.js';
export { CHECK_NAMES, type CheckName } from './checks.js';
export { type Reset, RESETS } from './dates.js';
export { PatternError } from './error.js';
export { isTimeZone, type LocalTime, localTime, readDate, type Years, zoneProblem } from './local-time.js';
export type { PatternOptions } from './pieces.js';
export type { Shown } from './reader.js';
export { counterForm, type Form, mayOverlap } from './shape.js';
export type { Values } from './values.js';

/** The text that a call puts into a pattern. */
interface Given {
  readonly scope?: string;
  readonly values?: Values;
}

export interface Pattern extends Form {
  /** The unit with which the count restarts. A pattern that has one also shows the date. */
  readonly reset: Unit | undefined;
  readonly showsDate: boolean;
  readonly showsScope: boolean;
  /** Whether it shows a scope or a value whose length varies. */
  readonly hasGivenText: boolean;
  /** Whether `maxLength` or a payment reference bounds its text. */
  readonly hasLimit: boolean;
  /** Those that a call's `date` may lie in. */
  readonly years: Years;
  /** Whether a text has the form of what the pattern prints, with the right check digits. */
  matches(text: string): boolean;
  /** Prints the date from each run's `localTime`. Throws `INVALID_ARGUMENT` for a scope or values that do not fit. */
  formatter(call: Given): Formatter;
  /** Why the run's first number passes a limit, as the end of a sentence about the pattern. With no call, for the shortest text. */
  problemOf(run: Run, call?: Given): string | undefined;
  read(text: string): Shown | undefined;
  /** The reverse of `read`, with no limit. A value that is not known is printed as `?`. */
  print(shown: Shown): string;
}

function formOf(piece: Piece): Form {
  switch (piece.kind) {
    case 'text':
      return { shape: piece.text, space: piece.text };
    case 'date':
      return {
        shape: { M: '{m1}', MMM: '{a3}' }[piece.part.token] ?? `{d${piece.part.length}}`,
        space: `{${piece.part.token}}`,
      };
    case 'check':
      return {
        shape: `{${piece.check === CHECKS.mod11 ? 'k' : 'd'}${piece.check.length}}`,
        space: `{check${piece.check.length}}`,
      };
    case 'seq':
      return { shape: `{n${piece.width}}`, space: '{seq}' };
    case 'digits':
      return { shape: `{d${piece.width}}`, space: `{value${piece.width}}` };
    case 'scope':
    case 'value':
      return { shape: '{t}', space: `{${piece.kind}}` };
  }
}

/** Throws a `PatternError` for a pattern that is malformed, or could print one text twice. */
export function parsePattern(options: PatternOptions): Pattern {
  const { fiscalYearStart, maxLength } = options;
  const names = options.values === 'any' ? [] : (options.values ?? []);
  const pieces = piecesOf(options);
  const separators = separatorsOf(pieces);
  const dates = pieces.flatMap((piece) => (piece.kind === 'date' ? [piece.part] : []));
  const reset = resetUnit(dates, options.reset, fiscalYearStart);
  checkMinutes(dates);
  const showsScope = pieces.some(({ kind }) => kind === 'scope');
  const forms = pieces.map(formOf);
  const isFiscal = [reset, ...dates].some((part) => part && /^[FQ]/.test(part.token));
  const counting = reset ? `{reset ${reset.token}${isFiscal ? ` ${fiscalYearStart ?? NEW_YEAR}` : ''}}` : '';
  const years = dates.some(({ length }) => length === 4) ? ALL_YEARS : SHORT_YEARS;
  const hasGivenText = pieces.some(({ kind }) => kind === 'scope' || kind === 'value');
  // Most patterns are never read back.
  let reader: PatternReader | undefined;
  const readerOf = (): PatternReader =>
    (reader ??= new PatternReader(pieces, separators, years, fiscalYearStart));
  // Where no call adds text, all share one formatter, and so the text around the number.
  const isShared = !showsScope && !pieces.some((piece) => 'name' in piece);
  const shared = isShared ? new PatternFormatter(pieces, [], maxLength) : undefined;
  const formatter = ({ scope = '', values }: Given): PatternFormatter => {
    checkScope(scope, showsScope);
    if (values !== undefined) checkNames(values, names);
    if (shared) return shared;
    const textOf = (piece: Piece, at: number): string => {
      if (piece.kind === 'value') return readValue(values, piece.name, separators.banned.get(at));
      if (piece.kind === 'digits') return readDigits(values, piece.name, piece.width);
      return piece.kind === 'scope' ? scope.normalize() : '';
    };
    return new PatternFormatter(pieces, pieces.map(textOf), maxLength);
  };
  return {
    reset,
    showsDate: dates.length > 0,
    showsScope,
    hasGivenText,
    hasLimit:
      maxLength !== undefined || pieces.some((piece) => piece.kind === 'check' && piece.check.problemOf),
    years,
    shape: forms.map(({ shape }) => shape).join(''),
    space: forms.map(({ space }) => space).join('') + counting,
    matches: (text) => readerOf().split(text) !== undefined,
    read: (text) => readerOf().read(text),
    formatter,
    problemOf(run, call) {
      // A call's text can give a reference the digits that it lacks.
      const shortest = pieces.map((piece) => (piece.kind === 'digits' ? '0'.repeat(piece.width) : '0'));
      const printer = call ? formatter(call) : new PatternFormatter(pieces, shortest, maxLength);
      const text = printer.print(run, 0);
      return call || !hasGivenText || text.length > (maxLength ?? Infinity)
        ? printer.problemOf(text)
        : undefined;
    },
    print({ sequence, localTime, scope = '', values }) {
      const given = pieces.map((piece) => ('name' in piece ? (values[piece.name] ?? '?') : scope));
      return new PatternFormatter(pieces, given).print(new Run(sequence, 1, 1, localTime), 0);
    },
  };
}
