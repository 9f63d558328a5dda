import type { PendingCalls } from '../batching/waiters.js';
import { IdGenError, quote } from '../errors.js';
import type { Tag } from '../generators/generator.js';
import type { Id, IdType, Run } from '../id/run.js';
import { type Call, wrongArgument } from '../options/call.js';
import type { LruCache } from '../plumbing/lru-cache.js';
import type { Counter, CounterSetup } from './counter.js';
import type { GaplessDraws } from './gapless-draws.js';
import { type CallRules, CountingGenerator, formatterAt } from './generator.js';
import type { Moment } from './periods.js';

/** The generator of a `gapless` tag. Its calls wait in no batcher. A number can roll back, so it raises no mark. */
export class GaplessGenerator extends CountingGenerator {
  constructor(
    tag: Tag,
    setup: CounterSetup,
    rules: CallRules,
    counters: LruCache<Counter>,
    pending: PendingCalls,
    private readonly draws: GaplessDraws,
  ) {
    super(tag, setup, rules, counters, pending);
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const [{ pending }, { name: tag, strategy }] = [this, this.tag];
    const { transaction, scope = '' } = call;
    this.checkCall(call);
    const formatter = this.formatterFor(as, call);
    if (call.atLeast !== undefined)
      throw wrongArgument('atLeast', 'left out for a gapless tag: use raise', call.atLeast);
    if (transaction === undefined || transaction === null) {
      const message = `The tag ${quote(tag)} is gapless. Pass { transaction }: the one that will store the number.`;
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'transaction' });
    }
    if (count === 0) return Promise.resolve([]);

    let moment: Moment | undefined;
    const find = (): Counter => this.counterOf(scope, (moment = this.momentOf(call))?.period ?? '');
    const counter = call.date === undefined && this.needsClock() ? this.syncClock().then(find) : find();
    const print = (run: Run): Id | Id[] => {
      const dated = formatterAt(moment, formatter);
      const ids =
        count === undefined
          ? dated.format(run, 0)
          : Array.from({ length: count }, (_, at) => dated.format(run, at));
      pending.monitor.issuedBy(strategy.name).count += run.count;
      return ids;
    };
    return pending.during(this.draws.draw(transaction, counter, count ?? 1).then(print));
  }
}
