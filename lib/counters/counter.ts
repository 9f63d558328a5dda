import type { Batcher } from '../batching/batcher.js';
import type { Limiter } from '../batching/limiter.js';
import { type Batch, MAX_IN_FLIGHT, type Supplier } from '../batching/supplier.js';
import type { PendingCalls } from '../batching/waiters.js';
import { IdGenError, quote } from '../errors.js';
import { MAX_ID } from '../id/layout.js';
import { Run } from '../id/run.js';
import type { LedgerClient } from '../ledger/client.js';
import {
  type CounterKind,
  type CounterName,
  counterRow,
  type CounterRule,
  max,
  numberAbove,
  reservationOf,
} from '../ledger/counter-row.js';
import type { Reservation } from '../ledger/ledger.js';
import type { HighWaterMark, HighWaterMarks } from '../ledger/marks.js';
import type { Home } from '../pins/homes.js';
import { SLOW_TRY_MS } from '../pins/ledger-binding.js';
import { otherSpellings } from '../pins/migrations/counters.js';
import type { Safeguards } from '../pins/safeguards.js';
import type { Clock } from '../plumbing/clock.js';
import { type Deadline, TIMEOUT } from '../plumbing/deadline.js';
import { isRedisFailure } from '../redis/failures.js';
import type { OpaqueScopes } from './opaque-scopes.js';

/** A mark whose reply took this long is read again. Else a stall of Redis would count as a slow try, whose numbers may be dropped. */
const SLOW_READ_MS = 250;

/** What all counters of one tag share. */
export interface CounterSetup {
  readonly tag: string;
  readonly rule: CounterRule;
  readonly kind: CounterKind;
  /** The app's database, or else Redis. */
  readonly ledger: LedgerClient;
  /** Left out where its numbers raise no high-water mark. */
  readonly marks: HighWaterMarks | undefined;
  /** Whether its calls fail while no Redis is up. */
  readonly needsRedis: boolean;
  readonly scopeRule: { readonly isRequired: boolean; readonly opaque: OpaqueScopes };
  readonly safeguards: Safeguards;
  readonly home: Home;
  /** New counters queue apart, so that a flood of them holds up no other. */
  readonly limiters: { readonly new: Limiter; readonly used: Limiter };
  readonly clock: Clock;
  readonly pending: PendingCalls;
  /** Erases what Redis knows of these counters. */
  erase(names: readonly CounterName[]): Promise<void>;
}

