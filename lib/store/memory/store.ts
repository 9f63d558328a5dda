import { IdGenError } from '../../errors.js';
import type { Clock } from '../../batching/clock.js';
import type { Grant, HostHealth, Store, Stream } from '../store.js';
import { describeLayout, type Layout } from '../../id/layout.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { CounterStore, Fields } from '../counters.js';
import type { SharedTime } from '../shared-clock.js';

export interface Namespace {
  fields: Map<string, string>;
  layout: Layout;
  clockMs: number;
  streams: Map<string, { tick: number; position: number }>;
}

/** What the Lua scripts do, for state that cannot be lost. With no loss to prepare for, it borrows time freely. */
export class MemoryStore implements Store {
  readonly counters: CounterStore;
  readonly time: SharedTime;

  constructor(
    private readonly state: Namespace,
    private readonly layout: Layout,
    readonly clock: Clock,
    ledger: Ledger,
  ) {
    const ask: Fields['ask'] = async (name, update = (stored) => stored) => {
      const value = update(state.fields.get(name) ?? '');
      state.fields.set(name, value);
      return [value];
    };
    this.counters = {
      fields: { ask, require: ask },
      markOf: () => undefined,
      ledgerOf: () => ledger,
      takeOver: async () => 0n,
      finish: async () => undefined,
    };
    this.time = { isSynced: () => true, sync: async () => undefined, nowMs: () => clock.wallMs() };
  }

  async open(): Promise<number> {
    if (describeLayout(this.layout) === describeLayout(this.state.layout)) return this.clock.wallMs();
    throw new IdGenError('STATE_MISMATCH', 'This memory store has another layout for the namespace already.');
  }

  async grant({ name, perTick, tickMs, backlog }: Stream, wanted: number): Promise<Grant> {
    const { state } = this;
    const nowMs = this.clock.wallMs();
    const clockMs = (state.clockMs = Math.max(state.clockMs, nowMs));
    const [nowTick, stored] = [Math.floor(clockMs / tickMs), state.streams.get(name)];
    const random = this.clock.random(perTick);
    const { tick, position } =
      stored && stored.tick >= nowTick - backlog
        ? advance(stored.tick, stored.position + (random % 2), perTick)
        : { tick: nowTick - backlog, position: random };
    // A ticket for a time to come would be of no use.
    const count = backlog === 0 ? wanted : Math.max(0, Math.min(wanted, nowTick - tick + 1));
    if (count > 0) state.streams.set(name, advance(tick, position + count, perTick));
    return {
      count,
      waitMs: Math.max(0, tick * tickMs - clockMs),
      tick,
      position,
      origin: 0,
      slot: 0,
      nowMs,
      clockMs,
    };
  }

  async health(): Promise<HostHealth[]> {
    return [];
  }

  close(): void {}
}

function advance(tick: number, position: number, perTick: number): { tick: number; position: number } {
  return { tick: tick + Math.floor(position / perTick), position: position % perTick };
}
