import type { Cluster, ClusterNode, ClusterOptions, Redis, RedisOptions } from 'ioredis';

export type RedisClient = Redis | Cluster;

/** One entry of the `redis` option, checked. */
export type RedisTarget =
  | { kind: 'url'; url: string }
  | { kind: 'options'; options: RedisOptions }
  | { kind: 'cluster'; nodes: ClusterNode[]; options: ClusterOptions }
  | { kind: 'client'; client: RedisClient };

export interface RedisSettings {
  targets: RedisTarget[];
  poolSize: number;
  roundRobin: boolean;
  /** Goes without INFO. */
  skipInfo: boolean;
  /** Settings that Redis must find unchanged, by name. */
  pins: Record<string, string>;
}
