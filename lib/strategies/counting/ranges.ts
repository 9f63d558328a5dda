import { IdGenError, quote, reasonOf } from '../../errors.js';
import { Run } from '../../id/run.js';
import type { MemorySupplier } from '../../batching/batcher.js';
import { boundedRun, Counter, type CounterSetup } from './counter.js';
import { counterRow, numberAbove, reservationOf } from '../../ledger/counter-row.js';
import { RangeSize } from './range-size.js';
import type { Deadline, Retrier } from '../../batching/retrier.js';

const MIN_RANGE = 10_000;
const MAX_RANGE = 100_000_000;
/** With Redis as the ledger, a range must stay far below the gap that a counter leaves on doubt. */
const MAX_REDIS_RANGE = 1_000_000;
const RANGE_LASTS_MS = 60_000;
const RETRY_MS = 200;

/** A counter cached in two ranges: the one in use, and the next, which is fetched while nine tenths of the first are left. */
export class Ranges implements MemorySupplier {
  readonly maxCount = 1_000_000;
  private run = new Run(0n, 1, 0);
  /** Below this many used numbers, there is nothing to do but hand out the next. */
  private quietUntil = 0;
  private spare: Run | undefined = undefined;
  private refill: { done: Promise<void>; deadline: Deadline } | undefined = undefined;
  private lastError: unknown = undefined;
  private retryAt = 0;
  private limit = 0n;
  private readonly size: RangeSize;
  private readonly counter: Counter;

  constructor(
    private readonly setup: CounterSetup,
    private readonly tag: string,
    private readonly retrier: Retrier,
  ) {
    this.size = new RangeSize(MIN_RANGE, setup.ledger ? MAX_RANGE : MAX_REDIS_RANGE, RANGE_LASTS_MS);
    this.counter = new Counter(setup, tag, '');
  }

  open(): Promise<void> {
    return this.startRefill(0).done;
  }

  current(): Run | undefined {
    return this.run.used < this.quietUntil ? this.run : this.advance();
  }

  require(): Run {
    if (this.lastError instanceof IdGenError && this.lastError.code === 'COUNTER_EXHAUSTED')
      throw this.lastError;
    const lastError = this.refill?.deadline.lastError ?? this.lastError;
    throw new IdGenError(
      'NOT_READY',
      `The segment ${quote(this.tag)} has no numbers in memory, and is fetching more. nextSync cannot wait for them: ` +
        `let the event loop turn, or use next(). ${lastError ? reasonOf(lastError) : ''}`.trim(),
      { tag: this.tag },
    );
  }

  async supply(count: number, deadline: Deadline): Promise<readonly Run[]> {
    if (this.run.used === this.run.count && !this.spare) {
      const refill = this.refill ?? this.startRefill(count);
      deadline.lastError = refill.deadline.lastError;
      await refill.done;
    }
    const run = this.current();
    return run ? [run] : [];
  }

  private advance(): Run | undefined {
    if (this.run.used === this.run.count && this.spare) {
      [this.run, this.spare] = [this.spare, undefined];
      this.quietUntil = Math.ceil(this.run.count / 10);
      return this.run;
    }
    const mayRefill = !this.spare && !this.refill && this.setup.store.clock.monotonicMs() >= this.retryAt;
    if (mayRefill) this.startRefill(0);
    if (this.spare || this.refill) this.quietUntil = this.run.count;
    return this.run.used < this.run.count ? this.run : undefined;
  }

  private startRefill(wanted: number): { done: Promise<void>; deadline: Deadline } {
    const { clock } = this.setup.store;
    const deadline = this.retrier.deadline();
    const done = this.size
      .take(clock.monotonicMs(), wanted, (count) => this.fetch(count, deadline))
      .then(
        (run) => {
          [this.spare, this.refill, this.lastError] = [run, undefined, undefined];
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

  private async fetch(count: number, deadline: Deadline): Promise<Run | undefined> {
    const { rule, ledger } = this.setup;
    if (!ledger) return (await this.counter.supply(count, deadline, undefined))[0];
    const reservation = reservationOf(rule, this.limit, count);
    const limit = await ledger.reserve(
      counterRow(ledger.namespace, this.tag, '', ''),
      reservation,
      deadline,
      count,
    );
    const run = boundedRun(this.tag, numberAbove(rule, limit - reservation.size), rule.step, count);
    this.limit = run.at(run.count - 1);
    return run;
  }
}
