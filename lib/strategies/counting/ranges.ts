import { withTimeout } from '../../batching/clock.js';
import { causeOf, type Deadline, lateError, timeLeftMs } from '../../batching/deadline.js';
import type { MemorySupplier } from '../../batching/supplier.js';
import { IdGenError, isTransient, quote, reasonOf } from '../../errors.js';
import { Run } from '../../id/run.js';
import { max } from '../../ledger/counter-row.js';
import { DEFAULT_TAG } from '../../options/names.js';
import { RangeSize } from './range-size.js';
import type { CounterSetup } from './setup.js';
import { CounterSupplier } from './supplier.js';

const MIN_RANGE = 10_000;
const MAX_RANGE = 100_000_000;
/** With Redis as the ledger, a range must stay far below the gap that a counter leaves on doubt. */
const MAX_REDIS_RANGE = 1_000_000;
const RANGE_LASTS_MS = 60_000;
const RETRY_MS = 200;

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
  private readonly supplier: CounterSupplier;

  constructor(private readonly setup: CounterSetup) {
    this.size = new RangeSize(MIN_RANGE, setup.ledger ? MAX_RANGE : MAX_REDIS_RANGE, RANGE_LASTS_MS);
    this.supplier = new CounterSupplier(setup, '');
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
    // After each audit, the next call comes here again, and so tells the auditor that the range is still in use.
    this.setup.safeguards.auditor?.use(this.supplier.counter.row, this.onAudit);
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

  private readonly onAudit = (): void => void (this.quietUntil = 0);

  private async fetch(count: number, deadline: Deadline): Promise<Run> {
    const { supplier, setup } = this;
    while (!setup.ledger) {
      const [run] = await supplier.supply(count, deadline);
      if (run) return run;
    }
    const { counter } = supplier;
    await withTimeout(timeLeftMs(deadline), counter.prepare(deadline), () => lateError(deadline));
    // Redis, where it answers, remembers the end of the latest range. So a ledger that has gone back is noticed.
    await counter.tellHosts();
    if (counter.seen > counter.limit)
      await setup.safeguards.auditor?.check(counter.row, counter.seen, deadline);
    const run = await counter.reserve(setup.ledger, count, deadline);
    // Two services may each have a default that counts, and each boot takes a range for the tag `default`.
    if (setup.tag !== DEFAULT_TAG || setup.safeguards.isDeclared(setup.tag)) await counter.tellHosts();
    return run;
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
