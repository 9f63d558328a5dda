import type { Batcher } from '../../batching/batcher.js';
import { type Deadline, lateError, waitFor } from '../../batching/deadline.js';
import { MAX_IN_FLIGHT, type Request, type Supplier } from '../../batching/supplier.js';
import { IdGenError, quote } from '../../errors.js';
import { MAX_ID } from '../../id/layout.js';
import { Run } from '../../id/run.js';
import { type CounterName, counterRow, max, numberAbove, reservationOf } from '../../ledger/counter-row.js';
import type { Reservation } from '../../ledger/ledger.js';
import type { HighWaterMark } from '../../store/counters.js';
import { otherSpellings, storedSpelling, takeOver } from './migrations.js';
import type { CounterSetup } from './setup.js';

/** A try that takes longer may have waited out a failover of the database. */
const SLOW_TRY_MS = 1000;

/**
 * One tag, scope and period. Each try reads the high-water mark, reserves exactly the numbers that are wanted above it
 * in the ledger, and raises the mark.
 */
export class Counter implements Supplier {
  readonly maxCount = 65_536;
  /** A database takes one statement at a time, so a second request would only wait with an ageing mark. */
  readonly maxInFlight: number;
  name: CounterName;
  row: string;
  /** The highest number that this process knows to be in use. */
  seen = 0n;
  /** Where its calls wait. A gapless counter has none. */
  batcher: Batcher | undefined = undefined;
  private mark: HighWaterMark | undefined;
  private spellings: string[];
  private isTakenOver: boolean;
  private isUsed = false;

  constructor(
    readonly setup: CounterSetup,
    scope: string,
    period: string,
  ) {
    const isInRedis = setup.ledger.store === 'redis';
    this.maxInFlight = isInRedis ? MAX_IN_FLIGHT : 1;
    this.isTakenOver = isInRedis;
    this.spellings = otherSpellings(scope);
    this.name = { tag: setup.tag, scope: this.spellings.length > 0 ? scope.normalize() : scope, period };
    this.row = counterRow(setup.namespace, this.name);
    this.mark = markOf(setup, this.name);
  }

  get busy(): boolean {
    return this.batcher?.busy ?? false;
  }

  /** Whether `prepare` has nothing left to do. */
  get isPrepared(): boolean {
    const { home } = this.setup;
    return home.isDone && this.spellings.length === 0 && (this.isTakenOver || home.past === 'never');
  }

  /** Finds where earlier releases and `ledger: 'redis'` have left this counter. */
  async prepare(): Promise<void> {
    const { setup, spellings } = this;
    await setup.home.run();
    if (spellings.length > 0) {
      const { name, floor } = await storedSpelling(setup, this.name, spellings);
      [this.name, this.row, this.mark] = [name, counterRow(setup.namespace, name), markOf(setup, name)];
      [this.seen, this.spellings] = [max(this.seen, floor), []];
    }
    if (this.isPrepared) return;
    const high = await takeOver(setup, this.name);
    [this.seen, this.isTakenOver] = [max(this.seen, high ?? 0n), high !== undefined];
  }

  supply(count: number, request: Request): Promise<readonly Run[]> {
    const { ledger, turns } = this.setup;
    return (this.isUsed ? turns.used : turns.new).pass(request, () =>
      ledger.retry(request, () => this.tryOnce(count, request)),
    );
  }

  /** The number that the next call would get. */
  async peek(deadline: Deadline): Promise<bigint> {
    const { ledger, rule } = this.setup;
    const known = await ledger.retry(deadline, () => this.prepare().then(() => this.readMark()));
    return this.runOf(numberAbove(rule, max(known, await ledger.read(this.row, deadline))), 1).first;
  }

  async raise(used: bigint, deadline: Deadline): Promise<void> {
    const { ledger } = this.setup;
    await ledger.retry(deadline, () => this.prepare());
    await ledger.raise(this.row, max(this.seen, used), deadline);
    this.use(used);
  }

