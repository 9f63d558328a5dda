import type { Fault } from '../faults/fault.js';
import { networkFaults } from '../faults/network.js';
import { clockFaults, commandFaults, LOST_WRITES_MS, processFaults } from '../faults/server.js';
import { stopAll } from '../parts.js';
import { TcpProxy } from '../../../scripts/servers/proxy.js';
import { sleep } from '../wait.js';
import { addressOf, admin, cutReplicas, follow, restartEmpty, startNode, type NodeOptions } from './nodes.js';
import type { Topology } from './topology.js';

/**
 * One Redis behind an address that an operator can point at a standby, as with a managed service.
 * Even and odd apps have a proxy each, so that they can be sent to different servers.
 */
export async function startSingle(options: NodeOptions): Promise<Topology & { proxies: TcpProxy[] }> {
  let [primary, standby] = await Promise.all([startNode(options), startNode(options)]);
  const proxies = await Promise.all([TcpProxy.start(primary.port), TcpProxy.start(primary.port)]);
  const primaries = async () => [primary];

  function swap() {
    [primary, standby] = [standby, primary];
    for (const proxy of proxies) proxy.targetPort = primary.port;
  }

  const failovers: Fault[] = [
    {
      name: 'failover with lost writes',
      traits: ['moves', 'loses'],
      async start() {
        await follow(standby, primary);
        await cutReplicas(primary);
        await sleep(LOST_WRITES_MS);
        await admin(standby, 'REPLICAOF', 'NO', 'ONE');
        await primary.kill();
        swap();
        await restartEmpty(standby);
      },
    },
    {
      name: 'two primaries',
      traits: ['moves', 'splits'],
      async start() {
        await follow(standby, primary);
        await admin(standby, 'REPLICAOF', 'NO', 'ONE');
        proxies[1].targetPort = standby.port;
        proxies[1].cut();
        // The old primary becomes a replica with its connections open: its apps must leave it by themselves.
        return async () => {
          swap();
          await admin(standby, 'REPLICAOF', primary.host, primary.port);
        };
      },
    },
  ];

  return {
    proxies,
    redis: (index) => ({ ...addressOf(primary), port: proxies[index % 2].port }),
    primaries,
    faults: [
      ...commandFaults(primaries),
      ...processFaults(primaries),
      ...networkFaults(proxies),
      // Each server has a certificate of its own, which the apps and the other server do not trust.
      ...(options.tls ? [] : failovers),
      ...(options.fakeClock ? clockFaults(async () => [primary, standby]) : []),
    ],
    isOrdered: true,
    settle: () => restartEmpty(standby),
    stop: () => stopAll([...proxies, primary, standby]),
  };
}
