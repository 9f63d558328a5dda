import { IdGenError, quote } from '../../errors.js';
import type { Clock } from '../../batching/clock.js';
import type { Monitor } from '../../batching/monitor.js';
import { type Grant, LEAD_MS, millisecondStream, type StoreContext, type Stream } from '../store.js';
import { describeLayout } from '../../id/layout.js';
import { explainRefusal, type HostName, hostError, skewError } from './failures.js';
import { LUA } from './lua.generated.js';
import { type Script, script } from './pool.js';
import type { RedisSettings } from './target.js';

const CLOCK = script(LUA.clock);
const PIN = script(LUA.pin);
const PROBE = millisecondStream('look', 1);
const WARN_SKEW_MS = 1000;

export interface ScriptRunner extends HostName {
  readonly isCluster: boolean;
  run(script: Script, keys: string[], args: (string | number)[]): Promise<unknown[]>;
}

export function clockKey(namespace: string): string {
  return `${namespace}:clock`;
}

/** One process's dealings with lua/clock.lua on one host, and what it remembers of that host's clock. */
export class ClockScript {
  /** The latest clock that the host has told. A host that later knows less has lost state. */
  seenMs = 0;
  skewMs: number | undefined = undefined;
  private floorMs = 0;
  private skewed = false;
  private readonly key: string;
  private readonly identity: string;
  private readonly monitor: Monitor;
  private readonly hosts: number;

  constructor(
    private readonly runner: ScriptRunner,
    private readonly clock: Clock,
    { namespace, layout, monitor }: Omit<StoreContext, 'retrier'>,
    private readonly settings: Pick<RedisSettings, 'skipInfo' | 'pins'>,
  ) {
    this.key = clockKey(namespace);
    this.identity = `${describeLayout(layout)}@${runner.host}`;
    this.monitor = monitor;
    this.hosts = 2 ** layout.hostBits;
  }

  /** Takes nothing, but checks the host's state and settles a doubt. */
  async probe(): Promise<Grant> {
    const grant = await this.grant(PROBE, 0, 0);
    const pins = Object.entries(this.settings.pins).flat();
    const [name, stored] = pins.length > 0 ? await this.runner.run(PIN, [this.key], pins) : [];
    if (name === undefined) return grant;
    throw hostError(
      this.runner,
      'STATE_MISMATCH',
      `remembers ${quote(stored)} for ${quote(name)}, and this app has ${quote(this.settings.pins[String(name)])}. ` +
        'The change could repeat IDs. Change it back, or use a new tag.',
    );
  }

  async grant(stream: Stream, count: number, reachedMs: number): Promise<Grant> {
    const { name, perTick, tickMs, backlog, leadMs } = stream;
    for (let token = ''; ;) {
      const wallMs = this.clock.wallMs();
      const args = [
        this.identity,
        name,
        perTick,
        count,
        this.clock.random(perTick),
        wallMs,
        this.seenMs,
        reachedMs,
      ];
      if (token || this.settings.skipInfo || leadMs !== LEAD_MS) {
        args.push(this.settings.skipInfo ? 'skipInfo' : '', token, tickMs, backlog, leadMs);
      }
      const reply = await this.runner.run(CLOCK, [this.key], args);
      if (reply.length > 2) return this.read(reply.map(Number), wallMs);
      if (reply[0] !== 'doubt') throw this.explain(reply, wallMs);
      token = String(reply[1]);
    }
  }

  private read(reply: number[], sentWallMs: number): Grant {
    const [count = 0, waitMs = 0, tick = 0, position = 0, lane = 0, nowMs = 0, clockMs = 0, floorMs = 0] =
      reply;
    if (clockMs > this.seenMs) this.seenMs = clockMs;
    if (floorMs !== this.floorMs) this.noteFence(floorMs);
    // The host read its clock at some time between sending and now.
    this.noteSkew(nowMs < sentWallMs ? nowMs - sentWallMs : Math.max(0, nowMs - this.clock.wallMs()));
    return { count, waitMs, tick, position, origin: lane * this.hosts + this.runner.host, nowMs, clockMs };
  }

  private noteFence(floorMs: number): void {
    if (this.floorMs !== 0) {
      this.monitor.counts.fences++;
      const resumes = new Date(floorMs).toISOString();
      this.warn(`may have lost state (a flush, restart or failover). Its IDs go on from ${resumes}.`);
    }
    this.floorMs = floorMs;
  }

  private noteSkew(skewMs: number): void {
    this.skewMs = skewMs;
    const wasSkewed = this.skewed;
    this.skewed = Math.abs(skewMs) > (wasSkewed ? WARN_SKEW_MS / 2 : WARN_SKEW_MS);
    if (!this.skewed || wasSkewed) return;
    const side = skewMs > 0 ? 'ahead of' : 'behind';
    this.warn(
      `has a clock ${Math.abs(skewMs)} ms ${side} this process's. Set it right: recovery depends on both.`,
    );
  }

  private warn(news: string): void {
    this.monitor.log.warn(`Redis host ${this.runner.host} (${this.runner.address}) ${news}`);
  }

  private explain(reply: unknown[], wallMs: number): IdGenError {
    const [kind, detail] = reply;
    if (kind === 'leap') return leapError(this.runner, Number(detail), wallMs);
    if (kind === 'behind') {
      const problem = 'has no state to trust, and is over 10 s behind this process, so it could repeat IDs.';
      return skewError(this.runner, Number(detail), wallMs, problem);
    }
    if (kind !== 'identity') return explainRefusal(this.runner, reply);
    const [[layout, host], [ownLayout]] = [String(detail).split('@'), this.identity.split('@')];
    const problem =
      layout === ownLayout
        ? `was host number ${host} before. Every app must list the same hosts in the same order, each once.`
        : `remembers the layout ${layout}, and this app has ${ownLayout} (epoch, then the bits of time, shard, ` +
          'sequence, partition and host, then reserved shards). Use the stored layout, or another namespace.';
    return hostError(this.runner, 'STATE_MISMATCH', problem);
  }
}

export function leapError(name: HostName, nowMs: number, wallMs: number): IdGenError {
  return skewError(name, nowMs, wallMs, 'is over a day ahead of this process, and is not believed.');
}
