import { isDeepStrictEqual } from 'node:util';
import { IdGenError, quote } from '../errors.js';
import type { Layout } from '../id/layout.js';
import type { Ledger } from '../ledger/ledger.js';
import { readLayout } from '../options/layout.js';
import { DEFAULT_TAG, NAME_RULE, toName } from '../options/names.js';
import { flag, invalid, read } from '../options/values.js';
import { UNDECLARED } from '../pins/pin.js';
import type { Guarded } from '../pins/safeguards.js';
import { readHosts, type RedisSettings } from '../redis/options.js';
import { readGenerator } from '../strategies/index.js';
import type { Declaration } from '../generators/strategy.js';
import { type IdGenOptions, OPTIONS, type StoreFactory } from './options.js';

/** What IDs look like: all that is needed to read one. */
export interface Declarations {
  layout: Layout;
  /** Left out where undeclared tags are refused. */
  default: Declaration | undefined;
  generators: ReadonlyMap<string, Declaration>;
}

export interface Settings extends Declarations {
  redis: RedisSettings;
  /** In place of Redis. */
  store: StoreFactory | undefined;
  namespace: string;
  retries: number;
  timeoutMs: number;
  maxPendingCalls: number;
  /** Left out for `ledger: 'redis'`. */
  ledger: Ledger | undefined;
  /** Whether any generator counts. */
  counts: boolean;
}

/** Adds a map of tags to generators. A tag may be declared twice, but not in two ways. */
export function declare(into: Map<string, Declaration>, given: unknown, layout: Layout): void {
  if (typeof given !== 'object' || given === null || Symbol.iterator in given) {
    throw invalid('generators', 'must be an object with a generator for each tag');
  }
  for (const [key, value] of Object.entries(given)) {
    const tag = toName(key);
    if (!tag) throw invalid('generators', `has the tag ${quote(key)}. A tag is ${NAME_RULE}`);
    const path = /^[\w-]+$/.test(tag) ? `generators.${tag}` : `generators[${quote(tag)}]`;
    const declaration = readGenerator(value, layout, path);
    if (into.has(tag) && !isDeepStrictEqual(into.get(tag), declaration)) {
      throw invalid(path, 'is declared twice, in different ways. Keep one, or give the other its own tag');
    }
    into.set(tag, declaration);
  }
}

export function checkDeclarations(
  options: { layout?: unknown; default?: unknown; generators?: unknown },
  features: readonly unknown[] = [],
): Declarations {
  const layout = readLayout(options.layout);
  const generators = new Map<string, Declaration>();
  for (const given of [options.generators ?? {}, ...features]) declare(generators, given, layout);
  const refuses = flag.safeParse(options.default).data === false;
  return {
    layout,
    default: refuses ? undefined : readGenerator(options.default ?? {}, layout, 'default'),
    generators,
  };
}

export function declarationOf(declarations: Declarations, tag: string): Declaration {
  const declaration = declarations.generators.get(tag) ?? declarations.default;
  if (declaration) return declaration;
  const message = `The tag ${quote(tag)} is not declared, and the option default is false. Add it to generators.`;
  throw new IdGenError('INVALID_ARGUMENT', message, { tag });
}

/** Each declaration with its tag. The default's comes first, under the tag of a call that gives none. */
export function allDeclared({ default: fallback, generators }: Declarations): [string, Declaration][] {
  return fallback ? [[DEFAULT_TAG, fallback], ...generators] : [...generators];
}

/** What must be remembered of each declaration. */
export function guardedOf({ default: fallback, generators }: Declarations): Map<string, Guarded> {
  const all = fallback ? [...generators, [UNDECLARED, fallback] as const] : [...generators];
  return new Map(
    all.map(([tag, { strategy, settings }]) => [
      tag,
      { setting: strategy.pinned?.(settings), counts: strategy.needs === 'ledger' },
    ]),
  );
}

export function isGapless({ settings }: Declaration): boolean {
  return 'gapless' in settings && settings.gapless === true;
}

/** The options with `store` in place of Redis and the ledger. */
export function withStore(options: IdGenOptions, store: StoreFactory): IdGenOptions {
  return { ...options, store, redis: undefined, ledger: undefined };
}

/** Checks the options once, and fills in the defaults. `features` are the arguments of `forFeature`. */
export function checkOptions(given: unknown, features: readonly unknown[] = []): Settings {
  const options = read(OPTIONS, given ?? {}, '');
  const { namespace, retries, timeoutMs, maxPendingCalls } = options;
  const declarations = checkDeclarations(options, features);
  const all = allDeclared(declarations);

  if (options.store && options.redis !== undefined)
    throw invalid('redis', 'and store are both given. Keep one');
  const ledger = options.ledger ?? options.store?.ledger;
  const durable = ledger === 'redis' ? undefined : ledger;
  // The default that an app gets unasked does not count.
  const asked = options.default === undefined && all.length > 1 ? all.slice(1) : all;
  const needsRedis = !durable && asked.some(([, { strategy }]) => strategy.needs !== 'nothing');
  // An empty value is a variable that was not set, and not a wish to go without Redis.
  if (!options.store && options.redis === undefined && (needsRedis || 'redis' in Object(given))) {
    throw invalid(
      'redis',
      "is missing or empty. Give a URL, or for tests, store: memoryStore() from 'nestjs-idgen/memory'. To go " +
        'without Redis, leave the option out and give a ledger',
    );
  }
  const { store } = options;
  // A test's store takes the place of Redis, and so of the options about it.
  const hosts = store ? { ...options, firstHost: undefined, fallback: undefined } : options;
  const redis = readHosts(hosts, declarations.layout, durable !== undefined);

  const counting = all.find(([, { strategy }]) => strategy.needs === 'ledger');
  if (counting && !ledger) {
    throw invalid(
      'ledger',
      `is missing, and the ${counting[1].strategy.name} ${quote(counting[0])} needs one. ledger: sqlLedger(url) from ` +
        "'nestjs-idgen/sql' never repeats, whatever Redis loses. ledger: 'redis' needs no database, but can repeat " +
        'when Redis loses its state and the next caller does not remember it',
    );
  }
  const gapless = all.find(([, declaration]) => isGapless(declaration));
  if (gapless && !durable?.reserveIn) {
    throw invalid(
      'ledger',
      `cannot join a transaction, which the gapless tag ${quote(gapless[0])} needs. Use sqlLedger or mongoLedger`,
    );
  }
  const counts = counting !== undefined;
  return {
    ...declarations,
    redis,
    store,
    namespace,
    retries,
    timeoutMs,
    maxPendingCalls,
    ledger: durable,
    counts,
  };
}
