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

/** Negative if a character is not a digit. */
function readDigits(text: string, from: number, to: number, table: DigitTable, radix: number): number {
  let [value, signs] = [0, 0];
  for (let at = from; at < to; at++) {
    const digit = digitAt(text, at, table);
    signs |= digit;
    value = value * radix + digit;
  }
  return signs < 0 ? -1 : value;
}

/** Reads the last `tailWidth` digits and those before them apart, as each part fits a number exactly. */
function reader(table: DigitTable, radix: number, tailWidth: number): Encoding['decode'] {
  const scale = radix ** tailWidth;
  return (text, from) => {
    const cut = Math.max(from, text.length - tailWidth);
    const head = readDigits(text, from, cut, table, radix);
    const tail = readDigits(text, cut, text.length, table, radix);
    return head < 0 || tail < 0 ? undefined : wordsOf(head, scale, tail);
  };
}

const readDecimal = reader(digitTable(DIGITS), 10, 9);

const decimal: Encoding = {
  tails: tailsOf(DIGITS, 3),
  tailLength: 3,
  encode: (value) => value.toString(),
  decode(text, from) {
    const length = text.length - from;
    return length === 1 || (length > 1 && length <= 19 && text[from] !== '0')
      ? readDecimal(text, from)
      : undefined;
  },
};

function fixedWidth(alphabet: string, width: number, table: DigitTable): Encoding {
  const radix = alphabet.length;
  // Each half of the digits fits a number exactly, which saves a bigint step for each digit.
  const lowWidth = Math.floor(width / 2);
  const half = BigInt(radix ** lowWidth);
  const write = (value: number, length: number): string => {
    let text = '';
    for (let rest = value; text.length < length; rest = Math.floor(rest / radix)) {
      text = alphabet.charAt(rest % radix) + text;
    }
    return text;
  };
  const read = reader(table, radix, lowWidth);
  return {
    tails: tailsOf(alphabet, 2),
    tailLength: 2,
    encode: (value) => write(Number(value / half), width - lowWidth) + write(Number(value % half), lowWidth),
    decode: (text, from) => (text.length - from === width ? read(text, from) : undefined),
  };
}

/** The encodings that need no key. */
export const ENCODINGS = {
  decimal,
  base32: { ...fixedWidth(BASE32, 13, CROCKFORD_DIGITS), respell: respellCrockford },
  base62: fixedWidth(BASE62, 11, digitTable(BASE62)),
} satisfies Record<string, Encoding>;
