import { keepAlive, withTimeout } from '../batching/clock.js';
import { type Log, Monitor } from '../batching/monitor.js';
import { PendingCalls } from '../batching/pending.js';
import { LedgerClient } from '../ledger/client.js';
import { closedError, RetryPolicy } from '../batching/deadline.js';
import type { HostHealth, Store } from '../store/store.js';
import { allDeclared, guardedOf, isGapless, type Settings } from './settings.js';
import type { RedisPool } from '../store/redis/pool.js';
import { Router } from '../store/router.js';
import { Safeguards } from '../pins/safeguards.js';
import { Generators } from './generators.js';
import { Inspector } from './inspector.js';

interface LedgerHealth {
  up: boolean;
  /** Set where it takes writes, but calls are refused because another ledger has taken its place. */
  cause?: 'replaced';
}

export interface IdGenHealth {
  /** The Redis hosts that may serve IDs. */
  hosts: HostHealth[];
  /** Where the app uses one. A `standby` ledger is needed only while no Redis is up. */
  ledger?: LedgerHealth & { standby: boolean };
  /** Whether the ledger serves while no Redis is up. Left out where it does not. */
  fallback?: 'ledger';
  /** With a `snowflake` tag: how long it would go on without Redis. */
  coverMs?: number;
}

/** One app's generators, from boot to shutdown. It knows nothing of Nest. */
export class Runtime {
  readonly monitor: Monitor;
  readonly inspector: Inspector;
  readonly generators: Generators;
  readonly pools: readonly RedisPool[];
  private readonly store: Store;
  readonly retryPolicy: RetryPolicy;
  readonly safeguards: Safeguards;
  private closing: Promise<void> | undefined = undefined;
  readonly pending: PendingCalls;
  private readonly ledger: LedgerClient | undefined;

  /** Resolves once every declared tag can be served. Without `preload`, tickets and ranges wait for a first call. */
  static async open(settings: Settings, log: Log, { preload = true } = {}): Promise<Runtime> {
    const runtime = new Runtime(settings, log);
    try {
      await keepAlive(runtime.connect(preload));
      return runtime;
    } catch (error) {
      await runtime.abort();
      throw error;
    }
  }

  private constructor(
    readonly settings: Settings,
    log: Log,
  ) {
    const { namespace, layout, timeoutMs, store: chosen } = settings;
    const monitor = (this.monitor = new Monitor(log));
    const retryPolicy = (this.retryPolicy = new RetryPolicy(timeoutMs, settings.retries));
    const pending = (this.pending = new PendingCalls(timeoutMs, settings.maxPendingCalls));
    const ledger = (this.ledger =
      settings.ledger && new LedgerClient(settings.ledger, namespace, retryPolicy, monitor));
    const context = { namespace, layout, monitor, retryPolicy };
    const store = (this.store =
      'entries' in chosen ? new Router(chosen, ledger, context) : chosen.connect(context));
    const roundRobin = 'entries' in chosen && chosen.roundRobin;
    this.pools = store instanceof Router ? store.pools : [];
    this.inspector = new Inspector(settings);
    const parts = { ...context, counters: store.counters, clock: store.clock, ledger };
    const safeguards = (this.safeguards = new Safeguards(guardedOf(settings), {
      ...parts,
      fields: store.counters.fields,
    }));
    this.generators = new Generators(settings, this.inspector, {
      ...parts,
      store,
      safeguards,
      pending,
      roundRobin,
    });
  }

  async health(): Promise<IdGenHealth> {
    const { store, settings } = this;
    const setUp = store instanceof Router ? store.setUp : undefined;
    const used = setUp && (settings.counts || setUp.ledgerIsHost) ? this.ledger : undefined;
    const [hosts, ledger] = await keepAlive(Promise.all([store.health(), used && this.ledgerHealth(used)]));
    const fallback = setUp?.timed === 'redis' && setUp.ledgerIsHost;
    const coverMs = this.generators.coverMs();
    return {
      hosts,
      ...(ledger && { ledger: { ...ledger, standby: fallback && !settings.counts } }),
      ...(fallback && { fallback: 'ledger' }),
      ...(coverMs !== undefined && { coverMs }),
    };
  }

  /** Refuses new calls, and lets those in flight finish. */
  close(): Promise<void> {
    this.generators.refuseCalls();
    const finish = async (): Promise<void> => {
      // A gapless call has no deadline: it may wait for a lock.
      await withTimeout(this.retryPolicy.timeoutMs, this.pending.none(), closedError).catch(() => undefined);
      this.ledger?.windDown();
      await this.generators.finish();
      await this.store.counters.finish();
      await this.abort();
    };
    return (this.closing ??= keepAlive(finish()));
  }

  /** Closes at once, and fails the calls that wait. */
  async abort(): Promise<void> {
    if (this.retryPolicy.closed) return;
    this.retryPolicy.closed = true;
    this.generators.refuseCalls();
    this.generators.close();
    this.safeguards.close();
    this.pending.failAll(closedError());
    this.store.close();
    await this.ledger?.close();
  }

  /** A gapless call needs the row with the name that the ledger had at boot. */
  private async ledgerHealth(ledger: LedgerClient): Promise<LedgerHealth> {
    const hasGapless = allDeclared(this.settings).some(([, declaration]) => isGapless(declaration));
    const [up, hasName] = await Promise.all([
      ledger.takesWrites(),
      !hasGapless || ledger.identity.isStored(),
    ]);
    return up && (!hasName || this.safeguards.homes.isAnyRefused) ? { up: false, cause: 'replaced' } : { up };
  }

  private async connect(preload: boolean): Promise<void> {
    const [nowMs] = await Promise.all([this.store.open(), this.settings.counts && this.ledger?.open()]);
    this.generators.checkTime(nowMs);
    // Nothing is written before every check has passed, so a refused boot changes nothing.
    await this.safeguards.check();
    await this.store.admit?.();
    await this.safeguards.open();
    if (preload) await this.generators.open();
  }
}
