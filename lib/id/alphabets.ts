// Each is in ASCII order, so text of a fixed width sorts as its number does.
export const DIGITS = '0123456789';
/** Crockford's. */
export const BASE32 = `${DIGITS}ABCDEFGHJKMNPQRSTVWXYZ`;
export const BASE62 = `${DIGITS}ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz`;

/** The value of each character that may be read, by its code. */
export type DigitTable = Int8Array;

/** In each spelling, a character's place is its value. */
export function digitTable(...spellings: string[]): DigitTable {
  const table = new Int8Array(128).fill(-1);
  for (const spelling of spellings) {
    for (const [value, character] of [...spelling].entries()) table[character.charCodeAt(0)] = value;
  }
  return table;
}

/** Negative for a character that is not a digit. */
export function digitAt(text: string, at: number, table: DigitTable): number {
  return table[text.charCodeAt(at)] ?? -1;
}

/** Crockford reads either case, O as 0, and I and L as 1. */
export const CROCKFORD_DIGITS = digitTable(BASE32, BASE32.toLowerCase(), 'OI', 'oi', '0L', '0l');

/** Text that `CROCKFORD_DIGITS` reads, as it is written. */
export function respellCrockford(text: string): string {
  return /[a-zILO]/.test(text) ? text.toUpperCase().replaceAll('O', '0').replace(/[IL]/g, '1') : text;
}
