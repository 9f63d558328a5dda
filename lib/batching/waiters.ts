// The calls that wait for IDs.
import { performance } from 'node:perf_hooks';
import { IdGenError } from '../errors.js';
import type { Formatter, Id, Run } from '../id/run.js';
import { idleTimer, TIMEOUT, withTimeout } from '../plumbing/deadline.js';
import type { Monitor, Tally } from '../plumbing/monitor.js';

/** Bounds the calls that wait in one app, in number and in time, and holds the process open for them. */
export class PendingCalls {
  /** The queues that have calls. */
  readonly queues = new Set<Waiters>();
  private count = 0;
  private onNone: (() => void) | undefined = undefined;
  private readonly held = idleTimer().unref();

  constructor(
    readonly timeoutMs: number,
    private readonly limit: number,
    readonly monitor: Monitor,
  ) {}

  /** Counts a call that joins a queue or a gate, and returns its deadline. */
  add(): number {
    if (this.count >= this.limit) {
      throw new IdGenError(
        'TOO_MANY_PENDING',
        `${this.limit} calls are waiting for IDs already. Use nextMany, slow the callers, or raise maxPendingCalls.`,
        { maxPendingCalls: this.limit },
      );
    }
    if (this.count++ === 0) this.held.ref();
    return performance.now() + this.timeoutMs;
  }

  remove(): void {
    if (--this.count > 0) return;
    this.held.unref();
    this.onNone?.();
  }

  /** Counts a call that waits in no queue, and its error. */
  during<T>(call: Promise<T>): Promise<T> {
    if (this.count++ === 0) this.held.ref();
    return call.then(
      (result) => (this.remove(), result),
      (error: unknown) => (this.remove(), Promise.reject(this.monitor.failedLater(error))),
    );
  }

  /** The same, for a call that must end within `timeoutMs`. */
  inTime<T>(call: Promise<T>, whyLate: () => IdGenError | undefined): Promise<T> {
    return this.during(withTimeout(this.timeoutMs, call, () => whyLate() ?? TIMEOUT));
  }

  /** Resolves when no call waits. */
  async none(): Promise<void> {
    while (this.count > 0) await new Promise<void>((resolve) => (this.onNone = resolve));
  }

  close(error: IdGenError): void {
    for (const queue of this.queues) queue.failWhile(() => true, error);
    this.held.close();
  }
}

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
    private readonly issued: Tally,
  ) {}

  add(
    formatter: Formatter,
    count: number | undefined,
    atLeast: bigint | undefined,
    dueMs: number,
  ): Promise<Id | Id[]> {
    const deadlineMs = Math.min(this.pending.add(), dueMs);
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

  /** The calls from `first` on that can share its request: none of them has a higher `atLeast`. */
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
        this.shift(waiter).reject(this.pending.monitor.failed(error));
      }
    }
    return run.used - from;
  }

  failWhile(test: (waiter: Waiter) => boolean, error: unknown): void {
    while (this.head && test(this.head))
      this.shift(this.head).reject(this.pending.monitor.failedLater(error));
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
    this.pending.remove();
    return head;
  }
}
