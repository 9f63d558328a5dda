import { IdGenError } from '../errors.js';
import { type Clock, correctOffset } from './clock.js';
import type { Monitor } from './monitor.js';
import { singleFlight } from './once.js';

export const MAX_LEAP_MS = 86_400_000;
const MAX_DRIFT_MS = 1000;
const RENEW_MS = 60_000;

/** The time that all apps of a namespace go by. */
export interface SharedTime {
  /** False before the first `sync`, and after this machine's clock was set or the machine was suspended. */
  isSynced(): boolean;
  sync(): Promise<void>;
  nowMs(): number;
}

/** Keeps a time from elsewhere as its distance from this process's monotonic clock, so reading it takes no request. */
export abstract class SharedClock implements SharedTime {
  protected offsetMs: number | undefined = undefined;
  private synced = { at: -Infinity, wallMs: 0 };

  constructor(protected readonly clock: Clock) {}

  /** Renews an old reading meanwhile. The calls that need the source report its failures. */
  isSynced(): boolean {
    const ageMs = this.clock.monotonicMs() - this.synced.at;
    if (Math.abs(this.clock.wallMs() - this.synced.wallMs - ageMs) > MAX_DRIFT_MS) return false;
    if (ageMs > RENEW_MS) this.sync().catch(() => undefined);
    return true;
  }

  /** Writes nothing. */
  readonly sync = singleFlight(async () => {
    await this.measure();
    this.synced = { at: this.clock.monotonicMs(), wallMs: this.clock.wallMs() };
  });

  nowMs(): number {
    const { clock, offsetMs } = this;
    return Math.floor(offsetMs === undefined ? clock.wallMs() : clock.monotonicMs() + offsetMs);
  }

  /** Sets `offsetMs`. */
  protected abstract measure(): Promise<void>;
}

export interface TimeSource {
  /** For messages: `The ledger`. */
  readonly name: string;
  read(): Promise<number>;
  /** Other opinions on the time, besides this process's. A source that has this may not be far behind them either. */
  witnesses?(): number[];
}

/** A server's clock. A reading that is over a day from every other opinion is not believed, and leaves no trace. */
export class ServerClock extends SharedClock {
  constructor(
    private readonly source: TimeSource,
    clock: Clock,
    private readonly monitor: Monitor,
  ) {
    super(clock);
  }

  protected override async measure(): Promise<void> {
    const { clock, source } = this;
    const sentAt = clock.monotonicMs();
    const timeMs = await source.read();
    const witnesses = source.witnesses?.();
    const agrees = (otherMs: number): boolean =>
      timeMs - otherMs <= MAX_LEAP_MS && (!witnesses || otherMs - timeMs <= MAX_LEAP_MS);
    if ([this.nowMs(), clock.wallMs(), ...(witnesses ?? [])].some(agrees)) {
      const offsetMs = this.offsetMs ?? clock.wallMs() - clock.monotonicMs();
      this.offsetMs = correctOffset(offsetMs, timeMs, sentAt, clock.monotonicMs());
      return;
    }
    const side = timeMs > clock.wallMs() ? 'ahead of' : 'behind';
    const problem =
      `${source.name}'s clock says ${new Date(timeMs).toISOString()}, which is over a day ${side} this process's, ` +
      'and is not believed. Set the wrong one right.';
    if (this.offsetMs === undefined) throw new IdGenError('CLOCK_SKEW', problem);
    this.monitor.warnOnce(`${source.name} clock`, problem);
  }
}
