import { Batcher } from '../batching/batcher.js';
import { Gate } from '../batching/gate.js';
import type { Batch, Supplier } from '../batching/supplier.js';
import { IdGenError, quote } from '../errors.js';
import type { CounterControls } from '../generators/controls.js';
import { Generator, type Tag } from '../generators/generator.js';
import { type Formatter, type Id, type IdType, Run } from '../id/run.js';
import { type Call, NO_OPTIONS, wrongArgument } from '../options/call.js';
import type { Deadline } from '../plumbing/deadline.js';
import { control, type Counter, whyLate } from './counter.js';
import type { Moment } from './periods.js';
import { auditScope, forgetScope, listCounters } from './stored-counters.js';
import type { DatedCounter, TagCounters } from './tag-counters.js';

/** Prints numbers with the call's date. A run from a later period brings its own. */
export function formatterAt(moment: Moment | undefined, formatter: Formatter): Formatter {
  if (!moment) return formatter;
  return {
    format: (run, index) =>
      formatter.format(new Run(run.at(index), 1, 1, run.localTime || moment.localTime), 0),
  };
}

/** The generator of `counter` and `serial`. Each scope and period has one queue, which stays while it is in use. */
export class CountingGenerator extends Generator {
  /** By scope, the calls that wait for the time or for a pin before they can queue. */
  private readonly gate: Gate;

  constructor(
    tag: Tag,
    protected readonly counters: TagCounters,
  ) {
    super(tag, counters.setup.clock);
    this.gate = new Gate(counters.setup.pending, () => whyLate(counters.setup));
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const { counters, gate } = this;
    this.checkCall(call);
    const formatter = this.formatterFor(as, call);
    if (count === 0) return Promise.resolve([]);
    const { scope = '' } = call;
    // A call must not overtake those that are held.
    const mustWait =
      gate.holds(scope) ||
      counters.needsClock(call) ||
      counters.unpinned(call) ||
      this.followsOtherPattern(call);
    if (!mustWait) return this.queue(formatter, count, call);
    return gate.hold(
      scope,
      () => this.prepare(call),
      (dueMs) => this.queue(formatter, count, call, dueMs),
    );
  }

  override open(): Promise<void> {
    return this.counters.syncClock(NO_OPTIONS);
  }

  override controls(): CounterControls {
    const { counters } = this;
    return {
      peek: (call) => {
        const formatter = this.formatterFor('string', call);
        return this.control(call, async (dated, deadline) => {
          const pin = counters.unpinned(call);
          await pin?.scope.check(pin.setting);
          const [next, moment] = await Promise.all([
            dated.counter.peek(deadline),
            this.peekMoment(dated, call, deadline),
          ]);
          return String(formatterAt(moment, formatter).format(new Run(next, 1, 1), 0));
        });
      },
      raise: (used, call) => {
        this.checkOptions(call);
        return this.control(call, (dated, deadline) =>
          this.raiseAt(dated, used, call, deadline).then(() => ({ everywhere: true })),
        );
      },
      list: (page, call) => {
        this.checkOptions(call);
        if (call.lacksScope || call.scope !== undefined) this.checkCall(call);
        return listCounters(counters, page, call);
      },
      audit: (numbers, call, from) => {
        const series = counters.seriesOf(call);
        if (!series) throw this.wrongStrategy('audit', 'serial');
        this.checkCall(call);
        return counters.setup.pending.during(auditScope(counters, series, numbers, call, from));
      },
      forget: (call) => {
        const { scope } = call;
        if (scope === undefined) throw wrongArgument('scope', 'the scope to erase', scope);
        this.checkOptions(call);
        this.checkCall(call);
        return forgetScope(counters, scope);
      },
    };
  }

