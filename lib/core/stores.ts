import { LedgerClient } from '../ledger/client.js';
import type { CounterKind } from '../ledger/counter-row.js';
import type { Ledger } from '../ledger/ledger.js';
import { RedisLedger } from '../ledger/redis.js';
import { invalid } from '../options/values.js';
import { type Clock, systemClock } from '../plumbing/clock.js';
import { getOrAdd } from '../plumbing/lru-cache.js';
import { type Log, Monitor } from '../plumbing/monitor.js';
import { RetryPolicy } from '../plumbing/retry.js';
import { loadIoredis } from '../redis/clients.js';
import { RedisServer } from '../redis/server.js';
import { type Fields, Servers } from '../redis/servers.js';
import { HostInRedis } from '../timed/host-in-redis.js';
import type { Store } from './options.js';
import type { Settings } from './settings.js';

/** With another host to turn to, a silent one is given up on sooner. */
const MAX_FAILOVER_MS = 1000;

/** What one app talks to: its Redis servers and its ledger, or the memory store. */
export class Stores {
  readonly retryPolicy: RetryPolicy;
  /** Set by the option `store`. */
  readonly memory: Store | undefined;
  readonly clock: Clock;
  readonly servers: Servers;
  readonly fields: Fields;
  /** Left out for `ledger: 'redis'`. */
  readonly ledger: LedgerClient | undefined;
  private readonly ledgersInRedis = new Map<string, LedgerClient>();

  /** Connects to nothing yet. */
  static async create(settings: Settings, log: Log): Promise<Stores> {
    const { redis, namespace, layout, timeoutMs } = settings;
    const monitor = new Monitor(log);
    if (redis.entries.length === 0) return new Stores(settings, monitor, []);
    const ioredis = await loadIoredis();
    const hasOther = redis.entries.length > 1 || redis.fallback;
    // The fallback must have time left after every Redis has been silent.
    const tries = redis.fallback ? redis.entries.length + 2 : 3;
    const attemptMs = Math.ceil(Math.min(timeoutMs / tries, hasOther ? MAX_FAILOVER_MS : Infinity));
    const servers = redis.entries.map((entry) => new RedisServer(ioredis, entry, redis, attemptMs, monitor));
    return new Stores(
      settings,
      monitor,
      servers.map((server) => new HostInRedis(server, namespace, layout, monitor)),
    );
  }

  private constructor(
    private readonly settings: Settings,
    readonly monitor: Monitor,
    readonly redis: readonly HostInRedis[],
  ) {
    const { namespace, layout, timeoutMs } = settings;
    this.retryPolicy = new RetryPolicy(timeoutMs, settings.retries, monitor);
    this.memory = settings.store?.connect({ namespace, layout, monitor });
    this.clock = this.memory?.clock ?? systemClock;
    const servers = this.memory?.servers ?? redis.map(({ server }) => server);
    this.servers = new Servers(servers, namespace, this.clock, timeoutMs / 3);
    this.fields = this.memory?.fields ?? this.servers;
    this.ledger = settings.ledger && this.clientOf(settings.ledger, 'ledger');
  }

  /** The app's database, or else the ledger in Redis for this kind of counter. */
  ledgerOf(kind: CounterKind): LedgerClient {
    const create = (): LedgerClient => {
      const [first] = this.servers.list;
      const ledger = first
        ? new RedisLedger(first, this.settings.namespace, kind)
        : this.settings.store?.ledger;
      if (!ledger) throw invalid('redis', "is missing, and ledger: 'redis' needs it");
      return this.clientOf(ledger, 'redis');
    };
    return this.ledger ?? getOrAdd(this.ledgersInRedis, `${kind.step} ${kind.unit}`, create);
  }

  async close(): Promise<void> {
    if (this.retryPolicy.closed) return;
    this.retryPolicy.closed = true;
    for (const { server } of this.redis) server.close();
    await this.ledger?.close();
  }

  private clientOf(ledger: Ledger, store: LedgerClient['store']): LedgerClient {
    return new LedgerClient(ledger, this.settings.namespace, this.retryPolicy, this.monitor, store);
  }
}
