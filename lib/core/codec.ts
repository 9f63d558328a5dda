import { validate, version as versionOf } from 'uuid';
import { IdGenError, quote } from '../errors.js';
import { dateScheme } from '../id/date-scheme.js';
import { ENCODINGS } from '../id/encodings.js';
import { Format } from '../id/format.js';
import { type Layout, MAX_ID } from '../id/layout.js';
import { parsePattern } from '../id/pattern.js';
import type { Id } from '../id/run.js';
import { bitScheme, type Scheme } from '../id/scheme.js';
import type { GeneratorSettings } from '../strategies/index.js';

/** What one generator's IDs look like. */
export interface Codec {
  readonly settings: GeneratorSettings;
  /** For IDs that are numbers. */
  readonly format?: Format;
  /** For numbers that hold a time. */
  readonly scheme?: Scheme;
  /** The ID as the generator would write it, or `undefined` if it would not. */
  normalize(id: Id): string | undefined;
}

function schemeOf(settings: GeneratorSettings, layout: Layout): Scheme | undefined {
  if (settings.strategy === 'timestamp') return dateScheme(layout, settings.digits, settings.offsetMs);
  return settings.strategy === 'ordered' || settings.strategy === 'snowflake' ? bitScheme(layout) : undefined;
}

export function codecOf(settings: GeneratorSettings, layout: Layout): Codec {
  if (settings.strategy === 'serial') {
    const { shape } = parsePattern(settings.pattern);
    return { settings, normalize: (id) => (typeof id === 'string' && shape.test(id) ? id : undefined) };
  }
  const { prefix } = settings;
  if (settings.strategy === 'uuid') {
    const normalize = (id: Id): string | undefined => {
      const uuid = typeof id === 'string' && id.startsWith(prefix) ? id.slice(prefix.length) : '';
      // Either version is let in, so that a tag can change between them.
      return validate(uuid) && [4, 7].includes(versionOf(uuid)) ? prefix + uuid.toLowerCase() : undefined;
    };
    return { settings, normalize };
  }
  const scheme = schemeOf(settings, layout);
  const format = new Format(prefix, ENCODINGS[settings.encoding], scheme?.maxId ?? MAX_ID);
  const normalize = (id: Id): string | undefined => {
    const value = format.parse(id);
    return value === undefined || (scheme && !scheme.decompose(value)) ? undefined : format.print(value);
  };
  return { settings, format, scheme, normalize };
}

export function notAnId(id: unknown, { settings }: Codec): IdGenError {
  const prefix =
    'prefix' in settings && settings.prefix ? `, after the prefix ${quote(settings.prefix)}` : '';
  const shape = 'encoding' in settings ? `a ${settings.encoding} number` : 'text';
  const advice =
    typeof id === 'number' && Number.isInteger(id) && id > 0
      ? 'A number above 2^53 has lost digits already: keep IDs as strings or bigints.'
      : `Expected ${shape} from the strategy ${settings.strategy}${prefix}.`;
  return new IdGenError('INVALID_ID', `${quote(id)} is not an ID. ${advice}`);
}
