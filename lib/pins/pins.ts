import type { Clock } from '../plumbing/clock.js';
import { Gatherer } from '../plumbing/gather.js';
import type { IdGenError } from '../errors.js';
import type { LedgerClient } from '../ledger/client.js';
import { defaultRow, prefixOf } from '../ledger/counter-row.js';
import type { NamedReservation } from '../ledger/ledger.js';
import type { Fields } from '../redis/servers.js';
import { LedgerPins } from './in-ledger.js';
import { RedisPins } from './in-redis.js';
import { OlderPins } from './migrations/pins.js';
import {
  type Claim,
  clash,
  clashError,
  countsPlainly,
  isSamePin,
  mergePins,
  type Pin,
  type Reading,
  seriesError,
  type Setting,
  UNDECLARED,
} from './pin.js';

/**
 * Remembers every pattern, prefix and offset with which each tag has issued IDs, and refuses one that clashes.
 * They are kept in the ledger, or in Redis if the app has no database.
 */
export class Pins {
  /** How often state may have been lost. A scope's pins that were read before that are read again. */
  losses = 0;
  private readonly store: LedgerPins | RedisPins;
  private readonly older: OlderPins;
  private reading: Reading | undefined = undefined;
  /** The stored pins, and older ones that have yet to be moved. */
  private all: Pin[] = [];
  /** The declarations whose setting is pinned, and not refused. */
  private bound = new Set<string>();
  /** Tags whose own pins refuse this app's setting, which may be the default's. */
  private refused = new Set<string>();
  /** Declared tags of which the ledger has no trace, so that the default has never served them. */
  private readonly unused = new Set<string>();
  private readonly binding = new Map<string, Promise<void>>();
  /** Tags that bind together share a reading. */
  private readonly readings = new Gatherer<void, void>(async (take) => (take(), await this.reload(), []));

  /** `declared` has every declared tag, and the option `default` as `UNDECLARED`, with its setting if it has one. */
  constructor(
    private readonly declared: ReadonlyMap<string, Setting | undefined>,
    fields: Fields,
    private readonly clock: Clock,
    private readonly ledger: LedgerClient | undefined,
  ) {
    this.store = ledger ? new LedgerPins(ledger) : new RedisPins(fields);
    this.older = new OlderPins(fields, ledger);
  }

  get isEmpty(): boolean {
    return this.settings().size === 0;
  }

  /** Throws what refuses this app, and writes nothing. */
  async check(): Promise<void> {
    if (this.isEmpty) return;
    const hasOffset = [...this.settings().values()].some(({ option }) => option === 'utcOffset');
    if (this.reading) await this.readings.add();
    else await this.load(hasOffset ? [...new Set([UNDECLARED, ...this.settings().keys()])] : []);
    for (const tag of this.settings().keys()) await this.throwRefusal(tag);
  }

  /**
   * Once the boot is accepted. A declared tag that clashes with the option `default` binds now: later, nothing might
   * show that the default has not served it.
   */
  async open(): Promise<void> {
    await this.migrate();
    const ofDefault = [
      this.declared.get(UNDECLARED) ?? [],
      this.all.filter(({ tag }) => tag === UNDECLARED),
    ].flat();
    const early = [...this.settings()].filter(
      ([tag, setting]) =>
        tag !== UNDECLARED && !this.isBound(tag) && ofDefault.some((other) => clash(other, setting)),
    );
    await Promise.all(early.map(([tag]) => this.bind(tag)));
  }

  private async migrate(): Promise<void> {
    if (await this.older.moveTo(this.store, [...this.settings().keys()])) await this.reload();
  }

  /** Whether the tag may issue IDs without a `bind`. */
  isBound(tag: string): boolean {
    if (this.declared.has(tag)) return this.bound.has(tag) || !this.declared.get(tag);
    return !this.declared.get(UNDECLARED) || (this.bound.has(UNDECLARED) && !this.refused.has(tag));
  }

