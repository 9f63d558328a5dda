import { performance } from 'node:perf_hooks';
import { setTimeout } from 'node:timers';
import { IdGenError } from '../errors.js';

export interface Queue {
  /** Fails the calls that are due by `timeMs`, and returns the deadline of the next. */
  expire(timeMs: number, error: IdGenError | undefined): number;
}

/** Bounds the calls that wait, in number and in time. One timer serves them all, and holds the process open for them. */
export class PendingCalls {
  private count = 0;
  private onNone: (() => void) | undefined = undefined;
  private readonly busy = new Set<Queue>();
  private timer: NodeJS.Timeout | undefined = undefined;

  constructor(
    readonly timeoutMs: number,
    private readonly limit: number,
  ) {}

  /** Returns the new call's deadline. */
  admit(): number {
    if (this.count >= this.limit) {
      throw new IdGenError(
        'TOO_MANY_PENDING',
        `${this.limit} calls are waiting for IDs already. Use nextMany, slow the callers, or raise maxPendingCalls.`,
        { maxPendingCalls: this.limit },
      );
    }
    this.count++;
    return performance.now() + this.timeoutMs;
  }

  release(): void {
    if (--this.count === 0) this.onNone?.();
  }

  /** Counts a call that waits in no queue, so that shutdown waits for it too. */
  during<T>(call: Promise<T>): Promise<T> {
    this.count++;
    return call.finally(() => this.release());
  }

  /** Resolves when no call waits. */
  async none(): Promise<void> {
    if (this.count > 0) await new Promise<void>((resolve) => (this.onNone = resolve));
  }

  watch(queue: Queue): void {
    this.busy.add(queue);
    if (this.timer) this.timer.ref();
    else this.sweep();
  }

  unwatch(queue: Queue): void {
    this.busy.delete(queue);
    if (this.busy.size === 0) this.timer?.unref();
  }

  failAll(error: IdGenError): void {
    for (const queue of this.busy) queue.expire(Infinity, error);
    this.busy.clear();
    this.timer?.close();
  }

  private sweep(): void {
    this.timer = undefined;
    if (this.busy.size === 0) return;
    // Calls are failed a little early: timers fire late, and this spaces the sweeps out.
    const slackMs = Math.min(10, this.timeoutMs / 20);
    const nowMs = performance.now();
    let nextMs = nowMs + this.timeoutMs;
    for (const queue of this.busy) nextMs = Math.min(nextMs, queue.expire(nowMs + 2 * slackMs, undefined));
    this.timer = setTimeout(() => this.sweep(), nextMs - slackMs - nowMs);
  }
}
