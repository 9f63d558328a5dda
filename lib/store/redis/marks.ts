import type { Clock } from '../../batching/clock.js';
import { Gatherer } from '../../batching/gather.js';
import type { Monitor } from '../../batching/monitor.js';
import { IdGenError, isTransient, quote } from '../../errors.js';
import { type CounterName, max } from '../../ledger/counter-row.js';
import type { HighWaterMark } from '../counters.js';
import { errorOf, explainRefusal, hostError } from './failures.js';
import { LUA } from './lua.generated.js';
import { script } from './pool.js';
import { onEach, type ScriptHost } from './runner.js';

const MARK = script(LUA.mark);
const MAX_SCOPES = 1000;
/** A period's marks are kept this long after its end: as far back as providers restore a database. */
const KEPT_MS = 35 * 86_400_000;
const RESEND_MS = 250;
const MAX_UNSENT = 100_000;

/** The high-water marks of one namespace. Every host that is up gets each mark, and the highest that any has counts. */
export class Marks {
  private readonly gatherer = new Gatherer<Mark, bigint | IdGenError>(MAX_SCOPES, (marks) =>
    this.send(marks),
  );
  private readonly unsent = new Set<Mark>();
  private readonly sending = new Set<Promise<unknown>>();
  private cancelResend: (() => void) | undefined = undefined;
  private isFailing = false;

  constructor(
    private readonly hosts: readonly ScriptHost[],
    private readonly namespace: string,
    private readonly clock: Clock,
    private readonly monitor: Monitor,
  ) {}

  of({ tag, scope, period }: CounterName, periodMs: number, isOptional: boolean): HighWaterMark {
    const key = `${this.namespace}:marks:${JSON.stringify([tag, period])}`;
    return new Mark(this, key, JSON.stringify(scope), periodMs && periodMs + KEPT_MS, isOptional);
  }

  exchange(mark: Mark): Promise<bigint | IdGenError> {
    return this.gatherer.add(mark, mark.key);
  }

  /** Says once for each outage that counters have lost their protection. */
  goWithout(error: IdGenError): void {
    if (this.isFailing) return;
    this.isFailing = true;
    this.monitor.log.warn(
      `Counters go on without their high-water marks, so a database that loses commits now could repeat numbers. ${error.message}`,
    );
  }

  async finish(): Promise<void> {
    this.resend();
    // The marks of the last calls are sent when this turn of the event loop ends.
    await new Promise((resolve) => process.nextTick(resolve));
    await Promise.all(this.sending);
    this.cancelResend?.();
  }

  /** Never rejects. All marks have the same key. */
  private send(marks: readonly Mark[]): Promise<(bigint | IdGenError)[]> {
    const { key = '', ttlMs = 0 } = marks[0] ?? {};
    const lines = marks.map((mark) => mark.toLine()).join('\n');
    const run = async (host: ScriptHost): Promise<(bigint | IdGenError)[]> => {
      const reply = await this.monitor.storeCall('redis', 0, () => host.run(MARK, [key], [ttlMs, lines], 0));
      if (reply.length > 1) throw explainRefusal(host, reply);
      return String(reply[0])
        .split(' ')
        .map((text) => (text === '?' ? damaged(host, key) : BigInt(text)));
    };
    const sent = onEach(this.hosts, run).then((replies) => {
      this.sending.delete(sent);
      const answers = replies.filter((reply) => Array.isArray(reply));
      if (answers.length === 0)
        return this.fail(marks, errorOf(replies.filter((one) => one instanceof IdGenError)));
      this.isFailing = false;
      return answers.reduce((all, answer) => all.map((mark, at) => highest(mark, answer[at] ?? 0n)));
    });
    this.sending.add(sent);
    return sent;
  }

  private fail(marks: readonly Mark[], error: IdGenError): IdGenError[] {
    if (isTransient(error)) {
      for (const mark of marks) if (mark.used > 0n && this.unsent.size < MAX_UNSENT) this.unsent.add(mark);
      this.resendSoon();
    }
    return marks.map(() => error);
  }

  private resendSoon(): void {
    this.cancelResend ??= this.clock.later(RESEND_MS, () => {
      this.cancelResend = undefined;
      if (this.hosts.some(({ lastError }) => !lastError)) this.resend();
      else if (this.hosts.some(({ lastError }) => lastError?.code !== 'CLOSED')) this.resendSoon();
    });
  }

  private resend(): void {
    for (const mark of this.unsent) mark.raise(0n);
    this.unsent.clear();
  }
}

class Mark implements HighWaterMark {
  used = 0n;
  /** The exchange that is being gathered. It is sent after now, so a read may share it with a raise. */
  private next: Promise<bigint | IdGenError> | undefined = undefined;

  constructor(
    private readonly marks: Marks,
    readonly key: string,
    private readonly field: string,
    readonly ttlMs: number,
    private readonly isOptional: boolean,
  ) {}

  async read(seen: bigint): Promise<bigint> {
    const reply = await this.exchange(seen);
    if (typeof reply === 'bigint') return reply;
    if (!this.isOptional) throw reply;
    this.marks.goWithout(reply);
    return 0n;
  }

  raise(used: bigint): void {
    void this.exchange(used);
  }

  /** Called as the exchange is sent. */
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

function damaged(host: ScriptHost, key: string): IdGenError {
  const problem = `holds something other than a number in the key ${quote(key)}.`;
  return hostError(host, 'STATE_MISMATCH', `${problem} Delete that key: the ledger has the numbers.`);
}
