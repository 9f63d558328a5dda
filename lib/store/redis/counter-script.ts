import { randomUUID } from 'node:crypto';
import type { Clock } from '../../batching/clock.js';
import type { CountReply, CountRequest } from '../store.js';
import { leapError, type ScriptRunner } from './clock-script.js';
import { explainRefusal } from './failures.js';
import { LUA } from './lua.generated.js';
import { script } from './pool.js';

const COUNTER = script(LUA.counter);
const MAX_LEAP_MS = 86_400_000;

/** One process's dealings with lua/counter.lua. */
export class CounterScript {
  private readonly caller = randomUUID();

  /** `leaseMs` is how long other processes leave a fetch to this one. */
  constructor(
    private readonly namespace: string,
    private readonly clock: Clock,
    private readonly skipInfo: boolean,
    private readonly leaseMs: number,
  ) {}

  /** `seenMs` is the latest clock that this host has told. */
  async count(runner: ScriptRunner, seenMs: number, request: CountRequest): Promise<CountReply> {
    const { rule, count, seen, atLeast, period, install } = request;
    const key = `${this.namespace}:counter:${request.key}`;
    const args = [String(rule.start), rule.step, count, String(seen)];
    // Nearly every call finds numbers at hand, and needs no more than these.
    const plain = !this.skipInfo && atLeast === undefined && !period && !install;
    let reply = plain ? await runner.run(COUNTER, [key], args) : undefined;
    if (!reply || reply[0] === 'empty') {
      args.push(
        this.skipInfo ? 'skipInfo' : '',
        String(atLeast ?? ''),
        period?.label ?? '',
        period?.untilMs ?? 0,
      );
      args.push(this.caller, this.leaseMs, period?.ttlMs ?? 0);
      if (install) args.push(install.token, String(install.above), String(install.limit));
      reply = await runner.run(COUNTER, [key], args);
    }

    const [kind, first, second] = reply;
    if (Number(kind) > 0) return { kind: 'granted', count: Number(kind), first: BigInt(first as string) };
    if (kind === 'wait') return { kind };
    if (kind === 'fetch') return { kind, token: String(first), last: BigInt(second as string) };
    if (kind !== 'period') throw explainRefusal(runner, reply);
    const [nowMs, wallMs] = [Number(first), this.clock.wallMs()];
    if (nowMs - Math.max(seenMs, wallMs) > MAX_LEAP_MS) throw leapError(runner, nowMs, wallMs);
    return { kind, nowMs, stored: String(second) };
  }
}
