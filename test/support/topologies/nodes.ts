// One Redis server, as its operator sees it.
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { startRedis, type RedisServer, type RedisServerOptions } from '../../../scripts/servers/index.js';
import { until } from '../wait.js';

/** The least that the package needs. Every app in these tests connects as a user with no more. */
export const LEAST_ACL = '~idgen:* +evalsha +eval +time +info +hmget +hget +hset +pexpire';
export const CLUSTER_ACL = '+cluster|slots +cluster|info +asking';
export const APP_USER = { username: 'idgen', password: 'secret' };

export interface NodeOptions extends Pick<RedisServerOptions, 'engine' | 'tls' | 'fakeClock'> {
  /** ACL rules on top of the least: `-info` imitates a hosted Redis that refuses INFO. */
  acl?: string;
}

export function startNode(
  options: NodeOptions,
  config: string[] = [],
  moreAcl = options.acl ?? '',
): Promise<RedisServer> {
  const user = `user ${APP_USER.username} on >${APP_USER.password} ${LEAST_ACL} ${moreAcl}`;
  return startRedis({ ...options, config: [user, 'repl-diskless-sync-delay 0', ...config] });
}

export function addressOf({ host, port, ca }: RedisServer) {
  return { host, port, ...(ca && { tls: { ca } }) };
}

/** Runs one command on a connection of its own, so that no earlier fault can touch it. */
export async function admin(
  node: RedisServer,
  name: string,
  ...args: (string | number | Buffer)[]
): Promise<any> {
  const once = {
    retryStrategy: null,
    enableReadyCheck: false,
    disableClientInfo: true,
    protocol: 2,
  } as const;
  const redis = new Redis({ ...addressOf(node), ...once, commandTimeout: 10_000 });
  redis.on('error', () => undefined);
  try {
    return await redis.call(name, ...args);
  } finally {
    redis.disconnect();
  }
}

export async function info(node: RedisServer, field: string): Promise<string | undefined> {
  return new RegExp(`^${field}:(.*)`, 'm').exec(await admin(node, 'INFO'))?.[1];
}

export async function untilReplicating(replica: RedisServer, primary: RedisServer): Promise<void> {
  await until('the replica is in step', async () => {
    const text = await admin(replica, 'INFO', 'replication');
    return text.includes(`master_port:${primary.port}`) && text.includes('master_link_status:up');
  });
}

export async function follow(replica: RedisServer, primary: RedisServer): Promise<void> {
  await admin(replica, 'REPLICAOF', primary.host, primary.port);
  await untilReplicating(replica, primary);
}

/** From now on the primary's writes reach no replica, until it restarts. */
export async function cutReplicas(primary: RedisServer): Promise<void> {
  await admin(primary, 'ACL', 'SETUSER', 'default', '-psync', '-sync');
  await admin(primary, 'CLIENT', 'KILL', 'TYPE', 'replica');
}

export async function restartEmpty(node: RedisServer): Promise<void> {
  await node.kill();
  await rm(join(node.folder, 'dump.rdb'), { force: true });
  await node.restart();
}
