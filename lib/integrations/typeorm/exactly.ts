import type { ValueTransformer } from 'typeorm';
import { IdGenError } from '../../errors.js';
import type { GeneratedField } from '../../entities/generated-id.decorator.js';

const CONVERT = { string: String, bigint: BigInt, number: Number };

/**
 * Loads an ID as its field is typed. Drivers give a BIGINT as a string, a bigint or a rounded number, and
 * TypeORM takes an entity whose key differs in type from the loaded one for a new entity.
 */
export function exactly({ as, label }: GeneratedField): ValueTransformer {
  return {
    to: (value: unknown) => (typeof value === 'bigint' ? String(value) : value),
    from(stored: string | number | bigint | null | undefined) {
      if (stored === null || stored === undefined) return stored;
      const value = CONVERT[as](stored);
      if (isRounded(stored) || isRounded(value)) {
        throw new IdGenError(
          'UNSAFE_NUMBER',
          `${label} would be rounded as it loads. Use a string or bigint field, and a text column where the driver reads integers as numbers.`,
          { field: label },
        );
      }
      return value;
    },
  };
}

function isRounded(value: unknown): boolean {
  return typeof value === 'number' && !Number.isSafeInteger(value);
}
