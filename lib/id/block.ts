// 128 bits as 26 characters of base32: two zero bits, and then the bytes from the first. ULID and TypeID write
// their bits so, and opaque IDs do too.
import { digitAt, type DigitTable } from './alphabets.js';

export const BLOCK_BYTES = 16;
const BLOCK_LENGTH = 26;

const codes = new Array<number>(BLOCK_LENGTH).fill(0);

export function writeBlock(bytes: Uint8Array, alphabet: string): string {
  let [bits, held, length] = [0, 2, 0];
  for (let at = 0; at < BLOCK_BYTES; at++) {
    bits = (bits << 8) | (bytes[at] ?? 0);
    for (held += 8; held >= 5; held -= 5) codes[length++] = alphabet.charCodeAt((bits >>> (held - 5)) & 31);
  }
  return String.fromCharCode(...codes);
}

/** Reads the text from `from` to its end into `bytes`, and says whether it is a block. */
export function readBlock(text: string, from: number, table: DigitTable, bytes: Uint8Array): boolean {
  if (text.length - from !== BLOCK_LENGTH || digitAt(text, from, table) > 7) return false;
  let [bits, held, length] = [0, -2, 0];
  for (let at = from; at < text.length; at++) {
    const digit = digitAt(text, at, table);
    if (digit < 0) return false;
    bits = (bits << 5) | digit;
    held += 5;
    if (held >= 8) bytes[length++] = bits >>> (held -= 8);
  }
  return true;
}
