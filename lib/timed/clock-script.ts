import type { IdGenError } from '../errors.js';
import { describeLayout, type Layout, spareSlotOf } from '../id/layout.js';
import { scheduleOf } from './schedule.js';
import { type Clock, correctOffset } from '../plumbing/clock.js';
import type { Monitor } from '../plumbing/monitor.js';
import { explainRefusal, identityError, severalServersError, skewError } from '../redis/failures.js';
import { LUA } from '../redis/lua.generated.js';
import { clockKey, script, type ScriptRunner } from '../redis/scripts.js';
import type { LaneNotes } from './lane-notes.js';
import { type Grant, LEAD_MS, LOOK, type Stream, WARN_SKEW_MS, withoutBacklog } from './stream.js';

const CLOCK = script(LUA.clock);
/** One server accepts its own token, unless it loses its state again just then. */
const MAX_DOUBTS = 6;

/** One process's dealings with lua/clock.lua on one host, and what it remembers of that host's clock. */
export class ClockScript {
  /** The latest clock that the host has told. A host that later knows less has lost state. */
  private seenMs = 0;
  skewMs: number | undefined = undefined;
  /** Of the server that answered the last probe. */
  replid: unknown = undefined;
  /** The host's clock less this process's monotonic one. */
  private offsetMs: number;
  /** The host's clock at its first reply since it was last out of reach. */
  private reachableSinceMs = Infinity;
  private floorMs = 0;
  private lane: number;
  private skewed = false;
  private readonly keys: string[];
  private readonly identity: string;
  private readonly layout: Layout;
  private readonly skipInfo: boolean;

  constructor(
    private readonly runner: ScriptRunner,
    { namespace, layout, skipInfo }: { namespace: string; layout: Layout; skipInfo: boolean },
    private readonly clock: Clock,
    private readonly monitor: Monitor,
    private readonly lanes?: LaneNotes,
  ) {
    this.keys = [clockKey(namespace)];
    this.identity = `${describeLayout(layout)}@${runner.host}`;
    this.layout = layout;
    this.skipInfo = skipInfo;
    this.offsetMs = clock.wallMs() - clock.monotonicMs();
    this.lane = clock.random(2);
  }

  /** The host's clock now. Until it has answered, this process's stands in. */
  timeMs(): number {
    return Math.floor(this.clock.monotonicMs() + this.offsetMs);
  }

  /** Takes nothing, but checks the host's state and settles a doubt. */
  probe(): Promise<Grant> {
    return this.ask(LOOK, 0, 0);
  }

  grant(stream: Stream, count: number, reachedMs: number): Promise<Grant> {
    if (this.skipInfo && stream.backlog > 0) return this.grantNewTicket(stream, count, reachedMs);
    return this.ask(stream, count, reachedMs);
  }

  /** The host was out of reach, so it may have restarted. */
  lost(): void {
    this.reachableSinceMs = Infinity;
  }

  /** Without INFO, the state may be an old snapshot, which does not know who has the tickets from before. */
  private async grantNewTicket(stream: Stream, count: number, reachedMs: number): Promise<Grant> {
    const grant = await this.ask(withoutBacklog(stream), count, reachedMs);
    return grant.tick * stream.tickMs > this.reachableSinceMs ? grant : { ...grant, count: 0 };
  }

  private async ask(stream: Stream, count: number, reachedMs: number): Promise<Grant> {
    const { name, perTick, tickMs, backlog, leadMs } = stream;
    const { clock, skipInfo } = this;
    for (let token = '', doubts = 0; doubts < MAX_DOUBTS; doubts++) {
      const wallMs = clock.wallMs();
      const sentAt = clock.monotonicMs();
      const knownFloorMs = this.floorMs;
      const args = [
        this.identity,
        name,
        perTick,
        count,
        clock.random(perTick),
        wallMs,
        this.seenMs,
        reachedMs,
      ];
      if (token || count === 0 || skipInfo || leadMs !== LEAD_MS) {
        args.push(skipInfo ? 'skipInfo' : '', token, tickMs, backlog, leadMs, ...this.forNewHistory(sentAt));
      }
      const reply = await this.runner.run(CLOCK, this.keys, args);
      if (reply.length > 2) return this.read(reply, wallMs, sentAt, knownFloorMs);
      if (reply[0] !== 'doubt') throw this.explain(reply, wallMs);
      token = String(reply[1]);
      if (this.seenMs === 0 && doubts === 0)
        this.lane = (await this.lanes?.lastOf(this.runner.host)) ?? this.lane;
    }
    throw severalServersError(this.runner);
  }

