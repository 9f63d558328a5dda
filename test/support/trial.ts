import { startPostgres, type DatabaseServer } from '../../scripts/servers/index.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { appClockFaults, appFaults, killFault } from './faults/apps.js';
import { ledgerFault, ledgerNetworkFaults } from './faults/database.js';
import { faultNamed, type Fault } from './faults/fault.js';
import { Fleet } from './fleet.js';
import { History } from './history.js';
import { startAll, stopAll } from './parts.js';
import { COUNTED_TAGS, TAGS, TIMED_TAGS } from './tags.js';
import { APP_USER } from './topologies/nodes.js';
import type { Topology } from './topologies/topology.js';
import { nowMs, sleep } from './wait.js';
import type { Job } from './worker/job.js';

/** A database may bring faults of its own. */
export type Database = DatabaseServer & { faults?: Fault[] };

export interface TrialOptions {
  /** By default every strategy, and so a PostgreSQL server for the ledger. */
  tags?: string[];
  size?: number;
  fakeAppClocks?: boolean;
  /** Lets `pass` make time go by at once. Redis needs a fake clock too. */
  simulatesTime?: boolean;
  withControls?: boolean;
  /** In place of PostgreSQL. */
  startDatabase?(): Promise<Database>;
  /** Adds the faults of the network between the apps and the database. */
  faultyLedger?: boolean;
  /** Adds a fault that is slow to end, because new processes have to load. */
  killsApps?: boolean;
  job?: Partial<Job>;
}

function asAppUser(redis: any): any {
  if (Array.isArray(redis)) return redis.map(asAppUser);
  return redis.cluster ? { ...redis, redisOptions: APP_USER } : { ...redis, ...APP_USER };
}

/** A topology, a ledger, and app processes that call throughout. */
export class Trial {
  readonly faults: Fault[];
  private passedMs = 0;

  private constructor(
    readonly topology: Topology,
    readonly fleet: Fleet,
    readonly database: Database | undefined,
    private readonly ledgerProxy: TcpProxy | undefined,
    { fakeAppClocks, killsApps, job }: TrialOptions,
  ) {
    this.faults = [
      ...topology.faults,
      ...appFaults(fleet),
      ...(fakeAppClocks ? appClockFaults(fleet) : []),
      ...(killsApps ? [killFault(fleet)] : []),
      ...(database ? [ledgerFault(database), ...(database.faults ?? [])] : []),
      ...(ledgerProxy ? ledgerNetworkFaults(ledgerProxy) : []),
    ];
    // Numbers that are drawn in transactions are judged by the table that stores them.
    fleet.history = new History(TAGS, !job?.storedTags);
    if (!topology.isOrdered) fleet.history.split(0);
  }

  /** It stops the topology when it is stopped. No app has booted yet. */
  static async start(starting: Promise<Topology>, options: TrialOptions = {}): Promise<Trial> {
    const { tags = [...TIMED_TAGS, ...COUNTED_TAGS], size = 4, startDatabase = startPostgres } = options;
    const job = (index: number) => ({
      tags,
      redis: topology.isOpen ? topology.redis(index) : asAppUser(topology.redis(index)),
      controlRedis: options.withControls && [topology.redis(index)].flat()[0],
      ledgerUrl: ledgerProxy?.route(database!.url) ?? database?.url,
      asksToSkip: true,
      ...options.job,
    });
    const fakeClock = options.simulatesTime ? 'both' : options.fakeAppClocks ? 'wall' : undefined;
    const [topology, database, fleet]: [Topology, DatabaseServer | undefined, Fleet] = await startAll([
      starting,
      tags.some((tag) => COUNTED_TAGS.includes(tag)) ? startDatabase() : undefined,
      Fleet.start({ size, job, fakeClock }),
    ]);
    const ledgerProxy = options.faultyLedger ? await TcpProxy.start(database!.port) : undefined;
    return new Trial(topology, fleet, database, ledgerProxy, options);
  }

  fault(name: string): Fault {
    return faultNamed(this.faults, name);
  }

  /**
   * Causes the faults together, reboots half of the apps under them, holds them, and ends them.
   * Gives the ms from then until every app had been served on every tag. `meanwhile` runs while they last.
   */
  async suffer(faults: Fault[], holdMs: number, meanwhile?: () => Promise<unknown>): Promise<number> {
    const { fleet } = this;
    fleet.history.begin(faults.map(({ name }) => name).join(' + '), nowMs());
    const split = faults.some(({ traits }) => traits.includes('splits')) && fleet.history.split(nowMs());
    const cures = [];
    for (const fault of faults) cures.unshift(await fault.start());
    fleet.boot([...fleet.processes.keys()].slice(Math.ceil(fleet.processes.length / 2)));
    await Promise.all([sleep(holdMs), meanwhile?.()]);
    for (const cure of cures) await cure?.();
    const recoveryMs = await fleet.served();
    if (split) split.toMs = nowMs();
    await this.topology.settle?.();
    return recoveryMs;
  }

  /** Moves every clock of Redis and the apps on, as if this much time had gone by. */
  async pass(ms: number): Promise<void> {
    this.passedMs += ms;
    for (const one of [...(await this.topology.primaries()), ...this.fleet.processes]) {
      await one.setClock(this.passedMs);
    }
  }

  async stop(): Promise<void> {
    await this.fleet.stop();
    await stopAll([this.topology, this.ledgerProxy, this.database]);
  }
}
