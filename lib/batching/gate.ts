import type { IdGenError } from '../errors.js';
import { TIMEOUT } from '../plumbing/deadline.js';
import type { PendingCalls } from './waiters.js';

/** Holds calls back until what each needs is ready, and then lets them go on in call order. */
export class Gate {
  /** Settles when the last call has gone on. */
  private last: Promise<unknown> = Promise.resolve();
  private held = 0;

  /** `onEmpty` is called when the last call that it holds goes on. */
  constructor(
    private readonly pending: PendingCalls,
    private readonly whyLate: () => IdGenError | undefined,
    private readonly onEmpty: () => void,
  ) {}

  hold<Result>(ready: Promise<void>, call: () => Promise<Result>): Promise<Result> {
    this.held++;
    let isLate = false;
    // The call's promise is wrapped in an array, so that the next call need not wait for this one's IDs.
    const made = Promise.allSettled([ready, this.last]).then(([outcome]) => {
      if (--this.held === 0) this.onEmpty();
      if (outcome.status === 'rejected') throw outcome.reason;
      // A number for a caller who has gone would be a gap.
      if (isLate) throw TIMEOUT;
      return [call()] as const;
    });
    this.last = made;
    return this.pending.inTime(
      made.then(([called]) => called),
      () => ((isLate = true), this.whyLate()),
    );
  }
}
