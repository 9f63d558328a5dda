import type { Clock } from '../plumbing/clock.js';
import { Gatherer } from '../plumbing/gather.js';
import type { Monitor } from '../plumbing/monitor.js';
import { IdGenError, isTransient, quote } from '../errors.js';
import { errorOf, explainRefusal, hostError } from '../redis/failures.js';
import { LUA } from '../redis/lua.generated.js';
import { script, type Server } from '../redis/scripts.js';
import type { Servers } from '../redis/servers.js';
import { type CounterKind, type CounterName, max } from './counter-row.js';
import { counterKey } from './redis.js';

const MARK = script(LUA.mark);
const FORGET = script(LUA.forget);
/** For one script. With no more than this, the ledger can work on some of a burst's scopes while Redis reads the next. */
const MAX_SCOPES = 128;
/** A period's marks are kept this long after its end: as far back as providers restore a database. */
const KEPT_MS = 35 * 86_400_000;
const RESEND_MS = 250;
const TRIES_AT_SHUTDOWN = 5;
const MAX_UNSENT = 100_000;

export function marksKey(namespace: string, tag: string, period: string): string {
  return `${namespace}:marks:${JSON.stringify([tag, period])}`;
}

/** The high-water marks of one namespace. Every server that is up gets each mark, and the highest that any has counts. */
export class HighWaterMarks {
  /** Why no server has answered, while none does. */
  lastError: IdGenError | undefined = undefined;
  private readonly gatherer = new Gatherer<HighWaterMark, bigint | IdGenError>(
    (take) => this.send(take()),
    MAX_SCOPES,
  );
  private readonly unsent = new Set<HighWaterMark>();
  private readonly sending = new Set<Promise<unknown>>();
  private cancelResend: (() => void) | undefined = undefined;
  private hasWarned = false;

  constructor(
    readonly servers: Servers,
    private readonly clock: Clock,
    private readonly monitor: Monitor,
  ) {}

  exchange(mark: HighWaterMark): Promise<bigint | IdGenError> {
    return this.gatherer.add(mark, mark.key);
  }

  /** Says once for each outage that counters have lost their protection. */
  goWithout(error: IdGenError): void {
    if (this.hasWarned) return;
    this.hasWarned = true;
    this.monitor.log.warn(
      `Counters go on without their high-water marks, so a database that loses commits now could repeat numbers. ${error.message}`,
    );
  }

  /** At shutdown. No other app knows this one's last numbers, so a connection that fails gets a second to come back. */
  async finish(): Promise<void> {
    for (let tries = 1; ; tries++) {
      this.resend();
      // The marks of the last calls are sent when this turn of the event loop ends.
      await new Promise((resolve) => process.nextTick(resolve));
      await Promise.all(this.sending);
      if (this.unsent.size === 0 || tries === TRIES_AT_SHUTDOWN) break;
      await this.clock.sleep(RESEND_MS);
    }
    this.cancelResend?.();
  }

  /** Never rejects. All marks have the same key. */
  private send(marks: readonly HighWaterMark[]): Promise<(bigint | IdGenError)[]> {
    const { key = '', ttlMs = 0 } = marks[0] ?? {};
    const lines = marks.map((mark) => mark.toLine()).join('\n');
    const run = async (server: Server): Promise<(bigint | IdGenError)[]> => {
      const reply = await this.monitor.storeCall('redis', 0, () =>
        server.run(MARK, [key], [ttlMs, lines], 0),
      );
      if (reply.length > 1) throw explainRefusal(server, reply);
      return String(reply[0])
        .split(' ')
        .map((text) => (text === '?' ? damaged(server, key) : BigInt(text)));
    };
    const sent = this.servers.onEach(run).then((replies) => {
      this.sending.delete(sent);
      const answers = replies.filter((reply) => Array.isArray(reply));
      if (answers.length === 0)
        return this.fail(marks, errorOf(replies.filter((one) => one instanceof IdGenError)));
      [this.lastError, this.hasWarned] = [undefined, false];
      return answers.reduce((all, answer) => all.map((mark, at) => highest(mark, answer[at] ?? 0n)));
    });
    this.sending.add(sent);
    return sent;
  }

  private fail(marks: readonly HighWaterMark[], error: IdGenError): IdGenError[] {
    this.lastError = error;
    if (isTransient(error)) {
      for (const mark of marks) if (mark.used > 0n && this.unsent.size < MAX_UNSENT) this.unsent.add(mark);
      this.resendSoon();
    }
    return marks.map(() => error);
  }

