import { keepAlive } from '../batching/clock.js';
import { type Log, Monitor } from '../batching/monitor.js';
import { PendingCalls } from '../batching/pending.js';
import { LedgerClient } from '../ledger/client.js';
import { closedError, Retrier } from '../batching/retrier.js';
import type { HostHealth, Store } from '../store/store.js';
import type { Settings } from './settings.js';
import type { RedisPool } from '../store/redis/pool.js';
import { RedisStore } from '../store/redis/store.js';
import { Generators } from './generators.js';
import { Inspector } from './inspector.js';

export interface IdGenHealth {
  hosts: HostHealth[];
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
  private readonly retrier: Retrier;
  private readonly pending: PendingCalls;
  private readonly ledger: LedgerClient | undefined;

  /** Resolves once every declared tag can be served. */
  static async open(settings: Settings, log: Log): Promise<Runtime> {
    const runtime = new Runtime(settings, log);
    try {
      await keepAlive(runtime.connect());
      return runtime;
    } catch (error) {
      await runtime.close();
      throw error;
    }
  }

  private constructor(
    readonly settings: Settings,
    log: Log,
  ) {
    const { namespace, layout, timeoutMs, store: chosen } = settings;
    const monitor = (this.monitor = new Monitor(log));
    const retrier = (this.retrier = new Retrier(timeoutMs, settings.retries, monitor));
    const pending = (this.pending = new PendingCalls(timeoutMs, settings.maxPendingCalls));
    const ledger = (this.ledger =
      settings.ledger && new LedgerClient(settings.ledger, namespace, retrier, monitor));
    const context = { namespace, layout, monitor, retrier };
    const store = (this.store =
      'targets' in chosen ? new RedisStore(chosen, context) : chosen.connect(context));
    const roundRobin = 'targets' in chosen && chosen.roundRobin;
    this.pools = store instanceof RedisStore ? store.pools : [];
    this.inspector = new Inspector(settings);
    const services = { store, layout, ledger, retrier, pending, monitor, roundRobin };
    this.generators = new Generators(settings, this.inspector, services);
  }

  async health(): Promise<IdGenHealth> {
    const hosts = await keepAlive(this.store.health());
    const coverMs = this.generators.coverMs();
    return coverMs === undefined ? { hosts } : { hosts, coverMs };
  }

  async close(): Promise<void> {
    if (this.retrier.closed) return;
    this.retrier.closed = true;
    this.generators.close();
    this.pending.failAll(closedError());
    this.store.close();
    await this.ledger?.close();
  }

  private async connect(): Promise<void> {
    const [nowMs] = await Promise.all([this.store.open(), this.ledger?.open()]);
    await this.generators.open(nowMs);
  }
}
