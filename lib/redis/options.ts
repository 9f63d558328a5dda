import type { Cluster, ClusterNode, ClusterOptions, Redis, RedisOptions } from 'ioredis';
import { z } from 'zod';
import { lastHostOf, type Layout } from '../id/layout.js';
import { invalid, read, tidied, tidy, whole } from '../options/values.js';

export type RedisClient = Redis | Cluster;

/** Gives the current password, for each new connection. */
export type PasswordSource = () => string | Promise<string>;

/** How to reach one Redis, checked. */
export type RedisTarget =
  | { kind: 'url'; url: string }
  | { kind: 'options'; options: RedisOptions; password?: PasswordSource }
  | { kind: 'cluster'; nodes: ClusterNode[]; options: ClusterOptions; password?: PasswordSource }
  | { kind: 'client'; client: RedisClient };

/** One entry of the `redis` option. */
export interface RedisEntry {
  host: number;
  target: RedisTarget;
}

export interface RedisSettings {
  entries: RedisEntry[];
  poolSize: number;
  roundRobin: boolean;
  /** Goes without INFO. */
  skipInfo: boolean;
  /** The ledger serves while no host is up. */
  fallback: boolean;
}

/** ioredis's options. Numbers may be text, and the password a function that gives the current one. */
type HostOptions = Omit<RedisOptions, 'port' | 'db' | 'password'> & {
  port?: number | string;
  db?: number | string;
  password?: string | PasswordSource;
};

/** One Redis: a URL, ioredis options (also for Sentinel and TLS), Cluster nodes, or the app's own client. */
export type RedisHost =
  | string
  | HostOptions
  | ({ cluster: ClusterNode[]; redisOptions?: HostOptions } & Omit<ClusterOptions, 'redisOptions'>)
  | Redis
  | Cluster;

// No message here repeats a value: in a malformed URL, the password can be anywhere.
const URL_ADVICE =
  'Write one URL such as redis://user:password@host:6379/0 or rediss://..., with any of / ? # % in the password percent-encoded';

const text = tidied(z.string('must be text').optional());
// A password may begin or end with a space, so only one that is all spaces counts as empty.
const secret = z.preprocess((value) => tidy(value) && value, z.string('must be text').optional());
const host = tidied(
  z.string('is missing').regex(/^[^/@\s]+$/, 'must be a host name. Give a URL in place of the object'),
);
const node = z.looseObject({ host, port: whole(1, 65_535) }, 'must be { host, port }');

const SHARED = {
  username: text,
  password: z
    .union(
      [secret, z.custom<PasswordSource>((value) => typeof value === 'function')],
      'must be text or a function',
    )
    .optional(),
  connectTimeout: whole(0, 3_600_000),
  commandTimeout: whole(1, 3_600_000),
};

const OPTIONS = z.looseObject({
  ...SHARED,
  host: tidied(host.optional()),
  path: text,
  port: whole(1, 65_535),
  db: whole(0, 2 ** 31),
  name: text,
  sentinels: z.array(node, 'must be a list of { host, port }').min(1, 'is empty').optional(),
  sentinelUsername: text,
  sentinelPassword: secret,
});

function defined<T extends object>(options: T): T {
  return Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined)) as T;
}

/** ioredis takes only text, so a password function is kept beside its options. */
function splitPassword({ password, ...rest }: { password?: string | PasswordSource }): {
  options: RedisOptions;
  source: { password?: PasswordSource };
} {
  return typeof password === 'function'
    ? { options: defined(rest), source: { password } }
    : { options: defined({ ...rest, password }), source: {} };
}

function isDecodable(text: string): boolean {
  try {
    decodeURIComponent(text);
    return true;
  } catch {
    return false;
  }
}

function readUrl(text: string, path: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^rediss?:$/.test(url.protocol) || !/^[^,]+$/.test(url.hostname)) {
    throw invalid(path, `is not a Redis URL. ${URL_ADVICE}`);
  }
  if (!/^\/?\d*$/.test(url.pathname) || url.hash || url.search.includes('@') || !isDecodable(url.password)) {
    throw invalid(
      path,
      `has something other than a db number after the host, or a stray sign. ${URL_ADVICE}`,
    );
  }
  return url.href;
}

