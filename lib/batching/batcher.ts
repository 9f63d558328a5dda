import type { IdGenError } from '../errors.js';
import type { Id, Formatter, Run } from '../id/run.js';
import type { Monitor, Tally } from './monitor.js';
import type { PendingCalls, Queue } from './pending.js';
import { type Deadline, lateError } from './retrier.js';

/** Where a batcher's numbers come from. */
export interface Supplier {
  /** There is no use in asking for more at once. */
  readonly maxCount: number;
  /** Gets some of `count` numbers, or waits a moment and gets none. */
  supply(count: number, deadline: Deadline, atLeast: bigint | undefined): Promise<readonly Run[]>;
  /** Gets ready at boot. Tags that share the supplier each call it. */
  open?(): Promise<void>;
  close?(): void;
  /** How long it would go on if the store went away now. */
  coverMs?(): number;
}

/** A supplier that holds numbers in memory. */
export interface MemorySupplier extends Supplier {
  /** A run with a number to spare now. */
  current(): Run | undefined;
  /** For a caller that cannot wait, after `current` had nothing: a run, or the reason why not. */
  require(): Run;
}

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

const SETTLED = Promise.resolve();

/** Serves calls in call order. All that wait share one request, and one request is in flight. */
export class Batcher implements Queue {
  private head: Waiter | undefined = undefined;
  private tail: Waiter | undefined = undefined;
  private ordinal = 0;
  private deadline: Deadline | undefined = undefined;
  private readonly memory: MemorySupplier | undefined;
  busy = false;

  constructor(
    readonly supplier: Supplier | MemorySupplier,
    private readonly pending: PendingCalls,
    private readonly monitor: Monitor,
    private readonly issued: Tally,
  ) {
    this.memory = 'current' in supplier ? supplier : undefined;
  }

  /** Gives `undefined` unless the supplier works from memory. */
  takeSync(formatter: Formatter): Id | undefined {
    if (this.memory === undefined) return undefined;
    const run = this.memory.current() ?? this.memory.require();
    const id = formatter.format(run, run.used++);
    this.issued.count++;
    return id;
  }

  /** One ID, or with `count`, an array of at least one. */
  take(formatter: Formatter, count: number | undefined, atLeast: bigint | undefined): Promise<Id | Id[]> {
    const run = count === undefined && this.head === undefined ? this.memory?.current() : undefined;
    if (run !== undefined) {
      const id = formatter.format(run, run.used++);
      this.issued.count++;
      return Promise.resolve(id);
    }
    const deadlineMs = this.pending.admit();
    return new Promise((resolve, reject) => {
      const ordinal = ++this.ordinal;
      const missing = count ?? 1;
      this.add({
        ordinal,
        deadlineMs,
        formatter,
        atLeast,
        count,
        ids: undefined,
        missing,
        resolve,
        reject,
        next: undefined,
      });
    });
  }

  expire(timeMs: number, error?: IdGenError): number {
    while (this.head && this.head.deadlineMs <= timeMs) {
      this.fail((error ??= lateError(this.deadline)));
    }
    return this.head?.deadlineMs ?? Infinity;
  }

  private add(waiter: Waiter): void {
    if (this.tail) this.tail.next = waiter;
    else this.head = waiter;
    this.tail = waiter;
    if (this.busy) return;
    this.busy = true;
    this.pending.watch(this);
    void this.drain();
  }

  private async drain(): Promise<void> {
    // Each pause lets the callers of this turn, and those who were just served, join the next request.
    for (await SETTLED; this.head; await SETTLED) {
      const { atLeast } = this.head;
      let last = this.head;
      let count = last.missing;
      while (last.next && count < this.supplier.maxCount && isMet(last.next.atLeast, atLeast)) {
        last = last.next;
        count += last.missing;
      }
      // A call that comes later is not served from this request: its ID must be newer than the call.
      const { ordinal, deadlineMs } = last;
      this.deadline = { atMs: deadlineMs };
      try {
        const runs = await this.supplier.supply(
          Math.min(count, this.supplier.maxCount),
          this.deadline,
          atLeast,
        );
        for (const run of runs) this.serve(run, ordinal);
      } catch (error) {
        while (this.head && this.head.ordinal <= ordinal) this.fail(error);
      }
    }
    this.busy = false;
    this.pending.unwatch(this);
  }

  private serve(run: Run, lastOrdinal: number): void {
    while (this.head && this.head.ordinal <= lastOrdinal && run.used < run.count) {
      const { formatter, count, resolve } = this.head;
      try {
        const result = count === undefined ? formatter.format(run, run.used++) : this.fill(this.head, run);
        if (result === undefined) return;
        this.issued.count += count ?? 1;
        this.shift();
        resolve(result);
      } catch (error) {
        this.fail(error);
      }
    }
  }

  /** Returns the array once it is full. */
  private fill(waiter: Waiter, run: Run): Id[] | undefined {
    const ids = (waiter.ids ??= new Array<Id>(waiter.missing));
    const { formatter } = waiter;
    const [from, count] = [run.used, Math.min(waiter.missing, run.count - run.used)];
    const at = ids.length - waiter.missing;
    run.used += count;
    waiter.missing -= count;
    for (let index = 0; index < count; index++) ids[at + index] = formatter.format(run, from + index);
    return waiter.missing === 0 ? ids : undefined;
  }

  private fail(error: unknown): void {
    this.shift().reject(this.monitor.failed(error));
  }

  private shift(): Waiter {
    const waiter = this.head!;
    this.head = waiter.next;
    if (!this.head) this.tail = undefined;
    this.pending.release();
    return waiter;
  }
}

/** Whether a call's `atLeast` is met by a request that is sent with another's. */
function isMet(own: bigint | undefined, sent: bigint | undefined): boolean {
  return own === undefined || (sent !== undefined && own <= sent);
}
