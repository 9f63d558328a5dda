import { PendingCalls } from '../batching/waiters.js';
import { Counting } from '../counters/counting.js';
import { closedError } from '../errors.js';
import { HighWaterMarks } from '../ledger/marks.js';
import { Safeguards } from '../pins/safeguards.js';
import { keepAlive, withTimeout } from '../plumbing/deadline.js';
import type { Log, Monitor } from '../plumbing/monitor.js';
import type { RedisPool } from '../redis/pool.js';
import { isUp } from '../timed/hosts.js';
import { LEAD_MS } from '../timed/stream.js';
import { TimedIds } from '../timed/timed-ids.js';
import { Checks, type IdGenHealth } from './checks.js';
import { Generators } from './generators.js';
import { Inspector } from './inspector.js';
import { SetUp } from './set-up.js';
import { allDeclared, guardedOf, isGapless, type Settings } from './settings.js';
import { Stores } from './stores.js';

/** One app's generators, from boot to shutdown. It knows nothing of Nest. */
export class Runtime {
  readonly monitor: Monitor;
  readonly inspector: Inspector;
  readonly safeguards: Safeguards;
  readonly generators: Generators;
  readonly checks: Checks;
  private readonly pending: PendingCalls;
  private readonly marks: HighWaterMarks;
  private readonly timed: TimedIds;
  private closing: Promise<void> | undefined = undefined;

  /**
   * Resolves once every declared tag can be served. Without `preload`, tickets and ranges wait for a first call.
   * With `onlyReads`, a copy of the ledger takes no tag over from the original.
   */
  static async open(
    settings: Settings,
    log: Log,
    { preload = true, onlyReads = false } = {},
  ): Promise<Runtime> {
    const stores = await Stores.create(settings, log);
    let runtime: Runtime | undefined;
    try {
      const connecting = [
        SetUp.choose(settings, stores, true),
        settings.counts && stores.ledger?.open(),
      ] as const;
      const [setUp] = await keepAlive(Promise.all(connecting));
      runtime = new Runtime(settings, stores, setUp, onlyReads);
      await keepAlive(runtime.boot(preload));
      return runtime;
    } catch (error) {
      await (runtime ? runtime.abort() : stores.close());
      throw error;
    }
  }

  /** It only wires the parts together. */
  constructor(
    readonly settings: Settings,
    readonly stores: Stores,
    private readonly setUp: SetUp,
    onlyReads = false,
  ) {
    const { monitor, retryPolicy, clock, servers, fields, ledger } = stores;
    this.monitor = monitor;
    this.inspector = new Inspector(settings);
    const pending = (this.pending = new PendingCalls(settings.timeoutMs, settings.maxPendingCalls, monitor));
    const safeguards = new Safeguards(
      guardedOf(settings),
      onlyReads,
      fields,
      ledger,
      clock,
      retryPolicy,
      monitor,
    );
    this.safeguards = safeguards;
    const marks = (this.marks = new HighWaterMarks(servers, clock, monitor));
    this.timed = new TimedIds(settings.layout, setUp.hosts, safeguards.pins, clock, pending, retryPolicy);
    const counting = new Counting(
      (kind) => stores.ledgerOf(kind),
      marks,
      setUp.countersNeedRedis,
      setUp.time,
      safeguards,
      this.inspector.opaqueScopes,
      clock,
      pending,
      retryPolicy,
    );
    const sources = { clock: this.timed, ledger: counting, nothing: { clock, pending } };
    this.generators = new Generators(settings, this.inspector, sources);
    const needs = {
      counts: settings.counts,
      isGapless: allDeclared(settings).some(([, declaration]) => isGapless(declaration)),
      showsDate: counting.needsTime,
      schemes: this.generators.schemes(),
    };
    this.checks = new Checks(needs, stores, setUp, safeguards);
  }

  get pools(): RedisPool[] {
    return this.stores.redis.map(({ server: { host, address, pool } }) => ({
      host,
      address,
      clients: pool.clients,
    }));
  }

  async health(): Promise<IdGenHealth> {
    const health = await keepAlive(this.checks.health());
    const coverMs = this.timed.coverMs();
    return coverMs === undefined ? health : { ...health, coverMs };
  }

  /** Refuses new calls, and lets those in flight finish. */
  close(): Promise<void> {
    this.generators.refuseCalls();
    const finish = async (): Promise<void> => {
      // A gapless call has no deadline: it may wait for a lock.
      await withTimeout(this.pending.timeoutMs, this.pending.none(), closedError).catch(() => undefined);
      this.stores.ledger?.windDown();
      await this.generators.finish();
      await this.marks.finish();
      await this.abort();
    };
    return (this.closing ??= keepAlive(finish()));
  }

  /** Closes at once, and fails the calls that wait. */
  abort(): Promise<void> {
    this.generators.refuseCalls();
    this.generators.close();
    this.safeguards.close();
    this.pending.close(closedError());
    return this.stores.close();
  }

  private async boot(preload: boolean): Promise<void> {
    const { checks, setUp, stores } = this;
    // Nothing is written before every check has passed, so a refused boot changes nothing.
    checks.redis();
    await checks.ledger();
    checks.lifetime();
    await checks.remembered();

    if (this.settings.counts) await stores.ledger?.identity.open();
    await setUp.open();
    checks.redis();
    await this.safeguards.open();
    stores.ledger?.endBoot();
    // A Redis without state has just set its floor. The wait for it is better spent here than in the first request.
    const waitMs = stores.redis.find(isUp)?.waitMs;
    if (waitMs) await stores.clock.sleep(waitMs + LEAD_MS);
    if (!stores.memory) this.monitor.log.log(setUp.summary);
    for (const warning of this.inspector.sharedPrefixes()) this.monitor.log.warn(warning);
    if (preload) await this.generators.open();
  }
}
