import { Gate } from '../../batching/gate.js';
import { LruCache } from '../../batching/lru-cache.js';
import type { Request, Supplier } from '../../batching/supplier.js';
import { IdGenError, quote } from '../../errors.js';
import { type Formatter, type Id, type IdType, Run } from '../../id/run.js';
import { type Call, NO_OPTIONS, wrongArgument } from '../../options/call.js';
import { Generator } from '../generator.js';
import { type CounterControls, list } from './controls.js';
import { Counter } from './counter.js';
import { NOT_ASCII } from './migrations.js';
import type { Moment } from './periods.js';
import type { CounterSetup } from './setup.js';

/** A declaration remembers at least this many of its latest counters, and at most twice as many. */
const RECENT_COUNTERS = 10_000;

/** Shows the date of a call, unless its numbers come with a later one. */
export function formatterAt(moment: Moment | undefined, formatter: Formatter): Formatter {
  if (!moment) return formatter;
  return {
    format: (run, index) =>
      formatter.format(new Run(run.at(index), 1, 1, run.localTime || moment.localTime), 0),
  };
}

/** The generator of `counter` and `serial`. Each scope and period has one queue, which stays while it is in use. */
export class CountingGenerator extends Generator {
  private readonly counters: LruCache<Counter>;
  /** Keeps apart the tags of the option `default`, which share one cache. */
  private readonly keyPrefix: string;
  private readonly clockGate: Gate;

  constructor(
    protected readonly setup: CounterSetup,
    private readonly requireScope: boolean,
  ) {
    super(setup);
    this.counters = setup.shared(setup.rule, () => new LruCache<Counter>(RECENT_COUNTERS));
    this.keyPrefix = setup.safeguards.isDeclared(setup.tag) ? '' : `${setup.tag.length} ${setup.tag}`;
    this.clockGate = new Gate(setup.pending, setup.monitor);
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    this.checkCall(call);
    const formatter = this.formatterFor(as, call);
    if (count === 0) return Promise.resolve([]);
    if (this.clockGate.isHolding || this.needsClock()) {
      return this.clockGate.hold(this.syncClock(), () => this.queue(formatter, count, call));
    }
    return this.queue(formatter, count, call);
  }

  override open(): Promise<void> {
    return this.syncClock();
  }

  override controls(): CounterControls {
    return {
      peek: async (call, deadline) => {
        const formatter = this.formatterFor('string', call);
        return this.control(call, async (counter, moment) =>
          String(formatterAt(moment, formatter).format(new Run(await counter.peek(deadline), 1, 1), 0)),
        );
      },
      raise: async (used, call, deadline) => {
        this.checkOptions(call);
        await this.control(call, (counter) => counter.raise(used, deadline));
        return { everywhere: true };
      },
      list: (page, deadline) => list(this.setup, page, deadline),
    };
  }

  protected checkCall(call: Call): void {
    const { ledger, periods, tag } = this.setup;
    if (periods && ledger.store === 'redis' && (call.date !== undefined || call.timeZone !== undefined)) {
      const message =
        "date and timeZone need a ledger such as sqlLedger: ledger: 'redis' keeps only the present period.";
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'date' });
    }
    // A scope that is missing by mistake would draw from the unscoped counter, and repeat a number of the real one.
    if (call !== NO_OPTIONS && call.lacksScope)
      throw wrongArgument('scope', 'text or a whole number, or be left out', undefined);
    if (call.scope !== undefined) return this.setup.checkScope(call.scope);
    if (!this.requireScope && !this.format.showsScope) return;
    const reason = this.requireScope ? 'has requireScope' : 'has a pattern that shows {scope}';
    const message = `The tag ${quote(tag)} ${reason}. Call it with { scope }.`;
    throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'scope' });
  }

  /** Whether a call must wait for `syncClock` before its date is known. */
  protected needsClock(): boolean {
    return this.setup.periods !== undefined && !this.setup.store.time.isSynced();
  }

  protected async syncClock(): Promise<void> {
    if (this.needsClock()) await this.setup.store.time.sync();
  }

  protected momentOf(call: Call): Moment | undefined {
    return this.setup.periods?.of(call, this.setup.store.time.nowMs());
  }

  /** A scope has no spaces at its start, and all its spellings are one counter. */
  protected counterOf(scope: string, period: string): Counter {
    const name = this.keyPrefix + (NOT_ASCII.test(scope) ? scope.normalize() : scope);
    return this.counters.get(
      period ? ` ${period} ${name}` : name,
      () => new Counter(this.setup, scope, period),
    );
  }

  private queue(formatter: Formatter, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const { scope = '' } = call;
    const moment = this.momentOf(call);
    const counter = this.counterOf(scope, moment?.period ?? '');
    counter.batcher ??= this.setup.batcher(this.supplierOf(counter, scope));
    return counter.batcher.take(formatterAt(moment, formatter), count, call.atLeast);
  }

  /** `ledger: 'redis'` keeps only the latest period. Calls that wait while another app begins the next one go there. */
  private supplierOf(counter: Counter, scope: string): Supplier {
    if (this.setup.ledger.store !== 'redis' || !counter.name.period) return counter;
    const supplyFrom = (
      counter: Counter,
      count: number,
      request: Request,
      localTime = '',
    ): Promise<readonly Run[]> =>
      counter.supply(count, request).then(
        (runs) => (localTime ? runs.map((run) => new Run(run.first, run.step, run.count, localTime)) : runs),
        (error: unknown) => {
          const { period, localTime } = this.laterMoment(error);
          return supplyFrom(this.counterOf(scope, period), count, request, localTime);
        },
      );
    const { maxCount, maxInFlight } = counter;
    return { maxCount, maxInFlight, supply: (count, request) => supplyFrom(counter, count, request) };
  }

  /** Throws the error, unless it tells of a period that has begun. */
  private laterMoment(error: unknown): Moment {
    const period = error instanceof IdGenError && error.facts.laterPeriod;
    if (!period || !this.setup.periods) throw error;
    return this.setup.periods.skipTo(String(period));
  }

  private async control<T>(call: Call, work: (counter: Counter, moment?: Moment) => Promise<T>): Promise<T> {
    this.checkCall(call);
    await this.syncClock();
    const workAt = (moment?: Moment): Promise<T> =>
      work(this.counterOf(call.scope ?? '', moment?.period ?? ''), moment);
    return workAt(this.momentOf(call)).catch((error: unknown) => workAt(this.laterMoment(error)));
  }
}
