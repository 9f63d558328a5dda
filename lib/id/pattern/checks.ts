import { damm, luhn, mod97_10, verhoeff } from 'cdigit';

export interface Check {
  readonly length: number;
  /** Reads the digits of a text, and passes over all else. */
  compute(text: string): string;
}

/** 00 and 01 check out as 97 and 98 do, but banks write and accept only 02 to 98. */
const AS_BANKS_WRITE: Record<string, string> = { '00': '97', '01': '98' };

export const CHECK_NAMES = ['luhn', 'mod97-10', 'damm', 'verhoeff'] as const;
export type CheckName = (typeof CHECK_NAMES)[number];

export const CHECKS: Record<CheckName, Check> = {
  luhn: { length: 1, compute: (text) => luhn.compute(text) },
  'mod97-10': {
    length: 2,
    compute(text) {
      const digits = mod97_10.compute(text);
      return AS_BANKS_WRITE[digits] ?? digits;
    },
  },
  damm: { length: 1, compute: (text) => damm.compute(text) },
  verhoeff: { length: 1, compute: (text) => verhoeff.compute(text) },
};
