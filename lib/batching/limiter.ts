import { performance } from 'node:perf_hooks';
import type { IdGenError } from '../errors.js';
import { type Deadline, timeLeftMs } from '../plumbing/deadline.js';
import type { RetryPolicy } from '../plumbing/retry.js';

/**
 * Lets a fixed number of requests run at once, and the others in their order. One that has queued until it is unlikely
 * to end in time is dropped: in a flood the oldest have almost no time left, and would use up numbers for nothing.
 */
export class Limiter {
  // A queue of two stacks: `shift` on a long array takes time in proportion to its length.
  private arrived: (() => void)[] = [];
  private due: (() => void)[] = [];
  private lastTookMs = 0;

  constructor(
    private free: number,
    private readonly retryPolicy: RetryPolicy,
  ) {}

  async pass<T>(deadline: Deadline, work: () => Promise<T>, lateError: () => IdGenError): Promise<T> {
    const queues = this.free === 0;
    if (queues) await new Promise<void>((resolve) => this.arrived.push(resolve));
    else this.free--;
    try {
      if (queues && timeLeftMs(deadline) < this.neededMs()) throw lateError();
      const startedMs = performance.now();
      const result = await work();
      this.lastTookMs = performance.now() - startedMs;
      return result;
    } finally {
      if (this.due.length === 0) [this.due, this.arrived] = [this.arrived.reverse(), this.due];
      const next = this.due.pop();
      if (next) next();
      else this.free++;
    }
  }

  private neededMs(): number {
    return Math.min(2 * this.lastTookMs + this.retryPolicy.marginMs, this.retryPolicy.timeoutMs / 2);
  }
}
