import type { Batcher } from '../../batching/batcher.js';
import { LruCache } from '../../batching/lru-cache.js';
import { Semaphore } from '../../batching/semaphore.js';
import type { CounterRule } from '../../ledger/counter-row.js';
import type { Call } from '../../options/call.js';
import { Generator } from '../generator.js';
import type { Context } from '../strategy.js';
import { Counter, type CounterSetup } from './counter.js';
import type { Periods } from './periods.js';

/** A declaration remembers at least this many of its latest scopes, and at most twice as many. */
const RECENT_SCOPES = 10_000;
const COUNTERS_AT_ONCE = 1024;

export function counterSetup(context: Context, rule: CounterRule, periods?: Periods): CounterSetup {
  const semaphore = context.shared(Semaphore, () => new Semaphore(COUNTERS_AT_ONCE));
  return { store: context.store, ledger: context.ledger, rule, periods, semaphore };
}

/** The generator of `counter` and `serial`. Each scope has a batcher of its own, which stays while it is in use. */
export class CountingGenerator extends Generator {
  private readonly scopes: LruCache<Batcher>;

  constructor(
    context: Context,
    private readonly setup: CounterSetup,
  ) {
    super(context, context.batcher(new Counter(setup, context.tag, '')));
    this.scopes = context.shared(setup.rule, () => new LruCache<Batcher>(RECENT_SCOPES));
  }

  protected override batcherFor({ scope }: Call): Batcher {
    if (scope === undefined) return this.batcher;
    const { tag, batcher } = this.context;
    return this.scopes.get(`${tag.length} ${tag}${scope}`, () =>
      batcher(new Counter(this.setup, tag, scope)),
    );
  }
}
