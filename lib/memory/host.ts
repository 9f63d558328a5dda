import type { Layout } from '../id/layout.js';
import type { Clock } from '../plumbing/clock.js';
import type { Fields } from '../redis/servers.js';
import type { Host } from '../timed/hosts.js';
import type { Grant, Stream } from '../timed/stream.js';

export interface Namespace {
  fields: Map<string, string>;
  layout: Layout;
  clockMs: number;
  streams: Map<string, { tick: number; position: number }>;
}

export function fieldsInMemory({ fields }: Namespace): Fields {
  const ask: Fields['ask'] = async (name, update = (stored) => stored) => {
    const value = update(fields.get(name) ?? '');
    fields.set(name, value);
    return [value];
  };
  return { ask, require: ask, glance: ask };
}

/** What lua/clock.lua does, for state that cannot be lost. With no loss to prepare for, it borrows time freely. */
export class HostInMemory implements Host {
  readonly name = 'the memory store';
  readonly lastError = undefined;

  constructor(
    private readonly state: Namespace,
    private readonly clock: Clock,
  ) {}

  timeMs(): number {
    return this.clock.wallMs();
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
}

function advance(tick: number, position: number, perTick: number): { tick: number; position: number } {
  return { tick: tick + Math.floor(position / perTick), position: position % perTick };
}
