import { IdGenError, quote } from '../../errors.js';
import type { Id, IdType } from '../../id/run.js';
import { type Call, wrongArgument } from '../../options/call.js';
import { invalid } from '../../options/values.js';
import type { Counter } from './counter.js';
import { GaplessDraws } from './gapless-draws.js';
import { CountingGenerator, formatterAt } from './generator.js';
import type { Moment } from './periods.js';
import type { CounterSetup } from './setup.js';

/** The generator of a `gapless` tag. Its calls wait in no batcher. A number can roll back, so it raises no mark. */
export class GaplessGenerator extends CountingGenerator {
  private readonly draws: GaplessDraws;

  constructor(setup: CounterSetup, requireScope: boolean) {
    super(setup, requireScope);
    const { ledger, shared, tag, safeguards } = setup;
    if (ledger.store === 'redis' || !ledger.ledger.reserveIn) {
      throw invalid(
        'ledger',
        `cannot join a transaction, which the gapless tag ${quote(tag)} needs. Use sqlLedger(url)`,
      );
    }
    this.draws = shared(GaplessDraws, () => new GaplessDraws(ledger, safeguards.pins));
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const { monitor, pending, strategy, tag } = this.setup;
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
    return pending
      .during(this.draws.draw(transaction, counter, count ?? 1))
      .then((run) => {
        const dated = formatterAt(moment, formatter);
        const ids =
          count === undefined
            ? dated.format(run, 0)
            : Array.from({ length: count }, (_, at) => dated.format(run, at));
        monitor.issuedBy(strategy.name).count += run.count;
        return ids;
      })
      .catch((error: unknown) => Promise.reject(monitor.failed(error)));
  }
}
