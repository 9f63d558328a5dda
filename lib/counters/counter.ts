import type { Batcher } from '../batching/batcher.js';
import { IdGenError, quote } from '../errors.js';
import { MAX_ID } from '../id/layout.js';
import { Run } from '../id/run.js';
import type { LedgerClient } from '../ledger/client.js';
import {
  type CounterName,
  counterRow,
  type CounterRule,
  max,
  numberAbove,
  reservationOf,
} from '../ledger/counter-row.js';
import type { Reservation } from '../ledger/ledger.js';
import type { HighWaterMark, TagMarks } from '../ledger/marks.js';
import type { Home } from '../pins/homes.js';
import { type OlderCounters, otherSpellings } from '../pins/migrations/counters.js';
import type { Deadline } from '../plumbing/deadline.js';
import { unlessRedisFailed } from '../redis/failures.js';

/** One tag, scope and period: its row of the ledger, and how far it is known to have come. */
export class Counter {
  name: CounterName;
  row: string;
  /** The highest number that this process knows to be in use. */
  seen = 0n;
  /** Where its calls wait. A gapless counter has none. */
  batcher: Batcher | undefined = undefined;
  private mark: HighWaterMark | undefined;
  private spellings: string[];
  private isTakenOver = false;

  /** `periodMs` is given for a `serial`, whose series may have other periods than its tag. */
  constructor(
    name: CounterName,
    readonly rule: CounterRule,
    private readonly ledger: LedgerClient,
    private readonly marks: TagMarks,
    private readonly home: Home,
    private readonly older: OlderCounters,
    private readonly periodMs?: number,
  ) {
    this.spellings = otherSpellings(name.scope);
    this.name = this.spellings.length > 0 ? { ...name, scope: name.scope.normalize() } : name;
    this.row = counterRow(ledger.namespace, this.name);
    this.mark = marks.of(this.name, periodMs);
  }

  get busy(): boolean {
    return this.batcher?.busy ?? false;
  }

  get hasMark(): boolean {
    return this.mark !== undefined;
  }

  /** Whether `prepare` has nothing left to do. */
  get isPrepared(): boolean {
    return this.home.isOpen && this.spellings.length === 0 && (this.isTakenOver || !this.older.mayHaveKeys);
  }

  /** Binds the tag to its ledger, and finds where earlier releases and `ledger: 'redis'` have left this counter. */
  async prepare(): Promise<void> {
    const { older, spellings } = this;
    await this.home.open();
    if (spellings.length > 0) {
      const { name, floor } = await older.storedSpelling(this.name, spellings);
      [this.name, this.row] = [name, counterRow(this.ledger.namespace, name)];
      [this.mark, this.seen, this.spellings] = [
        this.marks.of(name, this.periodMs),
        max(this.seen, floor),
        [],
      ];
    }
    if (this.isPrepared) return;
    const high = await older.takeOver(this.name);
    [this.seen, this.isTakenOver] = [max(this.seen, high ?? 0n), high !== undefined];
  }

  /** The highest number that Redis or this process knows to be in use. */
  async readMark(): Promise<bigint> {
    if (!this.mark) return this.seen;
    const reading = this.mark.read(this.seen);
    // A copy of the ledger would read the same mark, so only one of them may go on.
    const verifying = this.mark.isOptional
      ? this.home.verify()?.catch(unlessRedisFailed)
      : this.home.verify();
    const mark = verifying ? (await Promise.all([reading, verifying]))[0] : await reading;
    return (this.seen = max(this.seen, mark));
  }

  /** Notes that a number is in use, and tells Redis without waiting. */
  use(number: bigint): void {
    this.seen = max(this.seen, number);
    this.mark?.raise(this.seen);
  }

  /** The number that the next call would get. */
  async peek(deadline: Deadline): Promise<bigint> {
    const { ledger, rule } = this;
    const known = await ledger.retry(deadline, () => this.prepare().then(() => this.readMark()));
    const high = max(known, await ledger.read(this.row, deadline));
    return this.runOf(high === 0n && rule.first ? rule.first : numberAbove(rule, high), 1).first;
  }

  async raise(used: bigint, deadline: Deadline): Promise<void> {
    await this.ledger.retry(deadline, () => this.prepare());
    await this.ledger.raise(this.row, max(this.seen, used), deadline);
    this.use(used);
  }

  /** Asks for `count` numbers above `floor`. */
  reservation(count: number, floor: bigint): Reservation {
    if (floor >= MAX_ID) throw this.exhausted();
    return reservationOf(this.rule, floor, count);
  }

  /** The part of `count` numbers from `first` that is within 2^63 - 1. */
  runOf(first: bigint, count: number): Run {
    const { step } = this.rule;
    if (first > MAX_ID) throw this.exhausted();
    return new Run(
      first,
      step,
      count === 1 ? 1 : Math.min(count, Number((MAX_ID - first) / BigInt(step)) + 1),
    );
  }

  exhausted(): IdGenError {
    const { tag } = this.name;
    const message = `The counter ${quote(tag)} has reached 2^63 - 1, and has no more numbers. Use a new tag.`;
    return new IdGenError('COUNTER_EXHAUSTED', message, { tag });
  }
}
