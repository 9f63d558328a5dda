import { lastHostOf, type Layout, slotsOf, spareSlotOf } from '../id/layout.js';
import type { LedgerClient } from '../ledger/client.js';
import { max } from '../ledger/counter-row.js';
import { SLOW_TRY_MS } from '../pins/ledger-binding.js';
import type { Clock } from '../plumbing/clock.js';
import type { Deadline } from '../plumbing/deadline.js';
import { MAX_LEAP_MS, type SharedTime } from '../plumbing/shared-clock.js';
import type { Host } from './hosts.js';
import { AppsClock, ledgerClock } from './ledger-clock.js';
import {
  FENCE_MS,
  type Grant,
  LEAD_MS,
  MAX_SKEW_MS,
  type Stream,
  WARN_SKEW_MS,
  withoutBacklog,
} from './stream.js';

/** While a row is ahead of the time, a process takes at most this part of the layout's rate, so that time catches up. */
const SHARE_WHILE_AHEAD = 1 / 16;

/**
 * What lua/clock.lua does, on `Ledger.reserve`. A stream's row is its next free position, counted from 1970, and the
 * floor of each reservation is the time. So no position is granted twice while the row lasts, whatever any clock says.
 * Its rows are named ["<namespace>",null,"host","<name>"]. A stream's row is its next free position since 1970.
 * `clock` is the latest time, and `layout` or `redis` says who has the last host number.
 *
 * Tickets have lane 1 and `ordered` lane 0, so they cannot meet, and `ordered` may have any slot.
 */
export class HostInLedger implements Host {
  readonly name = 'the ledger';
  readonly lastError = undefined;
  readonly isLedger = true;
  readonly time: SharedTime;
  /** This ledger's random number, which keeps its shards apart from those of another. */
  private seed = 0;
  /** The ledger's time at boot, and its distance from the monotonic clock then. */
  private booted = { timeMs: 0, offsetMs: 0 };
  /** By stream: that distance at the last grant, the time from which this process's grants go on, and `failures` at its fence. */
  private readonly fences = new Map<string, { offsetMs: number; floorMs: number; failures: number }>();
  /** Each failed reservation may have been a failover. */
  private failures = 0;
  /** By stream, the end of this process's last grant. A row that has lost it is raised to it again. */
  private readonly highs = new Map<string, bigint>();
  /** By stream, the monotonic time before which this process takes no more. */
  private readonly pausedUntil = new Map<string, number>();
  /** The clock that the next ticket needs, and the monotonic time at which this process has waited for it. */
  private awaited = { clockMs: 0, at: 0 };

  /** `standsInFor` is the first Redis, where the ledger is the fallback. */
  constructor(
    private readonly ledger: LedgerClient,
    private readonly layout: Layout,
    private readonly clock: Clock,
    private readonly standsInFor?: Host,
  ) {
    this.time = ledgerClock(ledger, clock);
  }

  /** Once `time` has been synced, and nothing has refused the boot. */
  open(seed: number): void {
    this.seed = seed;
    const timeMs = this.timeMs();
    this.booted = { timeMs, offsetMs: timeMs - this.clock.monotonicMs() };
    if (this.time instanceof AppsClock) void this.time.beat();
  }

  /**
   * As the fallback, a ledger whose clock is ahead uses Redis's time. IDs never go down, so its own time would carry over
   * into all later IDs. The row keeps them unique with either. Where this process's clock shows that Redis is the one
   * that is a little wrong, the ledger keeps its own: a floor that lags would not outlast a loss of commits.
   */
  timeMs(): number {
    const [ownMs, redisMs = Infinity] = [this.time.nowMs(), this.standsInFor?.timeMs()];
    const isAhead =
      ownMs > redisMs + MAX_SKEW_MS || ownMs > Math.max(redisMs, this.clock.wallMs()) + WARN_SKEW_MS;
    return isAhead ? redisMs : ownMs;
  }

  async grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant> {
    if (!this.time.isSynced()) await this.time.sync();
    const floorMs = this.knownFloor(stream) ?? (await this.fence(stream, deadline));
    const grant = await (stream.backlog > 0
      ? this.grantTickets(withoutBacklog(stream), count, floorMs, deadline)
      : this.grantPositions(stream, count, Math.max(floorMs, reachedMs), deadline));
    // A proxy can hold a statement across a failover. The new primary may then have given positions that are in use.
    const isLate = (grant.tick + 1) * stream.tickMs < this.timeMs() - SLOW_TRY_MS;
    return isLate ? { ...grant, count: 0 } : grant;
  }

  /** Gives `undefined` in doubt: at a stream's first grant, after a failure, and after the ledger's clock has gone back. */
  private knownFloor({ name }: Stream): number | undefined {
    const fence = this.fences.get(name);
    const offsetMs = this.timeMs() - this.clock.monotonicMs();
    if (fence?.failures !== this.failures || offsetMs < fence.offsetMs - FENCE_MS) return undefined;
    fence.offsetMs = offsetMs;
    return fence.floorMs;
  }

