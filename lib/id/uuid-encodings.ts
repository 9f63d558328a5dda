import { BASE32, type DigitTable, digitTable } from './alphabets.js';
import { BLOCK_BYTES, readBlock, writeBlock } from './block.js';

/** A way to write any 128 bits. A UUID here is the usual text, in lower case, of whatever version. */
export interface UuidEncoding {
  encode(uuid: string): string;
  /** The same from the 16 bytes, where that is faster. */
  encodeBytes?(bytes: Uint8Array): string;
  /** Gives `undefined` for text that is not in this encoding. */
  decode(text: string): string | undefined;
}

const UUID = /^[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}$/i;
const bytes = Buffer.alloc(BLOCK_BYTES);

function base32(alphabet: string, table: DigitTable): UuidEncoding {
  return {
    encode(uuid) {
      bytes.write(uuid.replaceAll('-', ''), 'hex');
      return writeBlock(bytes, alphabet);
    },
    encodeBytes: (given) => writeBlock(given, alphabet),
    decode(text) {
      if (!readBlock(text, 0, table, bytes)) return undefined;
      const hex = bytes.toString('hex');
      return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
    },
  };
}

const LOWER = BASE32.toLowerCase();

/** Neither specification reads look-alike letters. A ULID may be in either case, and a TypeID only in lower case. */
export const UUID_ENCODINGS: Record<'hex' | 'typeid' | 'ulid', UuidEncoding> = {
  hex: { encode: (uuid) => uuid, decode: (text) => (UUID.test(text) ? text.toLowerCase() : undefined) },
  typeid: base32(LOWER, digitTable(LOWER)),
  ulid: base32(BASE32, digitTable(BASE32, LOWER)),
};

/** `undefined` for bits that are not a UUID of RFC 9562. */
export function versionOf(uuid: string): number | undefined {
  return '89ab'.includes(uuid.charAt(19)) ? parseInt(uuid.charAt(14), 16) : undefined;
}

/** The first 48 bits, which are Unix ms in a version 7 and in a ULID. */
export function timeOf(uuid: string): number {
  return parseInt(uuid.slice(0, 8) + uuid.slice(9, 13), 16);
}
