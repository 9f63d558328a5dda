import { systemClock } from '../batching/clock.js';
import type { Deadline } from '../batching/deadline.js';
import { IdGenError } from '../errors.js';
import type { LedgerClient } from '../ledger/client.js';
import { invalid } from '../options/values.js';
import { LastHostClaim, lastHostHolder } from './last-host.js';
import { Rows } from './ledger/rows.js';
import { LedgerStore } from './ledger/store.js';
import { AppsClock, ledgerClock } from './ledger/time.js';
import { RedisCounters } from './redis/counters.js';
import type { RedisPool } from './redis/pool.js';
import { dryRunner, onEach, type ScriptHost } from './redis/runner.js';
import { RedisStore } from './redis/store.js';
import type { RedisSettings } from './redis/target.js';
import { chooseSetUp, type SetUp, unfitnessOf } from './set-up.js';
import { ServerClock, type SharedTime } from './shared-clock.js';
import type { Grant, HostHealth, Store, StoreContext, Stream } from './store.js';

/** On the fallback, the ledger also serves while Redis waits longer than this for its clock. */
const MAX_WAIT_MS = 50;

/** An app's Redis hosts and its ledger as one store. The boot decides which of them serves what. */
export class Router implements Store {
  readonly clock = systemClock;
  readonly counters: RedisCounters;
  readonly pools: readonly RedisPool[];
  setUp: SetUp;
  time: SharedTime;
  private readonly redis: RedisStore;
  private claim: LastHostClaim | undefined = undefined;
  private ledgerStore: LedgerStore | undefined = undefined;
  private onFallback = false;

  constructor(
    private readonly settings: RedisSettings,
    private readonly ledger: LedgerClient | undefined,
    private readonly context: StoreContext,
  ) {
    this.redis = new RedisStore(settings, context, async (runner) => this.claim?.checkRedis(runner));
    this.pools = this.redis.pools;
    this.setUp = chooseSetUp(settings, ledger !== undefined);
    const { namespace, monitor, retryPolicy } = context;
    this.counters = new RedisCounters(
      this.redis.hosts,
      namespace,
      this.clock,
      monitor,
      retryPolicy.timeoutMs / 3,
    );
    this.time = ledger?.ledger.now
      ? ledgerClock(ledger, this.clock, () => this.redis.times())
      : new ServerClock({ name: 'Redis', read: () => this.redis.now() }, this.clock, monitor);
  }

  async open(): Promise<number> {
    const { ledger, context } = this;
    const redisMs = await this.inspectRedis();
    this.counters.isOptional = !this.setUp.countersNeedRedis;
    const holder = lastHostHolder(this.setUp, this.settings, context.layout);
    if (!holder) return redisMs ?? this.clock.wallMs();
    const claim = new LastHostClaim(holder, ledger, context);
    await ledger?.open();
    await claim.checkLedger();
    await this.checkEachRedis((host) => claim.checkRedis(dryRunner(host)));
    if (ledger && holder === 'ledger') {
      const rows = new Rows(ledger);
      const time = ledgerClock(ledger, this.clock);
      await time.sync();
      if (time instanceof AppsClock && this.setUp.timed === 'ledger') this.time = time;
      this.ledgerStore = new LedgerStore(rows, time, this.clock, context.layout, await claim.seed(rows));
    }
    this.claim = claim;
    return redisMs ?? this.ledgerStore?.time.nowMs() ?? this.clock.wallMs();
  }

  async admit(): Promise<void> {
    const { claim } = this;
    await claim?.writeToLedger();
    if (this.setUp.timed === 'redis') await this.redis.admit();
    else if (claim) await this.checkEachRedis((host) => claim.checkRedis(host));
    if (this.ledgerStore?.time instanceof AppsClock) void this.ledgerStore.time.beat();
    this.context.monitor.log.log(this.setUp.summary);
  }

  grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant> {
    const { ledgerStore, setUp } = this;
    if (setUp.timed === 'nothing') {
      return Promise.reject(invalid('redis', 'is missing, and only a uuid tag works without it or a ledger'));
    }
    if (!ledgerStore) return this.redis.grant(stream, count, reachedMs, deadline);
    if (setUp.timed === 'ledger') return ledgerStore.grant(stream, count, reachedMs, deadline);
    return this.tryRedis(() => this.redis.grant(stream, count, reachedMs, deadline)).then((grant) =>
      // A wait for a ticket is no outage, and the ledger has no more of them.
      grant && (grant.waitMs <= MAX_WAIT_MS || stream.backlog > 0)
        ? grant
        : ledgerStore.grant(stream, count, reachedMs, deadline),
    );
  }

  async health(): Promise<HostHealth[]> {
    return this.setUp.timed === 'redis' ? this.redis.health() : [];
  }

  close(): void {
    this.redis.close();
  }

  private async inspectRedis(): Promise<number | undefined> {
    try {
      return this.setUp.timed === 'redis' ? await this.redis.inspect() : undefined;
    } catch (error) {
      const unfitness = unfitnessOf(error);
      if (!unfitness || !this.ledger) throw error;
      this.setUp = chooseSetUp(this.settings, true, unfitness);
      await this.redis.retire();
      return undefined;
    }
  }

  /** A host that is out of reach is checked by its probes when it is back. */
  private async checkEachRedis(check: (host: ScriptHost) => Promise<void>): Promise<void> {
    const refusal = (await onEach(this.redis.hosts, check)).find((error) => error?.code === 'STATE_MISMATCH');
    if (refusal) throw refusal;
  }

  /** Resolves to `undefined` where the ledger must serve. It does not cover for settings that Redis has refused. */
  private async tryRedis<T>(call: () => Promise<T>): Promise<T | undefined> {
    try {
      if (this.redis.isUp) {
        const reply = await call();
        if (this.redis.isUp) this.noteFallback(false);
        return reply;
      }
    } catch (error) {
      if (!(error instanceof IdGenError) || error.code === 'STATE_MISMATCH' || error.code === 'CLOSED')
        throw error;
    }
    const mismatch = this.redis.errors().find(({ code }) => code === 'STATE_MISMATCH');
    if (mismatch) throw mismatch;
    this.noteFallback(true);
    return undefined;
  }

  private noteFallback(onFallback: boolean): void {
    if (onFallback === this.onFallback) return;
    this.onFallback = onFallback;
    this.context.monitor.hostChanged();
    this.context.monitor.log.log(`IDs now come from ${onFallback ? 'the ledger' : 'Redis'}.`);
  }
}
