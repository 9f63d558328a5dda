import { type Layout, slotsOf, spareSlotOf } from '../id/layout.js';

/** A ticket lasts about this long. Part of the stored format, like the rest of this file. */
const WINDOW_MS = 2 ** 17;
export const MIN_SLOTS = 32;
const MAX_SLOTS = 2 ** 14;
/** Up to this many reserved slots, as under `unix`, keep their turn. More would be a long time with no ticket. */
const MAX_IDLE_SLOTS = 2;

/** Ticket `t` has the slot `firstSlot + t % slots`, from the time `t * ticketMs` until that slot's next ticket. */
export interface Schedule {
  readonly firstSlot: number;
  readonly slots: number;
  readonly ticketMs: number;
}

export function scheduleOf(layout: Layout): Schedule {
  const firstSlot = spareSlotOf(layout) > MAX_IDLE_SLOTS ? spareSlotOf(layout) : 0;
  const slots = Math.min(slotsOf(layout) - firstSlot, MAX_SLOTS);
  // With too few slots for `snowflake`, nobody holds a ticket, so `ordered` need not wait for one to end.
  return { firstSlot, slots, ticketMs: slots < MIN_SLOTS ? 1 : Math.ceil(WINDOW_MS / slots) };
}
