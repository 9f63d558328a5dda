/** A number from 0 to 2^63 - 1, as `high * 2^32 + low`. Reading an ID into these is much faster than into a bigint. */
export interface Words {
  readonly high: number;
  readonly low: number;
}

export const WORD = 2 ** 32;

const scratch = new DataView(new ArrayBuffer(8));

export function toWords(value: bigint): Words {
  scratch.setBigUint64(0, value);
  return { high: scratch.getUint32(0), low: scratch.getUint32(4) };
}

export function fromWords({ high, low }: Words): bigint {
  scratch.setUint32(0, high);
  scratch.setUint32(4, low);
  return scratch.getBigUint64(0);
}

/**
 * `head * scale + tail`, for a head below 2^36, and a scale and a tail below 2^31. A negative part is one that could
 * not be read.
 */
export function wordsOf(head: number, scale: number, tail: number): Words | undefined {
  if (head < 0 || tail < 0) return undefined;
  const low = (Math.imul(head, scale) + tail) >>> 0;
  // The sum is rounded, but by far less than one word, and the exact low word takes that error out.
  return { high: Math.round((head * scale + tail - low) / WORD), low };
}
