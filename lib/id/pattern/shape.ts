import { BASE32, BASE62, DIGITS } from '../alphabets.js';

/**
 * A *shape* describes all that a tag can print. Shapes are stored and compared at a later deploy, so what they mean
 * must never change. A shape is literal text, which never holds a brace, and these parts:
 *
 *   {d4}   four digits
 *   {n4}   a number of up to 19 digits, padded with zeros to four
 *   {c13}  thirteen characters of Crockford's base32
 *   {a11}  eleven letters and digits
 *   {k1}   a digit or a hyphen
 *   {m1}   a month's number, with no padding
 *   {t}    any text; so is a part that only a later version knows
 */

/** The characters that one position can hold; any one character; or any run of characters, which may be empty. */
type Position = string | typeof ONE | typeof RUN;

const [ONE, RUN] = [1, 2] as const;
const MAX_DIGITS = 19;
const ALPHABETS: Record<string, string> = { d: DIGITS, c: BASE32, a: BASE62, k: `${DIGITS}-` };

const times = (count: number, position: Position): Position[] => new Array<Position>(count).fill(position);

/** Each way in which a part can be written. Only a number or a month has several: one for each length. */
function waysOf(part: string): Position[][] {
  if (!part.startsWith('{')) return [[...part]];
  const [, kind = '', digits] = /^\{([a-z])(\d{1,3})\}$/.exec(part) ?? [];
  const [count, alphabet] = [Number(digits), ALPHABETS[kind]];
  if (alphabet) return [times(count, alphabet)];
  if (kind === 'm') return [[DIGITS.slice(1)], ['1', '012']];
  if (kind !== 'n') return [[ONE, RUN]];
  const ways = [times(count, DIGITS)];
  for (let rest = count; rest < MAX_DIGITS; rest++) ways.push([DIGITS.slice(1), ...times(rest, DIGITS)]);
  return ways;
}

function rowsOf(shape: string): Position[][] {
  return shape
    .split(/(\{[^{}]*\})/)
    .reduce<Position[][]>(
      (rows, part) => waysOf(part).flatMap((way) => rows.map((row) => [...row, ...way])),
      [[]],
    );
}

function shareCharacter(a: Position, b: Position): boolean {
  return typeof a !== 'string' || typeof b !== 'string' || [...a].some((character) => b.includes(character));
}

/** Walks both rows at once, over every pair of positions that one text can reach. */
function meet(a: readonly Position[], b: readonly Position[]): boolean {
  const seen = new Set<number>();
  const walk = (i: number, j: number): boolean => {
    const pair = i * (b.length + 1) + j;
    if (seen.has(pair)) return false;
    seen.add(pair);
    const [x, y] = [a[i], b[j]];
    if (x === RUN || y === RUN)
      return (x !== undefined && walk(i + 1, j)) || (y !== undefined && walk(i, j + 1));
    if (x === undefined || y === undefined) return x === y;
    return shareCharacter(x, y) && walk(i + 1, j + 1);
  };
  return walk(0, 0);
}

/** Whether some text has both shapes. */
export function mayOverlap(a: string, b: string): boolean {
  const others = rowsOf(b);
  return rowsOf(a).some((row) => others.some((other) => meet(row, other)));
}

/** What must be remembered of a tag's text, to tell whether a later deploy could print it again. */
export interface Form {
  readonly shape: string;
  /** Two forms with the same space print the same text only for the same counter and number. */
  readonly space: string;
}

const ENCODED_SHAPES = { decimal: '{n1}', base32: '{c13}', base62: '{a11}', opaque: '{c26}' };

/** The form of a counter. In decimal, its space is that of the pattern `prefix{seq}`. */
export function counterForm(prefix: string, encoding: keyof typeof ENCODED_SHAPES): Form {
  return {
    shape: prefix + ENCODED_SHAPES[encoding],
    space: `${prefix}{${encoding === 'decimal' ? 'seq' : encoding}}`,
  };
}
