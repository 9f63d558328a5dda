import { startRedis } from '../../../scripts/servers/index.js';
import type { Fault } from '../faults/fault.js';
import { commandFaults, LOST_WRITES_MS } from '../faults/server.js';
import { stopAll } from '../parts.js';
import { sleep, until } from '../wait.js';
import { addressOf, admin, cutReplicas, follow, restartEmpty, startNode, type NodeOptions } from './nodes.js';
import type { Topology } from './topology.js';

const NAME = 'ids';
/** A Sentinel can take 1 s to hear from a new primary. With no margin over that, it fails a healthy one over again. */
const DOWN_AFTER_MS = 2000;

/** A primary, a replica and three Sentinels. Sentinel does not work under a stepped clock, so there is none. */
export async function startSentinel({ engine }: NodeOptions): Promise<Topology> {
  let [primary, replica] = await Promise.all([startNode({ engine }), startNode({ engine })]);
  await follow(replica, primary);
  const config = [
    `sentinel monitor ${NAME} ${primary.host} ${primary.port} 2`,
    `sentinel down-after-milliseconds ${NAME} ${DOWN_AFTER_MS}`,
    `sentinel failover-timeout ${NAME} 2000`,
  ];
  const sentinels = await Promise.all(
    [0, 1, 2].map(() => startRedis({ engine, config, args: ['--sentinel'] })),
  );
  const askAll = (...args: string[]) =>
    Promise.all(sentinels.map((node) => admin(node, 'SENTINEL', ...args)));
  const field = (reply: string[], name: string) => reply[reply.indexOf(name) + 1];

  async function untilPromoted() {
    await until('every Sentinel names the new primary', async () =>
      (await askAll('GET-MASTER-ADDR-BY-NAME', NAME)).every(([, port]) => Number(port) === replica.port),
    );
    [primary, replica] = [replica, primary];
  }

  async function settle() {
    await follow(replica, primary);
    const masters = await until('every Sentinel could fail over', async () => {
      const [masters, replicas] = [await askAll('MASTER', NAME), await askAll('REPLICAS', NAME)];
      const isReady =
        masters.every(
          (one) => field(one, 'flags') === 'master' && field(one, 'num-other-sentinels') === '2',
        ) && replicas.every(([one]) => field(one, 'flags') === 'slave');
      return isReady ? masters : undefined;
    });
    if (masters.some((one) => Number(field(one, 'port')) !== primary.port)) {
      throw new Error('The Sentinels made a failover that the schedule did not ask for.');
    }
  }

  // What Sentinel itself does to an old primary, though only after some seconds.
  async function demote() {
    await admin(replica, 'REPLICAOF', primary.host, primary.port);
    await admin(replica, 'CLIENT', 'KILL', 'TYPE', 'normal');
  }

  const failovers: Fault[] = [
    {
      name: 'automatic failover with lost writes',
      traits: ['moves', 'loses', 'stops'],
      async start() {
        await cutReplicas(primary);
        await sleep(LOST_WRITES_MS);
        await primary.kill();
        return async () => {
          await untilPromoted();
          await restartEmpty(replica);
          await demote();
        };
      },
    },
    {
      name: 'SENTINEL FAILOVER',
      traits: ['moves', 'splits'],
      async start() {
        await until('Sentinel accepts', () => admin(sentinels[0], 'SENTINEL', 'FAILOVER', NAME));
        await untilPromoted();
        return demote;
      },
    },
    {
      name: 'frozen primary replaced, then thawed',
      traits: ['moves', 'splits'],
      async start() {
        primary.pause();
        await untilPromoted();
        replica.resume();
        return demote;
      },
    },
  ];

  await settle();
  const primaries = async () => [primary];
  return {
    redis: () => ({ sentinels: sentinels.map(addressOf), name: NAME }),
    primaries,
    faults: [...commandFaults(primaries), ...failovers],
    isOrdered: true,
    settle,
    stop: () => stopAll([...sentinels, primary, replica]),
  };
}
