import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { quote } from '../errors.js';
import type { Ledger } from '../ledger/ledger.js';
import type { StoreFactory } from '../store/store.js';
import type { Layout } from '../id/layout.js';
import type { RedisSettings } from '../store/redis/target.js';
import { type GeneratorSettings, isCounted, readGenerator } from '../strategies/index.js';
import { readLayout } from '../options/layout.js';
import { DEFAULT_TAG, NAME_RULE, toName } from '../options/names.js';
import { readTargets } from '../store/redis/options.js';
import { fields, flag, invalid, mustBe, oneOf, read, tidied, whole } from '../options/values.js';

/** What IDs look like: all that is needed to read one. */
export interface Declarations {
  layout: Layout;
  default: GeneratorSettings;
  generators: ReadonlyMap<string, GeneratorSettings>;
}

export interface Settings extends Declarations {
  store: RedisSettings | StoreFactory;
  namespace: string;
  retries: number;
  timeoutMs: number;
  maxPendingCalls: number;
  /** Left out where no generator counts, and for `ledger: 'redis'`. */
  ledger: Ledger | undefined;
}

const anything = tidied(z.unknown()).optional();
const has = (method: string) => (value: unknown) => typeof Object(value)[method] === 'function';
const isNamespace = (value: unknown): boolean => typeof value === 'string' && /^[\w.:-]{1,64}$/.test(value);

export const OPTIONS = fields({
  redis: anything,
  store: tidied(
    z.custom<StoreFactory>(has('connect'), "must be memoryStore() from 'nestjs-idgen/memory'").optional(),
  ),
  namespace: tidied(z.custom<string>(isNamespace, mustBe('up to 64 letters, digits and _ . : -')).optional()),
  layout: anything,
  pool: tidied(fields({ size: whole(1, 64) }).optional()),
  retries: whole(0, 1000),
  timeoutMs: whole(10, 3_600_000),
  maxPendingCalls: whole(1, 10_000_000),
  balance: oneOf(['failover', 'round-robin']),
  allowRepeatsAfterFailover: flag,
  // A database URL in this place must not reach a message.
  ledger: tidied(
    z
      .custom<Ledger | 'redis'>(
        (value) => value === 'redis' || has('reserve')(value),
        "must be sqlLedger(url) from 'nestjs-idgen/sql', a Ledger of your own, or 'redis'",
      )
      .optional(),
  ),
  default: anything,
  generators: anything,
});

/** Adds a map of tags to generators. A tag may be declared twice, but not in two ways. */
export function declare(into: Map<string, GeneratorSettings>, given: unknown, layout: Layout): void {
  if (typeof given !== 'object' || given === null || Symbol.iterator in given) {
    throw invalid('generators', 'must be an object with a generator for each tag');
  }
  for (const [key, value] of Object.entries(given)) {
    const tag = toName(key);
    if (!tag) throw invalid('generators', `has the tag ${quote(key)}. A tag is ${NAME_RULE}`);
    const path = /^[\w-]+$/.test(tag) ? `generators.${tag}` : `generators[${quote(tag)}]`;
    const settings = readGenerator(value, layout, path);
    if (into.has(tag) && !isDeepStrictEqual(into.get(tag), settings)) {
      throw invalid(path, 'is declared twice, in different ways. Keep one, or give the other its own tag');
    }
    into.set(tag, settings);
  }
}

export function checkDeclarations(
  options: { layout?: unknown; default?: unknown; generators?: unknown },
  features: readonly unknown[] = [],
): Declarations {
  const layout = readLayout(options.layout);
  const generators = new Map<string, GeneratorSettings>();
  for (const given of [options.generators ?? {}, ...features]) declare(generators, given, layout);
  return { layout, default: readGenerator(options.default ?? {}, layout, 'default'), generators };
}

/** Lowering a tag's offset would bring its digits round again. */
function pinsOf(all: [string, GeneratorSettings][]): Record<string, string> {
  const offsets = all.flatMap(([tag, settings]) =>
    settings.strategy === 'timestamp' ? [[`utcOffset:${tag}`, `${settings.offsetMs / 60_000} min`]] : [],
  );
  return Object.fromEntries(offsets) as Record<string, string>;
}

/** Checks the options once, and fills in the defaults. `features` are the arguments of `forFeature`. */
export function checkOptions(given: unknown, features: readonly unknown[] = []): Settings {
  const options = read(OPTIONS, given ?? {}, '');
  const { namespace = 'idgen', retries = 5, timeoutMs = 5000, maxPendingCalls = 100_000 } = options;
  const declarations = checkDeclarations(options, features);
  const all: [string, GeneratorSettings][] = [
    [DEFAULT_TAG, declarations.default],
    ...declarations.generators,
  ];

  if (options.store && options.redis !== undefined)
    throw invalid('redis', 'and store are both given. Keep one');
  if (!options.store && options.redis === undefined) {
    throw invalid(
      'redis',
      "is missing or empty. Give a URL, or for tests, store: memoryStore() from 'nestjs-idgen/memory'",
    );
  }
  const store = options.store ?? {
    targets: readTargets(options.redis),
    poolSize: options.pool?.size ?? 1,
    roundRobin: options.balance === 'round-robin',
    skipInfo: options.allowRepeatsAfterFailover ?? false,
    pins: pinsOf(all),
  };
  const hosts = 2 ** declarations.layout.hostBits;
  if ('targets' in store && store.targets.length > hosts) {
    throw invalid(
      'redis',
      `lists ${store.targets.length} hosts, and the layout has room for ${hosts}. Raise its hostBits`,
    );
  }

  const ledger = options.ledger ?? options.store?.ledger;
  const counting = all.find(([, settings]) => isCounted(settings));
  if (counting && !ledger) {
    throw invalid(
      'ledger',
      `is missing, and the ${counting[1].strategy} ${quote(counting[0])} needs one. ledger: sqlLedger(url) from ` +
        "'nestjs-idgen/sql' never repeats, whatever Redis loses. ledger: 'redis' needs no database, but can repeat " +
        'when Redis loses its state and the next caller does not remember it',
    );
  }
  const durable = counting && ledger !== 'redis' ? ledger : undefined;
  return { ...declarations, store, namespace, retries, timeoutMs, maxPendingCalls, ledger: durable };
}