  /** What the script needs to settle a doubt. The lane is not the last one, whose server may still be serving. */
  private forNewHistory(at: number): number[] {
    const { ticketMs, firstSlot, slots } = scheduleOf(this.layout);
    const expectedMs = this.seenMs && Math.floor(at + this.offsetMs);
    return [expectedMs, 1 - this.lane, ticketMs, firstSlot, slots, spareSlotOf(this.layout)];
  }

  private read(reply: unknown[], sentWallMs: number, sentAt: number, knownFloorMs: number): Grant {
    const lane = Number(reply[4]);
    const nowMs = Number(reply[5]);
    const clockMs = Number(reply[6]);
    const floorMs = Number(reply[7]);
    const receivedAt = this.clock.monotonicMs();
    if (clockMs > this.seenMs) this.seenMs = clockMs;
    if (clockMs < this.reachableSinceMs && clockMs === this.seenMs) this.reachableSinceMs = clockMs;
    if (reply.length > 9) this.replid = reply[9];
    this.offsetMs = correctOffset(this.offsetMs, clockMs, sentAt, receivedAt);
    // A reply that a newer one has overtaken still shows the old floor.
    if (floorMs > this.floorMs || (floorMs < this.floorMs && this.floorMs === knownFloorMs)) {
      this.noteHistory(floorMs, lane);
    }
    // The host read its clock at some time between sending and now.
    const skewMs = nowMs - sentWallMs;
    this.noteSkew(skewMs < 0 ? skewMs : Math.max(0, skewMs - Math.ceil(receivedAt - sentAt)));
    return {
      count: Number(reply[0]),
      waitMs: Number(reply[1]),
      tick: Number(reply[2]),
      position: Number(reply[3]),
      origin: (lane << this.layout.hostBits) + this.runner.host,
      slot: Number(reply[8]),
      nowMs,
      clockMs,
    };
  }

  private noteHistory(floorMs: number, lane: number): void {
    if (this.floorMs !== 0) {
      this.monitor.fenced();
      const resumes = new Date(floorMs).toISOString();
      this.warn(`may have lost state (a flush, restart or failover). Its IDs go on from ${resumes}.`);
    }
    this.floorMs = floorMs;
    this.lane = lane;
    this.lanes?.note(this.runner.host, lane);
  }

  private noteSkew(skewMs: number): void {
    this.skewMs = skewMs;
    const wasSkewed = this.skewed;
    this.skewed = Math.abs(skewMs) > (wasSkewed ? WARN_SKEW_MS / 2 : WARN_SKEW_MS);
    if (!this.skewed || wasSkewed) return;
    this.warn(describeSkew(skewMs));
  }

  private warn(news: string): void {
    this.monitor.log.warn(`Redis host ${this.runner.host} (${this.runner.address}) ${news}`);
  }

  private explain(reply: unknown[], wallMs: number): IdGenError {
    const [kind, detail] = reply;
    if (kind === 'leap')
      return skewError(
        this.runner,
        Number(detail),
        wallMs,
        'is over a day ahead of this process, and is not believed.',
      );
    if (kind === 'identity') return identityError(this.runner, String(detail), this.identity);
    if (kind !== 'behind') return explainRefusal(this.runner, reply);
    const problem = 'has no state to trust, and is over 10 s behind this process, so it could repeat IDs.';
    return skewError(this.runner, Number(detail), wallMs, problem);
  }
}

export function describeSkew(skewMs: number): string {
  const side = skewMs > 0 ? 'ahead of' : 'behind';
  return `has a clock ${Math.abs(skewMs)} ms ${side} this process's. Set it right: recovery depends on both.`;
}
