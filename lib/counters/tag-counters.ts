import type { CounterRule } from '../ledger/counter-row.js';
import type { Call } from '../options/call.js';
import { NOT_ASCII } from '../pins/migrations/counters.js';
import { type NewPattern, ScopePins } from '../pins/scope-pins.js';
import { LruCache } from '../plumbing/lru-cache.js';
import type { SharedTime } from '../plumbing/shared-clock.js';
import { Counter, type CounterSetup } from './counter.js';
import type { Moment } from './periods.js';
import type { Series, SeriesCache } from './series.js';

/** A tag keeps the patterns of at least this many of its latest scopes, and of at most twice as many. */
const RECENT_SCOPES = 10_000;

/** Where a call counts. */
export interface DatedCounter {
  readonly counter: Counter;
  /** Left out where the date does not matter. */
  readonly moment: Moment | undefined;
}

const composed = (scope: string): string => (NOT_ASCII.test(scope) ? scope.normalize() : scope);

/** Finds the counter of a tag that a call means. */
export class TagCounters {
  /** Keeps apart the tags of the option `default`, which share one cache. */
  private readonly keyPrefix: string;
  private scopes: LruCache<ScopePins> | undefined = undefined;

  /** `series` is given for a `serial`. */
  constructor(
    readonly setup: CounterSetup,
    private readonly recent: LruCache<Counter>,
    private readonly time: SharedTime,
    private readonly series?: SeriesCache,
  ) {
    const { safeguards, tag } = setup;
    this.keyPrefix = safeguards.isDeclared(tag) ? '' : `${tag.length} ${tag}`;
  }

  seriesOf(call: Call): Series | undefined {
    return this.series?.seriesOf(call);
  }

  /** Whether a call must wait for `syncClock` before its date is known. */
  needsClock(call: Call): boolean {
    return this.seriesOf(call)?.periods !== undefined && !this.time.isSynced();
  }

  async syncClock(call: Call): Promise<void> {
    if (this.needsClock(call)) await this.time.sync();
  }

  counterFor(call: Call, later?: Moment): DatedCounter {
    const series = this.seriesOf(call);
    const moment = later ?? series?.periods?.of(call, this.time.nowMs());
    return { counter: this.counterOf(call.scope ?? '', moment?.period ?? '', series), moment };
  }

  /** A scope has no spaces at its start, and all its spellings are one counter. */
  counterOf(scope: string, period: string, series?: Series): Counter {
    const { setup } = this;
    const name = this.keyPrefix + composed(scope);
    const rule: CounterRule = series?.rule ?? setup.rule;
    const key =
      rule.start !== setup.rule.start || rule.first
        ? ` ${period}+${rule.first ?? rule.start} ${name}`
        : period
          ? ` ${period} ${name}`
          : name;
    return this.recent.get(key, () => new Counter(setup, scope, period, rule, series?.periods?.longestMs));
  }

  /** The pattern that the call's scope must pin before the call gets a number, if any. */
  unpinned(call: Call): NewPattern | undefined {
    const [series, { safeguards, tag }] = [this.seriesOf(call), this.setup];
    if (!series || !(series.isGiven || safeguards.pins.isPinnedByScope(tag))) return undefined;
    const scope = this.pinsOf(call);
    return scope.isBound(series.setting) ? undefined : { scope, setting: series.setting };
  }

  pinsOf({ scope = '' }: Call): ScopePins {
    const { ledger, safeguards, tag } = this.setup;
    const name = composed(scope);
    return (this.scopes ??= new LruCache(RECENT_SCOPES)).get(
      name,
      () => new ScopePins(ledger, safeguards.pins, tag, name),
    );
  }

  /** Drops what this process remembers of these scopes. */
  evict(scopes: readonly string[]): void {
    this.recent.deleteIf(({ name }) => name.tag === this.setup.tag && scopes.includes(name.scope));
    this.scopes?.deleteIf((_, name) => scopes.includes(name));
  }
}