  /** Tells the ledger and Redis once more of the numbers that this process holds, in case either has lost them. */
  async remind(deadline: Deadline): Promise<void> {
    const { row, seen, setup } = this;
    this.use(seen);
    if ((await setup.ledger.reserveOnce(row, { floor: 0n, size: 0n }, 0, deadline)) >= seen) return;
    await setup.ledger.reserveOnce(row, { floor: seen, size: 0n }, 0, deadline);
    this.reportLoss(seen);
  }

  /** Asks for `count` numbers above `floor`. */
  reservation(count: number, floor = this.seen): Reservation {
    if (floor >= MAX_ID) throw this.exhausted();
    return reservationOf(this.setup.rule, floor, count);
  }

  /** The part of `count` numbers from `first` that is within 2^63 - 1. */
  runOf(first: bigint, count: number): Run {
    const { step } = this.setup.rule;
    if (first > MAX_ID) throw this.exhausted();
    return new Run(
      first,
      step,
      count === 1 ? 1 : Math.min(count, Number((MAX_ID - first) / BigInt(step)) + 1),
    );
  }

  exhausted(): IdGenError {
    const { tag } = this.setup;
    const message = `The counter ${quote(tag)} has reached 2^63 - 1, and has no more numbers. Use a new tag.`;
    return new IdGenError('COUNTER_EXHAUSTED', message, { tag });
  }

  /** Gives no run where the batcher must ask again. */
  private async tryOnce(count: number, request: Request): Promise<Run[]> {
    const { ledger, rule, retryPolicy, store, safeguards, tag } = this.setup;
    if (!this.isPrepared) await waitFor(request, ledger, this.prepare());
    const startedAt = store.clock.monotonicMs();
    // A mark from before a failover would let the new primary repeat what was issued since, so each try reads its own.
    const known = this.mark ? await this.readMark() : this.seen;
    if (!safeguards.pins.isBound(tag))
      return waitFor(request, ledger.delay, safeguards.pins.bind(tag)).then(() => []);
    // Redis may have been away for a while. A number that comes after its call's deadline would be a gap.
    const wanted = request.stillWanted?.(retryPolicy.marginMs) ?? count;
    if (wanted === 0) throw lateError(request);

    const { atLeast = 0n } = request;
    const reservation = this.reservation(wanted, max(known, atLeast - 1n));
    // The row has reached `known` before. With a floor one below that, the answer shows whether it has gone back since.
    if (known > 0n && reservation.floor === known) reservation.floor--;
    const high = await ledger.reserveOnce(this.row, reservation, wanted, request);
    if (high - reservation.size < known) this.reportLoss(known);
    const above = max(known, high - reservation.size);
    const first = above + 1n === atLeast ? atLeast : numberAbove(rule, above);
    if (first > high) return [];
    const run = this.runOf(first, Number((high - first) / BigInt(rule.step)) + 1);

    if (this.mark && store.clock.monotonicMs() - startedAt > SLOW_TRY_MS) {
      if ((await ledger.retry(request, () => this.readMark())) >= first) return [];
    }
    this.isUsed = true;
    this.use(run.at(run.count - 1));
    return [run];
  }

  private async readMark(): Promise<bigint> {
    const mark = (await this.mark?.read(this.seen)) ?? 0n;
    return (this.seen = max(this.seen, mark));
  }

  private use(number: bigint): void {
    this.seen = max(this.seen, number);
    this.mark?.raise(this.seen);
  }

  private reportLoss(floor: bigint): void {
    const { monitor, safeguards } = this.setup;
    monitor.warnSeldom(
      'ledger behind',
      `The ledger was behind the numbers in use, as after a restore or a change of ledger. Its row ${this.row} was ` +
        `raised to ${floor}, and any other is raised at its next call.`,
    );
    safeguards.recheck();
  }
}

/** A ledger in Redis is its own mark. */
function markOf(setup: CounterSetup, name: CounterName): HighWaterMark | undefined {
  const { ledger, counters, kind, outlastsRedis, isGapless } = setup;
  return ledger.store === 'redis' || isGapless ? undefined : counters.markOf(name, kind, outlastsRedis);
}
