export interface Encoding {
  /** Every ending of `tailLength` digits, in order of value. */
  readonly tails: readonly string[];
  readonly tailLength: number;
  encode(value: bigint): string;
  /** Gives `undefined` for text that is not in this encoding. */
  decode(text: string): bigint | undefined;
}

function tailsOf(alphabet: string, length: number): string[] {
  return length === 0
    ? ['']
    : tailsOf(alphabet, length - 1).flatMap((head) => [...alphabet].map((d) => head + d));
}

const decimal: Encoding = {
  tails: tailsOf('0123456789', 3),
  tailLength: 3,
  encode: (value) => value.toString(),
  decode: (text) => (/^(?:0|[1-9]\d{0,18})$/.test(text) ? BigInt(text) : undefined),
};

/** The alphabet is in ASCII order and the width is fixed, so text order is number order. */
function fixedWidth(alphabet: string, width: number, ignoreCase: boolean): Encoding {
  const radix = alphabet.length;
  const shape = new RegExp(`^[${alphabet}]{${width}}$`, ignoreCase ? 'i' : '');
  // Each half of the digits fits a number exactly, which saves a bigint step for each digit.
  const lowWidth = Math.floor(width / 2);
  const highWidth = width - lowWidth;
  const half = BigInt(radix ** lowWidth);
  const write = (value: number, length: number): string => {
    let text = '';
    for (let rest = value; text.length < length; rest = Math.floor(rest / radix)) {
      text = alphabet.charAt(rest % radix) + text;
    }
    return text;
  };
  const digitOf = new Uint8Array(128);
  for (const letters of ignoreCase ? [alphabet, alphabet.toLowerCase()] : [alphabet]) {
    for (let digit = 0; digit < radix; digit++) digitOf[letters.charCodeAt(digit)] = digit;
  }
  const read = (text: string, from: number, to: number): bigint => {
    let value = 0;
    for (let at = from; at < to; at++) value = value * radix + digitOf[text.charCodeAt(at)]!;
    return BigInt(value);
  };
  return {
    tails: tailsOf(alphabet, 2),
    tailLength: 2,
    encode: (value) => write(Number(value / half), highWidth) + write(Number(value % half), lowWidth),
    decode: (text) =>
      shape.test(text) ? read(text, 0, highWidth) * half + read(text, highWidth, width) : undefined,
  };
}

export const ENCODINGS = {
  decimal,
  base32: fixedWidth('0123456789ABCDEFGHJKMNPQRSTVWXYZ', 13, true),
  base62: fixedWidth('0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz', 11, false),
};

export type EncodingName = keyof typeof ENCODINGS;
