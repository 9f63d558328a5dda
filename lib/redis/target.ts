import type { Cluster, ClusterNode, ClusterOptions, Redis, RedisOptions } from 'ioredis';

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
