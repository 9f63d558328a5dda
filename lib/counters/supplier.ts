import type { Limiter } from '../batching/limiter.js';
import { type Batch, MAX_IN_FLIGHT, type Supplier } from '../batching/supplier.js';
import type { IdGenError } from '../errors.js';
import type { Run } from '../id/run.js';
import type { LedgerClient } from '../ledger/client.js';
import { max, numberAbove } from '../ledger/counter-row.js';
import { SLOW_TRY_MS } from '../pins/ledger-binding.js';
import type { Pins } from '../pins/pins.js';
import type { Clock } from '../plumbing/clock.js';
import { type Deadline, TIMEOUT } from '../plumbing/deadline.js';
import type { Counter } from './counter.js';

/** A mark whose reply took this long is read again. Else a stall of Redis would count as a slow try, whose numbers may be dropped. */
const SLOW_READ_MS = 250;
const MAX_READS = 3;

/** New counters queue apart, so that a flood of them holds up no other. */
export interface Limiters {
  readonly new: Limiter;
  readonly used: Limiter;
}

/**
 * Gets a counter's numbers. Each try reads the high-water mark, reserves exactly the numbers that are wanted above it
 * in the ledger, and raises the mark.
 */
export class CounterSupplier implements Supplier {
  readonly maxCount = 65_536;
  private isUsed = false;

  constructor(
    readonly counter: Counter,
    private readonly ledger: LedgerClient,
    private readonly pins: Pins,
    private readonly limiters: Limiters,
    private readonly clock: Clock,
    readonly whyLate: () => IdGenError | undefined,
  ) {}

  /** A database takes one statement at a time, so a second request would only wait with an ageing mark. */
  get maxInFlight(): number {
    return this.ledger.store === 'redis' ? MAX_IN_FLIGHT : 1;
  }

  supply(count: number, batch: Batch): Promise<readonly Run[]> {
    return (this.isUsed ? this.limiters.used : this.limiters.new).pass(
      batch,
      () => this.ledger.retry(batch, () => this.tryOnce(count, batch)),
      () => this.whyLate() ?? TIMEOUT,
    );
  }

  /** Tells the ledger and Redis once more of the numbers that this process holds, in case either has lost them. */
  async remind(deadline: Deadline): Promise<void> {
    const { counter, ledger } = this;
    const { row, seen } = counter;
    counter.use(seen);
    if ((await ledger.reserveOnce(row, { floor: 0n, size: 0n }, 0, deadline)) >= seen) return;
    await ledger.reserveOnce(row, { floor: seen, size: 0n }, 0, deadline);
    this.reportLoss(seen);
  }

  /** Gives no run where the batcher must ask again. */
  private async tryOnce(count: number, batch: Batch): Promise<Run[]> {
    const { counter, ledger, pins, clock } = this;
    const { rule } = counter;
    if (!counter.isPrepared) await counter.prepare();
    // A mark from before a failover would let the new primary repeat what was issued since, so each try reads its own.
    let [known, startedAt] = [counter.seen, -Infinity];
    for (let reads = 0; counter.hasMark && reads < MAX_READS; reads++) {
      startedAt = clock.monotonicMs();
      known = await counter.readMark();
      if (clock.monotonicMs() <= startedAt + SLOW_READ_MS) break;
    }
    // The mark ages while the setting is pinned, so that ends this try.
    if (!pins.isBound(counter.name.tag)) return pins.bind(counter.name.tag).then(() => []);
    // Redis may have been away for a while. A number that comes after its call's deadline would be a gap.
    const wanted = batch.stillWanted?.(ledger.retryPolicy.marginMs) ?? count;
    if (wanted === 0) throw batch.lastError ?? this.whyLate() ?? TIMEOUT;

    const { atLeast = 0n } = batch;
    const reservation = counter.reservation(wanted, max(known, atLeast - BigInt(rule.step)));
    // The row has reached `known` before. With a floor one below that, the answer shows whether it has gone back since.
    if (known > 0n && reservation.floor === known) reservation.floor--;
    const high = await ledger.reserveOnce(counter.row, reservation, wanted, batch);
    if (high - reservation.size < known) this.reportLoss(known);
    const above = max(known, high - reservation.size);
    const first = above < atLeast ? atLeast : numberAbove(rule, above);
    if (first > high) return [];
    const run = counter.runOf(first, Number((high - first) / BigInt(rule.step)) + 1);

    // A proxy can hold a statement across a failover. The new primary may then have given numbers that are in use.
    if (counter.hasMark && clock.monotonicMs() - startedAt > SLOW_TRY_MS) {
      if ((await ledger.retry(batch, () => counter.readMark())) >= first) return [];
    }
    this.isUsed = true;
    counter.use(run.at(run.count - 1));
    return [run];
  }

  private reportLoss(floor: bigint): void {
    const { monitor } = this.ledger;
    monitor.warnSeldom(
      'ledger behind',
      `The ledger was behind the numbers in use, as after a restore or a change of ledger. Its row ${this.counter.row} was ` +
        `raised to ${floor}, and any other is raised at its next call.`,
    );
    monitor.onStateLoss();
  }
}
