import { memoize } from '../../batching/memoize.js';
import type { Deadline } from '../../batching/deadline.js';
import { IdGenError, quote } from '../../errors.js';
import { MAX_ID } from '../../id/layout.js';
import { Run } from '../../id/run.js';
import type { LedgerClient } from '../../ledger/client.js';
import { type Block, counterRow, max, numberAbove, reservationOf } from '../../ledger/counter-row.js';
import type { Reservation } from '../../ledger/ledger.js';
import type { CountReply, CountRequest, Fill, Granted } from '../../store/counters.js';
import type { CounterSetup } from './setup.js';

export const NOT_ASCII = /[^\0-\x7f]/;

/** The replies that are left once Redis and the ledger agree. */
export type Reply = Exclude<CountReply, { kind: 'unbacked' | 'foreign' }>;

/** One tag, scope and period: where it is stored, and what this process knows of it. */
export class Counter {
  row = '';
  /** The highest number that is known to be in use. */
  seen = 0n;
  /** The end of the latest block that the ledger is known to have reserved. */
  limit = 0n;
  isAdopted = false;
  private key = '';
  private limitText = '';
  /** Set until it is known in which spelling the scope is stored. */
  private spell: (() => Promise<void>) | undefined = undefined;

  constructor(
    readonly setup: CounterSetup,
    scope: string,
    readonly period: string,
  ) {
    const composed = scope.normalize();
    this.storeAs(composed);
    if (!NOT_ASCII.test(scope)) return;
    const others = [...new Set([scope.normalize('NFD'), scope])].filter((other) => other !== composed);
    if (others.length > 0) this.spell = memoize(() => this.chooseSpelling(composed, others));
  }

  get isSpelled(): boolean {
    return this.spell === undefined;
  }

  /** To be awaited before anything else is done with it. */
  async prepare(deadline: Deadline): Promise<void> {
    deadline.waitsFor = this.setup.ledger?.delay;
    await this.setup.admit();
    await this.spell?.();
    deadline.waitsFor = undefined;
  }

  request(count: number, untilMs: number | undefined, atLeast?: bigint, knownHigh?: bigint): CountRequest {
    const { setup: group, key, period, seen } = this;
    return { group, key, period, untilMs, count, seen, atLeast, knownHigh };
  }

  /** Asks the store, and first settles any doubt whether this app's ledger backs its block. */
  async ask(request: CountRequest, fill: Fill | undefined, deadline: Deadline): Promise<Reply> {
    const { counters, safeguards, tag } = this.setup;
    for (;;) {
      const reply = await (fill ? counters.fill(request, fill, deadline) : counters.take(request, deadline));
      if (reply.kind === 'foreign') {
        await safeguards.binding.accept(tag, reply.ledgerName);
      } else if (reply.kind === 'unbacked') {
        await safeguards.auditor?.check(this.row, reply.limit, deadline);
        request = { ...request, knownHigh: reply.limit };
      } else {
        return reply;
      }
    }
  }

  /** The numbers that the store has granted. */
  runOf({ first, count, limit }: Granted, localTime: string | undefined): Run {
    if (limit !== this.limitText && this.setup.ledger) this.hold(BigInt((this.limitText = limit)), false);
    return this.use(this.boundedRun(first, count, localTime));
  }

  reservation(count: number, atLeast = 1n): Reservation {
    if (this.seen >= MAX_ID) throw this.exhausted();
    const floor = max(max(this.seen, this.limit), atLeast - 1n);
    return reservationOf(this.setup.rule, floor < MAX_ID ? floor : MAX_ID, count);
  }

  /** The block that the ledger has answered a reservation with. */
  blockOf(high: bigint, size: bigint): Block {
    this.hold(high, true);
    return { above: high - size, limit: high };
  }

