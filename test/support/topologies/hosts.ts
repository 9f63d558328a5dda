import { networkFaults } from '../faults/network.js';
import { clockFaults, commandFaults, processFaults } from '../faults/server.js';
import { stopAll } from '../parts.js';
import { TcpProxy } from '../../../scripts/servers/proxy.js';
import { startNode, type NodeOptions } from './nodes.js';
import type { Topology } from './topology.js';

/** Three servers that know nothing of each other. A fault hits the one that the apps called most of late. */
export async function startHosts(options: NodeOptions): Promise<Topology> {
  const nodes = await Promise.all([0, 1, 2].map(() => startNode(options)));
  const proxies = await Promise.all(nodes.map((node) => TcpProxy.start(node.port)));
  const recent: number[] = [];
  for (const [host, proxy] of proxies.entries()) {
    proxy.onRequest = () => {
      if (recent.push(host) > 50) recent.shift();
    };
  }
  const primaries = async () => [nodes[recent.toSorted()[recent.length >> 1]]];

  return {
    redis: () => proxies.map(({ host, port }) => ({ host, port })),
    primaries,
    faults: [
      ...commandFaults(primaries),
      ...processFaults(primaries),
      ...networkFaults(proxies),
      ...(options.fakeClock ? clockFaults(primaries) : []),
    ],
    isOrdered: false,
    stop: () => stopAll([...proxies, ...nodes]),
  };
}
