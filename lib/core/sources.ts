import { IdGenError } from '../errors.js';
import { Batcher, type Supplier } from '../batching/batcher.js';
import { Counter } from '../strategies/counting/counter.js';
import { Semaphore } from '../batching/semaphore.js';
import type { Monitor, Strategy } from '../batching/monitor.js';
import { Ordered } from '../strategies/ordered.js';
import type { PendingCalls } from '../batching/pending.js';
import { LruCache } from '../batching/lru-cache.js';
import type { LedgerClient } from '../ledger/client.js';
import type { Retrier } from '../batching/retrier.js';
import { Segment } from '../strategies/counting/ranges.js';
import { Periods } from '../strategies/counting/periods.js';
import { Snowflake } from '../strategies/snowflake/supplier.js';
import type { Store } from '../store/store.js';
import { Uuids } from '../strategies/uuid.js';
import type { Layout } from '../id/layout.js';
import { parsePattern } from '../id/pattern.js';
import type { Codec } from './codec.js';
import type { Source } from './generator.js';

/** A generator remembers at least this many of its latest tags and scopes, and at most twice as many. */
const RECENT_KEYS = 10_000;
const COUNTERS_AT_ONCE = 1024;

export interface Parts {
  store: Store;
  layout: Layout;
  reserver: LedgerClient | undefined;
  retrier: Retrier;
  pending: PendingCalls;
  monitor: Monitor;
  roundRobin: boolean;
}

/** Builds what stands behind each declaration. Tags whose IDs share one space share one batcher. */
export class Sources {
  readonly snowflakes: Snowflake[] = [];
  /** What must be in memory before the first `nextSync`. */
  readonly stocks: { open(): Promise<void> }[] = [];
  private readonly semaphore = new Semaphore(COUNTERS_AT_ONCE);
  private readonly shared = new Map<string, Batcher>();

  constructor(private readonly parts: Parts) {}

  /** `ownTag` is the tag that the declaration is for, or the default's. */
  build({ settings, scheme }: Codec, ownTag: string): Source {
    const { store, layout, reserver, retrier, monitor, roundRobin } = this.parts;
    const { strategy } = settings;
    const counting = { store, reserver, semaphore: this.semaphore };
    switch (settings.strategy) {
      case 'ordered':
      case 'timestamp':
        return this.sharing(
          strategy,
          `${scheme!.stream}:${scheme!.startMs}`,
          () => new Ordered(store, scheme!, !roundRobin, monitor),
        );
      case 'snowflake':
        return this.sharing(strategy, `snowflake:${settings.maxBorrowMs}`, () => {
          const snowflake = new Snowflake(store, layout, settings.maxBorrowMs, retrier, monitor);
          this.snowflakes.push(snowflake);
          this.stocks.push(snowflake);
          return snowflake;
        });
      case 'counter':
        return this.keyed(
          strategy,
          ownTag,
          (tag, scope) => new Counter({ ...counting, rule: settings }, tag, scope),
        );
      case 'segment':
        return this.keyed(strategy, ownTag, (tag) => {
          const segment = new Segment({ ...counting, rule: settings }, tag, retrier);
          if (tag === ownTag) this.stocks.push(segment);
          return segment;
        });
      case 'serial': {
        const pattern = parsePattern(settings.pattern);
        const setup = {
          ...counting,
          rule: settings,
          periods: pattern.unit && new Periods(pattern.unit, settings.timeZone),
        };
        return {
          ...this.keyed(strategy, ownTag, (tag, scope) => new Counter(setup, tag, scope)),
          textFormatter(scope) {
            if (scope || !pattern.showsScope) return pattern.formatter(scope);
            throw new IdGenError(
              'INVALID_ARGUMENT',
              "This tag's pattern shows {scope}. Call next(tag, { scope }).",
            );
          },
        };
      }
      case 'uuid': {
        const uuids = new Uuids(store.clock, settings.version, settings.prefix);
        const batcher = this.batcher(strategy, uuids);
        return { batcherFor: () => batcher, textFormatter: () => uuids };
      }
    }
  }

  private batcher(strategy: Strategy, supplier: Supplier): Batcher {
    const { pending, monitor } = this.parts;
    return new Batcher(supplier, pending, monitor, monitor.issued[strategy]);
  }

  private sharing(strategy: Strategy, space: string, create: () => Supplier): Source {
    const batcher = this.shared.get(space) ?? this.batcher(strategy, create());
    this.shared.set(space, batcher);
    return { batcherFor: () => batcher };
  }

  /** The batcher of the declaration's own tag stays for good. Those of scopes and other tags stay while in use. */
  private keyed(
    strategy: Strategy,
    ownTag: string,
    create: (tag: string, scope: string) => Supplier,
  ): Source {
    const own = this.batcher(strategy, create(ownTag, ''));
    const recent = new LruCache<Batcher>(RECENT_KEYS);
    return {
      batcherFor: (tag, scope) =>
        tag === ownTag && !scope
          ? own
          : recent.get(`${tag.length} ${tag}${scope}`, () => this.batcher(strategy, create(tag, scope))),
    };
  }
}
