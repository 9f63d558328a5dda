import type { Layout } from '../id/layout.js';
import type { Clock } from '../batching/clock.js';
import type { CounterStore } from './counters.js';
import type { SharedTime } from './shared-clock.js';
import type { Ledger } from '../ledger/ledger.js';
import type { Monitor } from '../batching/monitor.js';
import type { Deadline, RetryPolicy } from '../batching/deadline.js';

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

export const LEAD_MS = 3;

export function millisecondStream(name: string, perTick: number): Stream {
  return { name, perTick, tickMs: 1, backlog: 0, leadMs: LEAD_MS };
}

/** For a store that may not know who has the ticks gone by. A tick can then be had only while it lasts. */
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
  /** The store's time of day, and its clock, which is the same but never goes back. */
  nowMs: number;
  clockMs: number;
}

export interface HostHealth {
  /** Its host number. */
  host: number;
  address: string;
  up: boolean;
  /** Why it is not up. */
  cause?: 'unreachable' | 'full' | 'read-only' | 'busy' | 'clock' | 'refused';
  /** Its clock less this process's. */
  skewMs?: number;
}

export interface Store {
  readonly clock: Clock;
  readonly counters: CounterStore;
  /** What a `serial` takes its date from. `open` may replace it. */
  readonly time: SharedTime;
  /** Checks the store, and resolves to its time. It leaves no trace that would refuse another app. */
  open(): Promise<number>;
  /** Called once nothing has refused the boot. Resolves once IDs can be had. */
  admit?(): Promise<void>;
  /** `reachedMs` is the time that the caller's IDs have reached: the store's clock catches up with it. */
  grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant>;
  health(): Promise<HostHealth[]>;
  close(): void;
}

export interface StoreContext {
  namespace: string;
  layout: Layout;
  monitor: Monitor;
  retryPolicy: RetryPolicy;
}

/** What `memoryStore()` returns. */
export interface StoreFactory {
  readonly ledger: Ledger;
  /** @internal */
  connect(context: StoreContext): Store;
}
