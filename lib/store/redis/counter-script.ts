// The arguments and the replies of lua/counter.lua.
import { randomUUID } from 'node:crypto';
import type { Clock } from '../../batching/clock.js';
import { type IdGenError, quote } from '../../errors.js';
import type { CountReply, CountRequest, Fill } from '../counters.js';
import type { ScriptHost } from './runner.js';
import { leapError } from './clock-script.js';
import { explainRefusal, hostError } from './failures.js';
import { LUA } from './lua.generated.js';
import { script } from './pool.js';

const COUNTER = script(LUA.counter);
const MAX_LEAP_MS = 86_400_000;

export type Action = 'take' | 'fill' | 'release' | 'raise';
/** Requests that differ only in their key, count and `seen`. */
export type Requests = readonly [CountRequest, ...CountRequest[]];

export class CounterScript {
  private readonly caller = randomUUID();
  private readonly keyPrefix: string;

  constructor(
    namespace: string,
    private readonly clock: Clock,
  ) {
    this.keyPrefix = `${namespace}:counter:`;
  }

  /** Resolves to a line of the reply for each request. */
  async run(host: ScriptHost, action: Action, requests: Requests, fill?: Fill): Promise<string[]> {
    const [{ group, period, untilMs = '', atLeast = '', knownHigh = '' }] = requests;
    const { tag, rule, ledgerNames = [] } = group;
    const skipInfo = host.skipInfo ? 'skipInfo' : '';
    const args = [action, `${rule.start}`, rule.step, ledgerNames.join(' '), period, untilMs, skipInfo];
    const keys = requests.map(({ key }) => this.keyPrefix + key);
    args.push(`${atLeast}`, `${knownHigh}`, requests.map(({ count, seen }) => `${count} ${seen}`).join(' '));
    if (action !== 'take') args.push(this.caller, fill?.leaseMs ?? 0, fill?.ttlMs ?? 0);
    if (fill?.install) args.push(fill.install.token, `${fill.install.above}`, `${fill.install.limit}`);

    // A tag keeps to one connection, so its requests are answered in the order in which they ran.
    const reply = await host.run(COUNTER, keys, args, tag.length + tag.charCodeAt(0));
    if (reply.length > 1) throw explainRefusal(host, reply);
    const lines = String(reply[0]).split('\n');
    this.checkClock(
      host,
      lines.find((line) => line.startsWith('period')),
    );
    return lines;
  }

  /** A line as a reply, or as the error that concerns this counter alone. */
  read(line = '', host: ScriptHost, { key }: CountRequest): CountReply | IdGenError {
    // `split` would take a tenth of a call's time.
    const firstAt = line.indexOf(' ') + 1 || line.length + 1;
    const secondAt = line.indexOf(' ', firstAt) + 1 || line.length + 1;
    const [kind, first, second] = [
      line.slice(0, firstAt - 1),
      line.slice(firstAt, secondAt - 1),
      line.slice(secondAt),
    ];
    switch (kind) {
      case 'empty':
        return { kind, last: BigInt(first) };
      case 'fetch':
        return { kind, last: BigInt(first), token: second };
      case 'wait':
        return { kind };
      case 'period':
        return { kind, nowMs: Number(first), stored: second };
      case 'unbacked':
        return { kind, limit: BigInt(first) };
      case 'foreign':
        return { kind, ledgerName: first };
      case 'format':
        return explainRefusal(host, [kind, first]);
      case 'damaged': {
        const problem = `holds something other than a counter in the key ${quote(this.keyPrefix + key)}.`;
        return hostError(host, 'STATE_MISMATCH', `${problem} With a ledger, it is safe to delete that key.`);
      }
      default:
        return { kind: 'granted', count: Number(kind), first: BigInt(first), limit: second };
    }
  }

  private checkClock(host: ScriptHost, periodLine: string | undefined): void {
    if (periodLine === undefined) return;
    const [nowMs, wallMs] = [Number(periodLine.split(' ')[1]), this.clock.wallMs()];
    if (nowMs - Math.max(host.seenMs, wallMs) > MAX_LEAP_MS) throw leapError(host, nowMs, wallMs);
  }
}
