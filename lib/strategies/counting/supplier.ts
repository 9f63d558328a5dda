import { keepAlive } from '../../batching/clock.js';
import { lateError } from '../../batching/deadline.js';
import { MAX_IN_FLIGHT, type Request, type Supplier } from '../../batching/supplier.js';
import { Turns } from '../../batching/turns.js';
import { MAX_ID } from '../../id/layout.js';
import type { Run } from '../../id/run.js';
import type { LedgerClient } from '../../ledger/client.js';
import type { CountRequest } from '../../store/counters.js';
import { Counter, type Reply } from './counter.js';
import { Refiller, stillWanted } from './refill.js';
import type { CounterSetup } from './setup.js';

/**
 * How many counters may look for numbers in Redis at once, and how many may be at the ledger. New ones queue apart,
 * so that a flood of them holds up no other.
 */
const AT_ONCE = { redis: 512, ledger: 2048 };

/** A block is followed up in advance once three quarters of it are used, if that took less than this. */
const BUSY_MS = 10_000;
const NEVER = 10n ** 20n;

/** The numbers of one scope of a `counter` or `serial`: from Redis while it has a block, else by way of the ledger. */
export class CounterSupplier implements Supplier {
  readonly maxCount = 65_536;
  counter: Counter;
  /** Whether the last reply came from a block. Only then may requests overlap: two would fetch two blocks. */
  private hasBlock = false;
  private isUsed = false;
  private refiller: Refiller | undefined = undefined;
  /** The block that was last drawn from, when that began, and the number at which the next should be fetched. */
  private block = { limit: 0n, since: 0, prefetchAt: NEVER };
  private prefetching: Promise<void> | undefined = undefined;

  /** With `fixedPeriod`, it counts in that period for ever, and fetches no blocks. */
  constructor(
    private readonly setup: CounterSetup,
    private readonly scope: string,
    private readonly fixedPeriod?: string,
  ) {
    this.counter = new Counter(setup, scope, fixedPeriod ?? setup.periods?.present.period ?? '');
  }

  get maxInFlight(): number {
    return this.isAtHand() ? MAX_IN_FLIGHT : 1;
  }

  supply(count: number, request: Request): Promise<readonly Run[]> {
    if (!this.isAtHand() || request.atLeast !== undefined) return this.supplyAlone(count, request);
    const { counter, setup } = this;
    const present = this.fixedPeriod === undefined ? setup.periods?.present : undefined;
    if (this.refiller && count > this.refiller.largestBatch) this.refiller.largestBatch = count;
    return setup.counters.take(counter.request(count, present?.untilMs), request).then((reply) => {
      if (reply.kind !== 'granted') {
        this.hasBlock = false;
        return [];
      }
      const run = counter.runOf(reply, present?.localTime);
      if (counter.limit !== this.block.limit) this.noteBlock();
      else if (counter.seen >= this.block.prefetchAt) this.prefetch();
      return [run];
    });
  }

  private noteBlock(): void {
    const { limit, seen } = this.counter;
    const prefetchAt = this.fixedPeriod === undefined ? limit - (limit - seen) / 4n : NEVER;
    this.block = { limit, since: this.setup.store.clock.monotonicMs(), prefetchAt };
  }

  /** Spares the callers of a busy counter the wait for its next block. */
  private prefetch(): void {
    const { setup, counter, block } = this;
    block.prefetchAt = NEVER;
    const isBusy = setup.store.clock.monotonicMs() - block.since < BUSY_MS;
    if (!isBusy || this.prefetching || setup.ledger?.lastError || counter.limit >= MAX_ID) return;
    const fetching = (this.refiller ??= new Refiller(setup)).prefetch(counter).catch(() => undefined);
    // A block that is reserved and never brought to Redis would be a gap, so the process waits for it.
    this.prefetching = keepAlive(setup.pending.during(fetching)).then(() => (this.prefetching = undefined));
  }

