import { IdGenError, reasonOf } from '../../errors.js';
import type { Layout } from '../../id/layout.js';
import { Run } from '../../id/run.js';
import { bitScheme, type Scheme } from '../../id/scheme.js';
import type { MemorySupplier } from '../../batching/supplier.js';
import type { Clock } from '../../plumbing/clock.js';
import type { Monitor } from '../../plumbing/monitor.js';
import { type Deadline, timeLeftMs } from '../../plumbing/deadline.js';
import type { TicketKeeper } from './ticket-keeper.js';
import { checkTime } from '../time-limits.js';

const POLL_MS = 10;

/** Makes IDs in memory, and only ever with a time and a shard that one of its tickets covers. */
export class Snowflake implements MemorySupplier {
  readonly maxCount = 4096;
  private readonly scheme: Scheme;
  private readonly borrowMs: number;
  private run = new Run(0n, 1, 0);
  private shard = -1;
  private opening: Promise<void> | undefined = undefined;
  /** The monotonic time at which the run's timestamp is out of date. */
  private staleAt = 0;
  /** Why the last `advance` gave nothing. */
  private atBorrowLimit = false;

  constructor(
    private readonly keeper: TicketKeeper,
    layout: Layout,
    maxBorrowMs: number,
    private readonly clock: Clock,
    private readonly monitor: Monitor,
  ) {
    this.scheme = bitScheme(layout);
    keeper.onGrant = () => (this.staleAt = 0);
    // The offset to the host's time can be a millisecond fast. The next millisecond is always within reach,
    // because a sequence that starts at random can fill at once.
    this.borrowMs = Math.max(1, maxBorrowMs - 1);
  }

  open(): Promise<void> {
    return (this.opening ??= this.keeper.open());
  }

  close(): void {
    this.keeper.close();
  }

  current(): Run | undefined {
    const at = this.clock.monotonicMs();
    const { run } = this;
    return at < this.staleAt && run.used < run.count ? run : this.advance(at);
  }

  require(): Run {
    while (this.atBorrowLimit) {
      this.clock.block(0.2);
      const run = this.current();
      if (run) return run;
    }
    throw this.noTicket();
  }

  async supply(_count: number, deadline: Deadline): Promise<readonly Run[]> {
    const run = this.current();
    if (run) return [run];
    // Waits here, and not in the batcher, so that callers learn the cause at their deadline.
    while (!this.atBorrowLimit && !this.keeper.closed) {
      deadline.lastError = this.noTicket();
      if (timeLeftMs(deadline) <= 0) throw deadline.lastError;
      await this.clock.sleep(POLL_MS);
      if (this.current()) return [];
    }
    await this.clock.sleep(1);
    return [];
  }

  private advance(at: number): Run | undefined {
    const { keeper } = this;
    const { time, tickets, reachedMs } = keeper;
    const earliestMs = time.earliestMs(at);
    this.atBorrowLimit = false;
    if (earliestMs > reachedMs) {
      return this.start(earliestMs, tickets.shardAbove(-1, earliestMs), this.scheme.sequences);
    }
    if (this.run.used < this.run.count) {
      this.staleAt = reachedMs + 1 - time.offsetMs;
      return this.run;
    }
    const shard = tickets.shardAbove(this.shard, reachedMs);
    if (shard !== undefined) return this.start(reachedMs, shard, 2);
    if (reachedMs + 1 <= time.latestMs(at) + this.borrowMs) {
      return this.start(reachedMs + 1, tickets.shardAbove(-1, reachedMs + 1), 2);
    }
    this.atBorrowLimit = true;
    keeper.widen();
    return undefined;
  }

  /** The sequence starts at random below `spread`, which keeps the low bits even in any pattern of calls. */
  private start(timeMs: number, shard: number | undefined, spread: number): Run | undefined {
    const { scheme, keeper } = this;
    checkTime(scheme, timeMs, this.monitor);
    keeper.keepCovered(timeMs);
    if (shard === undefined) return undefined;
    const sequence = this.clock.random(spread);
    keeper.reachedMs = timeMs;
    this.shard = shard;
    this.staleAt = timeMs + 1 - keeper.time.offsetMs;
    return (this.run = new Run(
      scheme.compose(timeMs, shard, sequence),
      scheme.partitions,
      scheme.sequences - sequence,
    ));
  }

  private noTicket(): IdGenError {
    const { lastError } = this.keeper;
    const reason = lastError
      ? reasonOf(lastError)
      : 'The process may have been paused, or the event loop blocked.';
    return new IdGenError(
      'NO_TICKET',
      `This process's snowflake tickets have ended. IDs resume by themselves with the next one. ${reason}`,
    );
  }
}
