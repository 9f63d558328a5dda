import { quote } from '../errors.js';
import type { Formatter } from './run.js';

const DAY_MS = 86_400_000;

/** From the coarsest. A period is the local time as `yyyyMMddHHmm`, cut off at the `end` of its finest unit. */
const UNITS = [
  { token: 'yyyy', field: 'year', end: 4, longestMs: 366 * DAY_MS },
  { token: 'MM', field: 'month', end: 6, longestMs: 31 * DAY_MS },
  { token: 'dd', field: 'day', end: 8, longestMs: DAY_MS },
  { token: 'HH', field: 'hour', end: 10, longestMs: 3_600_000 },
  { token: 'mm', field: 'minute', end: 12, longestMs: 60_000 },
] as const;

export type Unit = (typeof UNITS)[number];

type Piece =
  | { kind: 'text'; text: string }
  | { kind: 'date'; unit: Unit; length: number }
  | { kind: 'seq'; width: number }
  | { kind: 'scope' };

export interface Pattern {
  /** The finest date part, with which the count restarts. */
  readonly unit: Unit | undefined;
  readonly showsScope: boolean;
  /** Matches the shape of what the pattern prints. */
  readonly shape: RegExp;
  formatter(scope: string): Formatter;
}

const DATE_TOKENS = /yyyy|yy|MM|dd|HH|mm|[-/._: ]/g;
const HELP = 'Use {seq}, {seq:6}, {scope}, and dates made of yyyy, yy, MM, dd, HH and mm';

function piecesOf(part: string): Piece[] {
  if (!part.startsWith('{') || !part.endsWith('}')) {
    if (/[{}]/.test(part)) throw new SyntaxError('has a brace without its partner');
    return [{ kind: 'text', text: part }];
  }
  const name = part.slice(1, -1).trim();
  const seq = /^seq(?:\s*:\s*([1-9]|1\d))?$/.exec(name);
  if (seq) return [{ kind: 'seq', width: Number(seq[1] ?? 1) }];
  if (name === 'scope') return [{ kind: 'scope' }];
  const tokens = name.match(DATE_TOKENS);
  if (tokens?.join('') !== name) throw new SyntaxError(`has the unknown part ${quote(part)}. ${HELP}`);
  return tokens.map((text) => {
    const unit = UNITS.find(({ token }) => token.startsWith(text));
    return unit ? { kind: 'date', unit, length: text.length } : { kind: 'text', text };
  });
}

/** Refuses what could print one text for two numbers, and returns the finest unit. */
function check(pieces: Piece[]): Unit | undefined {
  const placesOf = (kind: Piece['kind']): number[] =>
    pieces.flatMap((p, at) => (p.kind === kind ? [at] : []));
  const [seqs, scopes] = [placesOf('seq'), placesOf('scope')];
  if (seqs.length !== 1) throw new SyntaxError('must have {seq} exactly once');
  if (scopes.length > 1) throw new SyntaxError('may have {scope} only once');
  const between = pieces.slice(Math.min(...seqs, ...scopes), Math.max(...seqs, ...scopes));
  if (scopes.length === 1 && !between.some((piece) => piece.kind === 'text' && /\D/.test(piece.text))) {
    throw new SyntaxError('needs a separator between {scope} and {seq}, or scope A1 could repeat scope A');
  }
  const shown = UNITS.filter((unit) => pieces.some((piece) => piece.kind === 'date' && piece.unit === unit));
  const missing = UNITS.find((unit, at) => at < shown.length && shown[at] !== unit);
  if (missing) {
    throw new SyntaxError(
      `shows ${shown.at(-1)?.token} without ${missing.token}, so its numbers would come again`,
    );
  }
  return shown.at(-1);
}

function shapeOf(piece: Piece): string {
  if (piece.kind === 'text') return piece.text.replace(/[\\^$.*+?()[\]|]/g, '\\$&');
  if (piece.kind === 'date') return `\\d{${piece.length}}`;
  if (piece.kind === 'scope') return '.{1,128}';
  return `(?:\\d{${piece.width}}|[1-9]\\d{${Math.min(piece.width, 18)},18})`;
}

function print(pieces: Piece[], period: string, scope: string): string {
  let text = '';
  for (const piece of pieces) {
    if (piece.kind === 'date') text += period.slice(piece.unit.end - piece.length, piece.unit.end);
    else text += piece.kind === 'text' ? piece.text : scope;
  }
  return text;
}

/** Throws a `SyntaxError` whose message goes on from "the pattern". */
export function parsePattern(source: string): Pattern {
  const pieces = source.split(/(\{[^{}]*\})/).flatMap(piecesOf);
  const unit = check(pieces);
  const at = pieces.findIndex(({ kind }) => kind === 'seq');
  const [before, after] = [pieces.slice(0, at), pieces.slice(at + 1)];
  const { width } = pieces[at] as { width: number };
  return {
    unit,
    showsScope: pieces.some(({ kind }) => kind === 'scope'),
    shape: new RegExp(`^${pieces.map(shapeOf).join('')}$`, 's'),
    formatter(scope) {
      let period: string | undefined;
      let [head, tail] = ['', ''];
      return {
        format(run, index) {
          if (run.localTime !== period) {
            period = run.localTime;
            [head, tail] = [print(before, period, scope), print(after, period, scope)];
          }
          return head + run.at(index).toString().padStart(width, '0') + tail;
        },
      };
    },
  };
}

/** Makes the function from Unix ms to period. Throws a `RangeError` for an unknown zone. */
export function calendar(unit: Unit, timeZone: string): (timeMs: number) => string {
  const two = '2-digit';
  const fields = { year: 'numeric', month: two, day: two, hour: two, minute: two, hourCycle: 'h23' } as const;
  const format = new Intl.DateTimeFormat('en-US', { ...fields, timeZone });
  return (timeMs) => {
    const parts = format.formatToParts(timeMs);
    const values = UNITS.map(({ field }) => parts.find(({ type }) => type === field)?.value);
    return values.join('').slice(0, unit.end);
  };
}
