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
    return !this.cache || (this.pins.isBound(this.tag) && !this.needsClock(call) && !this.unpinned(call));
  }

  async prepare(call: Call): Promise<void> {
    await this.syncClock(call);
    // A date that is refused must bind nothing.
    this.momentOf(call);
    // Only a reading from after the tag's own pin shows whether the scope needs one too.
    const { ledger, pins, tag } = this;
    if (!pins.isBound(tag)) await ledger.retry(ledger.retryPolicy.deadline(), () => pins.bind(tag));
    await this.pin(call);
  }

  /** The pattern that the call's scope must pin before the call gets a number, if any. */
  unpinned(call: Call): NewPattern | undefined {
    const series = this.of(call);
    if (!series || !(series.isGiven || this.pins.isPinnedByScope(this.tag))) return undefined;
    const scope = this.pinsOf(call);
    return scope.isBound(series.setting) ? undefined : { scope, setting: series.setting };
  }

  /** The same for a gapless call. If its transaction pins the tag's pattern, no reading follows, so the scope gets a pin too. */
  unpinnedInTransaction(call: Call): NewPattern | undefined {
    const { pins, tag } = this;
    if (pins.isBound(tag)) return this.unpinned(call);
    const setting = this.of(call)?.setting ?? pins.settingOf(tag);
    return setting && { scope: this.pinsOf(call), setting };
  }

  async pin(call: Call): Promise<void> {
    const pattern = this.unpinned(call);
    await pattern?.scope.bind(pattern.setting);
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
}
