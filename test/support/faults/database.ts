// Faults of the ledger's database.
import type { DatabaseServer, PostgresServer } from '../../../scripts/servers/index.js';
import type { TcpProxy } from '../../../scripts/servers/proxy.js';
import { sleep } from '../wait.js';
import type { Fault } from './fault.js';
import { networkFaults } from './network.js';
import { LOST_WRITES_MS } from './server.js';

export function ledgerFault(database: DatabaseServer): Fault {
  return {
    name: 'database down',
    traits: ['database'],
    async start() {
      await database.kill();
      return () => database.restart();
    },
  };
}

/** A copy takes over that lacks the last commits. It starts at least `downMs` after the original has crashed. */
export function lossyFailover(database: PostgresServer, downMs = 0): Fault {
  return {
    name: 'database failover with lost commits',
    traits: ['database'],
    async start() {
      const promote = await database.copy();
      await sleep(LOST_WRITES_MS);
      await database.kill();
      await sleep(downMs);
      return promote;
    },
  };
}

export function ledgerNetworkFaults(proxy: TcpProxy): Fault[] {
  const cut: Fault = { name: 'connections cut', traits: [], start: async () => proxy.cut() };
  return [cut, ...networkFaults([proxy])].map((fault) => ({ ...fault, name: `database: ${fault.name}` }));
}
