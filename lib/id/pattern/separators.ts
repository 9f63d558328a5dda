import { quote } from '../../errors.js';
import { CHECKS } from './checks.js';
import { PatternError } from './error.js';
import type { Piece } from './pieces.js';

/**
 * A text can be printed by only one counter and number if it can be split into its pieces in only one way. So one
 * stretch of the pattern is *free* to hold anything, and every other piece of varying length ends at a separator, on
 * the side of that stretch. Reading inwards from both ends then finds each piece, and the free stretch is what is left.
 *
 * In `{scope}-{branch}/{seq}` the scope is free. From the right, the number ends at `/` and the branch at `-`. So a
 * branch must not hold `-`: scope `A` with branch `B-C` would print what scope `A-B` with branch `C` does.
 */
export interface Separators {
  /** The first and the last piece of the free stretch. */
  readonly free: readonly [from: number, to: number];
  /** By the place of each value outside it: the character that it must not hold. */
  readonly banned: ReadonlyMap<number, string>;
}

const isPart = (piece: Piece, token: string): boolean => piece.kind === 'date' && piece.part.token === token;
const varies = (piece: Piece): boolean =>
  ['seq', 'scope', 'value'].includes(piece.kind) || isPart(piece, 'M');
const nameOf = (piece: Piece): string =>
  `{${'name' in piece ? piece.name : piece.kind === 'date' ? piece.part.token : piece.kind}}`;

/** Whether a piece of a fixed length can print the character, which is no digit. */
function mayPrint(piece: Piece, character: string): boolean {
  return isPart(piece, 'MMM')
    ? /[a-z]/i.test(character)
    : piece.kind === 'check' && piece.check === CHECKS.mod11 && character === '-';
}

/** The scope. Without one, the first values: they pick no counter, so they need not be told from each other. */
function freeStretch(pieces: readonly Piece[]): [number, number] {
  const find = (kind: Piece['kind']): number => pieces.findIndex((piece) => piece.kind === kind);
  if (find('scope') >= 0) return [find('scope'), find('scope')];
  const from = find('value');
  if (from < 0) return [find('seq'), find('seq')];
  const end = pieces.findIndex(({ kind }, at) => at > from && kind !== 'value' && kind !== 'text');
  return [from, pieces.findLastIndex(({ kind }, at) => kind === 'value' && (end < 0 || at < end))];
}

/** The nearest character in the direction `step` that is not a digit. */
function separatorOf(pieces: readonly Piece[], piece: Piece, at: number, step: 1 | -1): string {
  const passed: Piece[] = [];
  for (const next of step > 0 ? pieces.slice(at + 1) : pieces.slice(0, at).reverse()) {
    const found = next.kind === 'text' ? next.text.match(/\D/gu)?.at(step > 0 ? 0 : -1) : undefined;
    const printer = found && passed.find((other) => mayPrint(other, found));
    if (printer)
      throw new PatternError(
        'pattern',
        `needs another separator than ${quote(found)} beside ${nameOf(printer)}, which can print that too`,
      );
    if (found) return found;
    passed.push(next);
    if (!varies(next)) continue;
    const [left, right] = (step > 0 ? [piece, next] : [next, piece]).map(nameOf);
    throw new PatternError(
      'pattern',
      `needs a separator such as "-" between ${left} and ${right}, or A1 and 1 would print what A and 11 do`,
    );
  }
  return '';
}

export function separatorsOf(pieces: readonly Piece[]): Separators {
  const [from, to] = freeStretch(pieces);
  const banned = new Map<number, string>();
  for (const [at, piece] of pieces.entries()) {
    if (!varies(piece) || (at >= from && at <= to)) continue;
    const separator = separatorOf(pieces, piece, at, at < from ? 1 : -1);
    if (piece.kind === 'value') banned.set(at, separator);
  }
  return { free: [from, to], banned };
}
