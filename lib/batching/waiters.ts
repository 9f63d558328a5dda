import type { Formatter, Id, Run } from '../id/run.js';
import type { Monitor, Tally } from '../plumbing/monitor.js';
import type { PendingCalls } from './pending.js';

/** One call that waits for its IDs. */
interface Waiter {
  readonly ordinal: number;
  readonly deadlineMs: number;
  readonly formatter: Formatter;
  readonly atLeast: bigint | undefined;
  /** Set for `nextMany`, whose array is made when its first ID comes. */
  readonly count: number | undefined;
  ids: Id[] | undefined;
  missing: number;
  readonly resolve: (result: Id | Id[]) => void;
  readonly reject: (error: unknown) => void;
  next: Waiter | undefined;
}

/** The calls that wait in one batcher, oldest first. */
export class Waiters {
  head: Waiter | undefined = undefined;
  tail: Waiter | undefined = undefined;
  /** How many numbers they lack in all. */
  missing = 0;
  /** How many of them gave `atLeast`. */
  withAtLeast = 0;
  private ordinal = 0;

  constructor(
    private readonly pending: PendingCalls,
    private readonly monitor: Monitor,
    private readonly issued: Tally,
  ) {}

  add(formatter: Formatter, count: number | undefined, atLeast: bigint | undefined): Promise<Id | Id[]> {
    const deadlineMs = this.pending.admit();
    return new Promise((resolve, reject) => {
      const [ordinal, missing] = [++this.ordinal, count ?? 1];
      // prettier-ignore
      const waiter = { ordinal, deadlineMs, formatter, atLeast, count, ids: undefined, missing, resolve, reject, next: undefined };
      if (this.tail) this.tail.next = waiter;
      else this.head = waiter;
      this.tail = waiter;
      this.missing += missing;
      if (atLeast !== undefined) this.withAtLeast++;
    });
  }

  /** The oldest calls, as far as one request with the first one's `atLeast` can serve them. */
  sharingAtLeast(first: Waiter): { last: Waiter; missing: number } {
    const isMet = ({ atLeast }: Waiter): boolean =>
      atLeast === undefined || atLeast <= (first.atLeast ?? -1n);
    let [last, missing] = [first, first.missing];
    while (last.next && isMet(last.next)) missing += (last = last.next).missing;
    return { last, missing };
  }

  /** What the calls up to `lastOrdinal` lack, of those whose deadline lies after `timeMs`. */
  missingAfter(timeMs: number, lastOrdinal: number): number {
    let missing = 0;
    for (let waiter = this.head; waiter && waiter.ordinal <= lastOrdinal; waiter = waiter.next) {
      if (waiter.deadlineMs > timeMs) missing += waiter.missing;
    }
    return missing;
  }

  /** Hands at most `limit` numbers of a run to the calls up to `lastOrdinal`, and returns how many. */
  serve(run: Run, limit: number, lastOrdinal: number): number {
    const from = run.used;
    const end = Math.min(run.count, from + limit);
    for (let waiter; (waiter = this.head) && waiter.ordinal <= lastOrdinal && run.used < end;) {
      try {
        const { formatter, count } = waiter;
        const result = count === undefined ? formatter.format(run, run.used++) : this.fill(waiter, run, end);
        if (result === undefined) break;
        this.issued.count += count ?? 1;
        this.shift(waiter).resolve(result);
      } catch (error) {
        this.shift(waiter).reject(this.monitor.failed(error));
      }
    }
    return run.used - from;
  }

  failWhile(test: (waiter: Waiter) => boolean, error: unknown): void {
    while (this.head && test(this.head)) this.shift(this.head).reject(this.monitor.failed(error));
  }

  /** Returns the array once it is full. */
  private fill(waiter: Waiter, run: Run, end: number): Id[] | undefined {
    const ids = (waiter.ids ??= new Array<Id>(waiter.missing));
    const { formatter } = waiter;
    const [from, count] = [run.used, Math.min(waiter.missing, end - run.used)];
    const at = ids.length - waiter.missing;
    run.used += count;
    waiter.missing -= count;
    this.missing -= count;
    for (let index = 0; index < count; index++) ids[at + index] = formatter.format(run, from + index);
    return waiter.missing === 0 ? ids : undefined;
  }

  private shift(head: Waiter): Waiter {
    this.head = head.next;
    if (!this.head) this.tail = undefined;
    this.missing -= head.missing;
    if (head.atLeast !== undefined) this.withAtLeast--;
    this.pending.release();
    return head;
  }
}
