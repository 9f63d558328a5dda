// The options and the format of the strategies whose IDs are numbers.
import assert from 'node:assert';
import { createSecretKey } from 'node:crypto';
import { z } from 'zod';
import { type Encoding, ENCODINGS } from '../id/encodings.js';
import { Format } from '../id/format.js';
import { MAX_ID } from '../id/layout.js';
import { opaqueEncoding } from '../id/opaque.js';
import type { Id } from '../id/run.js';
import type { IdParts, Scheme } from '../id/scheme.js';
import { fromWords } from '../id/words.js';
import { matching, oneOf, tidied, tidy } from '../options/values.js';
import type { IdFormat } from './format.js';

export const PREFIX_SHAPE = /^[\w.:-]{1,32}$/;
export const PREFIX_RULE = 'up to 32 letters, digits and _ . : -';

const MIN_KEY_LENGTH = 32;
const MAX_KEYS = 16;
const KEY_RULE = `at least ${MIN_KEY_LENGTH} characters. Make one with: openssl rand -base64 32`;

/** No message shows what was given, and a `KeyObject` shows nothing when it is logged. */
export const KEY = z
  .string({
    error: ({ input }) =>
      `${input === undefined ? 'is missing or empty. It ' : ''}must be text of ${KEY_RULE}`,
  })
  .min(MIN_KEY_LENGTH, `is too short. It must have ${KEY_RULE}`)
  .transform((key) => createSecretKey(key, 'utf8'));

/** An older key may be empty, as its variable is between rotations. */
function tidyKeys(keys: readonly (string | undefined)[] | undefined): unknown {
  if (!Array.isArray(keys)) return keys;
  const [current, ...older] = keys.map(tidy);
  return [current, ...older.filter((key) => key !== undefined)];
}

const KEYS = z
  .tuple([KEY], KEY, 'must be an array: the key that writes, and then older ones')
  .refine((keys) => keys.length <= MAX_KEYS, `may have at most ${MAX_KEYS} keys`);

export const NUMBER_OPTIONS = {
  /** Written before each ID, as it is: `'ord_'`. */
  prefix: matching(PREFIX_SHAPE, PREFIX_RULE).default(''),
  encoding: oneOf(['decimal', 'base32', 'base62', 'opaque']).default('decimal'),
  /** The secrets of the encoding `opaque`. The first writes, and all of them read. */
  keys: tidied(z.preprocess(tidyKeys, KEYS.optional())).optional(),
};

export type NumberSettings = z.output<z.ZodObject<typeof NUMBER_OPTIONS>>;

export function checkKeys({ encoding, keys }: NumberSettings, context: z.RefinementCtx): void {
  if (encoding === 'opaque' && !keys) {
    context.addIssue({
      code: 'custom',
      path: ['keys'],
      message: `is missing. Give an array with a key of ${KEY_RULE}`,
    });
  } else if (encoding !== 'opaque' && keys) {
    context.addIssue({
      code: 'custom',
      path: ['encoding'],
      message: "must be 'opaque', or keys would hide nothing",
    });
  }
}

function encodingOf({ encoding, keys }: NumberSettings, tag: string): Encoding {
  if (encoding !== 'opaque') return ENCODINGS[encoding];
  assert(keys, 'checkKeys refuses an opaque encoding with no keys');
  return opaqueEncoding(keys, tag);
}

export function numberFormat(settings: NumberSettings, tag: string, scheme?: Scheme): IdFormat {
  const { prefix, encoding } = settings;
  const maxId = scheme?.maxId ?? MAX_ID;
  const numbers = new Format(prefix, encodingOf(settings, tag), maxId);
  const stored = new Format('', ENCODINGS.decimal, maxId);
  const convert = (id: Id, from: Format, to: Format): string | undefined => {
    const words = from.read(id);
    return words && to.print(fromWords(words));
  };
  const partsOf =
    scheme &&
    ((id: Id): IdParts | undefined => {
      const words = numbers.read(id);
      return words && scheme.decompose(words);
    });
  // Only a key's holder can make opaque text, so that of a table's older rows needs no time in it.
  const isId = encoding !== 'opaque' && partsOf ? partsOf : (id: Id): unknown => numbers.read(id);
  return {
    prefix,
    encoding,
    stored: 'number',
    caseSensitive: encoding === 'base62',
    numbers,
    scheme,
    partsOf,
    formatter: () => numbers,
    normalize: (id) => (isId(id) ? numbers.respell(id) : undefined),
    // These two take any number, so that a table's older rows can be loaded.
    encode: (number) => convert(number, stored, numbers),
    decode: (text) => convert(text, numbers, stored),
  };
}
