import { IdGenError, quote } from '../errors.js';
import type { CounterControls } from '../generators/controls.js';
import { Generator, type Tag } from '../generators/generator.js';
import { type Formatter, Run } from '../id/run.js';
import { type Call, NO_OPTIONS, wrongArgument } from '../options/call.js';
import type { Clock } from '../plumbing/clock.js';
import type { Deadline } from '../plumbing/deadline.js';
import type { Counter } from './counter.js';
import type { Moment } from './periods.js';
import type { ScopeRule } from './scopes.js';
import { auditScope, forgetScope, listCounters } from './stored-counters.js';
import type { TagCounters } from './tag-counters.js';
import type { TagSeries } from './tag-series.js';

/** Where a call counts. */
export interface DatedCounter {
  readonly counter: Counter;
  /** Left out where the date does not matter. */
  readonly moment: Moment | undefined;
}

/** Prints numbers with the call's date. A run from a later period brings its own. */
export function formatterAt(moment: Moment | undefined, formatter: Formatter): Formatter {
  if (!moment) return formatter;
  return {
    format: (run, index) =>
      formatter.format(new Run(run.at(index), 1, 1, run.localTime || moment.localTime), 0),
  };
}

/** What the generators of `counter` and `serial` share: which counter a call means, and the methods that issue nothing. */
export abstract class CountingGenerator extends Generator {
  constructor(
    tag: Tag,
    clock: Clock,
    protected readonly counters: TagCounters,
    protected readonly series: TagSeries,
    private readonly scopeRule: ScopeRule,
  ) {
    super(tag, clock);
  }

  override open(): Promise<void> {
    return this.series.syncClock(NO_OPTIONS);
  }

  override controls(): CounterControls {
    const { counters, series } = this;
    return {
      peek: (call) => {
        const formatter = this.formatterFor('string', call);
        return this.control(call, async (dated, deadline) => {
          const pattern = series.unpinned(call);
          await pattern?.scope.check(pattern.setting);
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
        return listCounters(counters, page, call.scope, series.of(call));
      },
      audit: (numbers, call, from) => {
        const own = series.of(call);
        if (!own) throw this.wrongStrategy('audit', 'serial');
        this.checkCall(call);
        return counters.pending.during(auditScope(counters, own, series.pinsOf(call), numbers, call, from));
      },
      forget: (call) => {
        const { scope } = call;
        if (scope === undefined) throw wrongArgument('scope', 'the scope to erase', scope);
        this.checkOptions(call);
        this.checkCall(call);
        return forgetScope(counters, series, scope);
      },
    };
  }

  protected checkCall(call: Call): void {
    if (call.series && !this.counters.home.isDeclared) {
      const message = `series needs a declared tag. Add ${quote(this.tag.name)} to generators.`;
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'series' });
    }
    this.scopeRule.check(call);
  }

  protected counterFor(call: Call, moment = this.series.momentOf(call)): DatedCounter {
    return {
      counter: this.counters.of(call.scope ?? '', moment?.period ?? '', this.series.of(call)),
      moment,
    };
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
    await this.series.pin(call);
    await counter.raise(used, deadline);
  }

  protected control<T>(
    call: Call,
    work: (dated: DatedCounter, deadline: Deadline) => Promise<T>,
  ): Promise<T> {
    this.checkCall(call);
    return this.counters.control(async (deadline) => {
      await this.series.syncClock(call);
      return work(this.counterFor(call), deadline);
    });
  }
}
