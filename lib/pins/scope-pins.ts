import { IdGenError, quote } from '../errors.js';
import type { LedgerClient } from '../ledger/client.js';
import type { LedgerRow } from '../ledger/ledger.js';
import { LedgerPins } from './in-ledger.js';
import { type Claim, clash, isSamePin, type Pin, type Setting } from './pin.js';
import type { Pins } from './pins.js';

/** A scope's patterns are compared with each new one, so their number is bounded. */
const MAX_SCOPE_PATTERNS = 200;
/** So many are looked through one by one. */
const FIRST_PATTERNS = 8;

/** A pattern that a scope must pin before it gets a number. */
export interface NewPattern {
  readonly scope: ScopePins;
  readonly setting: Setting;
}

/**
 * The patterns with which one scope of a tag has issued numbers, where calls give a `series`. They are kept as a tag's
 * are. A new one is refused if it clashes with one of them, or with one of the tag's.
 */
export class ScopePins {
  /**
   * Settings whose pins are committed, each with the tag's `losses` at that time. A transaction cannot tell what is
   * committed: it sees its own writes too.
   */
  private readonly bound = new WeakMap<Setting, number>();
  private readonly store: LedgerPins;
  private binding: Promise<void> = Promise.resolve();

  constructor(
    private readonly ledger: LedgerClient,
    private readonly ofTag: Pins,
    private readonly tag: string,
    scope: string,
  ) {
    this.store = new LedgerPins(ledger, [tag, scope]);
  }

  isBound(setting: Setting): boolean {
    return this.bound.get(setting) === this.ofTag.losses;
  }

  /** The patterns with which the scope may have issued numbers: its own, and its tag's. */
  async all(): Promise<{ own: Pin[]; ofTag: Pin[] }> {
    const [{ pins }] = await Promise.all([this.store.read(), this.ofTag.refresh()]);
    return { own: pins, ofTag: this.ofTag.patternsOf(this.tag) };
  }

  /** Throws what `bind` would, and writes nothing. */
  async check(setting: Setting): Promise<void> {
    const [{ pins }] = await Promise.all([this.store.read(), this.ofTag.refresh()]);
    this.newPins([setting], pins);
  }

  /** Pins the setting for good, or refuses it. One binds at a time, so calls that come together share the work. */
  bind(setting: Setting): Promise<void> {
    const bind = async (): Promise<void> => {
      if (this.isBound(setting)) return;
      await this.ofTag.bindSeries(this.tag);
      if (await this.bindWithoutList(setting)) this.bound.set(setting, this.ofTag.losses);
      while (!this.isBound(setting)) {
        const reading = await this.store.read();
        const [pin] = this.newPins([setting], reading.pins);
        if (pin) await reading.add(pin);
        else this.bound.set(setting, this.ofTag.losses);
      }
    };
    return (this.binding = this.binding.then(bind, bind));
  }

  /**
   * The rows with which a transaction pins those of the settings that are new. It must lock the changes' rows and find
   * them empty before it writes. If one is not, it asks again with `isStale`: its snapshot may be older than that row.
   */
  async claims(transaction: unknown, settings: readonly Setting[], isStale: boolean): Promise<Claim[]> {
    const { ledger, store } = this;
    const [seen, committed] = await Promise.all([
      ledger.listAllIn(transaction, store.prefix),
      isStale || !ledger.ledger.listIn ? ledger.listAll(store.prefix) : [],
    ]);
    const rows = new Map([...seen, ...committed].map((row): [string, LedgerRow] => [row.name, row]));
    const reading = store.parse([...rows.values()]);
    if (reading.hasHole && !isStale) return this.claims(transaction, settings, true);
    const pins = this.newPins(settings, reading.pins);
    // Only the ledger's own connection shows what is committed. This call does not wait for it: a pooler may make it wait for this call.
    if (pins.length < settings.length) this.confirm(settings).catch(() => undefined);
    return pins.map((pin, at) => reading.claim(pin, at));
  }

  /**
   * Finds the setting among the scope's first patterns, or makes it the very first. Thousands of scopes can share the
   * statements that read and write single rows, but each would need its own to list them.
   */
  private async bindWithoutList(setting: Setting): Promise<boolean> {
    const [{ ledger }, { claim }] = [this, this.store.parse([])];
    for (let earlier = 0; earlier < FIRST_PATTERNS; earlier++) {
      const own = claim({ ...setting, tag: '', sinceMs: 0 }, earlier);
      let high = await ledger.read(own.change);
      if (high === 0n) {
        if (earlier > 0) break;
        this.newPins([setting], []);
        high = await this.store.write(own);
      }
      if (own.hasWon(high)) return true;
    }
    return false;
  }

  private async confirm(settings: readonly Setting[]): Promise<void> {
    const { pins } = await this.store.read();
    for (const setting of settings)
      if (pins.some((pin) => isSamePin({ ...setting, tag: '' }, pin)))
        this.bound.set(setting, this.ofTag.losses);
  }

  /** Throws if one clashes. */
  private newPins(settings: readonly Setting[], stored: readonly Pin[]): Pin[] {
    const pins = [...stored];
    for (const setting of settings) {
      const pin = { ...setting, tag: '', sinceMs: 0 };
      if (pins.some((other) => isSamePin(pin, other))) continue;
      const own = pins.find((other) => clash(other, setting));
      const older = own ?? this.ofTag.rivalsOf(this.tag, setting).find((other) => clash(other, setting));
      if (older) throw clashOfSeries(setting, older, own !== undefined);
      if (pins.push(pin) > MAX_SCOPE_PATTERNS) {
        const message = `This series has had ${MAX_SCOPE_PATTERNS} patterns, which is the limit. Go back to one of them.`;
        throw new IdGenError('INVALID_SERIES', message, { field: 'pattern' });
      }
    }
    return pins.slice(stored.length);
  }
}

/** In words that an app can show to the person who typed the pattern. */
function clashOfSeries(setting: Setting, older: Setting, wasUsedHere: boolean): IdGenError {
  const isSameText = setting.value === older.value;
  const field = !isSameText
    ? 'pattern'
    : setting.fiscalYearStart === older.fiscalYearStart
      ? 'reset'
      : 'fiscalYearStart';
  const change = { pattern: '', reset: ' with another reset', fiscalYearStart: ' with another fiscal year' }[
    field
  ];
  const other = isSameText
    ? 'it has printed before'
    : `the ${wasUsedHere ? 'earlier' : 'standard'} pattern ${quote(older.value)} prints`;
  return new IdGenError(
    'INVALID_SERIES',
    `The pattern ${quote(setting.value)}${change} could repeat a number that ${other}. Begin it with other text.`,
    { field },
  );
}
