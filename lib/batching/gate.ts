import { keepAlive, withTimeout } from './clock.js';
import { lateError } from './deadline.js';
import type { Monitor } from './monitor.js';
import type { PendingCalls } from './pending.js';

/** Holds calls back until what each needs is ready, and then lets them go on in call order. */
export class Gate {
  /** Settles when the last call has gone on. */
  private last: Promise<unknown> = Promise.resolve();
  private held = 0;

  constructor(
    private readonly pending: PendingCalls,
    private readonly monitor: Monitor,
  ) {}

  /** While it is, a new call must be held too, or it would overtake the others. */
  get isHolding(): boolean {
    return this.held > 0;
  }

  hold<Result>(ready: Promise<void>, call: () => Promise<Result>): Promise<Result> {
    const { pending, monitor } = this;
    this.held++;
    // In an array, the call's promise is not waited for.
    const made = Promise.allSettled([ready, this.last]).then(([outcome]) => {
      this.held--;
      try {
        if (outcome.status === 'rejected') throw outcome.reason;
        return [call()] as const;
      } catch (error) {
        throw monitor.failed(error);
      }
    });
    this.last = made;
    const result = made.then(([called]) => called);
    return keepAlive(pending.during(withTimeout(pending.timeoutMs, result, () => lateError(undefined))));
  }
}
