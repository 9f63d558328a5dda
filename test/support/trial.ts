import { startPostgres, type DatabaseServer } from '../../scripts/servers/index.js';
import { appClockFaults, appFaults, ledgerFault } from './faults/apps.js';
import type { Fault } from './faults/fault.js';
import { Fleet } from './fleet.js';
import { startAll, stopAll } from './parts.js';
import { COUNTED_TAGS, TIMED_TAGS } from './tags.js';
import { APP_USER } from './topologies/nodes.js';
import type { Topology } from './topologies/topology.js';
import { nowMs, sleep } from './wait.js';
import type { Job } from './worker/job.js';

export interface TrialOptions {
  /** By default every strategy, and so a PostgreSQL server for the ledger. */
  tags?: string[];
  size?: number;
  fakeAppClocks?: boolean;
  withControls?: boolean;
  job?: Partial<Job>;
}

function asAppUser(redis: any): any {
  if (Array.isArray(redis)) return redis.map(asAppUser);
  return redis.cluster ? { ...redis, redisOptions: APP_USER } : { ...redis, ...APP_USER };
}

/** A topology, a ledger, and app processes that call throughout. */
export class Trial {
  readonly faults: Fault[];

  private constructor(
    readonly topology: Topology,
    readonly fleet: Fleet,
    readonly database: DatabaseServer | undefined,
    { fakeAppClocks }: TrialOptions,
  ) {
    this.faults = [
      ...topology.faults,
      ...appFaults(fleet),
      ...(fakeAppClocks ? appClockFaults(fleet) : []),
      ...(database ? [ledgerFault(database)] : []),
    ];
    if (!topology.isOrdered) fleet.history.split(0);
  }

  /** It stops the topology when it is stopped. No app has booted yet. */
  static async start(starting: Promise<Topology>, options: TrialOptions = {}): Promise<Trial> {
    const { tags = [...TIMED_TAGS, ...COUNTED_TAGS], size = 4 } = options;
    const job = (index: number) => ({
      tags,
      redis: asAppUser(topology.redis(index)),
      controlRedis: options.withControls && [topology.redis(index)].flat()[0],
      ledgerUrl: database?.url,
      ...options.job,
    });
    const [topology, database, fleet]: [Topology, DatabaseServer | undefined, Fleet] = await startAll([
      starting,
      tags.some((tag) => COUNTED_TAGS.includes(tag)) ? startPostgres() : undefined,
      Fleet.start({ size, job, fakeClock: options.fakeAppClocks }),
    ]);
    return new Trial(topology, fleet, database, options);
  }

  fault(name: string): Fault {
    const fault = this.faults.find((candidate) => candidate.name === name);
    if (!fault) throw new Error(`There is no fault "${name}" here.`);
    return fault;
  }

  /**
   * Causes the faults together, reboots half of the apps under them, holds them, and ends them.
   * Gives the ms from then until every app had been served on every tag.
   */
  async suffer(faults: Fault[], holdMs: number): Promise<number> {
    const { fleet } = this;
    const split = faults.some(({ traits }) => traits.includes('splits')) && fleet.history.split(nowMs());
    const cures = [];
    for (const fault of faults) cures.unshift(await fault.start());
    fleet.boot([...fleet.processes.keys()].slice(Math.ceil(fleet.processes.length / 2)));
    await sleep(holdMs);
    for (const cure of cures) await cure?.();
    const recoveryMs = await fleet.served();
    if (split) split.toMs = nowMs();
    await this.topology.settle?.();
    return recoveryMs;
  }

  async stop(): Promise<void> {
    await this.fleet.stop();
    await stopAll([this.topology, this.database]);
  }
}
