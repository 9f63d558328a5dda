// Set-ups in which the apps do not talk to a Redis of the usual kind.
import {
  startKvrocks,
  startRedis,
  startTwemproxy,
  type RedisServer,
} from '../../../scripts/servers/index.js';
import { TcpProxy } from '../../../scripts/servers/proxy.js';
import type { Fault } from '../faults/fault.js';
import { networkFaults } from '../faults/network.js';
import { commandFaults, processFaults } from '../faults/server.js';
import { stopAll } from '../parts.js';
import type { Topology } from './topology.js';

function crash(name: string, server: Pick<RedisServer, 'kill' | 'restart'>): Fault {
  return {
    name,
    traits: ['stops'],
    async start() {
      await server.kill();
      return () => server.restart();
    },
  };
}

export async function noRedis(): Promise<Topology> {
  const stop = async () => undefined;
  return {
    redis: () => undefined,
    isOpen: true,
    primaries: async () => [],
    faults: [],
    isOrdered: true,
    stop,
  };
}

export async function startOnKvrocks(): Promise<Topology> {
  const server = await startKvrocks();
  const proxy = await TcpProxy.start(server.port);
  const primaries = async () => [server as RedisServer];
  return {
    redis: () => proxy.route(server.url),
    isOpen: true,
    primaries,
    faults: [
      ...commandFaults(primaries).filter(({ name }) => name !== 'eviction'),
      ...networkFaults([proxy]),
      crash('restart', server),
    ],
    isOrdered: true,
    stop: () => stopAll([proxy, server]),
  };
}

/** The apps' connections outlive a restart of the Redis behind the proxy. */
export async function startBehindTwemproxy(): Promise<Topology> {
  const redis = await startRedis();
  const proxy = await startTwemproxy(redis);
  const primaries = async () => [redis];
  return {
    redis: () => proxy.url,
    isOpen: true,
    primaries,
    faults: [...commandFaults(primaries), ...processFaults(primaries), crash('proxy restart', proxy)],
    isOrdered: true,
    stop: () => stopAll([proxy, redis]),
  };
}
