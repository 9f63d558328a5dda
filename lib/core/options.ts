import { z } from 'zod';
import type { Layout, LayoutName } from '../id/layout.js';
import type { Ledger } from '../ledger/ledger.js';
import type { CustomLayout } from '../options/layout.js';
import { fields, flag, oneOf, tidied, whole } from '../options/values.js';
import type { RedisHost } from '../redis/options.js';
import type { Clock } from '../plumbing/clock.js';
import type { Monitor } from '../plumbing/monitor.js';
import type { SharedTime } from '../plumbing/shared-clock.js';
import type { Server } from '../redis/scripts.js';
import type { Fields } from '../redis/servers.js';
import type { Host } from '../timed/hosts.js';
import type { GeneratorOptions } from '../strategies/index.js';

/** What stands in for Redis in one app. With no `host`, the ledger serves timed IDs. */
export interface Store {
  readonly clock: Clock;
  readonly host?: Host;
  readonly time?: SharedTime;
  readonly fields?: Fields;
  readonly servers?: readonly Server[];
}

/** What `memoryStore()` returns. */
export interface StoreFactory {
  readonly ledger: Ledger;
  /** @internal */
  connect(app: { namespace: string; layout: Layout; monitor: Monitor }): Store;
}

const hasMethod = (value: unknown, method: string): boolean => typeof Object(value)[method] === 'function';

/** An option that has a reader of its own, because its checks depend on other options. */
const readLater = <Type>(): z.ZodOptional<z.ZodType<unknown, Type>> => tidied(z.custom<Type>()).optional();

// These messages do not repeat the value: a URL with its password is easily put in the wrong place.
const store = z.custom<StoreFactory>(
  (value) => hasMethod(value, 'connect') && hasMethod(Object(value).ledger, 'reserve'),
  "must be memoryStore() from 'nestjs-idgen/memory'. A Redis URL or client goes in the option redis",
);
const ledger = z
  .custom<Ledger | 'redis'>(
    (value) => value === 'redis' || hasMethod(value, 'reserve'),
    "must be sqlLedger(url) from 'nestjs-idgen/sql', mongoLedger(db) from 'nestjs-idgen/mongo', a Ledger of your own, or 'redis'",
  )
  .refine(
    (value) => !hasMethod(value, 'reserve') || hasMethod(value, 'list'),
    'has no method list, with which remembered settings are read. docs/ledger.md shows how to write one',
  );
const namespace = z
  .string('must be text')
  .regex(/^[\w.:-]{1,64}$/, 'must be up to 64 letters, digits and _ . : -');

export const OPTIONS = fields({
  /** One Redis, or a list of independent ones. It may be left out where there is a ledger. */
  redis: readLater<RedisHost | RedisHost[]>(),
  /** The host number of the first entry of `redis`, which is part of its IDs. The others follow, and wrap round. */
  firstHost: whole(0, 255),
  /** Serves from the ledger while no Redis is up. */
  fallback: oneOf(['ledger']),
  /** In place of `redis`: `memoryStore()` from `nestjs-idgen/memory`. */
  store: tidied(store.optional()).optional(),
  /** IDs are unique within a namespace. */
  namespace: tidied(namespace.optional()).default('idgen'),
  layout: readLater<LayoutName | CustomLayout>(),
  /** Connections to each host. */
  pool: tidied(fields({ size: whole(1, 64).default(1) }).optional()).default({ size: 1 }),
  /** Tries after the first. */
  retries: whole(0, 1000).default(5),
  /** For the whole call, retries included. */
  timeoutMs: whole(10, 3_600_000).default(5000),
  /** Calls that may wait at once. */
  maxPendingCalls: whole(1, 10_000_000).default(100_000),
  balance: oneOf(['failover', 'round-robin']).default('failover'),
  /** For a Redis that does not let scripts call INFO. The name says what is given up. */
  allowRepeatsAfterFailover: flag.default(false),
  /** Where `counter`, `segment` and `serial` remember their numbers. */
  ledger: tidied(ledger.optional()).optional(),
  /** Serves every tag that is not listed: `ordered`, unless set. `false` refuses those tags. */
  default: readLater<GeneratorOptions | false>(),
  generators: readLater<Record<string, GeneratorOptions>>(),
});

/** See docs/options.md. */
// An interface, so that an app's compiler shows and emits it by this name.
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface IdGenOptions extends z.input<typeof OPTIONS> {}
