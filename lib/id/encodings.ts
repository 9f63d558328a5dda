import {
  BASE32,
  BASE62,
  CROCKFORD_DIGITS,
  digitAt,
  DIGITS,
  type DigitTable,
  digitTable,
  respellCrockford,
} from './alphabets.js';
import { type Words, wordsOf } from './words.js';

/** A way to write a number of up to 63 bits. */
export interface Encoding {
  /** Every ending of `tailLength` digits, in order of value. None, if neighbours share no digits. */
  readonly tails: readonly string[];
  readonly tailLength: number;
  encode(value: bigint): string;
  /** Reads the text from `from` to its end. Gives `undefined` for text that is not in this encoding. */
  decode(text: string, from: number): Words | undefined;
  /** For an encoding that reads more spellings than it writes: the written one. */
  respell?(text: string): string;
}

function tailsOf(alphabet: string, length: number): string[] {
  return length === 0
    ? ['']
    : tailsOf(alphabet, length - 1).flatMap((head) => [...alphabet].map((d) => head + d));
}

const ZERO = DIGITS.charCodeAt(0);

/** Negative if a character is not a digit. It needs no table, which makes `parseId` a tenth faster. */
function readDecimal(text: string, from: number, to: number): number {
  let value = 0;
  for (let at = from; at < to; at++) {
    const digit = text.charCodeAt(at) - ZERO;
    if (digit < 0 || digit > 9) return -1;
    value = value * 10 + digit;
  }
  return value;
}

const decimal: Encoding = {
  tails: tailsOf(DIGITS, 3),
  tailLength: 3,
  encode: (value) => value.toString(),
  decode(text, from) {
    const length = text.length - from;
    if (length < 1 || length > 19 || (length > 1 && text.charCodeAt(from) === ZERO)) return undefined;
    const cut = Math.max(from, text.length - 9);
    return wordsOf(readDecimal(text, from, cut), 1e9, readDecimal(text, cut, text.length));
  },
};

function fixedWidth(alphabet: string, width: number, table: DigitTable): Encoding {
  const radix = alphabet.length;
  // Each half of the digits fits a number exactly, which saves a bigint step for each digit.
  const lowWidth = Math.floor(width / 2);
  const scale = radix ** lowWidth;
  const half = BigInt(scale);
  const write = (value: number, length: number): string => {
    let text = '';
    for (let rest = value; text.length < length; rest = Math.floor(rest / radix)) {
      text = alphabet.charAt(rest % radix) + text;
    }
    return text;
  };
  const read = (text: string, from: number, to: number): number => {
    let value = 0;
    for (let at = from; at < to; at++) {
      const digit = digitAt(text, at, table);
      if (digit < 0) return -1;
      value = value * radix + digit;
    }
    return value;
  };
  return {
    tails: tailsOf(alphabet, 2),
    tailLength: 2,
    encode: (value) => write(Number(value / half), width - lowWidth) + write(Number(value % half), lowWidth),
    decode(text, from) {
      if (text.length - from !== width) return undefined;
      const cut = text.length - lowWidth;
      return wordsOf(read(text, from, cut), scale, read(text, cut, text.length));
    },
  };
}

/** The encodings that need no key. */
export const ENCODINGS = {
  decimal,
  base32: { ...fixedWidth(BASE32, 13, CROCKFORD_DIGITS), respell: respellCrockford },
  base62: fixedWidth(BASE62, 11, digitTable(BASE62)),
} satisfies Record<string, Encoding>;
