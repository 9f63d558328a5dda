import { randomUUID } from 'node:crypto';
import { hrtime } from 'node:process';
// Imported, and not the globals, so that an app's fake timers leave them alone.
import { clearTimeout, setTimeout } from 'node:timers';
import { v7 } from 'uuid';

/** The clock and the random numbers. Tests replace both. */
export interface Clock {
  wallMs(): number;
  monotonicMs(): number;
  /** Waits, without keeping the process alive. */
  sleep(ms: number): Promise<void>;
  /** Stops the thread. */
  block(ms: number): void;
  /** Schedules upkeep, and returns how to cancel it. */
  later(ms: number, work: () => void): () => void;
  /** A whole number from 0 up to, but not including, `limit`. */
  random(limit: number): number;
  uuid(version: 4 | 7): string;
  /** Fills 16 bytes with a UUID of version 7, for text other than the usual. */
  fillUuid7(bytes: Uint8Array): Uint8Array;
}

export const systemClock: Clock = {
  wallMs: () => Date.now(),
  monotonicMs() {
    // This reading is the largest part of a snowflake ID's cost, and performance.now() takes half as long again.
    // A division in place of the second product would add a tenth to that cost.
    const time = hrtime();
    return time[0] * 1000 + time[1] * 1e-6;
  },
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms).unref()),
  block: (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms),
  later(ms, work) {
    const timer = setTimeout(work, ms).unref();
    return () => clearTimeout(timer);
  },
  random: (limit) => Math.floor(Math.random() * limit),
  uuid: (version) => (version === 7 ? v7() : randomUUID()),
  fillUuid7: (bytes) => v7(undefined, bytes),
};

/**
 * Corrects the difference between another machine's clock and this process's monotonic one, by as little as a reply
 * requires. A request sent at 100 and answered at 104 with the time 5000 shows that the difference is from 4896 to
 * 4901. So an estimate of 4899 stands, and one of 4000 becomes 4896. A slow reply thus spoils no good estimate.
 */
export function correctOffset(offsetMs: number, timeMs: number, sentAt: number, receivedAt: number): number {
  return Math.min(Math.max(offsetMs, timeMs - receivedAt), timeMs + 1 - sentAt);
}
