import { performance } from 'node:perf_hooks';
import { type Deadline, lateError, type RetryPolicy, timeLeftMs } from './deadline.js';
import { Semaphore } from './semaphore.js';

/**
 * Lets a fixed number of requests run at once. One that has queued until it is unlikely to end in time is dropped.
 * In a flood the oldest have almost no time left, and would use up the turns and their numbers for nothing.
 */
export class Turns {
  private readonly semaphore: Semaphore;
  private lastTookMs = 0;
  private lastSucceeded = false;

  constructor(
    size: number,
    private readonly retryPolicy: RetryPolicy,
  ) {
    this.semaphore = new Semaphore(size);
  }

  pass<T>(deadline: Deadline, work: () => Promise<T>): Promise<T> {
    const queues = this.semaphore.isFull;
    return this.semaphore.pass(async () => {
      const neededMs = Math.min(
        2 * this.lastTookMs + this.retryPolicy.marginMs,
        this.retryPolicy.timeoutMs / 2,
      );
      // While requests succeed, the cause is their number, and no fault of what they wait for.
      if (queues && timeLeftMs(deadline) < neededMs)
        throw lateError(this.lastSucceeded ? undefined : deadline);
      const startedMs = performance.now();
      try {
        const result = await work();
        [this.lastTookMs, this.lastSucceeded] = [performance.now() - startedMs, true];
        return result;
      } catch (error) {
        this.lastSucceeded = false;
        throw error;
      }
    });
  }
}
