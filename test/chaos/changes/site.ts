import type { DatabaseServer, RedisServer } from '../../../scripts/servers/index.js';
import { TcpProxy } from '../../../scripts/servers/proxy.js';
import { appFaults } from '../../support/faults/apps.js';
import { ledgerFault } from '../../support/faults/database.js';
import type { Fault } from '../../support/faults/fault.js';
import { networkFaults } from '../../support/faults/network.js';
import { commandFaults, processFaults } from '../../support/faults/server.js';
import type { Fleet } from '../../support/fleet.js';
import { startAll, stopAll } from '../../support/parts.js';
import { CREATE_ISSUED, runSql } from '../../support/sql.js';
import { APP_USER, startNode } from '../../support/topologies/nodes.js';
import type { Job } from '../../support/worker/job.js';

export const OTHER_DATABASE = 'other';

/** What an operator has to work with: three empty Redis servers, two empty databases, and the apps. */
export class Site {
  readonly otherLedgerUrl: string;
  /** They hit the first Redis, which is where the apps begin. */
  readonly faults: Fault[];

  private constructor(
    readonly fleet: Fleet,
    readonly database: DatabaseServer,
    readonly servers: RedisServer[],
    private readonly proxy: TcpProxy,
    private readonly job: Partial<Job>,
  ) {
    this.otherLedgerUrl = new URL(OTHER_DATABASE, database.url).href;
    const first = async () => [servers[0]];
    this.faults = [
      ...commandFaults(first),
      ...processFaults(first),
      ...networkFaults([proxy]),
      ...appFaults(fleet).filter(({ name }) => name === 'app paused'),
      ledgerFault(database),
    ];
  }

  /** Every app that it boots runs `job`, with its own settings on top. */
  static async start(fleet: Fleet, database: DatabaseServer, job: Partial<Job>, fakeClock = false) {
    const servers = await startAll([0, 1, 2].map(() => startNode({ fakeClock })));
    const site = new Site(fleet, database, servers, await TcpProxy.start(servers[0].port), job);
    for (const url of [database.url, site.otherLedgerUrl]) {
      await runSql(url, 'DROP SCHEMA public CASCADE', 'CREATE SCHEMA public', CREATE_ISSUED);
    }
    return site;
  }

  /** The `redis` option for the server of this number. */
  redis(index: number) {
    const { host, port } = index === 0 ? this.proxy : this.servers[index];
    return { host, port, ...APP_USER };
  }

  /** Unless the settings say otherwise, the apps use the first Redis and the first database. */
  deploy(indexes: number[] | undefined, settings: Partial<Job> = {}): void {
    this.fleet.boot(indexes, {
      redis: this.redis(0),
      ledgerUrl: this.database.url,
      ...this.job,
      ...settings,
    });
  }

  stop(): Promise<void> {
    return stopAll([this.proxy, ...this.servers]);
  }
}
