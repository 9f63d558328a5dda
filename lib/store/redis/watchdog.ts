import { performance } from 'node:perf_hooks';
import { setImmediate, setTimeout } from 'node:timers';

/** Tells of work that takes longer than `limitMs`. One timer serves all of it, which costs less than one each. */
export class Watchdog<Work> {
  /** When each is due, earliest first. */
  private readonly dueAt = new Map<Work, number>();
  private armed = false;

  constructor(
    private readonly limitMs: number,
    private readonly onLate: (work: Work) => void,
  ) {}

  watch(work: Work): void {
    this.dueAt.set(work, performance.now() + this.limitMs);
    if (!this.armed) this.arm(this.limitMs);
  }

  /** Returns false if the work was late. */
  release(work: Work): boolean {
    return this.dueAt.delete(work);
  }

  private arm(delayMs: number): void {
    this.armed = true;
    // After a blocked event loop, timers run before sockets are read. A reply that is waiting there still counts.
    setTimeout(() => setImmediate((firedAt) => this.check(firedAt), performance.now()), delayMs).unref();
  }

  private check(firedAt: number): void {
    for (const [work, dueAt] of this.dueAt) {
      if (dueAt > firedAt) return this.arm(Math.max(1, dueAt - performance.now()));
      this.dueAt.delete(work);
      this.onLate(work);
    }
    this.armed = false;
  }
}
