// Watches the ledger's replies, and reports each case in which a counter may skip numbers. Redis has no part in any.
import type { Ledger } from '../../../lib/index.js';
import type { Call } from '../history.js';
import { nowMs } from '../wait.js';
import { send } from './job.js';

/** The product distrusts a try that took over a second. Up to 250 ms of that go to the read of its mark. */
const SLOW_MS = 700;
/** A statement that was given up can still run for this long. */
const AFTERMATH_MS = 1000;
/** A reply and a deadline that are this close may be handled in either order. */
const CLOSE_MS = 50;

let resumedMs = -Infinity;
process.on('SIGCONT', () => (resumedMs = nowMs()));

/** A busy machine pauses a process too. After this long, the product reads a mark again. */
const STALL_MS = 250;
let [beatMs, stalledMs] = [nowMs(), -Infinity];

/** When this process last had to wait that long for the CPU. */
function lastStallMs(): number {
  if (nowMs() - beatMs > STALL_MS) stalledMs = nowMs();
  beatMs = nowMs();
  return stalledMs;
}
setInterval(lastStallMs, CLOSE_MS).unref();

export class LossWatch {
  private readonly reservations = new Map<string, { pending: number; repliedMs: number }>();

  constructor(private readonly app: string) {}

  /** The same ledger. A reservation that fails or is slow counts as lost. */
  around(ledger: Ledger): Ledger {
    const reserve: Ledger['reserve'] = async (name, reservation) => {
      const [, tag] = JSON.parse(name);
      const state = this.stateOf(tag);
      const startMs = nowMs();
      state.pending++;
      try {
        const high = await ledger.reserve(name, reservation);
        if (nowMs() - startMs > SLOW_MS) this.report(tag, startMs, nowMs(), Number(reservation.size));
        return high;
      } catch (error) {
        this.report(tag, startMs, nowMs() + AFTERMATH_MS, Number(reservation.size));
        throw error;
      } finally {
        state.pending--;
        state.repliedMs = nowMs();
      }
    };
    return { ...ledger, reserve };
  }

  /** A call's numbers count as lost if it failed while the ledger was at work, or if its process was paused. */
  ended({ tag, startMs, endMs, code }: Call, count: number): void {
    const { pending, repliedMs } = this.stateOf(tag);
    const isLate = code && (pending > 0 || endMs - repliedMs < CLOSE_MS);
    const isStalled = endMs - startMs > SLOW_MS && lastStallMs() > startMs;
    if (isLate || isStalled || resumedMs > startMs) this.report(tag, startMs, endMs + AFTERMATH_MS, count);
  }

  private stateOf(tag: string) {
    if (!this.reservations.has(tag)) this.reservations.set(tag, { pending: 0, repliedMs: -Infinity });
    return this.reservations.get(tag)!;
  }

  private report(tag: string, startMs: number, endMs: number, count: number): void {
    send({ app: this.app, calls: [], loss: { tag, startMs, endMs, count } });
  }
}