  /** Pins the tag's setting for good, or refuses it. To be called just before its first ID is issued. */
  async bind(tag: string): Promise<void> {
    const owner = this.ownerOf(tag);
    // A tag that is refused must not pin the default's setting. The refusal may be out of date, after an unpin.
    if (this.refusalOf(tag)) await this.readings.add();
    await this.throwRefusal(tag);
    const binding = this.binding.get(owner) ?? this.pin(owner).finally(() => this.binding.delete(owner));
    this.binding.set(owner, binding);
    await binding;
    await this.throwRefusal(tag);
  }

  /**
   * With it, a transaction can do what `bind` does. For a tag that is bound it writes nothing, and only shows whether the
   * tag has had another pattern since the last reading.
   */
  claim(tag: string): Claim | undefined {
    const pin = this.newPin(this.ownerOf(tag));
    const claim = pin && this.reading?.claim?.(pin);
    return claim && this.isBound(tag) ? { ...claim, rows: [] } : claim;
  }

  /** Whether the ledger notes that calls of the tag give a `series`. An app that brings a new pattern needs to know. */
  hasSeries(tag: string): boolean {
    return this.reading?.withSeries?.has(tag) ?? false;
  }

  /** The row that holds that note. */
  seriesRow(tag: string): NamedReservation | undefined {
    return this.store instanceof LedgerPins ? this.store.seriesRow(tag) : undefined;
  }

  /** Writes that note, before a scope's pattern is pinned. Then it reads the tag's patterns, so none is missed. */
  async bindSeries(tag: string): Promise<void> {
    if (!this.isBound(tag)) await this.bind(tag);
    const row = this.seriesRow(tag);
    if (!row || this.hasSeries(tag)) return;
    await this.ledger?.raise(row.name, row.floor);
    await this.refresh();
  }

  /**
   * Whether a call with no `series` must pin the tag's pattern for its scope too. Every series has been compared with
   * the tag's first pattern, but a later one may clash with a scope's own.
   */
  isPinnedByScope(tag: string): boolean {
    if (!this.hasSeries(tag)) return false;
    const [first, setting] = [this.all.find((pin) => pin.tag === tag), this.settingOf(tag)];
    return !first || !setting || !isSamePin({ ...setting, tag }, first);
  }

  /** The settings with which any scope of the tag may have issued numbers, as of the last reading. The default's come last. */
  patternsOf(tag: string): Pin[] {
    return [tag, UNDECLARED].flatMap((owner) => this.all.filter((pin) => pin.tag === owner));
  }

  /** Those that a scope's new setting must not clash with. The tag's own setting has passed already. */
  rivalsOf(tag: string, setting: Setting): Setting[] {
    const own = this.settingOf(tag);
    return own === setting ? [] : [own ?? [], this.patternsOf(tag)].flat();
  }

  /**
   * Notes that the default is about to count for the tag. Its counter would not show that until a number is committed,
   * and this app does not read the tag's pins again by then.
   */
  async noteDefaultOn(tag: string): Promise<void> {
    await this.ledger?.raise(defaultRow(this.ledger.namespace, tag), 1n);
  }

  refresh(): Promise<void> {
    return this.readings.add();
  }

  /** After a loss of state. Redis gets back what this app knows. What the ledger has lost is bound again when it is used. */
  async recheck(): Promise<void> {
    if (this.isEmpty) return;
    const own = this.all.filter(({ tag }) => this.bound.has(tag));
    if (this.store instanceof RedisPins && own.length > 0) await this.store.restore(own);
    await this.reload();
    this.losses++;
  }

  /** The pins of these tags. It writes nothing. */
  async of(tags: readonly string[]): Promise<Pin[]> {
    await this.load(tags);
    return this.all.filter(({ tag }) => tags.includes(tag));
  }

  async drop(tags: readonly string[]): Promise<void> {
    await this.migrate();
    await this.store.drop(tags);
    await this.older.drop(tags);
    await this.older.dropOffsets(tags);
  }

  private settings(): Map<string, Setting> {
    return new Map([...this.declared].flatMap(([tag, setting]) => (setting ? [[tag, setting]] : [])));
  }

  /** The declaration that serves the tag. */
  ownerOf(tag: string): string {
    return this.declared.has(tag) ? tag : UNDECLARED;
  }

  /** That of the declaration that serves the tag. */
  settingOf(tag: string): Setting | undefined {
    return this.declared.get(this.ownerOf(tag));
  }

