import { keepAlive, withTimeout } from './clock.js';
import { lateError } from './deadline.js';
import type { Monitor } from './monitor.js';
import type { PendingCalls } from './pending.js';

/** Holds calls back until something that they need is ready, and then lets them go on in call order. */
export class Gate {
  private ready: Promise<void> | undefined = undefined;
  private held = 0;

  constructor(
    private readonly pending: PendingCalls,
    private readonly monitor: Monitor,
    private readonly prepare: () => Promise<void>,
  ) {}

  /** While it is, a new call must be held too, or it would overtake the others. */
  get isHolding(): boolean {
    return this.held > 0;
  }

  hold<Result>(call: () => Promise<Result>): Promise<Result> {
    const { pending, monitor } = this;
    if (this.held++ === 0 || !this.ready) this.ready = this.prepare();
    const result = this.ready.then(
      () => {
        this.held--;
        return call();
      },
      (error: unknown) => {
        this.held--;
        throw monitor.failed(error);
      },
    );
    return keepAlive(pending.during(withTimeout(pending.timeoutMs, result, () => lateError(undefined))));
  }
}
