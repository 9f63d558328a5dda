import { setImmediate } from 'node:timers/promises';

interface Event {
  atMs: number;
  work: (() => unknown) | undefined;
}

/** A seeded source of numbers in [0, 1). */
export function seeded(seed: number): () => number {
  let state = (Math.imul(seed, 2654435761) >>> 1) % 2147483646 || 1;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

/** Two turns of the event loop, since a batcher may take one before it sends its next request. */
const settle = () => setImmediate().then(() => setImmediate());

/** Simulated time. Events run one at a time, so a run repeats exactly. */
export class Timeline {
  nowMs = Date.UTC(2030, 5, 1, 23, 59, 50);
  /** Latest first. */
  private readonly events: Event[] = [];

  later(delayMs: number, work: () => unknown): () => void {
    const event: Event = { atMs: this.nowMs + delayMs, work };
    this.events.splice(this.events.findLastIndex(({ atMs }) => atMs > event.atMs) + 1, 0, event);
    return () => (event.work = undefined);
  }

  async run(durationMs: number, isDone = () => false): Promise<void> {
    const endMs = this.nowMs + durationMs;
    for (await settle(); !isDone(); await settle()) {
      if (!this.events.length || this.events.at(-1)!.atMs > endMs)
        return void (this.nowMs = Math.max(this.nowMs, endMs));
      const { atMs, work } = this.events.pop()!;
      this.nowMs = Math.max(this.nowMs, atMs);
      await work?.();
    }
  }

  /** Runs until the promise settles. */
  async finish<T>(promise: Promise<T>, limitMs = 120_000): Promise<T> {
    let settled = false;
    promise.finally(() => (settled = true)).catch(() => undefined);
    await this.run(limitMs, () => settled);
    if (!settled) throw new Error(`Nothing came in ${limitMs} ms of simulated time.`);
    return promise;
  }
}
