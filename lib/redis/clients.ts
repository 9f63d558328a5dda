import { unescape } from 'node:querystring';
import type { Cluster, ClusterNode, Redis, RedisOptions } from 'ioredis';
import { IdGenError, reasonOf } from '../errors.js';
import type { RedisClient, RedisTarget } from './options.js';

export type Ioredis = Pick<typeof import('ioredis'), 'Cluster' | 'Redis'>;

/** Only an app that uses Redis loads it. A bundler passes over a missing package that is imported in a `try`. */
export async function loadIoredis(): Promise<Ioredis> {
  try {
    return await import('ioredis');
  } catch (error) {
    throw new IdGenError(
      'MISSING_PEER',
      `The option redis needs ioredis: npm install ioredis. ${reasonOf(error)}`,
    );
  }
}

/**
 * A command fails at once when its connection does, and the pool reconnects. Left to ioredis, commands would be queued
 * and resent after their callers have gone, and its timers would keep the process alive.
 */
const FAIL_FAST = {
  lazyConnect: true,
  enableOfflineQueue: false,
  enableReadyCheck: false,
  maxRetriesPerRequest: 0,
  retryStrategy: () => null,
  sentinelRetryStrategy: () => null,
};

/**
 * Proxies close the connection at HELLO or CLIENT SETINFO. Under protocol 3, ioredis may also move to a socket of its
 * own during a provider's maintenance, which would keep the process alive.
 */
const PLAIN_HANDSHAKE = { protocol: 2, disableClientInfo: true } as const;

function letProcessExit(client: Redis): void {
  client.on('connect', () => client.stream.unref());
}

/** A client that has yet to connect. `attemptMs` bounds each step of connecting. */
export function createClient(
  { Cluster, Redis }: Ioredis,
  target: RedisTarget,
  attemptMs: number,
): RedisClient {
  if (target.kind === 'client') return target.client;
  const shared = { ...PLAIN_HANDSHAKE, connectTimeout: attemptMs, disconnectTimeout: 100 };
  if (target.kind === 'cluster') {
    // A cluster client outlives its nodes, so it is each node's socket that is dropped when it falls silent.
    const redisOptions = { ...shared, socketTimeout: attemptMs, ...target.options.redisOptions };
    const cluster = new Cluster(target.nodes, {
      // ioredis would connect to the name's address, which no ordinary certificate lists.
      ...(redisOptions.tls && { dnsLookup: (name, done) => done(null, name) }),
      ...target.options,
      redisOptions: { ...redisOptions, enableReadyCheck: false, maxRetriesPerRequest: 0 },
      scaleReads: 'master',
      lazyConnect: true,
      enableOfflineQueue: false,
      clusterRetryStrategy: () => null,
    });
    return cluster.on('+node', (node: Redis) => {
      letProcessExit(node);
      if (target.password) node.options.password = cluster.options.redisOptions?.password;
    });
  }
  // A Sentinel that is silent must leave time to ask the next.
  const defaults = { ...shared, sentinelCommandTimeout: Math.ceil(attemptMs / 3) };
  const client =
    target.kind === 'url'
      ? new Redis(target.url, { ...defaults, ...FAIL_FAST })
      : new Redis({ ...defaults, ...target.options, ...FAIL_FAST });
  letProcessExit(client);
  return client;
}

export function isCluster(client: RedisClient): client is Cluster {
  return client.isCluster;
}

/** For the connections that the client makes from now on. */
export function setPassword(client: RedisClient, password: string): void {
  const all = isCluster(client)
    ? [client.options.redisOptions ?? {}, ...client.nodes().map(({ options }) => options)]
    : [client.options];
  for (const options of all) options.password = password;
}

function nodesOf(target: RedisTarget): ClusterNode[] {
  return target.kind === 'cluster' ? target.nodes : [];
}

/** Where the client points, with no credentials. */
export function addressOf(client: RedisClient, target: RedisTarget): string {
  if (isCluster(client)) {
    const [node] = nodesOf(target);
    if (typeof node === 'string') return `cluster at ${new URL(node).host}`;
    return typeof node === 'object' ? `cluster at ${node.host}:${node.port ?? 6379}` : 'cluster';
  }
  const { sentinels, name, path, host, port } = client.options;
  return sentinels ? `sentinel group ${name}` : (path ?? `${host}:${port}`);
}

export function passwordsOf(client: RedisClient, target: RedisTarget): string[] {
  const options: RedisOptions = isCluster(client) ? (client.options.redisOptions ?? {}) : client.options;
  const ofNodes = nodesOf(target).map((node) =>
    typeof node === 'string' ? unescape(new URL(node).password) : (node as RedisOptions).password,
  );
  return [options.password, options.sentinelPassword, ...ofNodes].filter((text) => typeof text === 'string');
}
