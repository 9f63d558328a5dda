import { Gatherer } from '../plumbing/gather.js';
import { LruCache } from '../plumbing/lru-cache.js';
import { type IdGenError, quote, reasonOf } from '../errors.js';
import { explainRefusal, hostError } from '../redis/failures.js';
import { LUA } from '../redis/lua.generated.js';
import { script, type Server } from '../redis/scripts.js';
import { type CounterKind, type CounterName, max, readCounterRow } from './counter-row.js';
import type { Ledger, Reservation } from './ledger.js';

const COUNTER = script(LUA.counter);
/** More keys in one call save little, and leave this process idle while Redis works on them. */
const MAX_KEYS = 64;
const RECENT_COUNTERS = 10_000;
/** A key outlives its period by this much, for apps whose clocks are behind. */
const KEPT_MS = 2 * 86_400_000;
/** A counter that may be stale skips this many steps, or this many of the largest reservations if that is more. */
export const GAP_STEPS = 10_000n;
const GAP_RESERVATIONS = 100n;

/** One counter's key, and the last high that this process got for it. */
interface Known {
  readonly key: string;
  readonly period: string;
  seen: bigint;
}

interface Step extends Reservation {
  readonly counter: Known;
}

/** All periods of a counter share one key, which holds the latest. */
export function counterKey(namespace: string, { tag, scope }: CounterName, unit: string): string {
  return `${namespace}:counter:${JSON.stringify([tag, scope, unit])}`;
}

export function damagedCounter(server: Server, key: string, advice: string): IdGenError {
  const problem = `holds something other than a counter in the key ${quote(key)}. ${advice}`;
  return hostError(server, 'STATE_MISMATCH', problem, { row: key });
}

/** `ledger: 'redis'`: the counters of one declaration on the first host. lua/counter.lua gives the rules. */
export class RedisLedger implements Ledger {
  private readonly counters = new LruCache<Known>(RECENT_COUNTERS);
  private readonly gatherer = new Gatherer<Step, string>((take) => this.run(take()), MAX_KEYS);
  private gap: bigint;
  /** Set where the host keeps keys on different nodes. */
  private oneKeyEach: boolean;

  constructor(
    private readonly server: Server,
    private readonly namespace: string,
    private readonly kind: CounterKind,
  ) {
    this.gap = GAP_STEPS * BigInt(kind.step);
    this.oneKeyEach = server.isCluster;
  }

  async reserve(row: string, { floor, size }: Reservation): Promise<bigint> {
    const counter = this.counters.get(row, () => {
      const name = readCounterRow(row);
      return { key: counterKey(this.namespace, name, this.kind.unit), period: name.period, seen: 0n };
    });
    this.gap = max(this.gap, GAP_RESERVATIONS * size);
    const step = { counter, floor, size };
    let line = this.oneKeyEach ? 'alone' : await this.gatherer.add(step);
    if (line === 'alone') [line = ''] = await this.run([step]);
    if (!/^\d/.test(line)) throw this.explain(line, counter.key);
    const high = BigInt(line);
    counter.seen = max(counter.seen, high);
    return high;
  }

  /** The ACL has no `SCAN`, so `counters` is refused before it comes here. */
  list(): Promise<never> {
    return Promise.reject(new Error('Redis cannot list its counters.'));
  }

  private async run(steps: readonly Step[]): Promise<string[]> {
    const { server, kind } = this;
    const keys = steps.map(({ counter }) => counter.key);
    const lines = steps.map(
      ({ counter, floor, size }) => `${counter.period} ${floor} ${size} ${counter.seen}\n`,
    );
    const ttlMs = kind.periodMs && kind.periodMs + KEPT_MS;
    try {
      // All go over one connection, so they are answered in the order in which they ran.
      const args = [server.skipInfo ? 'skipInfo' : '', `${this.gap}`, ttlMs, lines.join('')];
      const reply = await server.run(COUNTER, keys, args, 0);
      if (reply.length > 1) throw explainRefusal(server, reply);
      return String(reply[0]).split('\n');
    } catch (error) {
      // A proxy in front of several nodes says so only now.
      if (steps.length === 1 || !reasonOf(error).includes('CROSSSLOT')) throw error;
      this.oneKeyEach = true;
      return steps.map(() => 'alone');
    }
  }

  private explain(line: string, key: string): IdGenError {
    const [kind, detail] = line.split(' ');
    if (kind === 'format') return explainRefusal(this.server, [kind, detail]);
    if (kind === 'damaged') return damagedCounter(this.server, key, 'Delete it, and raise the counter.');
    const problem =
      kind === 'period'
        ? `counts in the period ${detail} already, and keeps no earlier one.`
        : `says that this counter has moved to another ledger. With ledger: 'redis', its numbers would be issued ` +
          'again. Give this app the same ledger, or declare a tag of its own.';
    return hostError(this.server, 'STATE_MISMATCH', problem, { row: key, laterPeriod: detail });
  }
}
