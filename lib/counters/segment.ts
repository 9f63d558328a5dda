// `segment`: a counter whose numbers each process reserves in ranges, and hands out from memory.
import { Batcher } from '../batching/batcher.js';
import type { MemorySupplier } from '../batching/supplier.js';
import { IdGenError, isTransient, quote, reasonOf } from '../errors.js';
import type { CounterControls } from '../generators/controls.js';
import { BatchedGenerator, type Tag } from '../generators/generator.js';
import { Run } from '../id/run.js';
import type { LedgerClient } from '../ledger/client.js';
import { max } from '../ledger/counter-row.js';
import type { Home } from '../pins/homes.js';
import type { Clock } from '../plumbing/clock.js';
import type { Deadline } from '../plumbing/deadline.js';
import { listCounters } from './stored-counters.js';
import type { CounterSupplier } from './supplier.js';
import type { TagCounters } from './tag-counters.js';

const MAX_GROWTH = 8;
const MIN_RANGE = 10_000;
const MAX_RANGE = 100_000_000;
/** With Redis as the ledger, a range must stay far below the gap that a counter leaves on doubt. */
const MAX_REDIS_RANGE = 1_000_000;
const RANGE_LASTS_MS = 60_000;
const RETRY_MS = 200;
/** How often a range that is in use is told to the ledger again, and the longest that this takes. */
const REMIND_MS = 1000;

export class SegmentGenerator extends BatchedGenerator {
  private readonly ranges: Ranges;

  constructor(
    tag: Tag,
    clock: Clock,
    private readonly counters: TagCounters,
    private readonly source: CounterSupplier,
  ) {
    const ranges = new Ranges(source, counters.ledger, counters.home, clock);
    super(tag, clock, new Batcher(ranges, counters.pending, tag.strategy.name));
    this.ranges = ranges;
  }

  override controls(): CounterControls {
    const { counters, ranges } = this;
    const { counter } = this.source;
    return {
      peek: (call) => {
        const formatter = this.formatterFor('string', call);
        return counters.control(async (deadline) => {
          const next = ranges.peek() ?? (await counter.peek(deadline));
          return String(formatter.format(new Run(next, 1, 1), 0));
        });
      },
      raise: (used, call) => {
        this.checkOptions(call);
        return counters.control(async (deadline) => {
          await counter.raise(used, deadline);
          ranges.skipTo(used);
          return { everywhere: false };
        });
      },
      list: (page, call) => {
        this.checkOptions(call);
        return listCounters(counters, page);
      },
    };
  }
}

/** How many numbers to reserve next: as many as the last range suggests will be used in `lastsMs`. */
export class RangeSize {
  private size = 0;
  private takenAt = 0;

  constructor(
    private readonly min: number,
    private readonly max: number,
    private readonly lastsMs: number,
  ) {}

  /** Reserves a range through `reserve`. `wanted` is how many numbers callers wait for. A failure says nothing of demand. */
  async take<T>(at: number, wanted: number, reserve: (size: number) => Promise<T>): Promise<T> {
    const growth = Math.min(MAX_GROWTH, this.lastsMs / Math.max(1, at - this.takenAt));
    const size = Math.min(this.max, Math.max(this.min, wanted, Math.ceil(this.size * growth)));
    const range = await reserve(size);
    [this.size, this.takenAt] = [size, at];
    return range;
  }
}

/** A counter cached in two ranges: the one in use, and the next, which is fetched while nine tenths of the first are left. */
class Ranges implements MemorySupplier {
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

  constructor(
    private readonly source: CounterSupplier,
    private readonly ledger: LedgerClient,
    private readonly home: Home,
    private readonly clock: Clock,
  ) {
    this.size = new RangeSize(
      MIN_RANGE,
      ledger.store === 'redis' ? MAX_REDIS_RANGE : MAX_RANGE,
      RANGE_LASTS_MS,
    );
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

  /** Two services may each have a `segment` as their default. The second boots, and only its calls with no tag are refused. */
  open(): Promise<void> {
    const { home, ledger } = this;
    return this.startRefill(0).done.catch((error: unknown) => {
      if (!home.refusal || home.isDeclared || ledger.store === 'redis') throw error;
    });
  }

  async finish(): Promise<void> {
    if (!this.ledger.lastError && this.source.counter.seen > 0n) await this.remind();
  }

  close(): void {
    this.cancelReminder?.();
  }

  current(): Run | undefined {
    return this.run.used < this.quietUntil ? this.run : this.advance();
  }

  require(): Run {
    const isExhausted = this.lastError instanceof IdGenError && this.lastError.code === 'COUNTER_EXHAUSTED';
    if (isExhausted || (this.lastError && this.home.refusal)) throw this.lastError;
    const lastError = this.whyLate() ?? this.lastError;
    throw new IdGenError(
      'NOT_READY',
      `The segment ${quote(this.home.tag)} has no numbers in memory, and is fetching more. nextSync cannot wait for them: ` +
        `let the event loop turn, or use next(). ${lastError ? reasonOf(lastError) : ''}`.trim(),
      { tag: this.home.tag },
    );
  }

  whyLate(): IdGenError | undefined {
    return this.refill?.deadline.lastError ?? this.source.whyLate();
  }

  async supply(count: number): Promise<readonly Run[]> {
    if (this.run.used === this.run.count && !this.spare) {
      // A refill that began earlier gives up earlier. The batcher then asks again.
      const mayOutlast = this.refill !== undefined && this.ledger.retryPolicy.retries > 0;
      const refill = this.refill ?? this.startRefill(count);
      await refill.done.catch((error: unknown) => {
        if (!mayOutlast || !isTransient(error)) throw error;
      });
    }
    const run = this.current();
    return run ? [run] : [];
  }

  private advance(): Run | undefined {
    if (this.run.used === this.run.count && this.spare) [this.run, this.spare] = [this.spare, undefined];
    this.cancelReminder ??= this.clock.later(REMIND_MS, this.onReminder);
    this.quietUntil = Math.ceil(this.run.count / 10);
    if (this.run.used < this.quietUntil) return this.run;
    const mayRefill = !this.spare && !this.refill && this.clock.monotonicMs() >= this.retryAt;
    if (mayRefill) this.startRefill(0);
    if (this.spare || this.refill) this.quietUntil = this.run.count;
    return this.run.used < this.run.count ? this.run : undefined;
  }

  private startRefill(wanted: number): { done: Promise<void>; deadline: Deadline } {
    const { clock } = this;
    const deadline = this.ledger.retryPolicy.deadline();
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
    if (this.ledger.retryPolicy.closed) return;
    void this.remind().then(() => ([this.cancelReminder, this.quietUntil] = [undefined, 0]));
  };

  /** A restored ledger would give this range to another process, and with no Redis, only this one knows of it. */
  private remind(): Promise<void> {
    return this.source.remind(this.ledger.retryPolicy.deadline(REMIND_MS)).catch(() => undefined);
  }

  private async fetch(count: number, deadline: Deadline): Promise<Run> {
    for (;;) {
      const [run] = await this.source.supply(count, deadline);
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
