import { IdGenError, quote } from '../../errors.js';

/** A call's named values. */
export type Values = Readonly<Record<string, string | number | bigint>>;

export const MAX_VALUE_LENGTH = 128;
/** Control characters, line breaks, and halves of a character, which a database would store as one and the same. */
export const UNPRINTABLE_CLASSES = '\\p{Cc}\\p{Cs}\\p{Zl}\\p{Zp}';
const UNPRINTABLE = new RegExp(`[${UNPRINTABLE_CLASSES}]`, 'u');

function refuse(problem: string, argument = 'values'): IdGenError {
  return new IdGenError('INVALID_ARGUMENT', `${problem}.`, { argument });
}

export function checkScope(scope: string, isShown: boolean): void {
  if (isShown && !scope) throw refuse("This tag's pattern shows {scope}. Call next(tag, { scope })", 'scope');
  if (UNPRINTABLE.test(scope)) throw refuse(`scope must be printable text, not ${quote(scope)}`, 'scope');
}

/** Refuses values that the pattern does not have. */
export function checkNames(values: unknown, names: readonly string[]): void {
  if (typeof values !== 'object' || values === null)
    throw refuse(`values must be an object, not ${quote(values)}`);
  for (const name in values) {
    if (names.includes(name)) continue;
    throw refuse(`values has ${quote(name)}, and this tag's pattern has ${names.join(', ') || 'no values'}`);
  }
}

/** The text of a value of a fixed width. */
export function readDigits(values: Values | undefined, name: string, width: number): string {
  const text = readValue(values, name, undefined);
  if (/^\d+$/.test(text) && text.length <= width) return text.padStart(width, '0');
  throw refuse(`values.${name} must be a whole number of up to ${width} digits, not ${quote(text)}`);
}

/** The text of one value. `separator` is the character that it must not hold, if there is one. */
export function readValue(values: Values | undefined, name: string, separator: string | undefined): string {
  const value: unknown = values?.[name];
  if (value === undefined)
    throw refuse(`This tag's pattern shows {${name}}. Call next(tag, { values: { ${name} } })`);
  const isWhole = typeof value === 'bigint' || Number.isSafeInteger(value);
  const text = typeof value === 'string' ? value.trim().normalize() : isWhole ? String(value) : '';
  if (!text || text.length > MAX_VALUE_LENGTH || UNPRINTABLE.test(text)) {
    throw refuse(
      `values.${name} must be printable text of 1 to ${MAX_VALUE_LENGTH} characters, or a whole number, not ${quote(value)}`,
    );
  }
  if (separator && text.includes(separator)) {
    throw refuse(
      `values.${name} is ${quote(text)}, and must not hold ${quote(separator)}: the pattern separates it from the ` +
        'next part with that, so another call could print the same text. Change the value, or the separator',
    );
  }
  return text;
}
