import { type Clock, keepAlive } from '../../batching/clock.js';
import type { Monitor } from '../../batching/monitor.js';
import { IdGenError, isTransient } from '../../errors.js';
import type { CounterName } from '../../ledger/counter-row.js';
import type { Ledger } from '../../ledger/ledger.js';
import { invalid } from '../../options/values.js';
import type { CounterKind, CounterStore, Fields, HighWaterMark, Takeover } from '../counters.js';
import { clockKey } from './clock-script.js';
import { errorOf, explainRefusal } from './failures.js';
import { counterKey, damagedCounter, GAP_STEPS, RedisLedger } from './ledger.js';
import { LUA } from './lua.generated.js';
import { Marks } from './marks.js';
import { script } from './pool.js';
import { onEach, type ScriptHost } from './runner.js';

const FIELD = script(LUA.field);
const TAKEOVER = script(LUA.takeover);
const RETRY_MS = 20;

type Update = (stored: string) => string;

/** What a list of Redis hosts does for counters. The list may be empty. */
export class RedisCounters implements CounterStore {
  /** Set where every counter goes on while no Redis is up. */
  isOptional = false;
  private readonly marks: Marks;
  /** When the first of the requests was sent that the first host has failed in a row. */
  private failingSince = Infinity;

  /** `patienceMs` is how long the first host must fail before a field or a takeover goes on without it. */
  constructor(
    private readonly hosts: readonly ScriptHost[],
    private readonly namespace: string,
    private readonly clock: Clock,
    monitor: Monitor,
    private readonly patienceMs = 0,
  ) {
    this.marks = new Marks(hosts, namespace, clock, monitor);
  }

  readonly fields: Fields = {
    ask: async (name, update) =>
      (await this.field(name, update)).filter((value) => typeof value === 'string'),
    require: async (name, update) => {
      const replies = await this.field(name, update);
      const values = replies.filter((value) => typeof value === 'string');
      if (values.length === 0) throw errorOf(replies.filter((reply) => reply instanceof IdGenError));
      return values;
    },
  };

  markOf(name: CounterName, { periodMs }: CounterKind, isOptional: boolean): HighWaterMark | undefined {
    return this.hosts.length > 0 ? this.marks.of(name, periodMs, isOptional || this.isOptional) : undefined;
  }

  ledgerOf(kind: CounterKind): Ledger {
    const [first] = this.hosts;
    if (!first) throw invalid('redis', "is missing, and ledger: 'redis' needs it");
    return new RedisLedger(first, this.namespace, kind);
  }

  async takeOver(name: CounterName, kind: CounterKind, how: Takeover): Promise<bigint | undefined> {
    const { ledgerName, isCertain } = how;
    const key = counterKey(this.namespace, name, kind.unit);
    const replies = await this.onEachPatiently(async (host) => {
      const reply = await host.run(TAKEOVER, [key], [name.period, ledgerName, isCertain ? 'close' : '']);
      if (reply[0] === 'format') throw explainRefusal(host, reply);
      if (reply[0] === 'damaged')
        throw damagedCounter(host, key, 'With a database as the ledger, delete it.');
      const high = BigInt(String(reply[0]));
      return high > 0n && reply[1] ? high + GAP_STEPS * BigInt(kind.step) : high;
    });
    // `ledger: 'redis'` counts on the first host alone.
    const [first = 0n] = replies;
    if (typeof first === 'bigint') return first;
    const mayGoOn = how.isOptional || this.isOptional || replies.some((reply) => typeof reply === 'bigint');
    if (isCertain || !mayGoOn || first.facts.row) throw first;
    return undefined;
  }

  finish(): Promise<void> {
    return this.marks.finish();
  }

  private field(name: string, update: Update = (stored) => stored): Promise<(string | IdGenError)[]> {
    return this.onEachPatiently(async (host) => {
      const run = async (...args: string[]): Promise<string> =>
        String((await host.run(FIELD, [clockKey(this.namespace)], [name, ...args]))[0]);
      let stored = await run();
      // It goes round again only if another process wrote in between.
      for (let wanted; (wanted = update(stored)) !== stored;) {
        stored = await run(stored, wanted);
        if (stored === wanted) break;
      }
      return stored;
    });
  }

  /** The first host may hold the numbers of `ledger: 'redis'`, so one lost reply is not taken for an outage. */
  private async onEachPatiently<T>(work: (host: ScriptHost) => Promise<T>): Promise<(T | IdGenError)[]> {
    const { clock } = this;
    for (;;) {
      const sentAt = clock.monotonicMs();
      const replies = await onEach(this.hosts, work);
      this.failingSince = isTransient(replies[0]) ? Math.min(this.failingSince, sentAt) : Infinity;
      if (this.failingSince === Infinity || clock.monotonicMs() >= this.failingSince + this.patienceMs)
        return replies;
      await keepAlive(clock.sleep(RETRY_MS));
    }
  }
}