  /**
   * The database may be a replica that has lost commits, with a clock behind that of its primary. Then IDs in use lie
   * ahead of both its row and its time. So, as on Redis, they go on after the latest time that this process knows: its
   * own clock's, and what the ledger's would show if it had not gone back.
   */
  private async fence({ name, perTick, tickMs }: Stream, deadline: Deadline): Promise<number> {
    const { clock } = this;
    const [at, timeMs] = [clock.monotonicMs(), this.timeMs()];
    const known = this.fences.get(name) ?? { offsetMs: this.booted.offsetMs, floorMs: 0 };
    const later = [clock.wallMs(), Math.floor(at + known.offsetMs)].filter((ms) => ms > timeMs + FENCE_MS);
    let limitMs = MAX_SKEW_MS;
    if (later.some((ms) => ms > timeMs + limitMs)) {
      // One of the clocks is wrong. A row that is ahead of the ledger's shows that it is that one.
      const rowMs = Number((await this.reserve(name, 0n, 0, deadline)) / BigInt(perTick)) * tickMs;
      if (rowMs > this.timeMs() + tickMs + WARN_SKEW_MS) limitMs = MAX_LEAP_MS;
    }
    const believed = later.filter((ms) => ms <= timeMs + limitMs);
    const floorMs = Math.max(known.floorMs, ...believed.map((ms) => ms + FENCE_MS));
    this.fences.set(name, { offsetMs: timeMs - at, floorMs, failures: this.failures });
    return floorMs;
  }

  private async grantPositions(
    stream: Stream,
    wanted: number,
    floorMs: number,
    deadline: Deadline,
  ): Promise<Grant> {
    const { name, perTick } = stream;
    const nowMs = this.timeMs();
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
    if (waitMs > 0 || wanted === 0) return grant;

    // The random start and the small random skip keep the low bits even, whatever the pattern of calls.
    const count = Math.min(wanted, perTick * (LEAD_MS + 1));
    const floor = BigInt(Math.max(nowMs, floorMs)) * BigInt(perTick) + BigInt(this.clock.random(perTick));
    const size = count + this.clock.random(2 + Math.floor(perTick / 512));
    const high = await this.reserve(name, max(floor, this.highs.get(name) ?? 0n), size, deadline);
    this.highs.set(name, max(high, this.highs.get(name) ?? 0n));
    this.pace(stream, size, Number(high / BigInt(perTick)));
    const first = high - BigInt(count);
    const [tick, position] = [Number(first / BigInt(perTick)), Number(first % BigInt(perTick))];
    return { ...grant, count, waitMs: 0, tick, position };
  }

  /**
   * Slows this process down while the row is ahead of the time. It does not stop it: the cause may be a clock that was
   * wrong, and then the row stays ahead for long.
   */
  private pace({ name, perTick }: Stream, size: number, rowMs: number): void {
    const aheadMs = rowMs - this.timeMs() - LEAD_MS;
    if (aheadMs <= 0) return;
    const at = this.clock.monotonicMs();
    const from = Math.max(at, this.pausedUntil.get(name) ?? 0);
    this.pausedUntil.set(name, Math.min(at + aheadMs, from + size / perTick / SHARE_WHILE_AHEAD));
  }

  /** Looks before it takes, so that a crash loop cannot push the row into the future. */
  private async grantTickets(
    { name, tickMs, leadMs }: Stream,
    wanted: number,
    floorMs: number,
    deadline: Deadline,
  ): Promise<Grant> {
    const { clock, awaited } = this;
    // After the time has gone back, the clock row moves as far as tickets need, and no faster than time passes.
    const dueMs = clock.monotonicMs() >= awaited.at - 1 ? awaited.clockMs : 0;
    let clockMs = await this.raise('clock', Math.max(this.timeMs(), dueMs, floorMs), deadline);
    // A ticket from before this boot may have been granted by a primary whose last commits were lost.
    const firstTick = Math.ceil(Math.max(this.booted.timeMs, floorMs) / tickMs);
    const freeTick = await this.raise(name, Math.floor(clockMs / tickMs), deadline);
    clockMs = Math.max(clockMs, this.timeMs());
    let tick = Math.max(firstTick, freeTick, Math.floor(clockMs / tickMs));
    const count = Math.max(0, Math.min(wanted, Math.floor((clockMs + leadMs) / tickMs) - tick + 1));
    if (count > 0) tick = Number(await this.reserve(name, BigInt(tick), count, deadline)) - count;

    const waitMs = Math.max(0, Math.ceil(tick * tickMs - leadMs - clockMs));
    this.awaited = { clockMs: clockMs + waitMs, at: clock.monotonicMs() + waitMs };
    // Other processes took tickets between the look and the taking, so this one has yet to start.
    if (count > 0 && tick * tickMs > clockMs) {
      await clock.sleep(tick * tickMs - clockMs);
      clockMs = tick * tickMs;
    }
    const nowMs = this.timeMs();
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

  private reserve(name: string, floor: bigint, size: number, deadline: Deadline): Promise<bigint> {
    const row = this.ledger.row('host', name);
    return this.ledger
      .reserveOnce(row, { floor, size: BigInt(size) }, size, deadline)
      .catch((error: unknown) => {
        this.failures++;
        throw error;
      });
  }

  /** For a row that stays below 2^53. Resolves to its value. */
  private async raise(name: string, floor: number, deadline: Deadline): Promise<number> {
    return Number(await this.reserve(name, BigInt(floor), 0, deadline));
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
