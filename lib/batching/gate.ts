import type { IdGenError } from '../errors.js';
import { TIMEOUT, withTimeout } from '../plumbing/deadline.js';
import { KeyedMutex } from '../plumbing/mutex.js';
import type { PendingCalls } from './waiters.js';

/** Holds calls back until what each needs is ready. Those with one key then go on in call order. */
export class Gate {
  private readonly lines = new KeyedMutex();

  constructor(
    private readonly pending: PendingCalls,
    private readonly whyLate: () => IdGenError | undefined,
  ) {}

  holds(key: string): boolean {
    return this.lines.isLocked(key);
  }

  /** `call` must put the call in a queue, with the deadline that it got here. */
  hold<Result>(
    key: string,
    prepare: () => Promise<void>,
    call: (deadlineMs: number) => Promise<Result>,
  ): Promise<Result> {
    const { pending } = this;
    const deadlineMs = pending.add();
    const prepared = Promise.allSettled([
      withTimeout(pending.timeoutMs, prepare(), () => this.whyLate() ?? TIMEOUT),
    ]);
    const queued = this.lines.run(key, async () => {
      const [outcome] = await prepared;
      pending.remove();
      if (outcome.status === 'rejected') throw outcome.reason;
      // Wrapped in an array, so that the next call need not wait for this one's IDs.
      return [call(deadlineMs)] as const;
    });
    return queued.then(
      ([result]) => result,
      (error: unknown) => Promise.reject(pending.monitor.failedLater(error)),
    );
  }
}
