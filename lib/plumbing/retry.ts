import { performance } from 'node:perf_hooks';
import { closedError, isTransient } from '../errors.js';
import { systemClock } from './clock.js';
import { type Deadline, timeLeftMs } from './deadline.js';
import type { Monitor } from './monitor.js';

/** No probe tells when a database is back, so the tries stay close together. */
const PAUSES_MS = [0, 50, 200];

/** How long and how often an app tries what may work later. A resent request can waste numbers, but never repeats one. */
export class RetryPolicy {
  closed = false;

  constructor(
    readonly timeoutMs: number,
    readonly retries: number,
    private readonly monitor: Monitor,
  ) {}

  /** A request that is sent with less time left than this would waste its numbers. */
  get marginMs(): number {
    return Math.min(250, this.timeoutMs / 10);
  }

  deadline(inMs = this.timeoutMs): Deadline {
    return { atMs: performance.now() + inMs };
  }

  /**
   * Tries until the deadline, unless the app has turned retries off. `mayGoOn` is asked after each failure that may
   * pass, with the number of retries so far, and may wait for the store to come back.
   */
  async retry<T>(
    deadline: Deadline,
    attempt: () => Promise<T>,
    mayGoOn: (retries: number) => boolean | Promise<boolean>,
  ): Promise<T> {
    for (let retries = 0; !this.closed; retries++) {
      try {
        const result = await attempt();
        deadline.lastError = undefined;
        return result;
      } catch (error) {
        if (!isTransient(error) || this.retries === 0) throw error;
        deadline.lastError = error;
        const pauseMs = PAUSES_MS[retries] ?? Math.max(...PAUSES_MS);
        if (timeLeftMs(deadline) > pauseMs + this.marginMs) await systemClock.sleep(pauseMs);
        else throw error;
        if (!(await mayGoOn(retries))) throw deadline.lastError ?? error;
        this.monitor.counts.retries++;
      }
    }
    throw closedError();
  }
}
