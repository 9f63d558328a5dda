import { createCipheriv, createDecipheriv, createHmac, type KeyObject } from 'node:crypto';
import { BASE32, CROCKFORD_DIGITS, respellCrockford } from './alphabets.js';
import { BLOCK_BYTES, readBlock, writeBlock } from './block.js';
import type { Encoding } from './encodings.js';

/** With the tag after it, this is what each tag's own key is derived from. Issued IDs depend on it. */
const PURPOSE = 'nestjs-idgen opaque 1:';
/** Only ever one block is encrypted, so the mode has nothing to chain. */
const CIPHER = 'aes-256-ecb';

/**
 * The number and 64 zero bits, as one AES block under the tag's own key. Text that was not made with that key
 * decrypts to bits that are not all zero. The first key writes, and all of them read.
 * docs/guides/public-ids.md describes the format for other languages.
 */
export function opaqueEncoding(
  [current, ...older]: readonly [KeyObject, ...KeyObject[]],
  tag: string,
): Encoding {
  const derive = (key: KeyObject): Buffer =>
    createHmac('sha256', key)
      .update(PURPOSE + tag)
      .digest();
  // Kept open: to make one takes longer than to use it.
  const cipher = createCipheriv(CIPHER, derive(current), null).setAutoPadding(false);
  const deciphers = [current, ...older].map((key) =>
    createDecipheriv(CIPHER, derive(key), null).setAutoPadding(false),
  );
  const [plain, sealed] = [Buffer.alloc(BLOCK_BYTES), Buffer.alloc(BLOCK_BYTES)];
  const plainView = new DataView(plain.buffer, plain.byteOffset);
  return {
    tails: [],
    tailLength: 0,
    encode(value) {
      plainView.setBigUint64(0, value);
      return writeBlock(cipher.update(plain), BASE32);
    },
    decode(text, from) {
      if (!readBlock(text, from, CROCKFORD_DIGITS, sealed)) return undefined;
      for (const decipher of deciphers) {
        const block = decipher.update(sealed);
        if ((block.readInt32BE(8) | block.readInt32BE(12)) !== 0) continue;
        return { high: block.readUInt32BE(0), low: block.readUInt32BE(4) };
      }
      return undefined;
    },
    respell: respellCrockford,
  };
}