  /** Takes exactly `count` numbers from the ledger, past Redis. */
  async reserve(
    ledger: LedgerClient,
    count: number,
    deadline: Deadline,
    atLeast?: bigint,
    localTime?: string,
  ): Promise<Run> {
    const { floor, size } = this.reservation(count, atLeast);
    const reserveAbove = (floor: bigint): Promise<bigint> =>
      ledger.reserve(this.row, { floor, size }, deadline, count);
    // The row has reached `limit` before. With a floor one below that, the answer shows whether it has gone back since.
    let high = await reserveAbove(floor > 0n && floor === this.limit ? floor - 1n : floor);
    if (high < floor + size) {
      this.setup.safeguards.auditor?.reportLoss(this.row, floor);
      high = await reserveAbove(floor);
    }
    const { above } = this.blockOf(high, size);
    const first = above + 1n === atLeast ? atLeast : numberAbove(this.setup.rule, above);
    return this.use(this.boundedRun(first, count, localTime));
  }

  /** For those who go past Redis: learns what it has handed out under `ledger: 'redis'`, and ends that. */
  async adopt(): Promise<void> {
    if (!this.isAdopted) await this.tellHosts();
  }

  /** Tells each Redis of `seen`, and learns its last number. Resolves to the error of each host, if it has one. */
  async tellHosts(): Promise<(IdGenError | undefined)[]> {
    const { counters, safeguards, tag } = this.setup;
    const replies = await counters.raise(this.request(0, undefined));
    for (const reply of replies) {
      if (reply instanceof IdGenError) continue;
      if (reply.kind === 'empty') this.seen = max(this.seen, reply.last);
      if (reply.kind !== 'foreign') continue;
      await safeguards.binding.accept(tag, reply.ledgerName);
      return this.tellHosts();
    }
    this.isAdopted = true;
    return replies.map((reply) => (reply instanceof IdGenError ? reply : undefined));
  }

  /** The part of `count` numbers from `first` that is within 2^63 - 1. */
  boundedRun(first: bigint, count: number, localTime?: string): Run {
    const { step } = this.setup.rule;
    if (first > MAX_ID) throw this.exhausted();
    const fitting = count === 1 ? 1 : Math.min(count, Number((MAX_ID - first) / BigInt(step)) + 1);
    return new Run(first, step, fitting, localTime);
  }

  exhausted(): IdGenError {
    const { tag } = this.setup;
    const message = `The counter ${quote(tag)} has reached 2^63 - 1, and has no more numbers. Use a new tag.`;
    return new IdGenError('COUNTER_EXHAUSTED', message, { tag });
  }

  private use(run: Run): Run {
    this.seen = max(this.seen, run.count === 1 ? run.first : run.at(run.count - 1));
    this.setup.safeguards.auditor?.use(this.row);
    return run;
  }

  private hold(limit: bigint, isOwn: boolean): void {
    this.limit = max(this.limit, limit);
    this.setup.safeguards.auditor?.hold(this.row, limit, isOwn);
  }

  private storeAs(scope: string): void {
    const { tag, periods, namespace } = this.setup;
    this.key = JSON.stringify([tag, scope, periods?.unit ?? '']);
    this.row = counterRow(namespace, tag, scope, this.period);
  }

  /**
   * Unicode can spell `é` in two ways, and all spellings of a scope are one counter. It is stored composed, unless
   * another spelling is stored already. Of several, the highest goes on, above the others.
   */
  private async chooseSpelling(composed: string, others: string[]): Promise<void> {
    const highOf = async (spelling: string): Promise<[string, bigint]> => {
      const other = new Counter(this.setup, '', this.period);
      other.storeAs(spelling);
      const [high = 0n] = await Promise.all([this.setup.ledger?.read(other.row), other.tellHosts()]);
      return [spelling, max(other.seen, high)];
    };
    const stored = (await Promise.all(others.map(highOf))).filter(([, high]) => high > 0n);
    if (stored.length > 0) stored.unshift(await highOf(composed));
    const [highest, second] = stored.sort(([, a], [, b]) => Number(b - a));
    if (highest) this.storeAs(highest[0]);
    this.seen = max(this.seen, second?.[1] ?? 0n);
    this.spell = undefined;
  }
}