function readCluster(
  { cluster, ...options }: { cluster: unknown } & ClusterOptions,
  path: string,
): RedisTarget {
  if (!Array.isArray(cluster) || cluster.length === 0)
    throw invalid(`${path}.cluster`, 'must be a list of nodes');
  const nodes = cluster.map((entry: unknown, at): ClusterNode => {
    const place = `${path}.cluster.${at}`;
    if (typeof entry !== 'string') return defined(read(node, entry, place));
    return readUrl(entry.includes('://') ? entry.trim() : `redis://${entry.trim()}`, place);
  });
  // ioredis applies what a URL says to that node only, and reaches the others without it.
  const url = new URL(nodes.find((entry) => typeof entry === 'string') ?? 'redis://');
  const [username, password] = [url.username, url.password].map(
    (part) => decodeURIComponent(part) || undefined,
  );
  const given = splitPassword(
    read(z.looseObject(SHARED), options.redisOptions ?? {}, `${path}.redisOptions`),
  );
  const ofUrl = defined({ username, password, tls: url.protocol === 'rediss:' ? {} : undefined });
  return {
    kind: 'cluster',
    nodes,
    options: { ...options, redisOptions: { ...ofUrl, ...given.options } },
    ...given.source,
  };
}

function readTarget(given: unknown, path: string): RedisTarget {
  const value = tidy(given);
  if (typeof value === 'string') return { kind: 'url', url: readUrl(value, path) };
  if (value === undefined)
    throw invalid(path, "is empty. It cannot be skipped: a host's position is its number");
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw invalid(path, 'must be a URL, options or a client');
  if (typeof (value as RedisClient).evalsha === 'function')
    return { kind: 'client', client: value as RedisClient };
  if ('cluster' in value) return readCluster(value, path);
  const { options, source } = splitPassword(read(OPTIONS, value, path));
  // ioredis would fall back to localhost, where each machine has a Redis of its own that repeats the others' IDs.
  if (!options.host && !options.path && !options.sentinels) {
    throw invalid(
      path,
      'names no server. Give a URL, an ioredis client, or options with host, path, sentinels or cluster',
    );
  }
  if (options.sentinels && !options.name)
    throw invalid(`${path}.name`, 'is missing. It names the Sentinel group');
  return { kind: 'options', options, ...source };
}

function readTargets(value: unknown): RedisTarget[] {
  if (!Array.isArray(value)) return [readTarget(value, 'redis')];
  if (value.length === 0) throw invalid('redis', 'is an empty list');
  return Array.from(value, (entry, at) => readTarget(entry, `redis.${at}`));
}

interface OptionsAboutRedis {
  redis?: unknown;
  firstHost?: number | undefined;
  fallback?: 'ledger' | undefined;
  pool: { size: number };
  balance: string;
  allowRepeatsAfterFailover: boolean;
}

/** Numbers the hosts. `hasLedger` is about one that lives outside Redis. */
export function readHosts(options: OptionsAboutRedis, layout: Layout, hasLedger: boolean): RedisSettings {
  const { firstHost = 0, fallback } = options;
  const targets = options.redis === undefined ? [] : readTargets(options.redis);
  const last = lastHostOf(layout);
  if (targets.length > last + 1) {
    throw invalid(
      'redis',
      `lists ${targets.length} hosts, and the layout has room for ${last + 1}. Raise its hostBits`,
    );
  }
  if (firstHost > last)
    throw invalid('firstHost', `is ${firstHost}, and the layout's last host number is ${last}`);
  if (options.firstHost !== undefined && targets.length === 0) {
    throw invalid(
      'firstHost',
      `numbers the Redis hosts, and there is none. The ledger always has the number ${last}`,
    );
  }
  if (fallback && !hasLedger) {
    throw invalid('fallback', "needs a ledger outside Redis: ledger: sqlLedger(url) from 'nestjs-idgen/sql'");
  }
  const entries = targets.map((target, at) => ({ host: (firstHost + at) % (last + 1), target }));
  if (fallback && entries.some(({ host }) => host === last)) {
    throw invalid(
      'fallback',
      `gives the ledger the last host number, ${last}, and a Redis has it. List fewer hosts, or change firstHost`,
    );
  }
  return {
    entries,
    poolSize: options.pool.size,
    roundRobin: options.balance === 'round-robin',
    skipInfo: options.allowRepeatsAfterFailover,
    fallback: fallback !== undefined,
  };
}
