import { type Layout, orderedSlotOf, originsOf, slotsOf } from '../../id/layout.js';
import type { Grant, Stream } from '../../store/store.js';

/** The right, for ever, to one shard for the times from `startMs` up to `endMs`. */
export interface Ticket {
  readonly shard: number;
  readonly startMs: number;
  readonly endMs: number;
}

/** Each slot is granted once in this time, and a ticket lasts as long, so tickets never overlap. Part of the stored format. */
const WINDOW_MS = 2 ** 17;
export const MIN_SLOTS = 32;
const MAX_SLOTS = 2 ** 14;

/** The tickets of one process. */
export class Tickets {
  /** By shard, so that IDs rise within a millisecond. */
  private held: Ticket[] = [];
  private readonly slots: number;
  /** The end of the latest ticket. */
  endMs = 0;

  constructor(private readonly layout: Layout) {
    this.slots = Math.min(slotsOf(layout), MAX_SLOTS);
  }

  /** A ticket goes to whoever asks with the lowest `minAgeMs`, which lets the needy go first. */
  stream(minAgeMs: number): Stream {
    const { slots } = this;
    return { name: 'ticket', perTick: 1, tickMs: WINDOW_MS / slots, backlog: slots / 4, leadMs: -minAgeMs };
  }

  /** Returns how many of the granted tickets are of use. Those that end by `nowMs` are dropped. */
  add({ tick, count, origin }: Grant, nowMs: number): number {
    const granted: Ticket[] = [];
    for (let next = tick; next < tick + count; next++) {
      const [slot, startMs] = [next % this.slots, (next * WINDOW_MS) / this.slots];
      if (slot <= orderedSlotOf(this.layout)) continue;
      granted.push({ shard: slot * originsOf(this.layout) + origin, startMs, endMs: startMs + WINDOW_MS });
      this.endMs = Math.max(this.endMs, startMs + WINDOW_MS);
    }
    this.held = [...this.held, ...granted]
      .filter(({ endMs }) => endMs > nowMs)
      .sort((a, b) => a.shard - b.shard);
    return granted.length;
  }

  /** The lowest shard above `shard` that this process may use at `timeMs`. */
  shardAbove(shard: number, timeMs: number): number | undefined {
    for (const ticket of this.held) {
      if (ticket.shard > shard && ticket.startMs <= timeMs && timeMs < ticket.endMs) return ticket.shard;
    }
    return undefined;
  }

  countAt(timeMs: number): number {
    return this.held.filter(({ endMs }) => endMs > timeMs).length;
  }
}
