import { IdGenError, quote } from '../errors.js';
import type { CounterControls } from '../generators/controls.js';
import type { Tag } from '../generators/generator.js';
import type { Id, IdType, Run } from '../id/run.js';
import { dayRow, firstRow } from '../ledger/counter-row.js';
import { type Call, wrongArgument } from '../options/call.js';
import type { Clock } from '../plumbing/clock.js';
import type { Deadline } from '../plumbing/deadline.js';
import { dayAfter, type Draw, type GaplessDraws } from './gapless-draws.js';
import { CountingGenerator, type DatedCounter, formatterAt } from './generator.js';
import type { Moment } from './periods.js';
import type { ScopeRule } from './scopes.js';
import type { TagCounters } from './tag-counters.js';
import type { TagSeries } from './tag-series.js';

type Want<Result> = Omit<Draw<Result>, 'counter' | 'hasSeries' | 'unpinned'>;

/** The generator of a `gapless` tag. Its calls wait in no batcher. */
export class GaplessGenerator extends CountingGenerator {
  constructor(
    tag: Tag,
    clock: Clock,
    counters: TagCounters,
    series: TagSeries,
    scopeRule: ScopeRule,
    private readonly draws: GaplessDraws,
    private readonly isChronological = false,
  ) {
    super(tag, clock, counters, series, scopeRule);
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const { name, strategy } = this.tag;
    this.checkCall(call);
    const formatter = this.formatterFor(as, call);
    if (call.atLeast !== undefined)
      throw wrongArgument('atLeast', 'left out for a gapless tag: use raise', call.atLeast);
    if (call.transaction === undefined || call.transaction === null) {
      const message = `The tag ${quote(name)} is gapless. Pass { transaction }: the one that will store the number.`;
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'transaction' });
    }
    if (count === 0) return Promise.resolve([]);

    const drawn = this.draw(call, (moment) => ({
      count: count ?? 1,
      floor: 0n,
      day: this.dayOf(moment, call.date !== undefined),
      mayRefuse: this.series.of(call)?.mayRefuse ?? false,
      print(run: Run, day): Id | Id[] {
        const dated = formatterAt(momentOn(day, moment), formatter);
        return count === undefined
          ? dated.format(run, 0)
          : Array.from({ length: count }, (_, at) => dated.format(run, at));
      },
    }));
    const issued = this.counters.pending.monitor.issuedBy(strategy.name);
    return drawn.then((ids) => ((issued.count += count ?? 1), ids));
  }

  override controls(): CounterControls {
    const controls = super.controls();
    const raise: CounterControls['raise'] = (used, call) => {
      if (call.transaction === undefined || call.transaction === null) return controls.raise(used, call);
      this.checkOptions(call);
      this.checkCall(call);
      const raised = this.draw(call, (moment) => ({
        count: 0,
        floor: used,
        day: this.raisedDayOf(moment, call),
        mayRefuse: false,
        print: () => undefined,
      }));
      return raised.then(() => ({ everywhere: true }));
    };
    return { ...controls, raise };
  }

  protected override async peekMoment(
    { counter, moment }: DatedCounter,
    call: Call,
    deadline: Deadline,
  ): Promise<Moment | undefined> {
    const [{ ledger }, day] = [this.counters, this.dayOf(moment, call.date !== undefined)];
    if (!day) return moment;
    return momentOn(
      dayAfter(await ledger.read(dayRow(ledger.namespace, counter.name), deadline), day),
      moment,
    );
  }

  protected override async raiseAt(
    dated: DatedCounter,
    used: bigint,
    call: Call,
    deadline: Deadline,
  ): Promise<void> {
    const { name, row, rule } = dated.counter;
    const [{ ledger }, { first }] = [this.counters, rule];
    const begins = first && used >= first && (await ledger.read(row, deadline)) === 0n;
    await super.raiseAt(dated, used, call, deadline);
    if (begins) await ledger.raise(firstRow(ledger.namespace, name), first, deadline);
    const day = this.raisedDayOf(dated.moment, call);
    if (day) await ledger.raise(dayRow(ledger.namespace, name), day.value, deadline);
  }

  private draw<Result>(call: Call, wantAt: (moment: Moment | undefined) => Want<Result>): Promise<Result> {
    const { series } = this;
    const find = (): Draw<Result> => {
      const { counter, moment } = this.counterFor(call);
      const unpinned: Draw['unpinned'] = () => series.unpinnedInTransaction(call);
      return { ...wantAt(moment), counter, hasSeries: call.series !== undefined, unpinned };
    };
    const draw =
      call.date === undefined && series.needsClock(call) ? series.syncClock(call).then(find) : find();
    return this.counters.pending.during(this.draws.draw(call.transaction, draw));
  }

  /** Old invoices can be imported in any order. Without their date, nothing is known of their day. */
  private raisedDayOf(moment: Moment | undefined, { date }: Call): Draw['day'] {
    return date === undefined ? undefined : this.dayOf(moment, false);
  }

  private dayOf(moment: Moment | undefined, mustBe: boolean): Draw['day'] {
    return this.isChronological && moment
      ? { value: BigInt(moment.localTime.slice(0, 8)), mustBe }
      : undefined;
  }
}

/** The moment, or the start of `day` if that is later. Both lie in one period, as the day is that of the same counter. */
function momentOn(day: bigint | undefined, moment: Moment | undefined): Moment | undefined {
  return day && moment && `${day}0000` > moment.localTime ? { ...moment, localTime: `${day}0000` } : moment;
}
