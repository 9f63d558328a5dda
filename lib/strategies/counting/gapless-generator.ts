import { LruCache } from '../../batching/lru-cache.js';
import { IdGenError, quote } from '../../errors.js';
import { type Id, type IdType, Run } from '../../id/run.js';
import { type Call, wrongArgument } from '../../options/call.js';
import { invalid } from '../../options/values.js';
import { Counter } from './counter.js';
import { GaplessDraws } from './gapless-draws.js';
import { CountingGenerator, RECENT_SCOPES } from './generator.js';
import type { Moment } from './periods.js';
import type { CounterSetup } from './setup.js';

/** The generator of a `gapless` tag. Its numbers and its date come from no Redis, and wait in no batcher. */
export class GaplessGenerator extends CountingGenerator {
  protected override readonly usesBlocks = false;
  private readonly draws: GaplessDraws;
  private readonly counters: LruCache<Counter>;

  constructor(setup: CounterSetup, requireScope: boolean) {
    super(setup, requireScope);
    const { ledger, shared, tag, safeguards } = setup;
    const reserveIn = ledger?.ledger.reserveIn?.bind(ledger.ledger);
    if (!reserveIn) {
      throw invalid(
        'ledger',
        `cannot join a transaction, which the gapless tag ${quote(tag)} needs. Use sqlLedger(url)`,
      );
    }
    const join = ledger?.ledger.join?.bind(ledger.ledger);
    this.draws = shared(GaplessDraws, () => new GaplessDraws(reserveIn, join, setup));
    const owner = safeguards.isDeclared(tag) ? tag : '';
    this.counters = shared(`gapless counters of ${owner}`, () => new LruCache<Counter>(RECENT_SCOPES));
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    const { monitor, pending, strategy, tag } = this.setup;
    const { transaction, scope = '' } = call;
    this.checkScope(call);
    const formatter = this.formatterFor(as, call);
    if (call.atLeast !== undefined)
      throw wrongArgument('atLeast', 'left out for a gapless tag: use raise', call.atLeast);
    if (transaction === undefined || transaction === null) {
      const message = `The tag ${quote(tag)} is gapless. Pass { transaction }: the one that will store the number.`;
      throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'transaction' });
    }
    if (count === 0) return Promise.resolve([]);

    const { period = '', localTime } = this.momentOf(call) ?? this.present() ?? {};
    const counter = this.counters.get(
      this.keyOf(scope, period),
      () => new Counter(this.setup, scope, period),
    );
    return pending
      .during(this.draws.draw(transaction, counter, count ?? 1))
      .then(({ first, step, count: length }) => {
        const run = new Run(first, step, length, localTime);
        const ids =
          count === undefined
            ? formatter.format(run, 0)
            : Array.from({ length }, (_, at) => formatter.format(run, at));
        monitor.issuedBy(strategy.name).count += length;
        return ids;
      })
      .catch((error: unknown) => Promise.reject(monitor.failed(error)));
  }

  protected override async presentOf(): Promise<Moment | undefined> {
    return this.present();
  }

  private present(): Moment | undefined {
    return this.setup.periods?.learn(this.setup.store.clock.wallMs());
  }
}
