import type { Cluster, ClusterNode, ClusterOptions, Redis, RedisOptions } from 'ioredis';
import type { Ledger } from '../ledger/ledger.js';
import type { StoreFactory } from '../store/store.js';
import type { EncodingName } from '../id/encodings.js';
import type { LayoutName } from '../id/layout.js';

/** A whole number, which may be written as text, as it comes from the environment. */
type Whole = number | string;

/** One Redis: a URL, ioredis options (also for Sentinel and TLS), Cluster nodes, or the app's own client. */
export type RedisHost =
  | string
  | (Omit<RedisOptions, 'port' | 'db'> & { port?: Whole; db?: Whole })
  | ({ cluster: ClusterNode[] } & ClusterOptions)
  | Redis
  | Cluster;

/** What is left out is as in the default layout. At most 63 bits in all. */
export interface CustomLayout {
  epoch?: Date | number | string;
  timeBits?: Whole;
  shardBits?: Whole;
  sequenceBits?: Whole;
  /** The `redis` list can have 2^hostBits entries. Default: 2. */
  hostBits?: Whole;
  /** Low bits that the caller chooses. They are taken from the shard, and then the sequence, unless those are given. */
  partitionBits?: Whole;
}

interface Formatted {
  /** Written before each ID, as it is: `'ord_'`. */
  prefix?: string;
  encoding?: EncodingName;
}

interface Counted {
  /** The first number. Default: 1. */
  start?: Whole | bigint;
  /** Default: 1. */
  step?: Whole;
}

export type GeneratorOptions =
  | ({ strategy?: 'ordered' } & Formatted)
  | ({ strategy: 'snowflake'; maxBorrowMs?: Whole } & Formatted)
  | ({ strategy: 'timestamp'; digits?: 17 | 19 | '17' | '19'; utcOffset?: string } & Formatted)
  | ({ strategy: 'counter' | 'segment' } & Counted & Formatted)
  | ({ strategy: 'serial'; pattern: string; timeZone?: string } & Counted)
  | { strategy: 'uuid'; version?: 4 | 7 | '4' | '7'; prefix?: string };

/** See docs/options.md. */
export interface IdGenOptions {
  /** One Redis, or a list of independent ones. A host's position in the list is part of its IDs. */
  redis?: RedisHost | RedisHost[];
  /** In place of `redis`: `memoryStore()` from `nestjs-idgen/memory`. */
  store?: StoreFactory;
  /** IDs are unique within a namespace. Default: `'idgen'`. */
  namespace?: string;
  layout?: LayoutName | CustomLayout;
  /** Connections to each host. Default: 1. */
  pool?: { size?: Whole };
  /** Tries after the first. Default: 5. */
  retries?: Whole;
  /** For the whole call, retries included. Default: 5000. */
  timeoutMs?: Whole;
  /** Calls that may wait at once. Default: 100000. */
  maxPendingCalls?: Whole;
  balance?: 'failover' | 'round-robin';
  /** For a Redis that does not let scripts call INFO. The name says what is given up. */
  allowRepeatsAfterFailover?: boolean | string;
  /** Where `counter`, `segment` and `serial` remember their numbers. */
  ledger?: Ledger | 'redis';
  /** Serves every tag that is not listed. Default: `{ strategy: 'ordered' }`. */
  default?: GeneratorOptions;
  generators?: Record<string, GeneratorOptions>;
}
