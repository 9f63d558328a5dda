import type { RedisServer } from '../../../scripts/servers/index.js';
import type { Fault } from '../faults/fault.js';
import { commandFaults, LOST_WRITES_MS } from '../faults/server.js';
import { stopAll } from '../parts.js';
import { sleep, until } from '../wait.js';
import {
  addressOf,
  admin,
  CLUSTER_ACL,
  cutReplicas,
  restartEmpty,
  startNode,
  untilReplicating,
  type NodeOptions,
} from './nodes.js';
import type { Topology } from './topology.js';

const SLOTS = 16_384;
const CLOCK_KEY = 'idgen:clock';
const CONFIG = ['cluster-enabled yes', 'cluster-node-timeout 1000', 'cluster-replica-validity-factor 0'];

type Shard = Record<'primary' | 'replica', RedisServer>;

const cluster = (node: RedisServer, ...args: (string | number)[]) => admin(node, 'CLUSTER', ...args);

/** The port of the primary that, as far as `node` knows, has the slot. */
async function ownerOf(slot: number, node: RedisServer): Promise<number> {
  const ranges: any[] = await cluster(node, 'SLOTS');
  const [, , [, port]] = ranges.find(([first, last]) => first <= slot && slot <= last);
  return port;
}

async function formShards(nodes: RedisServer[]): Promise<Shard[]> {
  const shards = [0, 1, 2].map((index) => ({ primary: nodes[index], replica: nodes[index + 3] }));
  for (const [index, node] of nodes.entries()) await cluster(node, 'SET-CONFIG-EPOCH', index + 1);
  for (const [index, { primary }] of shards.entries()) {
    const slots = [...Array(SLOTS).keys()].filter((slot) => Math.floor((slot * 3) / SLOTS) === index);
    await cluster(primary, 'ADDSLOTS', ...slots);
  }
  for (const [index, node] of nodes.entries()) {
    for (const other of nodes.slice(index + 1)) await cluster(node, 'MEET', other.host, other.port);
  }
  for (const { primary, replica } of shards) {
    const id = await cluster(primary, 'MYID');
    await until('the replica knows its primary', () => cluster(replica, 'REPLICATE', id));
  }
  return shards;
}

/** Three primaries with a replica each. Its failure detector reads the wall clock, so that is never stepped. */
export async function startCluster({ engine }: NodeOptions): Promise<Topology> {
  const nodes = await Promise.all(
    Array.from({ length: 6 }, () => startNode({ engine }, CONFIG, CLUSTER_ACL)),
  );
  const shards = await formShards(nodes);
  const primaries = async () => shards.map(({ primary }) => primary);

  /** Until these nodes all take the same three for the primaries, and all serve. */
  async function untilAgreed(voters: RedisServer[]) {
    const ports = String(shards.map(({ primary }) => primary.port).sort());
    for (const node of voters) {
      await until('the Cluster agrees', async () => {
        const owners = new Set((await cluster(node, 'SLOTS')).map((range: any) => range[2][1]));
        return String([...owners].sort()) === ports && (await cluster(node, 'INFO')).includes('state:ok');
      });
    }
  }

  async function settle() {
    for (const { primary, replica } of shards) await untilReplicating(replica, primary);
    await untilAgreed(nodes);
    for (const node of nodes) {
      await until('every node knows the replicas', async () => {
        const text = await cluster(node, 'NODES');
        return text.match(/slave/g).length === 3 && !text.includes('fail');
      });
    }
  }

  async function shardOf(key: string): Promise<Shard> {
    const port = await ownerOf(await cluster(nodes[0], 'KEYSLOT', key), shards[0].primary);
    return shards.find(({ primary }) => primary.port === port)!;
  }

  const swap = (shard: Shard) => Object.assign(shard, { primary: shard.replica, replica: shard.primary });

  /** Starts to move a key's slot to the next shard, as redis-cli does, and gives what completes the move. */
  async function moveSlot(key: string) {
    const shard = await shardOf(key);
    const [from, to] = [shard.primary, shards[(shards.indexOf(shard) + 1) % 3].primary];
    const [slot, toId] = [await cluster(from, 'KEYSLOT', key), await cluster(to, 'MYID')];
    await cluster(to, 'SETSLOT', slot, 'IMPORTING', await cluster(from, 'MYID'));
    await cluster(from, 'SETSLOT', slot, 'MIGRATING', toId);
    async function moveKeys() {
      for (let keys; (keys = await cluster(from, 'GETKEYSINSLOT', slot, 100)).length > 0;) {
        await admin(from, 'MIGRATE', to.host, to.port, '', 0, 5000, 'REPLACE', 'KEYS', ...keys);
      }
    }
    await moveKeys();
    return async () => {
      for (const node of new Set([to, from, ...(await primaries())])) {
        await cluster(node, 'SETSLOT', slot, 'NODE', toId);
      }
      // The next move raises an epoch. A node that had not heard of this one would then never accept it.
      for (const node of nodes) {
        await until('every node knows the owner', async () => (await ownerOf(slot, node)) === to.port);
      }
    };
  }

  const moves: Fault[] = [
    {
      name: 'automatic failover with lost writes',
      traits: ['moves', 'loses', 'stops'],
      async start() {
        const shard = await shardOf(CLOCK_KEY);
        await cutReplicas(shard.primary);
        await sleep(LOST_WRITES_MS);
        await shard.primary.kill();
        return async () => {
          swap(shard);
          await untilAgreed(nodes.filter((node) => node !== shard.replica));
          await restartEmpty(shard.replica);
        };
      },
    },
    {
      name: 'CLUSTER FAILOVER TAKEOVER',
      traits: ['moves', 'splits'],
      async start() {
        const shard = await shardOf(CLOCK_KEY);
        await cluster(shard.replica, 'FAILOVER', 'TAKEOVER');
        swap(shard);
        await untilAgreed(nodes);
      },
    },
    {
      name: 'resharding',
      traits: ['moves'],
      async start() {
        const keys = await Promise.all(shards.map(({ primary }) => admin(primary, 'KEYS', 'idgen:*')));
        const completions: (() => Promise<void>)[] = [];
        for (const key of new Set([CLOCK_KEY, ...keys.flat()])) completions.push(await moveSlot(key));
        return async () => {
          for (const complete of completions) await complete();
        };
      },
    },
  ];

  await settle();
  return {
    redis: () => ({ cluster: nodes.map(addressOf) }),
    primaries,
    faults: [...commandFaults(primaries), ...moves],
    isOrdered: true,
    settle,
    stop: () => stopAll(nodes),
  };
}