  protected checkCall(call: Call): void {
    const { ledger, tag, safeguards, scopeRule } = this.counters.setup;
    if (ledger.store === 'redis' && this.format.parseSerial) {
      const isDated =
        this.counters.seriesOf(NO_OPTIONS)?.periods &&
        (call.date !== undefined || call.timeZone !== undefined);
      const message =
        "date, timeZone and series need a ledger such as sqlLedger: ledger: 'redis' keeps only the present period.";
      if (isDated || call.series)
        throw new IdGenError('INVALID_ARGUMENT', message, { argument: isDated ? 'date' : 'series' });
    }
    if (call.series && !safeguards.isDeclared(tag))
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `series needs a declared tag. Add ${quote(tag)} to generators.`,
        { argument: 'series' },
      );
    // A scope that is missing by mistake would draw from the unscoped counter, and repeat a number of the real one.
    if (call !== NO_OPTIONS && call.lacksScope)
      throw wrongArgument('scope', 'text or a whole number, or be left out', undefined);
    if (call.scope !== undefined) return scopeRule.opaque.check(call.scope, this.format);
    if (!scopeRule.isRequired && !this.format.showsScope) return;
    const reason = scopeRule.isRequired ? 'has requireScope' : 'has a pattern that shows {scope}';
    throw new IdGenError('INVALID_ARGUMENT', `The tag ${quote(tag)} ${reason}. Call it with { scope }.`, {
      argument: 'scope',
    });
  }

  /** The moment that the next call would show. */
  protected async peekMoment(
    { moment }: DatedCounter,
    _call: Call,
    _deadline: Deadline,
  ): Promise<Moment | undefined> {
    return moment;
  }

  /** Numbers that are in use bind a series as issued ones do. */
  protected async raiseAt(
    { counter }: DatedCounter,
    used: bigint,
    call: Call,
    deadline: Deadline,
  ): Promise<void> {
    const pin = this.counters.unpinned(call);
    await pin?.scope.bind(pin.setting);
    await counter.raise(used, deadline);
  }

  /** Whether the tag's pattern replaces an earlier one, and is not pinned yet. It may clash with a scope's own pattern. */
  private followsOtherPattern(call: Call): boolean {
    const { safeguards, tag, ledger } = this.counters.setup;
    if (ledger.store === 'redis' || !this.counters.seriesOf(call) || safeguards.pins.isBound(tag))
      return false;
    return safeguards.pins.patternsOf(tag).some((pin) => pin.tag === tag);
  }

  private async prepare(call: Call): Promise<void> {
    const { counters } = this;
    await counters.syncClock(call);
    // A date that is refused must bind nothing.
    counters.counterFor(call);
    if (this.followsOtherPattern(call)) await counters.setup.safeguards.pins.bind(this.tag.name);
    const pin = counters.unpinned(call);
    await pin?.scope.bind(pin.setting);
  }

  private queue(
    formatter: Formatter,
    count: number | undefined,
    call: Call,
    dueMs?: number,
  ): Promise<Id | Id[]> {
    const { counter, moment } = this.counters.counterFor(call);
    counter.batcher ??= new Batcher(this.supplierOf(counter), counter.setup.pending, this.tag.strategy.name);
    const isBound = counter.setup.safeguards.pins.isBound(this.tag.name);
    return counter.batcher.take(
      formatterAt(moment, isBound ? formatter : this.unlessUnpinned(formatter, call)),
      count,
      call.atLeast,
      dueMs,
    );
  }

  /** Another deploy may have come first with a pattern and with series, since this process last read the pins. */
  private unlessUnpinned(formatter: Formatter, call: Call): Formatter {
    const format: Formatter['format'] = (run, index) => {
      if (!this.counters.unpinned(call)) return formatter.format(run, index);
      throw new IdGenError(
        'NOT_READY',
        `Another app has just given ${quote(this.tag.name)} other patterns. Try again.`,
      );
    };
    return { format };
  }

  /** `ledger: 'redis'` keeps only the latest period. Calls that wait while another app begins the next one go there. */
  private supplierOf(counter: Counter): Supplier {
    const { scope, period } = counter.name;
    if (counter.setup.ledger.store !== 'redis' || !period) return counter;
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
          return supplyFrom(this.counters.counterOf(scope, period), count, batch, localTime);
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
    const periods = this.counters.seriesOf(NO_OPTIONS)?.periods;
    if (!period || !periods) throw error;
    return periods.skipTo(String(period));
  }

  private control<T>(call: Call, work: (dated: DatedCounter, deadline: Deadline) => Promise<T>): Promise<T> {
    const { counters } = this;
    this.checkCall(call);
    return control(counters.setup, async (deadline) => {
      await counters.syncClock(call);
      return work(counters.counterFor(call), deadline).catch((error: unknown) =>
        work(counters.counterFor(call, this.laterMoment(error)), deadline),
      );
    });
  }
}
