import type { CounterEntry, CountersPage } from '../generators/controls.js';
import { IdGenError } from '../errors.js';
import {
  byteOrder,
  type CounterName,
  type CounterRule,
  prefixOf,
  readCounterRow,
} from '../ledger/counter-row.js';
import type { Call, Page } from '../options/call.js';
import { invalid } from '../options/values.js';
import { NOT_ASCII, otherSpellings } from '../pins/migrations/counters.js';
import type { Setting } from '../pins/pin.js';
import { ScopePins } from '../pins/scope-pins.js';
import type { Deadline } from '../plumbing/deadline.js';
import { LruCache } from '../plumbing/lru-cache.js';
import type { SharedTime } from '../plumbing/shared-clock.js';
import { Counter, type CounterSetup } from './counter.js';
import type { Moment } from './periods.js';
import type { Series, SeriesCache } from './series.js';

/** A tag keeps the patterns of at least this many of its latest scopes, and of at most twice as many. */
const RECENT_SCOPES = 10_000;

/** Where a call counts. */
export interface Place {
  readonly counter: Counter;
  /** Left out where the date does not matter. */
  readonly moment: Moment | undefined;
}

const composed = (scope: string): string => (NOT_ASCII.test(scope) ? scope.normalize() : scope);

/** The counters of one tag: finds the one that a call means, lists them, and erases those of a scope. */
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

  placeOf(call: Call, later?: Moment): Place {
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
  unpinned(call: Call): { scope: ScopePins; setting: Setting } | undefined {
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

  async list(page: Page, call: Call, deadline: Deadline): Promise<CountersPage> {
    const [{ ledger, tag }, { scope }] = [this.setup, call];
    this.needDatabase('counters');
    const rows =
      scope === undefined
        ? await ledger.list(prefixOf(ledger.namespace, tag), page, deadline)
        : (await this.rowsOf(scope))
            .filter(({ name }) => byteOrder(name, page.after ?? '') > 0)
            .slice(0, page.limit);
    const rule = this.seriesOf(call)?.rule;
    const entries = rows.map(async ({ name }): Promise<CounterEntry> => {
      const { scope, period } = readCounterRow(name);
      return {
        scope,
        period,
        next: String(await new Counter(this.setup, scope, period, rule).peek(deadline)),
      };
    });
    return {
      counters: await Promise.all(entries),
      ...(rows.length === page.limit && { after: rows.at(-1)?.name }),
    };
  }

  /** By period, the highest number that the scope's ledger has reached. */
  async highsOf(scope: string): Promise<Map<string, bigint>> {
    this.needDatabase('audit');
    const rows = (await this.rowsOf(scope)).sort((a, b) => Number(a.high - b.high));
    return new Map(rows.map(({ name, high }) => [readCounterRow(name).period, high]));
  }

  /** By period, the first numbers that the scope's series have chosen. */
  async firstsOf(scope: string): Promise<Map<string, bigint>> {
    const { ledger, tag } = this.setup;
    const rows = await ledger.listAll(prefixOf(ledger.namespace, [tag, composed(scope)], 'first'));
    return new Map(rows.map(({ name, high }) => [JSON.parse(name).at(-1), high]));
  }

  /** Redis comes first: only the ledger's rows show which periods it has, so a call that fails can be made again. */
  async forget(scope: string, deadline: Deadline): Promise<void> {
    const { ledger, safeguards, tag, kind } = this.setup;
    const { namespace } = ledger;
    if (ledger.store === 'ledger' && !ledger.ledger.delete)
      throw invalid('ledger', 'has no method delete, which forget needs');
    const spellings = [composed(scope), ...otherSpellings(scope)];
    const rows = ledger.store === 'ledger' ? await this.rowsOf(scope) : [];
    const names: CounterName[] = [
      ...spellings.map((scope) => ({ tag, scope, period: '' })),
      ...rows.map(({ name }) => readCounterRow(name)),
    ];
    this.recent.deleteIf(({ name }) => name.tag === tag && spellings.includes(name.scope));
    this.scopes?.deleteIf((_, name) => name === composed(scope));
    await safeguards.older.erase(names, kind);
    const prefixes = [
      ...spellings.map((scope) => prefixOf(namespace, tag, scope)),
      prefixOf(namespace, [tag, composed(scope)]),
    ];
    for (const prefix of prefixes) await ledger.call(deadline, async () => ledger.ledger.delete?.(prefix));
  }

  /** In byte order. */
  private async rowsOf(scope: string): Promise<{ name: string; high: bigint }[]> {
    const { ledger, tag } = this.setup;
    const prefixes = [composed(scope), ...otherSpellings(scope)].map((scope) =>
      prefixOf(ledger.namespace, tag, scope),
    );
    prefixes.sort(byteOrder);
    return (await Promise.all(prefixes.map((prefix) => ledger.listAll(prefix)))).flat();
  }

  private needDatabase(method: string): void {
    if (this.setup.ledger.store === 'ledger') return;
    const message = `${method} needs a ledger that can list its rows, such as sqlLedger. ledger: 'redis' cannot.`;
    throw new IdGenError('INVALID_OPTIONS', message, { option: 'ledger' });
  }
}