  private async pin(owner: string): Promise<void> {
    while (!this.bound.has(owner)) {
      await this.readings.add();
      await this.throwRefusal(owner);
      const pin = this.newPin(owner);
      if (!pin || this.bound.has(owner)) return;
      // Another reading may have come in since the refusal was ruled out.
      if (!this.refusalOf(owner)) await this.reading?.add(pin);
    }
  }

  /** The new pin's time is later than that of all others, whatever the clock says. */
  private newPin(owner: string): Pin | undefined {
    const setting = this.declared.get(owner);
    const sinceMs = Math.max(this.clock.wallMs(), (this.all.at(-1)?.sinceMs ?? 0) + 1);
    return setting && { ...setting, tag: owner, sinceMs };
  }

  /** `offsetTags` are those that may have an offset in format 1. */
  private async load(offsetTags: readonly string[]): Promise<void> {
    const { store, ledger } = this;
    const rows = (await ledger?.recallAll()) ?? [];
    const reading = store instanceof LedgerPins ? store.parse(rows) : await store.read();
    await this.older.find(rows, offsetTags, this.settings(), reading.pins);
    this.learn(reading);
  }

  private async reload(): Promise<void> {
    this.learn(await this.store.read());
  }

  private learn(reading: Reading): void {
    this.reading = reading;
    const all = (this.all = mergePins(reading.pins, this.older.unmoved));
    const isBound = ([tag, setting]: [string, Setting]): boolean =>
      all.some((pin) => isSamePin({ ...setting, tag }, pin)) && !this.refusalOf(tag);
    this.bound = new Set([...this.settings()].filter(isBound).map(([tag]) => tag));
    this.refused = new Set(all.map(({ tag }) => tag).filter((tag) => this.refusalOf(tag)));
  }

  /** Asks the ledger whether the default may have served a declared tag, if that decides on its setting. */
  private async checkUse(tag: string): Promise<void> {
    const { ledger, unused } = this;
    const setting = tag === UNDECLARED ? undefined : this.declared.get(tag);
    if (!ledger || !setting || setting.option === 'utcOffset' || this.bound.has(tag)) return;
    if (!unused.has(tag) && !this.refusalOf(tag)) return;
    const [rows, note] = await Promise.all([
      ledger.list(prefixOf(ledger.namespace, tag), { limit: 1 }),
      ledger.read(defaultRow(ledger.namespace, tag)),
    ]);
    if (rows.length === 0 && note === 0n) return void unused.add(tag);
    // The rows may be those of an app with the same setting, which has pinned it since the last reading.
    await this.readings.add();
    unused.delete(tag);
  }

  private async throwRefusal(tag: string): Promise<void> {
    await this.checkUse(tag);
    const refusal = this.refusalOf(tag);
    if (refusal) throw refusal;
  }

  /** As of the last reading. */
  refusalOf(tag: string): IdGenError | undefined {
    const setting = this.settingOf(tag);
    if (!setting) return undefined;
    const own = this.all.filter((pin) => pin.tag === tag);
    const sinceMs = own.find((pin) => isSamePin({ ...setting, tag }, pin))?.sinceMs ?? Infinity;
    const older = [...own, ...(sinceMs === Infinity ? this.ofDefaultOn(tag, own) : [])].find(
      (pin) => pin.sinceMs < sinceMs && clash(pin, setting),
    );
    if (older) return clashError(tag, setting, older);
    // Only a `serial` compares its pattern with those of each scope.
    const isUnchecked = own.length > 0 && countsPlainly(setting) && this.isPinnedByScope(tag);
    return isUnchecked ? seriesError(tag, setting) : undefined;
  }

  /**
   * The settings with which the default may have served a declared tag, before or between its own. One that clashes with
   * a pin of the tag has not: whichever came second would have been refused.
   */
  private ofDefaultOn(tag: string, own: readonly Pin[]): Pin[] {
    if (tag === UNDECLARED || !this.declared.has(tag) || this.unused.has(tag)) return [];
    return this.all.filter((pin) => pin.tag === UNDECLARED && !own.some((other) => clash(other, pin)));
  }
}
