import type { Piece } from './pieces.js';
import type { Separators } from './separators.js';
import { MAX_VALUE_LENGTH, UNPRINTABLE_CLASSES } from './values.js';

const escape = (text: string): string => text.replace(/[\\^$.*+?()[\]|]/g, '\\$&');

const printable = (banned = ''): string => `[^${UNPRINTABLE_CLASSES}${escape(banned)}]`;

function sourceOf(piece: Piece, banned: string | undefined): string {
  switch (piece.kind) {
    case 'text':
      return escape(piece.text);
    case 'date':
      return `\\d{${piece.part.length}}`;
    case 'check':
      return `(\\d{${piece.check.length}})`;
    case 'seq':
      return `(?:\\d{${piece.width}}|[1-9]\\d{${Math.min(piece.width, 18)},18})`;
    case 'scope':
    case 'value':
      return `${printable(banned)}{1,${MAX_VALUE_LENGTH}}`;
  }
}

/** Makes the test of whether a text has the pattern's form, and the right check digits. */
export function matcherOf(
  pieces: readonly Piece[],
  { free: [from, to], banned }: Separators,
): (text: string) => boolean {
  const sources = pieces.map((piece, at) => sourceOf(piece, banned.get(at)));
  // Matching the values of a free stretch one by one would take exponential time.
  const length = to - from + 1;
  if (length > 1) sources.splice(from, length, `${printable()}{${length},${length * MAX_VALUE_LENGTH}}`);
  const form = new RegExp(`^${sources.join('')}$`, 'du');
  const check = pieces.find((piece) => piece.kind === 'check')?.check;
  if (!check) return (text) => form.test(text);
  return (text) => {
    const [start, end] = form.exec(text)?.indices?.[1] ?? [];
    return (
      start !== undefined && text.slice(start, end) === check.compute(text.slice(0, start) + text.slice(end))
    );
  };
}
