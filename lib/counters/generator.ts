import { Batcher } from '../batching/batcher.js';
import { Gate } from '../batching/gate.js';
import type { Batch, Supplier } from '../batching/supplier.js';
import type { PendingCalls } from '../batching/waiters.js';
import { IdGenError, quote } from '../errors.js';
import type { CounterControls } from '../generators/controls.js';
import { Generator, type Tag } from '../generators/generator.js';
import { type Formatter, type Id, type IdType, Run } from '../id/run.js';
import { type Call, NO_OPTIONS, wrongArgument } from '../options/call.js';
import { NOT_ASCII } from '../pins/migrations/counters.js';
import type { Deadline } from '../plumbing/deadline.js';
import type { LruCache } from '../plumbing/lru-cache.js';
import type { SharedTime } from '../plumbing/shared-clock.js';
import { control, Counter, type CounterSetup, listCounters, whyLate } from './counter.js';
import type { OpaqueScopes } from './opaque-scopes.js';
import type { Moment, Periods } from './periods.js';

/** What decides the scope and the period of a call. */
export interface CallRules {
  readonly requireScope: boolean;
  readonly opaqueScopes: OpaqueScopes;
  /** For a `serial` that shows a date. */
  readonly periods: Periods | undefined;
  readonly time: SharedTime;
}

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
  /** Keeps apart the tags of the option `default`, which share one cache. */
  private readonly keyPrefix: string;
  private readonly clockGate: Gate;

  constructor(
    tag: Tag,
    protected readonly setup: CounterSetup,
    private readonly rules: CallRules,
    private readonly counters: LruCache<Counter>,
    protected readonly pending: PendingCalls,
  ) {
    super(tag, setup.clock);
    this.keyPrefix = setup.safeguards.isDeclared(tag.name) ? '' : `${tag.name.length} ${tag.name}`;
    this.clockGate = new Gate(pending, () => whyLate(setup));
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
      peek: (call) => {
        const formatter = this.formatterFor('string', call);
        return this.control(call, async (counter, deadline, moment) =>
          String(formatterAt(moment, formatter).format(new Run(await counter.peek(deadline), 1, 1), 0)),
        );
      },
      raise: (used, call) => {
        this.checkOptions(call);
        return this.control(call, (counter, deadline) =>
          counter.raise(used, deadline).then(() => ({ everywhere: true })),
        );
      },
      list: (page) =>
        control(this.setup, this.pending, (deadline) => listCounters(this.setup, page, deadline)),
    };
  }

  protected checkCall(call: Call): void {
    const [{ ledger, tag }, { periods, requireScope, opaqueScopes }] = [this.setup, this.rules];
    if (periods && ledger.store === 'redis' && (call.date !== undefined || call.timeZone !== undefined)) {
      const message =
        "date and timeZone need a ledger such as sqlLedger: ledger: 'redis' keeps only the present period.";
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'date' });
    }
    // A scope that is missing by mistake would draw from the unscoped counter, and repeat a number of the real one.
    if (call !== NO_OPTIONS && call.lacksScope)
      throw wrongArgument('scope', 'text or a whole number, or be left out', undefined);
    if (call.scope !== undefined) return opaqueScopes.check(call.scope, this.format);
    if (!requireScope && !this.format.showsScope) return;
    const reason = requireScope ? 'has requireScope' : 'has a pattern that shows {scope}';
    const message = `The tag ${quote(tag)} ${reason}. Call it with { scope }.`;
    throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'scope' });
  }

  /** Whether a call must wait for `syncClock` before its date is known. */
  protected needsClock(): boolean {
    return this.rules.periods !== undefined && !this.rules.time.isSynced();
  }

  protected async syncClock(): Promise<void> {
    if (this.needsClock()) await this.rules.time.sync();
  }

  protected momentOf(call: Call): Moment | undefined {
    return this.rules.periods?.of(call, this.rules.time.nowMs());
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
    counter.batcher ??= new Batcher(this.supplierOf(counter, scope), this.pending, this.tag.strategy.name);
    return counter.batcher.take(formatterAt(moment, formatter), count, call.atLeast);
  }

  /** `ledger: 'redis'` keeps only the latest period. Calls that wait while another app begins the next one go there. */
  private supplierOf(counter: Counter, scope: string): Supplier {
    if (this.setup.ledger.store !== 'redis' || !counter.name.period) return counter;
    const supplyFrom = (
      counter: Counter,
      count: number,
      batch: Batch,
      localTime = '',
    ): Promise<readonly Run[]> =>
      counter.supply(count, batch).then(
        (runs) => (localTime ? runs.map((run) => new Run(run.first, run.step, run.count, localTime)) : runs),
        (error: unknown) => {
          const { period, localTime } = this.laterMoment(error);
          return supplyFrom(this.counterOf(scope, period), count, batch, localTime);
        },
      );
    const { maxCount, maxInFlight } = counter;
    return {
      maxCount,
      maxInFlight,
      whyLate: () => counter.whyLate(),
      supply: (count, batch) => supplyFrom(counter, count, batch),
    };
  }

  /** Throws the error, unless it tells of a period that has begun. */
  private laterMoment(error: unknown): Moment {
    const period = error instanceof IdGenError && error.facts.laterPeriod;
    if (!period || !this.rules.periods) throw error;
    return this.rules.periods.skipTo(String(period));
  }

  private control<T>(
    call: Call,
    work: (counter: Counter, deadline: Deadline, moment?: Moment) => Promise<T>,
  ): Promise<T> {
    this.checkCall(call);
    return control(this.setup, this.pending, async (deadline) => {
      await this.syncClock();
      const workAt = (moment?: Moment): Promise<T> =>
        work(this.counterOf(call.scope ?? '', moment?.period ?? ''), deadline, moment);
      return workAt(this.momentOf(call)).catch((error: unknown) => workAt(this.laterMoment(error)));
    });
  }
}
