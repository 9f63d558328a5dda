// The options and the format of the strategies whose IDs are numbers.
import type { z } from 'zod';
import { type EncodingName, ENCODINGS } from '../id/encodings.js';
import { Format } from '../id/format.js';
import { MAX_ID } from '../id/layout.js';
import type { Scheme } from '../id/scheme.js';
import { matching, oneOf } from '../options/values.js';
import type { IdFormat } from './strategy.js';

export const PREFIX = matching(/^[\w.:-]{1,32}$/, 'up to 32 letters, digits and _ . : -').default('');

export const NUMBER_OPTIONS = {
  /** Written before each ID, as it is: `'ord_'`. */
  prefix: PREFIX,
  encoding: oneOf(Object.keys(ENCODINGS) as EncodingName[]).default('decimal'),
};

export type NumberSettings = z.output<z.ZodObject<typeof NUMBER_OPTIONS>>;

export function numberFormat({ prefix, encoding }: NumberSettings, scheme?: Scheme): IdFormat {
  const numbers = new Format(prefix, ENCODINGS[encoding], scheme?.maxId ?? MAX_ID);
  return {
    prefix,
    encoding,
    stored: 'number',
    caseSensitive: encoding === 'base62',
    numbers,
    scheme,
    formatter: () => numbers,
    normalize(id) {
      const value = numbers.parse(id);
      return value === undefined || (scheme && !scheme.decompose(value)) ? undefined : numbers.print(value);
    },
  };
}
