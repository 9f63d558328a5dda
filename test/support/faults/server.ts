// Faults of the Redis servers themselves.
import type { RedisServer } from '../../../scripts/servers/index.js';
import { admin, info, restartEmpty } from '../topologies/nodes.js';
import { sleep, until } from '../wait.js';
import type { Fault } from './fault.js';

type Primaries = () => Promise<RedisServer[]>;

const HOUR_MS = 3_600_000;

/** How long the apps go on writing what is then lost. */
export const LOST_WRITES_MS = 400;

const each = (nodes: RedisServer[], action: (node: RedisServer) => unknown) => Promise.all(nodes.map(action));

export function commandFaults(primaries: Primaries): Fault[] {
  const send = async (name: string, ...args: string[]) =>
    void (await each(await primaries(), (node) => admin(node, name, ...args)));

  async function evict(node: RedisServer) {
    await admin(node, 'CONFIG', 'SET', 'maxmemory-policy', 'allkeys-random');
    await admin(node, 'CONFIG', 'SET', 'maxmemory', 1);
    await until('every key is evicted', async () => !(await info(node, 'db0')));
    await admin(node, 'CONFIG', 'SET', 'maxmemory', 0);
  }

  return [
    { name: 'flush', traits: ['loses'], start: () => send('FLUSHALL') },
    { name: 'script flush', traits: [], start: () => send('SCRIPT', 'FLUSH') },
    { name: 'eviction', traits: ['loses'], start: async () => void (await each(await primaries(), evict)) },
    { name: 'connections cut', traits: [], start: () => send('CLIENT', 'KILL', 'TYPE', 'normal') },
  ];
}

export function processFaults(primaries: Primaries): Fault[] {
  return [
    {
      name: 'restart, empty',
      traits: ['loses', 'stops'],
      async start() {
        const nodes = await primaries();
        await each(nodes, (node) => node.kill());
        return () => each(nodes, restartEmpty);
      },
    },
    {
      name: 'restart from an old snapshot',
      traits: ['loses', 'stops'],
      async start() {
        const nodes = await primaries();
        await each(nodes, (node) => admin(node, 'SAVE'));
        await sleep(LOST_WRITES_MS);
        await each(nodes, (node) => node.kill());
        return () => each(nodes, (node) => node.restart());
      },
    },
    {
      name: 'frozen server',
      traits: ['stops'],
      async start() {
        const nodes = await primaries();
        await each(nodes, (node) => node.pause());
        return () => each(nodes, (node) => node.resume());
      },
    },
  ];
}

/** `clocks` gives every server that may take calls before the step is undone. */
export function clockFaults(clocks: Primaries): Fault[] {
  const step = (name: string, offsetMs: number): Fault => ({
    name: `Redis clock ${name}`,
    traits: ['clock'],
    async start() {
      const nodes = await clocks();
      await each(nodes, (node) => node.setClock(offsetMs));
      return () => each(nodes, (node) => node.setClock(0));
    },
  });
  return [
    step('back 1 s', -1000),
    step('back 1 h', -HOUR_MS),
    step('forward 2 days', 48 * HOUR_MS),
    { ...step('forward 1 h', HOUR_MS), traits: ['clock', 'last'] },
  ];
}
