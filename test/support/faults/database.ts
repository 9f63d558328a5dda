// Faults of the ledger's database.
import type { DatabaseServer } from '../../../scripts/servers/index.js';
import type { TcpProxy } from '../../../scripts/servers/proxy.js';
import type { Fault } from './fault.js';
import { networkFaults } from './network.js';

export function ledgerFault(database: DatabaseServer): Fault {
  return {
    name: 'database down',
    traits: [],
    async start() {
      await database.kill();
      return () => database.restart();
    },
  };
}

export function ledgerNetworkFaults(proxy: TcpProxy): Fault[] {
  const cut: Fault = { name: 'connections cut', traits: [], start: async () => proxy.cut() };
  return [cut, ...networkFaults([proxy])].map((fault) => ({ ...fault, name: `database: ${fault.name}` }));
}
