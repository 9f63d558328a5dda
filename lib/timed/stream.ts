// What a process asks a host for, and what it gets.

/** Time cut into ticks of `perTick` positions, none of which is granted twice. See lua/clock.lua. */
export interface Stream {
  readonly name: string;
  readonly perTick: number;
  readonly tickMs: number;
  /** How many past ticks may still be granted. */
  readonly backlog: number;
  /** How long before its start a tick may be granted. Negative for after. */
  readonly leadMs: number;
}

// lua/clock.lua has the same three.
/** How far ahead of the clock a position may be granted. */
export const LEAD_MS = 3;
/** After a doubt, IDs go on this long after the latest time that anyone knows. */
export const FENCE_MS = 250;
/** A clock that is further ahead of the others than this is taken to be wrong. */
export const MAX_SKEW_MS = 10_000;

/** A smaller difference between two clocks is not worth a word. */
export const WARN_SKEW_MS = 1000;

export function millisecondStream(name: string, perTick: number): Stream {
  return { name, perTick, tickMs: 1, backlog: 0, leadMs: LEAD_MS };
}

/** Asks for nothing but the time. */
export const LOOK = millisecondStream('look', 1);

/** For a host that may not know who has the ticks gone by. A tick can then be had only while it lasts. */
export function withoutBacklog(stream: Stream): Stream {
  return { ...stream, backlog: 0, leadMs: Math.max(stream.leadMs, -Math.floor(stream.tickMs / 2)) };
}

export interface Grant {
  /** Positions granted, from `position` of `tick` on into later ticks. With none, ask again in `waitMs`. */
  count: number;
  waitMs: number;
  tick: number;
  position: number;
  /** The host and lane that granted them. */
  origin: number;
  /** The slot that `ordered` has there, and so no ticket. 0 stands for the layout's spare slot. */
  slot: number;
  /** The host's time of day, and its clock, which is the same but never goes back. */
  nowMs: number;
  clockMs: number;
}
