import { Limiter } from '../batching/limiter.js';
import type { PendingCalls } from '../batching/waiters.js';
import { quote } from '../errors.js';
import type { Generator, Tag } from '../generators/generator.js';
import type { LedgerClient } from '../ledger/client.js';
import type { CounterKind, CounterRule } from '../ledger/counter-row.js';
import { type HighWaterMarks, type MarkRule, TagMarks } from '../ledger/marks.js';
import { OlderCounters } from '../pins/migrations/counters.js';
import type { Safeguards } from '../pins/safeguards.js';
import type { Clock } from '../plumbing/clock.js';
import { getOrAdd, LruCache } from '../plumbing/lru-cache.js';
import type { RetryPolicy } from '../plumbing/retry.js';
import type { SharedTime } from '../plumbing/shared-clock.js';
import type { Counter } from './counter.js';
import { GaplessDraws } from './gapless-draws.js';
import { GaplessGenerator } from './gapless-generator.js';
import { LatestPeriodGenerator, QueuedGenerator } from './queued-generator.js';
import { type OpaqueScopes, ScopeRule } from './scopes.js';
import { SegmentGenerator } from './segment.js';
import type { SeriesCache } from './series.js';
import { CounterSupplier, type Limiters } from './supplier.js';
import { TagCounters } from './tag-counters.js';
import { TagSeries } from './tag-series.js';

/** How many counters may be at work at once. The others queue, and have not read their marks yet. */
const AT_ONCE = 2048;
/** A declaration remembers at least this many of its latest counters, and at most twice as many. */
const RECENT_COUNTERS = 10_000;

export interface CountSettings extends CounterRule {
  readonly gapless: boolean;
  readonly requireScope: boolean;
  readonly chronological?: boolean;
}

/** Makes an app's generators of `counter`, `serial` and `segment`, and holds what they share. */
export class Counting {
  /** Whether a declared tag shows a date. */
  needsTime = false;
  /** By declaration. */
  private readonly counters = new Map<CounterRule, LruCache<Counter>>();
  private readonly patterns = new Map<string, { tag: Tag; settings: object }>();
  private readonly limiters: Limiters;
  private draws: GaplessDraws | undefined = undefined;

  /**
   * `ledgerOf` gives the app's database, or else the ledger in Redis. With `needsRedis`, a `counter` or `serial` fails
   * while no Redis is up, for want of its high-water mark. A `serial` takes its date from `time`.
   */
  constructor(
    private readonly ledgerOf: (kind: CounterKind) => LedgerClient,
    private readonly marks: HighWaterMarks,
    private readonly needsRedis: boolean,
    private readonly time: SharedTime,
    private readonly safeguards: Safeguards,
    private readonly opaqueScopes: OpaqueScopes,
    private readonly clock: Clock,
    private readonly pending: PendingCalls,
    retryPolicy: RetryPolicy,
  ) {
    this.limiters = { new: new Limiter(AT_ONCE, retryPolicy), used: new Limiter(AT_ONCE, retryPolicy) };
  }

  /** For `counter`, and for `serial`, which gives its series. */
  counter(tag: Tag, settings: CountSettings, cache?: SeriesCache): Generator {
    const { clock, safeguards } = this;
    if (cache) this.warnOfTwin(tag, settings, cache.own.pattern.space);
    this.needsTime ||= cache?.own.periods !== undefined;
    // A gapless number can roll back, so it raises no mark.
    const markRule = settings.gapless ? 'none' : this.needsRedis ? 'required' : 'optional';
    const counters = this.countersOf(tag, settings, markRule, cache);
    const series = new TagSeries(tag.name, cache, this.time, safeguards.pins, counters.ledger);
    const scopeRule = new ScopeRule(tag, settings.requireScope, this.opaqueScopes);
    if (settings.gapless) {
      const draws = (this.draws ??= new GaplessDraws(counters.ledger, safeguards.pins));
      return new GaplessGenerator(tag, clock, counters, series, scopeRule, draws, settings.chronological);
    }
    const Queued = cache && counters.ledger.store === 'redis' ? LatestPeriodGenerator : QueuedGenerator;
    return new Queued(tag, clock, counters, series, scopeRule, (counter) =>
      this.supplierOf(counter, counters),
    );
  }

  segment(tag: Tag, rule: CounterRule): Generator {
    const counters = this.countersOf(tag, rule, 'optional');
    return new SegmentGenerator(
      tag,
      this.clock,
      counters,
      this.supplierOf(counters.create('', ''), counters),
    );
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

  private countersOf(tag: Tag, rule: CounterRule, markRule: MarkRule, cache?: SeriesCache): TagCounters {
    const { homes, olderApps } = this.safeguards;
    const periods = cache?.own.periods;
    const kind = { step: rule.step, unit: periods?.unit ?? '', periodMs: periods?.longestMs ?? 0 };
    const [ledger, home] = [this.ledgerOf(kind), homes.of(tag.name)];
    // A ledger in Redis is its own mark.
    const marks = new TagMarks(this.marks, kind, ledger.store === 'redis' ? 'none' : markRule);
    const older = new OlderCounters(
      this.marks.servers,
      ledger,
      olderApps,
      home,
      kind,
      markRule === 'required',
    );
    const recent = getOrAdd(this.counters, rule, () => new LruCache<Counter>(RECENT_COUNTERS));
    return new TagCounters(home, rule, ledger, marks, older, recent, this.pending);
  }

  private supplierOf(counter: Counter, { ledger, whyLate }: TagCounters): CounterSupplier {
    return new CounterSupplier(counter, ledger, this.safeguards.pins, this.limiters, this.clock, whyLate);
  }
}
