import { quote } from '../../errors.js';
import { NEW_YEAR } from './calendar.js';
import { type Check, CHECK_NAMES, type CheckName, CHECKS } from './checks.js';
import { type DatePart, dateParts, type Reset } from './dates.js';
import { PatternError } from './error.js';

/** The options of a `serial` that say what it prints. */
export interface PatternOptions {
  readonly pattern: string;
  /** `MM-dd` */
  readonly fiscalYearStart?: string;
  readonly reset?: Reset;
  /** The names of the values that each call gives. With `'any'`, every unknown name is one. */
  readonly values?: readonly string[] | 'any';
  /** Whether the pattern need not show them all. */
  readonly mayOmitValues?: boolean;
  readonly maxLength?: number;
  readonly check?: CheckName;
}

export type Piece =
  | { kind: 'text'; text: string }
  | { kind: 'date'; part: DatePart }
  | { kind: 'seq'; width: number }
  | { kind: 'scope' }
  | { kind: 'value'; name: string }
  /** A value of a fixed width. */
  | { kind: 'digits'; name: string; width: number }
  | { kind: 'check'; check: Check };

const TOKENS = dateParts().map(({ token }) => token);
const DATE_TOKENS = new RegExp(`${TOKENS.join('|')}|[-/._: ]`, 'g');
const RESERVED = ['seq', 'scope', 'check'];

function dateTokensOf(name: string): string[] | undefined {
  const tokens = name.match(DATE_TOKENS);
  return tokens?.join('') === name ? tokens : undefined;
}

const isName = (name: string): boolean =>
  /^[a-z]\w*$/i.test(name) && !RESERVED.includes(name) && !dateTokensOf(name);

function read(part: string, { fiscalYearStart, values = [], check, mayOmitValues }: PatternOptions): Piece[] {
  if (!part.startsWith('{') || !part.endsWith('}')) {
    if (/[{}]/.test(part)) throw new PatternError('pattern', 'has a brace without its partner');
    return part ? [{ kind: 'text', text: part }] : [];
  }
  const name = part.slice(1, -1).trim();
  const seq = /^seq(?:\s*:\s*0?([1-9]|1\d))?$/.exec(name);
  if (seq) return [{ kind: 'seq', width: Number(seq[1] ?? 1) }];
  if (name === 'scope') return [{ kind: 'scope' }];
  const [, valueName = '', width] = /^(\w+)(?:\s*:\s*0?([1-9]|[12]\d))?$/.exec(name) ?? [];
  if (values === 'any' ? isName(valueName) : values.includes(valueName))
    return [width ? { kind: 'digits', name: valueName, width: Number(width) } : { kind: 'value', name }];
  if (name === 'check') {
    if (check) return [{ kind: 'check', check: CHECKS[check] }];
    throw new PatternError('check', `is missing, and the pattern has {check}. Use ${CHECK_NAMES.join(', ')}`);
  }
  const tokens = dateTokensOf(name);
  if (!tokens) {
    const others = mayOmitValues
      ? [values]
          .flat()
          .map((name) => `{${name}}, `)
          .join('')
      : '{scope}, a name that is listed in values, ';
    const help = `Use {seq}, {seq:6}, {check}, ${others}and dates made of ${TOKENS.join(', ')}`;
    throw new PatternError('pattern', `has the unknown part ${quote(part)}. ${help}`);
  }
  if (!fiscalYearStart && name.includes('FY')) {
    throw new PatternError(
      'fiscalYearStart',
      `is missing, and the pattern has ${part}. Give a day such as "04-01" or "${NEW_YEAR}"`,
    );
  }
  const parts = dateParts(fiscalYearStart);
  return tokens.map((text) => {
    const date = parts.find(({ token }) => token === text);
    return date ? { kind: 'date', part: date } : { kind: 'text', text };
  });
}

/** Splits a pattern, and checks that it and the other options name the same things. */
export function piecesOf(options: PatternOptions): Piece[] {
  const { pattern, check } = options;
  const values = options.values === 'any' ? [] : (options.values ?? []);
  for (const name of values) {
    if (!isName(name)) {
      throw new PatternError(
        'values',
        `has ${quote(name)}. A name is a word that is not a part of patterns already`,
      );
    }
  }
  const pieces = pattern.split(/(\{[^{}]*\})/).flatMap((part) => read(part, options));
  const count = (kind: Piece['kind']): number => pieces.filter((piece) => piece.kind === kind).length;
  if (count('seq') !== 1) throw new PatternError('pattern', 'must have {seq} exactly once');
  if (count('scope') > 1) throw new PatternError('pattern', 'may have {scope} only once');
  if (check && count('check') !== 1)
    throw new PatternError('pattern', 'must have {check} exactly once, as check is set');
  const unused = values.find((name) => !pieces.some((piece) => 'name' in piece && piece.name === name));
  if (check === 'iso11649' && !/^RF\{\s*check\s*\}/.test(pattern))
    throw new PatternError('pattern', 'must begin with RF{check}, as an ISO 11649 reference does');
  if (unused && !options.mayOmitValues)
    throw new PatternError('values', `has ${quote(unused)}, and the pattern has no {${unused}}`);
  return pieces;
}
