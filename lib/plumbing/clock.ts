import { randomUUID } from 'node:crypto';
import { hrtime } from 'node:process';
// Imported, and not the globals, so that an app's fake timers leave them alone.
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { v7 } from 'uuid';

/** The time and the chance that IDs are made of. A store brings its own, so that tests can repeat both. */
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
    const time = hrtime();
    return time[0] * 1000 + time[1] / 1e6;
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

/** Settles as `work` does, or rejects with what `onLate` returns once `ms` have passed. */
export function withTimeout<T>(ms: number, work: Promise<T>, onLate: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    let settled = false;
    // After a blocked event loop, timers run before sockets are read. An answer that is waiting there still counts.
    const timer = setTimeout(() => setImmediate(() => settled || reject(onLate())), ms).unref();
    const settle =
      <Outcome>(tell: (outcome: Outcome) => void) =>
      (outcome: Outcome): void => {
        settled = true;
        clearTimeout(timer);
        tell(outcome);
      };
    work.then(settle(resolve), settle(reject));
  });
}

/** No socket or timer of this package keeps the process alive, so whoever waits for them must. */
export function keepAlive<T>(work: Promise<T>): Promise<T> {
  const timer = setTimeout(() => undefined, 2 ** 31 - 1);
  return work.finally(() => clearTimeout(timer));
}
