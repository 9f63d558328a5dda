// Set-ups of PostgreSQL that can fail over.
import { startPgBouncer, startPostgres } from '../../scripts/servers/index.js';
import { ledgerFault, lossyFailover } from './faults/database.js';
import { stopAll } from './parts.js';
import type { Database } from './trial.js';

/** Fewer than the apps' connections, so that they share. */
const POOL_SIZE = 6;
/** PgBouncer can hold a statement across a failover. The product notices that if the try took over a second. */
const DOWN_MS = 1000;

export async function startWithStandby(): Promise<Database> {
  const postgres = await startPostgres();
  return { ...postgres, faults: [lossyFailover(postgres)] };
}

/** The apps' connections outlive a crash of the PostgreSQL behind it. */
export async function startBehindPgBouncer(poolSize = POOL_SIZE): Promise<Database> {
  const postgres = await startPostgres();
  const bouncer = await startPgBouncer(postgres, poolSize);
  return {
    ...postgres,
    url: bouncer.url,
    port: bouncer.port,
    faults: [lossyFailover(postgres, DOWN_MS), { ...ledgerFault(bouncer), name: 'PgBouncer down' }],
    stop: () => stopAll([bouncer, postgres]),
  };
}
