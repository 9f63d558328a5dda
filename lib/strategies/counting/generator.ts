import type { Batcher } from '../../batching/batcher.js';
import { LruCache } from '../../batching/lru-cache.js';
import type { Deadline } from '../../batching/deadline.js';
import { IdGenError, quote } from '../../errors.js';
import { type Formatter, type Id, type IdType, Run } from '../../id/run.js';
import { type Call, NO_OPTIONS, wrongArgument } from '../../options/call.js';
import { Generator } from '../generator.js';
import { Counter, NOT_ASCII } from './counter.js';
import { type CounterControls, list, peek, presentOf, raise } from './operations.js';
import type { Moment } from './periods.js';
import type { CounterSetup } from './setup.js';
import { CounterSupplier } from './supplier.js';

/** A declaration remembers at least this many of its latest scopes, and at most twice as many. */
export const RECENT_SCOPES = 10_000;

/** Shows the date of a call in place of the run's. */
export function formatterAt(moment: Moment | undefined, formatter: Formatter): Formatter {
  if (!moment) return formatter;
  return { format: (run, index) => formatter.format(new Run(run.at(index), 1, 1, moment.localTime), 0) };
}

/** The generator of `counter` and `serial`. Each scope has a batcher of its own, which stays while it is in use. */
export class CountingGenerator extends Generator {
  protected readonly usesBlocks: boolean = true;
  private readonly scopes: LruCache<Batcher>;
  /** Keeps apart the tags of the option `default`, which share one cache. */
  private readonly keyPrefix: string;

  constructor(
    protected readonly setup: CounterSetup,
    private readonly requireScope: boolean,
  ) {
    super(setup, setup.batcher(new CounterSupplier(setup, '')));
    this.scopes = setup.shared(setup.rule, () => new LruCache<Batcher>(RECENT_SCOPES));
    this.keyPrefix = setup.safeguards.isDeclared(setup.tag) ? '' : `${setup.tag.length} ${setup.tag}`;
  }

  override take(as: IdType, count: number | undefined, call: Call): Promise<Id | Id[]> {
    this.checkScope(call);
    if (call.date === undefined && call.timeZone === undefined) return super.take(as, count, call);
    const formatter = this.formatterFor(as, call);
    const moment = this.momentOf(call);
    if (count === 0) return Promise.resolve([]);
    return this.batcherOf(call.scope ?? '', moment?.period).take(
      formatterAt(moment, formatter),
      count,
      call.atLeast,
    );
  }

  override controls(): CounterControls {
    const { setup, usesBlocks } = this;
    return {
      peek: async (call, deadline) => {
        const formatter = this.formatterFor('string', call);
        const { counter, moment } = await this.find(call, deadline);
        const next = await peek(counter, usesBlocks, deadline);
        return String(formatter.format(new Run(next, 1, 1, moment?.localTime), 0));
      },
      raise: async (used, call, deadline) => {
        this.checkOptions(call);
        await raise((await this.find(call, deadline)).counter, used, usesBlocks, deadline);
        return { everywhere: true };
      },
      list: (page, deadline) => list(setup, usesBlocks, page, deadline),
    };
  }

  protected override batcherFor({ scope }: Call): Batcher {
    return scope === undefined ? this.batcher : this.batcherOf(scope, undefined);
  }

  /** Names a counter within its declaration. A scope has no spaces at its start, and all its spellings are one. */
  protected keyOf(scope: string, period: string | undefined): string {
    const name = this.keyPrefix + (NOT_ASCII.test(scope) ? scope.normalize() : scope);
    return period === undefined ? name : ` ${period} ${name}`;
  }

  /** A scope that is missing by mistake would draw from the unscoped counter, and repeat a number of the real one. */
  protected checkScope(call: Call): void {
    if (call !== NO_OPTIONS && call.lacksScope)
      throw wrongArgument('scope', 'text or a whole number, or be left out', undefined);
    if (call.scope !== undefined) return this.setup.checkScope(call.scope);
    if (!this.requireScope && !this.format.showsScope) return;
    const reason = this.requireScope ? 'has requireScope' : 'has a pattern that shows {scope}';
    const message = `The tag ${quote(this.setup.tag)} ${reason}. Call it with { scope }.`;
    throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'scope' });
  }

  /** The date that a call names, if it does and the tag shows one. */
  protected momentOf(call: Call): Moment | undefined {
    const { periods, store, ledger } = this.setup;
    const moment = periods?.of(call, store.clock.wallMs());
    if (!moment || ledger) return moment;
    const message =
      "date and timeZone need a ledger such as sqlLedger: ledger: 'redis' keeps only the present period.";
    throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'date' });
  }

  protected presentOf(scope: string, deadline: Deadline): Promise<Moment | undefined> {
    return presentOf(this.setup, scope, deadline);
  }

  private batcherOf(scope: string, period: string | undefined): Batcher {
    if (!scope && period === undefined) return this.batcher;
    const key = this.keyOf(scope, period);
    return this.scopes.get(key, () => this.setup.batcher(new CounterSupplier(this.setup, scope, period)));
  }

  private async find(
    call: Call,
    deadline: Deadline,
  ): Promise<{ counter: Counter; moment: Moment | undefined }> {
    this.checkScope(call);
    const { scope = '' } = call;
    const moment = this.momentOf(call) ?? (await this.presentOf(scope, deadline));
    return { counter: new Counter(this.setup, scope, moment?.period ?? ''), moment };
  }
}