/** Why a tag's counters keep their calls waiting, if a store is the cause. */
export function whyLate({ ledger, marks, needsRedis }: CounterSetup): IdGenError | undefined {
  return (needsRedis ? marks?.lastError : undefined) ?? ledger.whyLate();
}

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

  /** `rule` and `periodMs` are given where a call's series differs from its tag. */
  constructor(
    readonly setup: CounterSetup,
    scope: string,
    period: string,
    readonly rule = setup.rule,
    private readonly periodMs = setup.kind.periodMs,
  ) {
    const isInRedis = setup.ledger.store === 'redis';
    this.maxInFlight = isInRedis ? MAX_IN_FLIGHT : 1;
    this.isTakenOver = isInRedis;
    this.spellings = otherSpellings(scope);
    this.name = { tag: setup.tag, scope: this.spellings.length > 0 ? scope.normalize() : scope, period };
    this.row = counterRow(setup.ledger.namespace, this.name);
    this.mark = this.markOf(this.name);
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
      const { name, floor } = await setup.safeguards.older.storedSpelling(setup, this.name, spellings);
      [this.name, this.row, this.mark] = [name, counterRow(setup.ledger.namespace, name), this.markOf(name)];
      [this.seen, this.spellings] = [max(this.seen, floor), []];
    }
    if (this.isPrepared) return;
    const high = await setup.safeguards.older.takeOver(setup, this.name);
    [this.seen, this.isTakenOver] = [max(this.seen, high ?? 0n), high !== undefined];
  }

  supply(count: number, batch: Batch): Promise<readonly Run[]> {
    const { ledger, limiters } = this.setup;
    return (this.isUsed ? limiters.used : limiters.new).pass(
      batch,
      () => ledger.retry(batch, () => this.tryOnce(count, batch)),
      () => this.whyLate() ?? TIMEOUT,
    );
  }

  whyLate(): IdGenError | undefined {
    return whyLate(this.setup);
  }

  /** The number that the next call would get. */
  async peek(deadline: Deadline): Promise<bigint> {
    const [{ ledger }, { rule }] = [this.setup, this];
    const known = await ledger.retry(deadline, () => this.prepare().then(() => this.readMark()));
    const high = max(known, await ledger.read(this.row, deadline));
    return this.runOf(high === 0n && rule.first ? rule.first : numberAbove(rule, high), 1).first;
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
    const { tag } = this.setup;
    const message = `The counter ${quote(tag)} has reached 2^63 - 1, and has no more numbers. Use a new tag.`;
    return new IdGenError('COUNTER_EXHAUSTED', message, { tag });
  }

  /** Gives no run where the batcher must ask again. */
  private async tryOnce(count: number, batch: Batch): Promise<Run[]> {
    const [{ ledger, clock, safeguards, tag }, { rule }] = [this.setup, this];
    if (!this.isPrepared) await this.prepare();
    // A mark from before a failover would let the new primary repeat what was issued since, so each try reads its own.
    let [known, startedAt] = [this.seen, -Infinity];
    for (let reads = 0; this.mark && reads < 3 && clock.monotonicMs() > startedAt + SLOW_READ_MS; reads++) {
      startedAt = clock.monotonicMs();
      known = await this.readMark();
    }
    // The mark ages while the setting is pinned, so that ends this try.
    if (!safeguards.pins.isBound(tag)) return safeguards.pins.bind(tag).then(() => []);
    // Redis may have been away for a while. A number that comes after its call's deadline would be a gap.
    const wanted = batch.stillWanted?.(ledger.retryPolicy.marginMs) ?? count;
    if (wanted === 0) throw batch.lastError ?? this.whyLate() ?? TIMEOUT;

    const { atLeast = 0n } = batch;
    const reservation = this.reservation(wanted, max(known, atLeast - BigInt(rule.step)));
    // The row has reached `known` before. With a floor one below that, the answer shows whether it has gone back since.
    if (known > 0n && reservation.floor === known) reservation.floor--;
    const high = await ledger.reserveOnce(this.row, reservation, wanted, batch);
    if (high - reservation.size < known) this.reportLoss(known);
    const above = max(known, high - reservation.size);
    const first = above < atLeast ? atLeast : numberAbove(rule, above);
    if (first > high) return [];
    const run = this.runOf(first, Number((high - first) / BigInt(rule.step)) + 1);

    // A proxy can hold a statement across a failover. The new primary may then have given numbers that are in use.
    if (this.mark && clock.monotonicMs() - startedAt > SLOW_TRY_MS) {
      if ((await ledger.retry(batch, () => this.readMark())) >= first) return [];
    }
    this.isUsed = true;
    this.use(run.at(run.count - 1));
    return [run];
  }

  private markOf(name: CounterName): HighWaterMark | undefined {
    const { marks, needsRedis } = this.setup;
    return marks?.of(name, name.period ? this.periodMs : 0, !needsRedis);
  }

  private async readMark(): Promise<bigint> {
    if (!this.mark) return this.seen;
    const { safeguards, home, clock, needsRedis } = this.setup;
    const reading = this.mark.read(this.seen);
    // A copy of the ledger would read the same mark, so only one of them may go on.
    const verifying = safeguards.homes.verify(home, clock.monotonicMs())?.catch((error: unknown) => {
      if (needsRedis || !isRedisFailure(error)) throw error;
    });
    const mark = verifying ? (await Promise.all([reading, verifying]))[0] : await reading;
    return (this.seen = max(this.seen, mark));
  }

  private use(number: bigint): void {
    this.seen = max(this.seen, number);
    this.mark?.raise(this.seen);
  }

  private reportLoss(floor: bigint): void {
    const { ledger, safeguards } = this.setup;
    ledger.monitor.warnSeldom(
      'ledger behind',
      `The ledger was behind the numbers in use, as after a restore or a change of ledger. Its row ${this.row} was ` +
        `raised to ${floor}, and any other is raised at its next call.`,
    );
    safeguards.recheck();
  }
}

/** Runs a method that issues nothing, such as `peek`, under one deadline. */
export function control<T>(setup: CounterSetup, work: (deadline: Deadline) => Promise<T>): Promise<T> {
  const deadline = setup.ledger.retryPolicy.deadline();
  return setup.pending.inTime(work(deadline), () => deadline.lastError ?? whyLate(setup));
}
