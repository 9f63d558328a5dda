import type { Clock } from '../../batching/clock.js';
import { max, numberAbove } from '../../ledger/counter-row.js';
import type { CounterStore, CountReply, CountRequest, Fill } from '../counters.js';

/** One period of one counter. */
interface BlockState {
  last: bigint;
  limit: bigint;
  /** The start and step that `last` follows. */
  rule: string;
  /** Who is fetching a block, and since when. */
  fetch?: { store: CounterStore; sinceMs: number };
}

export interface CounterState {
  readonly counters: Map<string, { period: string; blocks: Map<string, BlockState> }>;
  readonly pins: Map<string, string>;
}

/** What lua/counter.lua does, for state that cannot be lost. */
export class MemoryCounters implements CounterStore {
  constructor(
    private readonly state: CounterState,
    private readonly clock: Clock,
  ) {}

  async take(request: CountRequest): Promise<CountReply> {
    const block = this.blockOf(request);
    return this.checkPeriod(request) ?? draw(block, request) ?? { kind: 'empty', last: block.last };
  }

  async fill(request: CountRequest, { install, leaseMs }: Fill): Promise<CountReply> {
    const block = this.blockOf(request);
    if (install && install.above >= block.limit) {
      if (install.above > block.limit) Object.assign(block, { last: install.above, rule: '' });
      Object.assign(block, { limit: install.limit, fetch: undefined });
    }
    const reply = this.checkPeriod(request) ?? draw(block, request);
    if (reply) return reply;
    const [at, { fetch }] = [this.clock.monotonicMs(), block];
    if (fetch && fetch.store !== this && at < fetch.sinceMs + leaseMs) return { kind: 'wait' };
    block.fetch = { store: this, sinceMs: at };
    return { kind: 'fetch', token: '', last: block.last };
  }

  async release(request: CountRequest): Promise<void> {
    const block = this.blockOf(request);
    if (block.fetch?.store === this) block.fetch = undefined;
  }

  async raise(request: CountRequest): Promise<CountReply[]> {
    return [{ kind: 'empty', last: this.blockOf(request).last }];
  }

  async pin(name: string, update = (stored: string): string => stored): Promise<string[]> {
    const value = update(this.state.pins.get(name) ?? '');
    this.state.pins.set(name, value);
    return [value];
  }

  /** The block, with nothing left in it up to the number that the caller has seen. */
  private blockOf({ key, period, seen }: CountRequest): BlockState {
    const counter = this.state.counters.get(key) ?? { period: '', blocks: new Map<string, BlockState>() };
    const block = counter.blocks.get(period) ?? { last: 0n, limit: 0n, rule: '' };
    this.state.counters.set(key, counter);
    counter.blocks.set(period, block);
    return seen > block.last
      ? Object.assign(block, { last: seen, limit: max(block.limit, seen), rule: '' })
      : block;
  }

  private checkPeriod({ key, period, untilMs }: CountRequest): CountReply | undefined {
    const [counter, nowMs] = [this.state.counters.get(key), this.clock.wallMs()];
    if (!counter || untilMs === undefined) return undefined;
    if (nowMs >= untilMs || counter.period > period) return { kind: 'period', nowMs, stored: counter.period };
    counter.period = period;
    return undefined;
  }
}

function draw(block: BlockState, { group: { rule }, count, atLeast }: CountRequest): CountReply | undefined {
  const [step, name] = [BigInt(rule.step), `${rule.start}+${rule.step}`];
  let first = block.rule === name ? block.last + step : numberAbove(rule, block.last);
  if (atLeast !== undefined && atLeast > max(block.last, rule.start - 1n)) first = atLeast;
  if (first > block.limit) return undefined;
  const granted = Math.min(count, Number((block.limit - first) / step) + 1);
  if (granted > 0) Object.assign(block, { last: first + BigInt(granted - 1) * step, rule: name });
  return { kind: 'granted', count: granted, first, limit: String(block.limit) };
}
