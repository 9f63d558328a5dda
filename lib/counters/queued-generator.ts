import { Batcher } from '../batching/batcher.js';
import { Gate } from '../batching/gate.js';
import type { Batch, Supplier } from '../batching/supplier.js';
import { IdGenError } from '../errors.js';
import type { Tag } from '../generators/generator.js';
import { type Formatter, type Id, type IdType, Run } from '../id/run.js';
import { type Call, NO_OPTIONS } from '../options/call.js';
import type { Clock } from '../plumbing/clock.js';
import type { Deadline } from '../plumbing/deadline.js';
import type { Counter } from './counter.js';
import { CountingGenerator, type DatedCounter, formatterAt } from './generator.js';
import type { Moment } from './periods.js';
import type { ScopeRule } from './scopes.js';
import type { CounterSupplier } from './supplier.js';
import type { TagCounters } from './tag-counters.js';
import type { TagSeries } from './tag-series.js';

/** The generator of a tag that is not gapless. Each scope and period has one batcher, which stays while it is in use. */
export class QueuedGenerator extends CountingGenerator {
  /** By scope, the calls that wait for the time or for a pin before they can queue. */
  private readonly gate: Gate;

  constructor(
    tag: Tag,
    clock: Clock,
    counters: TagCounters,
    series: TagSeries,
    scopeRule: ScopeRule,
    protected readonly createSupplier: (counter: Counter) => CounterSupplier,
  ) {
    super(tag, clock, counters, series, scopeRule);
    this.gate = new Gate(counters.pending, counters.whyLate);
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const { series, gate } = this;
    this.checkCall(call);
    const formatter = this.formatterFor(as, call);
    if (count === 0) return Promise.resolve([]);
    const { scope = '' } = call;
    // A call must not overtake those that are held.
    if (!gate.holds(scope) && series.isReady(call)) return this.queue(formatter, count, call);
    return gate.hold(
      scope,
      () => series.prepare(call),
      (dueMs) => this.queue(formatter, count, call, dueMs),
    );
  }

  protected supplierOf(counter: Counter): Supplier {
    return this.createSupplier(counter);
  }

  private queue(
    formatter: Formatter,
    count: number | undefined,
    call: Call,
    dueMs?: number,
  ): Promise<Id | Id[]> {
    const { counter, moment } = this.counterFor(call);
    counter.batcher ??= new Batcher(this.supplierOf(counter), this.counters.pending, this.tag.strategy.name);
    return counter.batcher.take(formatterAt(moment, formatter), count, call.atLeast, dueMs);
  }
}

/** A `serial` under `ledger: 'redis'`, which keeps only the latest period. Once another app has begun the next, calls go there. */
export class LatestPeriodGenerator extends QueuedGenerator {
  protected override checkCall(call: Call): void {
    const isDated =
      this.series.of(NO_OPTIONS)?.periods && (call.date !== undefined || call.timeZone !== undefined);
    if (isDated || call.series) {
      const message =
        "date, timeZone and series need a ledger such as sqlLedger: ledger: 'redis' keeps only the present period.";
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: isDated ? 'date' : 'series' });
    }
    super.checkCall(call);
  }

  protected override supplierOf(counter: Counter): Supplier {
    const own = this.createSupplier(counter);
    const supply = (from: Supplier, count: number, batch: Batch, localTime = ''): Promise<readonly Run[]> =>
      from.supply(count, batch).then(
        (runs) => (localTime ? runs.map((run) => new Run(run.first, run.step, run.count, localTime)) : runs),
        (error: unknown) => {
          const { period, localTime } = this.laterMoment(error);
          return supply(
            this.createSupplier(this.counters.of(counter.name.scope, period)),
            count,
            batch,
            localTime,
          );
        },
      );
    const { maxCount, maxInFlight, whyLate } = own;
    return { maxCount, maxInFlight, whyLate, supply: (count, batch) => supply(own, count, batch) };
  }

  protected override control<T>(
    call: Call,
    work: (dated: DatedCounter, deadline: Deadline) => Promise<T>,
  ): Promise<T> {
    return super.control(call, (dated, deadline) =>
      work(dated, deadline).catch((error: unknown) =>
        work(this.counterFor(call, this.laterMoment(error)), deadline),
      ),
    );
  }

  /** Throws the error, unless it tells of a period that has begun. */
  private laterMoment(error: unknown): Moment {
    const period = error instanceof IdGenError && error.facts.laterPeriod;
    const periods = this.series.of(NO_OPTIONS)?.periods;
    if (!period || !periods) throw error;
    return periods.skipTo(String(period));
  }
}
