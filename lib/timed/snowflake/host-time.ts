import { type Clock, correctOffset } from '../../plumbing/clock.js';
import type { Grant } from '../stream.js';

/**
 * The host's time as a process can tell it: its own monotonic clock, plus an offset learned from grants.
 *
 * Say that IDs have reached 5000, the host's time of day is set back, and a grant at the monotonic time 100 says
 * `nowMs` 3000 and `clockMs` 4990. Then `offsetMs` is 2900, `floorMs` 4990 and `paceMs` 4900. At 150, an ID shows at
 * least 4990, since the time of day is only 3050, and a burst may go up to 5050 before it counts as borrowing.
 */
export class HostTime {
  /** To the host's time of day. */
  offsetMs: number;
  /** The host's clock at the last grant. It is above the time of day while that has gone back. */
  private floorMs = 0;
  /** To the time that borrowing is measured from. It does not jump back under IDs that have been issued. */
  private paceMs = -Infinity;

  constructor(clock: Clock) {
    // Only a first guess: `learn` moves it to within a round trip of the truth.
    this.offsetMs = clock.wallMs() - clock.monotonicMs();
  }

  /** `reachedMs` is the latest time that this process has put in an ID. */
  learn({ nowMs, clockMs }: Grant, sentAt: number, receivedAt: number, reachedMs: number): void {
    this.offsetMs = correctOffset(this.offsetMs, nowMs, sentAt, receivedAt);
    this.floorMs = clockMs;
    const kept = Math.min(this.paceMs, reachedMs - receivedAt);
    this.paceMs = Math.max(this.offsetMs, clockMs - receivedAt, kept);
  }

  /** The earliest time that an ID made at the monotonic time `at` may show. */
  earliestMs(at: number): number {
    return Math.max(Math.floor(at + this.offsetMs), this.floorMs);
  }

  /** The latest that it may show without borrowing. */
  latestMs(at: number): number {
    return at + this.paceMs;
  }
}
