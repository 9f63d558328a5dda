import { type Layout, originsOf, spareSlotOf } from '../../id/layout.js';
import { type Schedule, scheduleOf } from '../schedule.js';
import type { Grant, Stream } from '../stream.js';

/** The right, for ever, to one shard for the times from `startMs` up to `endMs`. */
export interface Ticket {
  readonly shard: number;
  readonly startMs: number;
  readonly endMs: number;
}

/** The tickets of one process. */
export class Tickets {
  /** By shard, so that IDs rise within a millisecond. */
  private held: Ticket[] = [];
  private readonly schedule: Schedule;

  constructor(private readonly layout: Layout) {
    this.schedule = scheduleOf(layout);
  }

  /** A ticket goes to whoever asks with the lowest `minAgeMs`, which lets the needy go first. */
  stream(minAgeMs: number): Stream {
    const { slots, ticketMs } = this.schedule;
    return {
      name: 'ticket',
      perTick: 1,
      tickMs: ticketMs,
      backlog: Math.floor(slots / 4),
      leadMs: -minAgeMs,
    };
  }

  /** Returns how many of the granted tickets are of use. Those that end by `nowMs` are dropped. */
  add({ tick, count, origin, slot: orderedSlot }: Grant, nowMs: number): number {
    const { firstSlot, slots, ticketMs } = this.schedule;
    const granted: Ticket[] = [];
    for (let next = tick; next < tick + count; next++) {
      const slot = firstSlot + (next % slots);
      if (slot <= spareSlotOf(this.layout) || slot === orderedSlot) continue;
      const [startMs, endMs] = [next * ticketMs, (next + slots) * ticketMs];
      granted.push({ shard: slot * originsOf(this.layout) + origin, startMs, endMs });
    }
    this.held = [...this.held, ...granted]
      .filter(({ endMs }) => endMs > nowMs)
      .sort((a, b) => a.shard - b.shard);
    return granted.length;
  }

  /** The lowest shard above `shard` that this process may use at `timeMs`. */
  shardAbove(shard: number, timeMs: number): number | undefined {
    for (const ticket of this.held) {
      if (ticket.shard > shard && holdsAt(ticket, timeMs)) return ticket.shard;
    }
    return undefined;
  }

  /** The tickets that hold at `timeMs`. One from a host whose clock was ahead may have yet to start. */
  at(timeMs: number): Ticket[] {
    return this.held.filter((ticket) => holdsAt(ticket, timeMs));
  }

  /** How long they last from `timeMs` on. */
  coverMs(timeMs: number): number {
    return Math.max(0, ...this.at(timeMs).map(({ endMs }) => endMs - timeMs));
  }
}

function holdsAt({ startMs, endMs }: Ticket, timeMs: number): boolean {
  return startMs <= timeMs && timeMs < endMs;
}
