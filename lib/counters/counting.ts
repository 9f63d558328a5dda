import { Limiter } from '../batching/limiter.js';
import type { PendingCalls } from '../batching/waiters.js';
import { quote } from '../errors.js';
import type { Generator, Tag } from '../generators/generator.js';
import type { LedgerClient } from '../ledger/client.js';
import type { CounterKind, CounterRule } from '../ledger/counter-row.js';
import type { HighWaterMarks } from '../ledger/marks.js';
import type { Safeguards } from '../pins/safeguards.js';
import type { Clock } from '../plumbing/clock.js';
import { getOrAdd, LruCache } from '../plumbing/lru-cache.js';
import type { RetryPolicy } from '../plumbing/retry.js';
import type { SharedTime } from '../plumbing/shared-clock.js';
import type { Counter, CounterSetup } from './counter.js';
import { GaplessDraws } from './gapless-draws.js';
import { GaplessGenerator } from './gapless-generator.js';
import { CountingGenerator } from './generator.js';
import type { OpaqueScopes } from './opaque-scopes.js';
import { SegmentGenerator } from './segment.js';
import type { SeriesCache } from './series.js';
import { TagCounters } from './tag-counters.js';

/** How many counters may be at work at once. The others queue, and have not read their marks yet. */
const AT_ONCE = 2048;
/** A declaration remembers at least this many of its latest counters, and at most twice as many. */
const RECENT_COUNTERS = 10_000;

export interface CountSettings extends CounterRule {
  readonly gapless: boolean;
  readonly requireScope: boolean;
  readonly chronological?: boolean;
}

/** Where an app's counters live. */
export interface CounterStores {
  /** The app's database, or else the ledger in Redis for this kind of counter. */
  ledgerOf(kind: CounterKind): LedgerClient;
  readonly marks: HighWaterMarks;
  /** Whether a `counter` or `serial` fails while no Redis is up, for want of its high-water mark. */
  readonly needsRedis: boolean;
  /** What a `serial` takes its date from. */
  readonly time: SharedTime;
}

/** Makes an app's generators of `counter`, `serial` and `segment`, and holds what they share. */
export class Counting {
  /** Whether a declared tag shows a date. */
  needsTime = false;
  /** By declaration. */
  private readonly counters = new Map<CounterRule, LruCache<Counter>>();
  private readonly patterns = new Map<string, { tag: Tag; settings: object }>();
  private readonly limiters: CounterSetup['limiters'];
  private draws: GaplessDraws | undefined = undefined;

  constructor(
    private readonly stores: CounterStores,
    private readonly safeguards: Safeguards,
    private readonly opaqueScopes: OpaqueScopes,
    private readonly clock: Clock,
    private readonly pending: PendingCalls,
    retryPolicy: RetryPolicy,
  ) {
    this.limiters = { new: new Limiter(AT_ONCE, retryPolicy), used: new Limiter(AT_ONCE, retryPolicy) };
  }

  /** For `counter`, and for `serial`, which gives its `series`. */
  counter(tag: Tag, settings: CountSettings, series?: SeriesCache): Generator {
    const counters = this.countersOf(tag, settings, settings.gapless ? 'gapless' : 'counter', series);
    if (series) this.warnOfTwin(tag, settings, series.own.pattern.space);
    this.needsTime ||= series?.own.periods !== undefined;
    if (!settings.gapless) return new CountingGenerator(tag, counters);
    this.draws ??= new GaplessDraws(counters.setup.ledger, this.safeguards.pins);
    return new GaplessGenerator(tag, counters, this.draws, settings.chronological ?? false);
  }

  segment(tag: Tag, rule: CounterRule): Generator {
    return new SegmentGenerator(tag, this.countersOf(tag, rule, 'segment'));
  }

  private warnOfTwin(tag: Tag, settings: object, space: string): void {
    const first = getOrAdd(this.patterns, space, () => ({ tag, settings }));
    // One declaration, the default's, serves many tags on purpose.
    if (first.settings === settings) return;
    this.pending.monitor.log.warn(
      `The tags ${quote(first.tag.name)} and ${quote(tag.name)} have the same pattern and count apart, so both will ` +
        'print the same numbers. Use one tag for one series, or give each pattern its own text.',
    );
  }

  private countersOf(
    { name }: Tag,
    rule: CounterRule & { requireScope?: boolean },
    way: 'counter' | 'gapless' | 'segment',
    series?: SeriesCache,
  ): TagCounters {
    const periods = series?.own.periods;
    const { stores, safeguards, clock, limiters, pending } = this;
    const kind = { step: rule.step, unit: periods?.unit ?? '', periodMs: periods?.longestMs ?? 0 };
    const ledger = stores.ledgerOf(kind);
    const setup: CounterSetup = {
      tag: name,
      rule,
      kind,
      ledger,
      // A ledger in Redis is its own mark, and a gapless number can roll back.
      marks: ledger.store === 'redis' || way === 'gapless' ? undefined : stores.marks,
      needsRedis: way === 'counter' && stores.needsRedis,
      scopeRule: { isRequired: rule.requireScope ?? false, opaque: this.opaqueScopes },
      safeguards,
      home: safeguards.homes.of(name),
      limiters,
      clock,
      pending,
      erase: (names) => stores.marks.erase(names, kind),
    };
    const recent = getOrAdd(this.counters, rule, () => new LruCache<Counter>(RECENT_COUNTERS));
    return new TagCounters(setup, recent, stores.time, series);
  }
}
