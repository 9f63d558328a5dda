import { keepAlive } from '../batching/clock.js';
import { type Log, Monitor } from '../batching/monitor.js';
import { PendingCalls } from '../batching/pending.js';
import { LedgerClient } from '../ledger/client.js';
import { closedError, Retrier } from '../batching/retrier.js';
import type { HostHealth, Store } from '../store/store.js';
import { checkTime } from '../strategies/time-limits.js';
import type { Settings } from './settings.js';
import { DEFAULT_TAG } from '../options/names.js';
import type { RedisPool } from '../store/redis/pool.js';
import { RedisStore } from '../store/redis/store.js';
import type { Codec } from './codec.js';
import { Generator } from './generator.js';
import { Inspector } from './inspector.js';
import { Issuer } from './issuer.js';
import { Sources } from './sources.js';

export interface IdGenHealth {
  hosts: HostHealth[];
  /** With a `snowflake` tag: how long it would go on without Redis. */
  coverMs?: number;
}

/** One app's generators, from boot to shutdown. It knows nothing of Nest. */
export class Runtime {
  readonly monitor: Monitor;
  readonly inspector: Inspector;
  readonly issuer: Issuer;
  readonly pools: readonly RedisPool[];
  private readonly store: Store;
  private readonly retrier: Retrier;
  private readonly pending: PendingCalls;
  private readonly reserver: LedgerClient | undefined;
  private readonly sources: Sources;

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

  private constructor(settings: Settings, log: Log) {
    const { namespace, layout, timeoutMs, ledger, store: chosen } = settings;
    const monitor = (this.monitor = new Monitor(log));
    const retrier = (this.retrier = new Retrier(timeoutMs, settings.retries, monitor));
    const pending = (this.pending = new PendingCalls(timeoutMs, settings.maxPendingCalls));
    const reserver = (this.reserver = ledger && new LedgerClient(ledger, namespace, retrier, monitor));
    const context = { namespace, layout, monitor, retrier };
    const store = (this.store =
      'targets' in chosen ? new RedisStore(chosen, context) : chosen.connect(context));
    const roundRobin = 'targets' in chosen && chosen.roundRobin;
    this.pools = store instanceof RedisStore ? store.pools : [];
    this.sources = new Sources({ store, layout, reserver, retrier, pending, monitor, roundRobin });
    this.inspector = new Inspector(settings);

    const build = (codec: Codec, tag: string): Generator =>
      new Generator(codec, this.sources.build(codec, tag), store.clock);
    const declared = new Map([...this.inspector.declared].map(([tag, codec]) => [tag, build(codec, tag)]));
    this.issuer = new Issuer(declared, build(this.inspector.fallback, DEFAULT_TAG), timeoutMs, monitor);
  }

  async health(): Promise<IdGenHealth> {
    const hosts = await keepAlive(this.store.health());
    const covers = this.sources.snowflakes.map((snowflake) => snowflake.coverMs());
    return covers.length > 0 ? { hosts, coverMs: Math.min(...covers) } : { hosts };
  }

  async close(): Promise<void> {
    if (this.retrier.closed) return;
    this.retrier.closed = true;
    this.issuer.close();
    this.pending.failAll(closedError());
    for (const snowflake of this.sources.snowflakes) snowflake.close();
    this.store.close();
    await this.reserver?.close();
  }

  private async connect(): Promise<void> {
    const [nowMs] = await Promise.all([this.store.open(), this.reserver?.open()]);
    for (const { scheme } of [this.inspector.fallback, ...this.inspector.declared.values()]) {
      if (scheme) checkTime(scheme, nowMs, this.monitor);
    }
    await Promise.all(this.sources.stocks.map((stock) => stock.open()));
  }
}
