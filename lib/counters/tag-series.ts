import { IdGenError, quote } from '../errors.js';
import type { Formatter } from '../id/run.js';
import type { LedgerClient } from '../ledger/client.js';
import type { Call } from '../options/call.js';
import type { Pins } from '../pins/pins.js';
import { type NewPattern, ScopePins } from '../pins/scope-pins.js';
import { LruCache } from '../plumbing/lru-cache.js';
import type { SharedTime } from '../plumbing/shared-clock.js';
import type { Moment } from './periods.js';
import { composed } from './scopes.js';
import type { Series, SeriesCache } from './series.js';

/** A tag keeps the patterns of at least this many of its latest scopes, and of at most twice as many. */
const RECENT_SCOPES = 10_000;

/** What a `serial` needs before it counts: the call's series, its date, and its pattern pinned. Other tags need none. */
export class TagSeries {
  private scopes: LruCache<ScopePins> | undefined = undefined;

  /** `cache` is given for a `serial`. */
  constructor(
    private readonly tag: string,
    private readonly cache: SeriesCache | undefined,
    private readonly time: SharedTime,
    private readonly pins: Pins,
    private readonly ledger: LedgerClient,
  ) {}

  of(call: Call): Series | undefined {
    return this.cache?.seriesOf(call);
  }

  /** Gives `undefined` where the date does not matter. */
  momentOf(call: Call): Moment | undefined {
    return this.of(call)?.periods?.of(call, this.time.nowMs());
  }

  /** Whether a call must wait for `syncClock` before its date is known. */
  needsClock(call: Call): boolean {
    return this.of(call)?.periods !== undefined && !this.time.isSynced();
  }

  async syncClock(call: Call): Promise<void> {
    if (this.needsClock(call)) await this.time.sync();
  }

  /** Whether `prepare` has nothing to do for the call. */
  isReady(call: Call): boolean {
    return !this.cache || !(this.needsClock(call) || this.unpinned(call) || this.followsOtherPattern());
  }

  async prepare(call: Call): Promise<void> {
    await this.syncClock(call);
    // A date that is refused must bind nothing.
    this.momentOf(call);
    if (this.followsOtherPattern()) await this.pins.bind(this.tag);
    await this.pin(call);
  }

  /** The pattern that the call's scope must pin before the call gets a number, if any. */
  unpinned(call: Call): NewPattern | undefined {
    const series = this.of(call);
    if (!series || !(series.isGiven || this.pins.isPinnedByScope(this.tag))) return undefined;
    const scope = this.pinsOf(call);
    return scope.isBound(series.setting) ? undefined : { scope, setting: series.setting };
  }

  async pin(call: Call): Promise<void> {
    const pattern = this.unpinned(call);
    await pattern?.scope.bind(pattern.setting);
  }

  /**
   * For a call that queues before the tag's own pattern is pinned. That pinning may show that another deploy has come
   * first, with a pattern and with series. Then the call's scope needs a pin too, and its number is not printed.
   */
  guard(formatter: Formatter, call: Call): Formatter {
    if (!this.cache || this.pins.isBound(this.tag)) return formatter;
    const format: Formatter['format'] = (run, index) => {
      if (!this.unpinned(call)) return formatter.format(run, index);
      throw new IdGenError(
        'NOT_READY',
        `Another app has just given ${quote(this.tag)} other patterns. Try again.`,
      );
    };
    return { format };
  }

  pinsOf({ scope = '' }: Call): ScopePins {
    const name = composed(scope);
    this.scopes ??= new LruCache(RECENT_SCOPES);
    return this.scopes.get(name, () => new ScopePins(this.ledger, this.pins, this.tag, name));
  }

  /** Drops what this process remembers of these scopes. */
  evict(scopes: readonly string[]): void {
    this.scopes?.deleteIf((_, name) => scopes.includes(name));
  }

  /** Whether the tag's pattern replaces an earlier one, and is not pinned yet. It may clash with a scope's own pattern. */
  private followsOtherPattern(): boolean {
    const { pins, tag } = this;
    return !pins.isBound(tag) && pins.patternsOf(tag).some((pin) => pin.tag === tag);
  }
}
