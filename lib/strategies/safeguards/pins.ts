// Settings that could repeat a tag's IDs if they changed, and the text in which they are stored.
import { z } from 'zod';
import { IdGenError, quote } from '../../errors.js';
import { type Form, mayOverlap } from '../../id/pattern/index.js';

/** What a strategy pins of a declaration. */
export interface Pinned extends Form {
  readonly option: 'utcOffset' | 'pattern' | 'prefix';
  /** The setting, for messages. */
  readonly value: string;
}

/** Says that apps have served a tag with a setting. The tag of the option `default` is `''`. */
export interface Pin extends Pinned {
  readonly tag: string;
  /** When it was first pinned. Of two pins that clash, the older stands. */
  readonly sinceMs: number;
}

const STORED = z.object({
  format: z.literal(1),
  pins: z.array(
    z.object({
      tag: z.string(),
      option: z.enum(['utcOffset', 'pattern', 'prefix']),
      value: z.string(),
      shape: z.string(),
      space: z.string(),
      sinceMs: z.number(),
    }),
  ),
});

export function offsetPinned(minutes: string): Pinned {
  return { option: 'utcOffset', value: minutes, shape: '', space: minutes };
}

export function printPins(pins: readonly Pin[]): string {
  return JSON.stringify({ format: 1, pins });
}

export function parsePins(text: string): Pin[] {
  try {
    return text ? STORED.parse(JSON.parse(text)).pins : [];
  } catch {
    const message = `The stored settings of this namespace are damaged, or from a later release: ${quote(text)}.`;
    throw new IdGenError('STATE_MISMATCH', `${message} Upgrade this app.`);
  }
}

export function isSamePin(a: Pinned & { tag: string }, b: Pin): boolean {
  return a.tag === b.tag && a.space === b.space && a.shape === b.shape;
}

/** Each pin once, with its earliest time, the oldest first. */
export function mergePins(...lists: (readonly Pin[])[]): Pin[] {
  const merged = new Map<string, Pin>();
  for (const pin of lists.flat().sort((a, b) => a.sinceMs - b.sinceMs)) {
    const key = JSON.stringify([pin.tag, pin.space, pin.shape]);
    if (!merged.has(key)) merged.set(key, pin);
  }
  return [...merged.values()];
}

/** Whether the two settings can give one ID. */
export function clash(a: Pinned, b: Pinned): boolean {
  if (a.space === b.space) return false;
  return a.option === 'utcOffset' || b.option === 'utcOffset'
    ? a.option === b.option
    : mayOverlap(a.shape, b.shape);
}

export function clashError(tag: string, own: Pinned, older: Pin, wayBack: string): IdGenError {
  const subject = tag ? `The tag ${quote(tag)}` : 'The option default';
  const past = older.tag === tag ? 'has had' : 'may have been served by the option default, with';
  // Nothing shows which timestamp tags the default has served, so any other tag would be refused too.
  const elsewhere = older.tag ? 'a new tag' : 'another namespace';
  const advice =
    own.option === 'utcOffset'
      ? `Keep the old offset, or use the new one in ${elsewhere}.`
      : 'Begin the new one with text that the old one never prints. To keep the same text, stop the apps, and go on ' +
        'under a new tag that you raise above the numbers in use: idgen raise.';
  return new IdGenError(
    'STATE_MISMATCH',
    `${subject} ${past} the ${older.option} ${quote(older.value)}, and this app has the ${own.option} ` +
      `${quote(own.value)}. That could repeat IDs. ${advice} ${wayBack}`.trim(),
    { tag, option: own.option },
  );
}
