import { IdGenError } from '../../errors.js';
import type { Clock } from '../../batching/clock.js';
import { max } from '../../ledger/counter-row.js';
import type { CountReply, CountRequest, Grant, HostHealth, Store, Stream } from '../store.js';
import { describeLayout, type Layout } from '../../id/layout.js';

interface CounterState {
  period: string;
  last: bigint;
  limit: bigint;
  /** The start and step that `last` follows. */
  rule: string;
  /** Who is fetching a block, and until when the others leave that to it. */
  fetch?: { store: Store; untilMs: number };
}

export interface Namespace {
  layout: Layout;
  clockMs: number;
  streams: Map<string, { tick: number; position: number }>;
  counters: Map<string, CounterState>;
}

const LEASE_MS = 2500;

/** What the Lua scripts do, for state that cannot be lost. With no loss to prepare for, it borrows time freely. */
export class MemoryStore implements Store {
  constructor(
    private readonly state: Namespace,
    private readonly layout: Layout,
    readonly clock: Clock,
  ) {}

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

  async count({ key, rule, count, atLeast, period, install }: CountRequest): Promise<CountReply> {
    const [label, nowMs] = [period?.label ?? '', this.clock.wallMs()];
    let counter = this.state.counters.get(key);
    if (period && (nowMs >= period.untilMs || (counter && counter.period > label))) {
      return { kind: 'period', nowMs, stored: counter?.period ?? '0' };
    }
    if (counter?.period !== label) {
      this.state.counters.set(key, (counter = { period: label, last: 0n, limit: 0n, rule: '' }));
    }
    if (install && install.above >= counter.limit) {
      if (install.above > counter.limit) Object.assign(counter, { last: install.above, rule: '' });
      Object.assign(counter, { limit: install.limit, fetch: undefined });
    }

    const [step, name] = [BigInt(rule.step), `${rule.start}+${rule.step}`];
    const last = max(counter.last, rule.start - 1n);
    let first = last + step - (counter.rule === name ? 0n : (last - rule.start + step) % step);
    if (atLeast !== undefined && atLeast > last) first = atLeast;
    if (first <= counter.limit) {
      const granted = Math.min(count, Number((counter.limit - first) / step) + 1);
      Object.assign(counter, { last: first + BigInt(granted - 1) * step, rule: name });
      return { kind: 'granted', count: granted, first };
    }
    const at = this.clock.monotonicMs();
    if (counter.fetch && counter.fetch.store !== this && at < counter.fetch.untilMs) return { kind: 'wait' };
    counter.fetch = { store: this, untilMs: at + LEASE_MS };
    return { kind: 'fetch', token: '', last: counter.last };
  }

  async health(): Promise<HostHealth[]> {
    return [];
  }

  close(): void {}
}

function advance(tick: number, position: number, perTick: number): { tick: number; position: number } {
  return { tick: tick + Math.floor(position / perTick), position: position % perTick };
}
