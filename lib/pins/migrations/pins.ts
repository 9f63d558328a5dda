// Pins that lie elsewhere than this app keeps them: from an earlier release, or from before the app had a database.
import { inflateRawSync } from 'node:zlib';
import { IdGenError } from '../../errors.js';
import type { LedgerClient } from '../../ledger/client.js';
import type { LedgerRow } from '../../ledger/ledger.js';
import { DEFAULT_TAG } from '../../options/names.js';
import type { Fields } from '../../redis/servers.js';
import type { LedgerPins } from '../in-ledger.js';
import { parsePins, RedisPins } from '../in-redis.js';
import { clash, isSamePin, mergePins, offsetSetting, type Pin, type Setting, UNDECLARED } from '../pin.js';

const offsetField = (tag: string): string => `pin:utcOffset:${tag || DEFAULT_TAG}`;

export class OlderPins {
  /** Those that `find` has found, until they have been moved. */
  unmoved: Pin[] = [];
  /** How many notes the ledger has, if some have yet to be moved. */
  private notes = 0n;

  constructor(
    private readonly fields: Fields,
    private readonly ledger: LedgerClient | undefined,
  ) {}

  /** Writes nothing. `rows` are the ledger's own, `settings` this app's, and `stored` the pins that are in their place. */
  async find(
    rows: readonly LedgerRow[],
    offsetTags: readonly string[],
    settings: ReadonlyMap<string, Setting>,
    stored: readonly Pin[],
  ): Promise<void> {
    const older = await this.read(rows, offsetTags);
    const encoded = unpinnedEncodings(settings, this.ledger ? older : stored);
    this.unmoved = without([...older, ...encoded], stored);
  }

  /** Resolves to whether there were any. `tags` are this app's. */
  async moveTo(store: LedgerPins | RedisPins, tags: readonly string[]): Promise<boolean> {
    if (this.unmoved.length === 0) return false;
    if (store instanceof RedisPins) await store.restore(this.unmoved);
    else await addAll(store, this.unmoved);
    this.unmoved = [];
    await this.drop(tags);
    return true;
  }

  /** Of two pins that clash, the younger never served, and is left out. */
  private async read(rows: readonly LedgerRow[], offsetTags: readonly string[]): Promise<Pin[]> {
    const [offsets, inRedis] = await Promise.all([
      this.readOffsets(offsetTags),
      this.ledger ? new RedisPins(this.fields, true).read().then(({ pins }) => pins) : [],
    ]);
    const served: Pin[] = [];
    for (const pin of mergePins(offsets, inRedis, this.readNotes(rows))) {
      if (!served.some((older) => older.tag === pin.tag && clash(older, pin))) served.push(pin);
    }
    return served;
  }

  /** Once they have been moved. Other tags may be those of another service. Format 1's fields stay for its apps. */
  async drop(tags: readonly string[]): Promise<void> {
    const { ledger, fields } = this;
    if (ledger && this.notes > 0n) await ledger.raise(ledger.row('notes', 'moved'), this.notes);
    if (ledger) await new RedisPins(fields, true).drop(tags);
  }

  async dropOffsets(tags: readonly string[]): Promise<void> {
    await Promise.all(tags.map((tag) => this.fields.ask(offsetField(tag), () => '')));
  }

  /** Format 1 has a field for each `timestamp` tag's offset. */
  private async readOffsets(tags: readonly string[]): Promise<Pin[]> {
    const offsets = tags.map(async (tag) => {
      const values = await this.fields.ask(offsetField(tag));
      return values.filter(Boolean).map((minutes) => ({ ...offsetSetting(minutes), tag, sinceMs: 0 }));
    });
    return (await Promise.all(offsets)).flat();
  }

  /**
   * Format 2 has numbered notes, each a deflated list of pins. One row counts the notes, one for each counts its
   * parts, and each part holds seven bytes behind a leading 1. A note with no parts was never finished.
   */
  private readNotes(rows: readonly LedgerRow[]): Pin[] {
    const { ledger } = this;
    const highs = new Map(rows.map(({ name, high }) => [name, high]));
    const highOf = (...path: unknown[]): bigint => (ledger && highs.get(ledger.row('notes', ...path))) ?? 0n;
    const numbers = (...path: number[]): number[] =>
      Array.from({ length: Number(highOf(...path)) }, (_, at) => at + 1);
    if (highOf() <= highOf('moved')) return [];
    this.notes = highOf();
    let earliestMs = 0;
    return numbers().flatMap((note) => {
      const hex = numbers(note).map((part) => highOf(note, part).toString(16).slice(1));
      // The order of the notes decides which of two apps that booted together came first.
      const pins = parsePins(hex.length > 0 ? inflate(hex.join('')) : '').map((pin) => ({
        ...pin,
        sinceMs: Math.max(pin.sinceMs, earliestMs),
      }));
      earliestMs = Math.max(earliestMs, ...pins.map(({ sinceMs }) => sinceMs + 1));
      return pins;
    });
  }
}

function without(pins: readonly Pin[], others: readonly Pin[]): Pin[] {
  return pins.filter((pin) => !others.some((other) => isSamePin(pin, other)));
}

/** A tag takes one change at a time, so each round adds one pin of each tag. */
async function addAll(store: LedgerPins, pins: readonly Pin[]): Promise<void> {
  for (let left = pins; ;) {
    const reading = await store.read();
    left = without(left, reading.pins);
    if (left.length === 0) return;
    const oneEach = new Map(left.map((pin) => [pin.tag, pin]));
    await Promise.all([...oneEach.values()].map((pin) => reading.add(pin)));
  }
}

/**
 * Earlier releases pinned only counters in decimal, so they let a tag in another encoding follow one, or stand beside a
 * default. Its app must still boot. `pins` hold those of earlier releases, which name no encoding.
 */
function unpinnedEncodings(settings: ReadonlyMap<string, Setting>, pins: readonly Pin[]): Pin[] {
  return [...settings].flatMap(([tag, setting]) => {
    const own = pins.filter((pin) => pin.tag === tag);
    const isOld = ({ encoding }: Pin): boolean => encoding === undefined;
    const clashes = pins.filter((pin) => (pin.tag === tag || pin.tag === UNDECLARED) && clash(pin, setting));
    // After a pattern of its own, a counter can print the same text again at once.
    const mayHaveRun =
      clashes.length > 0 &&
      [...own, ...clashes].every(isOld) &&
      !clashes.some((pin) => pin.tag === tag && pin.option === 'pattern');
    return mayHaveRun && (setting.encoding ?? 'decimal') !== 'decimal'
      ? [{ ...setting, tag, sinceMs: 0 }]
      : [];
  });
}

function inflate(hex: string): string {
  try {
    return inflateRawSync(Buffer.from(hex, 'hex')).toString();
  } catch {
    const message =
      'The ledger\'s rows with "notes" in their names are damaged. Restore them, or delete them all.';
    throw new IdGenError('STATE_MISMATCH', message);
  }
}
