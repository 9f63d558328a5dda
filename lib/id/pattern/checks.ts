import { damm, luhn, mod97_10, verhoeff } from 'cdigit';

export interface Check {
  readonly length: number;
  /** Reads the digits of a text, and passes over all else. ISO 11649 reads its letters too. */
  compute(text: string): string;
  /** For a payment reference of a set length: what is wrong with a text that lacks only its check digits. */
  problemOf?(text: string): string | undefined;
}

/** 00 and 01 check out as 97 and 98 do, but banks write and accept only 02 to 98. */
const AS_BANKS_WRITE: Record<string, string> = { '00': '97', '01': '98' };
const SWISS_CARRIES = [0, 9, 4, 6, 8, 2, 7, 1, 3, 5];

const digitsOf = (text: string): string => text.replace(/\D/g, '');
/** What follows `RF`, without spaces. */
const creditorReference = (text: string): string => text.slice(2).replaceAll(' ', '');

function mod97(text: string): string {
  const digits = mod97_10.compute(text);
  return AS_BANKS_WRITE[digits] ?? digits;
}

/** What the weighted sum lacks to a multiple of `modulus`. The weights start at the last digit, and repeat. */
function weighted(text: string, weights: readonly number[], modulus: number): number {
  const digits = [...digitsOf(text)].reverse();
  const sum = digits.reduce((sum, digit, at) => sum + Number(digit) * (weights[at % weights.length] ?? 0), 0);
  return (modulus - (sum % modulus)) % modulus;
}

function needsDigits(name: string, min: number, max = min): Check['problemOf'] {
  const rule = `A ${name} reference has ${min === max ? min : `${min} to ${max}`} digits besides the check`;
  return (text) => (digitsOf(text).length < min || digitsOf(text).length > max ? rule : undefined);
}

export const CHECKS = {
  luhn: { length: 1, compute: (text) => luhn.compute(text) },
  'mod97-10': { length: 2, compute: mod97 },
  damm: { length: 1, compute: (text) => damm.compute(text) },
  verhoeff: { length: 1, compute: (text) => verhoeff.compute(text) },
  iso11649: {
    length: 2,
    // `RF` moves to the end, and a letter counts as its number, from A = 10.
    compute: (text) =>
      mod97(`${creditorReference(text)}RF`.replace(/[a-z]/gi, (letter) => String(parseInt(letter, 36)))),
    problemOf: (text) =>
      /^[a-z\d]{1,21}$/i.test(creditorReference(text))
        ? undefined
        : 'An ISO 11649 reference has up to 21 letters and digits after its check',
  },
  belgian: {
    length: 2,
    compute: (text) => String(BigInt(digitsOf(text)) % 97n || 97n).padStart(2, '0'),
    problemOf: needsDigits('Belgian', 10),
  },
  finnish: {
    length: 1,
    compute: (text) => String(weighted(text, [7, 3, 1], 10)),
    problemOf: needsDigits('Finnish', 3, 19),
  },
  swiss: {
    length: 1,
    compute(text) {
      const carry = [...digitsOf(text)].reduce(
        (carry, digit) => SWISS_CARRIES[(carry + Number(digit)) % 10] ?? 0,
        0,
      );
      return String((10 - carry) % 10);
    },
    problemOf: needsDigits('Swiss', 26),
  },
  // As in a Norwegian KID, which writes 10 as a hyphen.
  mod11: { length: 1, compute: (text) => '0123456789-'.charAt(weighted(text, [2, 3, 4, 5, 6, 7], 11)) },
} satisfies Record<string, Check>;

export type CheckName = keyof typeof CHECKS;
export const CHECK_NAMES = Object.keys(CHECKS) as CheckName[];
