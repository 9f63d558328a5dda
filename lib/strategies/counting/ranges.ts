import { causeOf, type Deadline } from '../../batching/deadline.js';
import type { MemorySupplier } from '../../batching/supplier.js';
import { IdGenError, isTransient, quote, reasonOf } from '../../errors.js';
import { Run } from '../../id/run.js';
import { max } from '../../ledger/counter-row.js';
import { Counter } from './counter.js';
import { RangeSize } from './range-size.js';
import type { CounterSetup } from './setup.js';

const MIN_RANGE = 10_000;
const MAX_RANGE = 100_000_000;
/** With Redis as the ledger, a range must stay far below the gap that a counter leaves on doubt. */
const MAX_REDIS_RANGE = 1_000_000;
const RANGE_LASTS_MS = 60_000;
const RETRY_MS = 200;
/** How often a range that is in use is told to the ledger again, and the longest that this takes. */
const REMIND_MS = 1000;

/** A counter cached in two ranges: the one in use, and the next, which is fetched while nine tenths of the first are left. */
export class Ranges implements MemorySupplier {
  readonly maxCount = 65_536;
  private run = new Run(0n, 1, 0);
  /** Below this many used numbers, there is nothing to do but hand out the next. */
  private quietUntil = 0;
  private spare: Run | undefined = undefined;
  private refill: { done: Promise<void>; deadline: Deadline } | undefined = undefined;
  private lastError: unknown = undefined;
  private retryAt = 0;
  /** No number up to this one is handed out. */
  private raisedTo = 0n;
  private readonly size: RangeSize;
  private cancelReminder: (() => void) | undefined = undefined;
  readonly counter: Counter;

  constructor(private readonly setup: CounterSetup) {
    this.size = new RangeSize(
      MIN_RANGE,
      setup.ledger.store === 'redis' ? MAX_REDIS_RANGE : MAX_RANGE,
      RANGE_LASTS_MS,
    );
    this.counter = new Counter(setup, '', '');
  }

  /** The next number, if it is in memory. */
  peek(): bigint | undefined {
    const run = this.run.used < this.run.count ? this.run : this.spare;
    return run?.at(run.used);
  }

  skipTo(used: bigint): void {
    this.raisedTo = max(this.raisedTo, used);
    this.run = this.trim(this.run) ?? new Run(0n, 1, 0);
    [this.spare, this.quietUntil] = [this.trim(this.spare), 0];
  }

  open(): Promise<void> {
    return this.startRefill(0).done;
  }

  async finish(): Promise<void> {
    if (!this.setup.ledger.lastError && this.counter.seen > 0n) await this.remind();
  }

  close(): void {
    this.cancelReminder?.();
  }

  current(): Run | undefined {
    return this.run.used < this.quietUntil ? this.run : this.advance();
  }

  require(): Run {
    if (this.lastError instanceof IdGenError && this.lastError.code === 'COUNTER_EXHAUSTED')
      throw this.lastError;
    const lastError = causeOf(this.refill?.deadline) ?? this.lastError;
    throw new IdGenError(
      'NOT_READY',
      `The segment ${quote(this.setup.tag)} has no numbers in memory, and is fetching more. nextSync cannot wait for them: ` +
        `let the event loop turn, or use next(). ${lastError ? reasonOf(lastError) : ''}`.trim(),
      { tag: this.setup.tag },
    );
  }

  async supply(count: number, deadline: Deadline): Promise<readonly Run[]> {
    if (this.run.used === this.run.count && !this.spare) {
      // A refill that began earlier gives up earlier. The batcher then asks again.
      const mayOutlast = this.refill !== undefined && this.setup.retryPolicy.retries > 0;
      const refill = this.refill ?? this.startRefill(count);
      deadline.waitsFor = refill.deadline;
      await refill.done.catch((error: unknown) => {
        if (!mayOutlast || !isTransient(error)) throw error;
      });
    }
    const run = this.current();
    return run ? [run] : [];
  }

  private advance(): Run | undefined {
    if (this.run.used === this.run.count && this.spare) [this.run, this.spare] = [this.spare, undefined];
    this.cancelReminder ??= this.setup.store.clock.later(REMIND_MS, this.onReminder);
    this.quietUntil = Math.ceil(this.run.count / 10);
    if (this.run.used < this.quietUntil) return this.run;
    const mayRefill = !this.spare && !this.refill && this.setup.store.clock.monotonicMs() >= this.retryAt;
    if (mayRefill) this.startRefill(0);
    if (this.spare || this.refill) this.quietUntil = this.run.count;
    return this.run.used < this.run.count ? this.run : undefined;
  }

  private startRefill(wanted: number): { done: Promise<void>; deadline: Deadline } {
    const { clock } = this.setup.store;
    const deadline = this.setup.retryPolicy.deadline();
    const done = this.size
      .take(clock.monotonicMs(), wanted, (count) => this.fetch(count, deadline))
      .then(
        (run) => {
          [this.spare, this.refill, this.lastError] = [this.trim(run), undefined, undefined];
          this.quietUntil = 0;
        },
        (error: unknown) => {
          [this.refill, this.lastError, this.quietUntil] = [undefined, error, 0];
          this.retryAt = clock.monotonicMs() + RETRY_MS;
          throw error;
        },
      );
    // A prefetch has no caller to tell.
    done.catch(() => undefined);
    return (this.refill = { done, deadline });
  }

  /** The next call sets a new reminder, so they end when the calls do. */
  private readonly onReminder = (): void => {
    if (this.setup.retryPolicy.closed) return;
    void this.remind().then(() => ([this.cancelReminder, this.quietUntil] = [undefined, 0]));
  };

  /** A restored ledger would give this range to another process, and with no Redis, only this one knows of it. */
  private remind(): Promise<void> {
    return this.counter.remind(this.setup.retryPolicy.deadline(REMIND_MS)).catch(() => undefined);
  }

  private async fetch(count: number, deadline: Deadline): Promise<Run> {
    for (;;) {
      const [run] = await this.counter.supply(count, deadline);
      if (run) return run;
    }
  }

  /** What is left of a run above `raisedTo`, if anything. */
  private trim(run: Run | undefined): Run | undefined {
    if (!run || run.first > this.raisedTo) return run;
    const skipped = (this.raisedTo - run.first) / BigInt(run.step) + 1n;
    if (skipped >= run.count) return undefined;
    run.used = Math.max(run.used, Number(skipped));
    return run;
  }
}
