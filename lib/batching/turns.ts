import { performance } from 'node:perf_hooks';
import { isTransient } from '../errors.js';
import { type Deadline, lateError, type RetryPolicy, timeLeftMs } from './deadline.js';
import { Semaphore } from './semaphore.js';

/**
 * Lets a fixed number of requests run at once. One that has queued until it is unlikely to end in time is dropped.
 * In a flood the oldest have almost no time left, and would use up the turns and their numbers for nothing.
 */
export class Turns {
  private readonly semaphore: Semaphore;
  private lastTookMs = 0;
  /** What holds up the request that began last holds up those that queue. */
  private readonly ahead: NonNullable<Deadline['waitsFor']> = {};

  constructor(
    size: number,
    private readonly retryPolicy: RetryPolicy,
  ) {
    this.semaphore = new Semaphore(size);
  }

  pass<T>(deadline: Deadline, work: () => Promise<T>): Promise<T> {
    const queues = this.semaphore.isFull;
    if (queues) deadline.waitsFor = this.ahead;
    return this.semaphore.pass(async () => {
      if (queues && timeLeftMs(deadline) < this.neededMs()) throw lateError(deadline);
      deadline.waitsFor = undefined;
      this.ahead.waitsFor = deadline;
      const startedMs = performance.now();
      try {
        const result = await work();
        this.lastTookMs = performance.now() - startedMs;
        // While requests succeed, the cause of a wait is their number, and no fault of what they wait for.
        this.ahead.waitsFor = this.ahead.lastError = undefined;
        return result;
      } catch (error) {
        if (isTransient(error)) this.ahead.lastError = error;
        throw error;
      }
    });
  }

  private neededMs(): number {
    return Math.min(2 * this.lastTookMs + this.retryPolicy.marginMs, this.retryPolicy.timeoutMs / 2);
  }
}