  private resendSoon(): void {
    this.cancelResend ??= this.clock.later(RESEND_MS, () => {
      this.cancelResend = undefined;
      if (this.servers.list.some(({ lastError }) => !lastError)) this.resend();
      else if (this.servers.list.some(({ lastError }) => lastError?.code !== 'CLOSED')) this.resendSoon();
    });
  }

  private resend(): void {
    for (const mark of this.unsent) mark.raise(0n);
    this.unsent.clear();
  }
}

/** Whether a tag's counters fail without their marks, go on without them while Redis is away, or have none. */
export type MarkRule = 'required' | 'optional' | 'none';

/** The high-water marks of one tag. */
export class TagMarks {
  constructor(
    private readonly all: HighWaterMarks,
    private readonly kind: CounterKind,
    private readonly rule: MarkRule,
  ) {}

  /** Why they hold the tag's calls up, if they do. */
  whyLate(): IdGenError | undefined {
    return this.rule === 'required' ? this.all.lastError : undefined;
  }

  /** Gives `undefined` where there is no Redis. `periodMs` is given where a call's series has other periods than its tag. */
  of({ tag, scope, period }: CounterName, periodMs = this.kind.periodMs): HighWaterMark | undefined {
    const { all, rule } = this;
    if (rule === 'none' || all.servers.list.length === 0) return undefined;
    const key = marksKey(all.servers.namespace, tag, period);
    const ttlMs = period && periodMs ? periodMs + KEPT_MS : 0;
    return new HighWaterMark(all, key, JSON.stringify(scope), ttlMs, rule === 'optional');
  }

  /** Erases the counters' marks on every server, and any keys that `ledger: 'redis'` or an earlier release has for them. */
  async erase(names: readonly CounterName[]): Promise<void> {
    const { servers } = this.all;
    const errors = await servers.onEachPatiently(async (server) => {
      const erase = (name: CounterName): Promise<unknown>[] => [
        server.run(FORGET, [counterKey(servers.namespace, name, this.kind.unit)], []),
        server.run(
          FORGET,
          [marksKey(servers.namespace, name.tag, name.period)],
          [JSON.stringify(name.scope)],
          0,
        ),
      ];
      await Promise.all(names.flatMap(erase)).catch((error: IdGenError) => {
        if (error.code !== 'PERMISSION_DENIED') throw error;
        throw hostError(
          server,
          error.code,
          'refused to erase a scope. For forget, grant the user +del +hdel too.',
        );
      });
    });
    for (const error of errors) if (error) throw error;
  }
}

/** The highest number of one counter that Redis knows to be in use. */
export class HighWaterMark {
  used = 0n;
  /** The exchange that is being gathered. It is sent after now, so a read may share it with a raise. */
  private next: Promise<bigint | IdGenError> | undefined = undefined;

  constructor(
    private readonly marks: HighWaterMarks,
    readonly key: string,
    private readonly field: string,
    readonly ttlMs: number,
    readonly isOptional: boolean,
  ) {}

  /** Raises it to `seen`, and reads it. Where the counter may go on without it, a failure gives 0. */
  async read(seen: bigint): Promise<bigint> {
    const reply = await this.exchange(seen);
    if (typeof reply === 'bigint') return reply;
    if (!this.isOptional) throw reply;
    this.marks.goWithout(reply);
    return 0n;
  }

  /** Does not wait, and tries again until Redis has it. */
  raise(used: bigint): void {
    void this.exchange(used);
  }

  /** Its line for lua/mark.lua. From now on, a read or a raise begins a new exchange. */
  toLine(): string {
    this.next = undefined;
    return `${this.used} ${this.field}`;
  }

  private exchange(used: bigint): Promise<bigint | IdGenError> {
    this.used = max(this.used, used);
    return (this.next ??= this.marks.exchange(this));
  }
}

function highest(a: bigint | IdGenError, b: bigint | IdGenError): bigint | IdGenError {
  return typeof a !== 'bigint' ? a : typeof b !== 'bigint' ? b : max(a, b);
}

function damaged(server: Server, key: string): IdGenError {
  const problem = `holds something other than a number in the key ${quote(key)}.`;
  return hostError(server, 'STATE_MISMATCH', `${problem} Delete that key: the ledger has the numbers.`);
}
