import { performance } from 'node:perf_hooks';
import { IdGenError } from '../errors.js';
import { systemClock } from './clock.js';
import type { Monitor } from './monitor.js';

/** One piece of work with the stores, which may take many calls. */
export interface Errand {
  /** On the monotonic clock. */
  readonly deadlineMs: number;
  /** What holds it up now. Callers get this at their deadline, in place of a bare timeout. */
  trouble?: IdGenError;
}

export function timeLeftMs(errand: Errand): number {
  return errand.deadlineMs - performance.now();
}

/** What the callers of an errand get at their deadline. */
export function lateError(errand: Errand | undefined): IdGenError {
  const message =
    'No ID came within timeoutMs: the store is slow or waits for its clock, or more IDs are wanted than can be ' +
    'made in that time. Try again, or raise timeoutMs.';
  return errand?.trouble ?? new IdGenError('TIMEOUT', message);
}

export function closedError(): IdGenError {
  return new IdGenError('CLOSED', 'The app has shut down, and its ID generators with it.');
}

const BACKOFF_MS = [0, 50, 200, 800];

/** Tries again what may work later. A resent call can waste numbers, but never repeats one. */
export class Retrier {
  closed = false;

  constructor(
    readonly timeoutMs: number,
    private readonly retries: number,
    private readonly monitor: Monitor,
  ) {}

  errand(): Errand {
    return { deadlineMs: performance.now() + this.timeoutMs };
  }

  async run<T>(
    errand: Errand,
    attempt: () => Promise<T>,
    pause: (backoffMs: number) => Promise<void> = systemClock.sleep,
  ): Promise<T> {
    for (let tries = 0; !this.closed; tries++) {
      try {
        const result = await attempt();
        errand.trouble = undefined;
        return result;
      } catch (error) {
        const mayPass = error instanceof IdGenError && error.code.endsWith('_UNAVAILABLE');
        if (!mayPass || tries >= this.retries) throw error;
        errand.trouble = error;
        await pause(Math.min(BACKOFF_MS[tries] ?? 800, Math.max(timeLeftMs(errand), 0)));
        if (timeLeftMs(errand) <= 0) throw error;
        this.monitor.counts.retries++;
      }
    }
    throw closedError();
  }
}