  private isAtHand(): boolean {
    return (
      this.hasBlock && this.counter.period === (this.fixedPeriod ?? this.setup.periods?.present.period ?? '')
    );
  }

  /** No other request of this counter is in flight, or is sent until this one ends. */
  private async supplyAlone(count: number, request: Request): Promise<readonly Run[]> {
    const { ledger, store, safeguards } = this.setup;
    const periods = this.fixedPeriod === undefined ? this.setup.periods : undefined;
    this.hasBlock = false;
    if (this.prefetching) {
      request.waitsFor = ledger?.delay;
      await this.prefetching;
    }
    if (periods && periods.present.period !== this.counter.period) {
      this.counter = new Counter(this.setup, this.scope, periods.present.period);
    }
    const { counter } = this;
    const present = periods?.present;
    let reply = await this.look(request, () =>
      counter.request(this.wanted(count, request), present?.untilMs, request.atLeast),
    );
    if (reply.kind === 'empty' && this.fixedPeriod === undefined) {
      if (reply.last <= counter.seen && counter.seen < counter.limit - BigInt(this.setup.rule.step))
        safeguards.recheck();
      const [refiller, { last }] = [(this.refiller ??= new Refiller(this.setup)), reply];
      refiller.largestBatch = Math.max(refiller.largestBatch, count);
      reply = await this.inTurn('ledger', request, () => refiller.refill(counter, last, count, request));
    }
    if (reply.kind === 'granted') {
      this.hasBlock = this.isUsed = true;
      return [counter.runOf(reply, this.localTimeOf(counter, present?.localTime))];
    }
    if (reply.kind === 'period') periods?.learn(reply.nowMs, reply.stored);
    if (reply.kind === 'period' || !ledger) return [];
    const now = periods?.learn(store.clock.wallMs());
    if (now && now.period !== counter.period) return [];
    return this.inTurn('ledger', request, () => this.reserve(ledger, count, request, now?.localTime));
  }

  /** Asks Redis for the numbers at hand. It turns to the ledger only where the reply leaves a doubt. */
  private async look(request: Request, question: () => CountRequest): Promise<Reply> {
    const { counter, setup } = this;
    request.waitsFor = setup.ledger?.delay;
    await setup.admit();
    const reply = await this.inTurn('redis', request, async () => {
      // A block that a ledger has vouched for lies under the right spelling of the scope. An endless one may not.
      if (!setup.ledger) await counter.prepare(request);
      return setup.counters.take(question(), request);
    });
    if (reply.kind === 'granted' || reply.kind === 'period') return reply;
    if ((reply.kind === 'empty' || reply.kind === 'ledger') && counter.isSpelled) return reply;
    return this.inTurn('ledger', request, async () => {
      await counter.prepare(request);
      return counter.ask(question(), undefined, request);
    });
  }

  private wanted(count: number, request: Request): number {
    const wanted = stillWanted(this.setup, count, request);
    if (wanted === 0) throw lateError(request);
    return wanted;
  }

  /** The latest time that is known to lie in the counter's period. */
  private localTimeOf({ period }: Counter, before: string | undefined): string | undefined {
    const present = this.setup.periods?.present;
    return present?.period === period ? present.localTime : before;
  }

  private async reserve(
    ledger: LedgerClient,
    count: number,
    request: Request,
    localTime?: string,
  ): Promise<Run[]> {
    await this.counter.adopt();
    const wanted = this.wanted(count, request);
    const run = await this.counter.reserve(ledger, wanted, request, request.atLeast, localTime);
    this.isUsed = true;
    return [run];
  }

  private inTurn<T>(store: keyof typeof AT_ONCE, request: Request, work: () => Promise<T>): Promise<T> {
    const { ledger, retryPolicy, shared } = this.setup;
    const lane = `${this.isUsed ? 'used' : 'new'} counters at ${store}`;
    request.waitsFor = store === 'ledger' ? ledger?.delay : undefined;
    return shared(lane, () => new Turns(AT_ONCE[store], retryPolicy)).pass(request, work);
  }
}
