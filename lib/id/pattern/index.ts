import type { Formatter } from '../run.js';
import { NEW_YEAR, type Unit } from './calendar.js';
import { checkMinutes, resetUnit } from './dates.js';
import { PatternFormatter } from './formatter.js';
import { ALL_YEARS, SHORT_YEARS, type Years } from './local-time.js';
import { matcherOf } from './matcher.js';
import { type PatternOptions, type Piece, piecesOf } from './pieces.js';
import { separatorsOf } from './separators.js';
import type { Form } from './shape.js';
import { checkNames, checkScope, readValue, type Values } from './values.js';

export type { Unit } from './calendar.js';
export { CHECK_NAMES } from './checks.js';
export { type Reset, RESETS } from './dates.js';
export { PatternError } from './error.js';
export { isTimeZone, type LocalTime, localTime, readDate, type Years, zoneProblem } from './local-time.js';
export type { PatternOptions } from './pieces.js';
export { counterForm, type Form, mayOverlap } from './shape.js';
export type { Values } from './values.js';

export interface Pattern extends Form {
  /** The unit with which the count restarts. A pattern that has one also shows the date. */
  readonly reset: Unit | undefined;
  readonly showsDate: boolean;
  readonly showsScope: boolean;
  /** Those that a call's `date` may lie in. */
  readonly years: Years;
  /** Whether a text has the form of what the pattern prints, with the right check digits. */
  matches(text: string): boolean;
  /** Prints the date from each run's `localTime`. Throws `INVALID_ARGUMENT` for a scope or values that do not fit. */
  formatter(call: { readonly scope?: string; readonly values?: Values }): Formatter;
}

function formOf(piece: Piece): Form {
  switch (piece.kind) {
    case 'text':
      return { shape: piece.text, space: piece.text };
    case 'date':
      return { shape: `{d${piece.part.length}}`, space: `{${piece.part.token}}` };
    case 'check':
      return { shape: `{d${piece.check.length}}`, space: `{check${piece.check.length}}` };
    case 'seq':
      return { shape: `{n${piece.width}}`, space: '{seq}' };
    case 'scope':
    case 'value':
      return { shape: '{t}', space: `{${piece.kind}}` };
  }
}

/** Throws a `PatternError` for a pattern that is malformed, or could print one text twice. */
export function parsePattern(options: PatternOptions): Pattern {
  const { fiscalYearStart, values: names = [] } = options;
  const pieces = piecesOf(options);
  const separators = separatorsOf(pieces);
  const dates = pieces.flatMap((piece) => (piece.kind === 'date' ? [piece.part] : []));
  const reset = resetUnit(dates, options.reset, fiscalYearStart);
  checkMinutes(dates);
  const showsScope = pieces.some(({ kind }) => kind === 'scope');
  const forms = pieces.map(formOf);
  const isFiscal = [reset, ...dates].some((part) => part && /^[FQ]/.test(part.token));
  const counting = reset ? `{reset ${reset.token}${isFiscal ? ` ${fiscalYearStart ?? NEW_YEAR}` : ''}}` : '';
  return {
    reset,
    showsDate: dates.length > 0,
    showsScope,
    years: dates.some(({ length }) => length === 4) ? ALL_YEARS : SHORT_YEARS,
    shape: forms.map(({ shape }) => shape).join(''),
    space: forms.map(({ space }) => space).join('') + counting,
    matches: matcherOf(pieces, separators),
    formatter({ scope = '', values }) {
      checkScope(scope, showsScope);
      if (values !== undefined) checkNames(values, names);
      const given = pieces.map((piece, at) =>
        piece.kind === 'value' ? readValue(values, piece.name, separators.banned.get(at)) : scope.normalize(),
      );
      return new PatternFormatter(pieces, given);
    },
  };
}
