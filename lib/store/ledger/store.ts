import type { Clock } from '../../batching/clock.js';
import type { Deadline } from '../../batching/deadline.js';
import { lastHostOf, type Layout, slotsOf, spareSlotOf } from '../../id/layout.js';
import type { SharedTime } from '../shared-clock.js';
import { type Grant, LEAD_MS, type Stream, withoutBacklog } from '../store.js';
import type { Rows } from './rows.js';

/** While a row is ahead of the time, a process takes at most this part of the layout's rate, so that time catches up. */
const SHARE_WHILE_AHEAD = 1 / 16;

/**
 * What lua/clock.lua does, on `Ledger.reserve`. A stream's row is its next free position, counted from 1970, and the
 * floor of each reservation is the time. So no position is granted twice, whatever any clock says.
 *
 * Tickets have lane 1 and `ordered` lane 0, so they cannot meet, and `ordered` may have any slot.
 */
export class LedgerStore {
  /** By stream, the monotonic time before which this process takes no more. */
  private readonly pausedUntil = new Map<string, number>();
  /** The clock that the next ticket needs, and the monotonic time at which this process has waited for it. */
  private awaited = { clockMs: 0, at: 0 };

  /** `seed` is this ledger's random number, which keeps its shards apart from those of another. */
  constructor(
    private readonly rows: Rows,
    readonly time: SharedTime,
    private readonly clock: Clock,
    private readonly layout: Layout,
    private readonly seed: number,
  ) {}

  async grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant> {
    if (!this.time.isSynced()) await this.time.sync();
    return stream.backlog > 0
      ? this.grantTickets(withoutBacklog(stream), count, deadline)
      : this.grantPositions(stream, count, reachedMs, deadline);
  }

  private async grantPositions(
    stream: Stream,
    wanted: number,
    reachedMs: number,
    deadline: Deadline,
  ): Promise<Grant> {
    const { name, perTick } = stream;
    const nowMs = this.time.nowMs();
    const waitMs = Math.floor((this.pausedUntil.get(name) ?? 0) - this.clock.monotonicMs());
    const grant = {
      count: 0,
      waitMs,
      tick: nowMs,
      position: 0,
      ...this.shardOf(name),
      nowMs,
      clockMs: nowMs,
    };
    if (waitMs > 0) return grant;

    // The random start and the small random skip keep the low bits even, whatever the pattern of calls.
    const count = Math.min(wanted, perTick * (LEAD_MS + 1));
    const floor = BigInt(Math.max(nowMs, reachedMs)) * BigInt(perTick) + BigInt(this.clock.random(perTick));
    const size = count + this.clock.random(2 + Math.floor(perTick / 512));
    const high = await this.rows.reserve(name, floor, size, deadline);
    this.pace(stream, size, Number(high / BigInt(perTick)));
    const first = high - BigInt(count);
    const [tick, position] = [Number(first / BigInt(perTick)), Number(first % BigInt(perTick))];
    return { ...grant, count, waitMs: 0, tick, position };
  }

  /** A row is ahead through demand, which a pause cures, or through a clock, which must stop nothing. */
  private pace({ name, perTick }: Stream, size: number, rowMs: number): void {
    const aheadMs = rowMs - this.time.nowMs() - LEAD_MS;
    if (aheadMs <= 0) return;
    const at = this.clock.monotonicMs();
    const from = Math.max(at, this.pausedUntil.get(name) ?? 0);
    this.pausedUntil.set(name, Math.min(at + aheadMs, from + size / perTick / SHARE_WHILE_AHEAD));
  }

  /** Looks before it takes, so that a crash loop cannot push the row into the future. */
  private async grantTickets(
    { name, tickMs, leadMs }: Stream,
    wanted: number,
    deadline: Deadline,
  ): Promise<Grant> {
    const { rows, clock, awaited } = this;
    // After the time has gone back, the clock row moves as far as tickets need, and no faster than time passes.
    const dueMs = clock.monotonicMs() >= awaited.at - 1 ? awaited.clockMs : 0;
    let clockMs = await rows.raise('clock', Math.max(this.time.nowMs(), dueMs), deadline);
    let tick = await rows.raise(name, Math.floor(clockMs / tickMs), deadline);
    const count = Math.max(0, Math.min(wanted, Math.floor((clockMs + leadMs) / tickMs) - tick + 1));
    if (count > 0) tick = Number(await rows.reserve(name, 0n, count, deadline)) - count;

    const waitMs = Math.max(0, Math.ceil(tick * tickMs - leadMs - clockMs));
    this.awaited = { clockMs: clockMs + waitMs, at: clock.monotonicMs() + waitMs };
    // Other processes took tickets between the look and the taking, so this one has yet to start.
    if (count > 0 && tick * tickMs > clockMs) {
      await clock.sleep(tick * tickMs - clockMs);
      clockMs = tick * tickMs;
    }
    const nowMs = this.time.nowMs();
    return {
      count,
      waitMs,
      tick,
      position: 0,
      origin: this.originOf(1),
      slot: 0,
      nowMs,
      clockMs: Math.max(clockMs, nowMs),
    };
  }

  private shardOf(stream: string): { origin: number; slot: number } {
    const spare = spareSlotOf(this.layout);
    const others = slotsOf(this.layout) - spare - 1;
    // With no slot to tell two ledgers apart, the lane does what it can.
    if (stream !== 'ordered' || others < 1) return { origin: this.originOf(this.seed % 2), slot: 0 };
    return { origin: this.originOf(0), slot: spare + 1 + (this.seed % others) };
  }

  private originOf(lane: number): number {
    return (lane << this.layout.hostBits) + lastHostOf(this.layout);
  }
}
