import type { Clock } from '../../batching/clock.js';
import type { IdGenError } from '../../errors.js';
import type { LedgerClient } from '../../ledger/client.js';
import { counterRowPrefix } from '../../ledger/counter-row.js';
import { LedgerNotes } from '../../ledger/notes.js';
import { DEFAULT_TAG } from '../../options/names.js';
import type { CounterStore } from '../../store/counters.js';
import {
  clash,
  clashError,
  isSamePin,
  mergePins,
  offsetPinned,
  parsePins,
  type Pin,
  type Pinned,
  printPins,
} from './pins.js';

const REDIS_PIN = 'settings';

/** Remembers every pattern, prefix and offset that each tag has had, in Redis and in the ledger, and refuses a clash. */
export class PinnedSettings {
  /** This app's pins, from when they were first saved. */
  private own: Pin[] = [];
  private inLedger: Pin[] = [];
  private all: Pin[] = [];
  /** New tags of which the ledger has no row, so that the default has never served them. */
  private readonly unused = new Set<string>();
  private readonly notes: LedgerNotes | undefined;

  /** `declared` has what this app pins for each tag, and under `''` for the option `default`. */
  constructor(
    readonly declared: ReadonlyMap<string, Pinned>,
    private readonly namespace: string,
    private readonly store: CounterStore,
    private readonly clock: Clock,
    private readonly ledger: LedgerClient | undefined,
  ) {
    this.notes = ledger && new LedgerNotes(ledger);
  }

  /** Reads what is remembered, and writes nothing. If the ledger fails, what Redis remembers still counts. */
  async load(): Promise<void> {
    if (this.declared.size === 0) return;
    const notes = this.loadNotes();
    const [, inRedis, offsets] = await Promise.all([
      Promise.allSettled([notes]),
      this.store.pin(REDIS_PIN),
      this.loadOffsets(),
    ]);
    this.all = mergePins(this.own, this.inLedger, inRedis.flatMap(parsePins), offsets);
    await notes;
    await Promise.all([...this.refusals().keys()].map((tag) => this.checkUnused(tag)));
  }

  /** Why each of this app's declarations must not be served, for those that must not. */
  refusals(): Map<string, IdGenError> {
    const refusals = new Map<string, IdGenError>();
    for (const [tag, pinned] of this.declared) {
      const sinceMs = this.all.find((pin) => isSamePin({ ...pinned, tag }, pin))?.sinceMs ?? Infinity;
      // The default may have served a tag that has no pin yet.
      const isNew = !this.unused.has(tag) && !this.all.some((pin) => pin.tag === tag);
      const concerns = (pin: Pin): boolean =>
        pin.tag === tag || (isNew && !pin.tag && pin.option === pinned.option);
      const older = this.all.find((pin) => concerns(pin) && pin.sinceMs < sinceMs && clash(pin, pinned));
      if (older) refusals.set(tag, this.refuse(tag, pinned, older));
    }
    return refusals;
  }

  /** For a tag that the default serves here, and that may have had a declaration of its own. */
  refusalOfUndeclared(tag: string): IdGenError | undefined {
    const pinned = this.declared.get('');
    const older = pinned && this.all.find((pin) => pin.tag === tag && clash(pin, pinned));
    return older && this.refuse(tag, pinned, older);
  }

  /** Writes this app's pins to wherever they are missing, but not those that are refused. */
  async save(): Promise<void> {
    const missing = this.accepted().filter((own) => !this.inLedger.some((pin) => isSamePin(own, pin)));
    if (this.notes && missing.length > 0) {
      await this.notes.add(printPins(missing));
      await this.loadNotes();
      this.all = mergePins(this.all, this.inLedger);
    }
    if (this.declared.size === 0) return;
    const inRedis = await this.store.pin(REDIS_PIN, (stored) => {
      // Another app may have been quicker.
      this.all = mergePins(this.all, parsePins(stored));
      return printPins(mergePins(parsePins(stored), this.accepted()));
    });
    this.all = mergePins(this.all, inRedis.flatMap(parsePins));
    this.own = this.accepted();
  }

  /** This app's pins that are not refused. One that is new is younger than all others, whatever the clock says. */
  private accepted(): Pin[] {
    const [refusals, sinceMs] = [
      this.refusals(),
      Math.max(this.clock.wallMs(), (this.all.at(-1)?.sinceMs ?? 0) + 1),
    ];
    return [...this.declared]
      .filter(([tag]) => !refusals.has(tag))
      .map(([tag, pinned]) => ({ ...pinned, tag, sinceMs }))
      .map((own) => this.all.find((pin) => isSamePin(own, pin)) ?? own);
  }

  private async checkUnused(tag: string): Promise<void> {
    const { ledger } = this;
    const list = ledger?.ledger.list?.bind(ledger.ledger);
    if (!ledger || !list || this.declared.get(tag)?.option === 'utcOffset') return;
    const prefix = counterRowPrefix(this.namespace, tag);
    const rows = await ledger.call(ledger.retryPolicy.deadline(), () => list(prefix, { limit: 1 }));
    if (rows.length === 0) this.unused.add(tag);
  }

  /** The order of the notes decides which of two apps that booted together came first. */
  private async loadNotes(): Promise<void> {
    await this.ledger?.open();
    let earliestMs = 0;
    this.inLedger = ((await this.notes?.read()) ?? []).flatMap((note) => {
      const pins = parsePins(note).map((pin) => ({ ...pin, sinceMs: Math.max(pin.sinceMs, earliestMs) }));
      earliestMs = Math.max(earliestMs, ...pins.map(({ sinceMs }) => sinceMs + 1));
      return pins;
    });
  }

  /** State in format 1 has a pin for each `timestamp` tag's offset. */
  private async loadOffsets(): Promise<Pin[]> {
    if (![...this.declared.values()].some(({ option }) => option === 'utcOffset')) return [];
    const offsets = [...new Set(['', ...this.declared.keys()])].map(async (tag) => {
      const values = await this.store.pin(offsetPinOf(tag));
      return values.filter(Boolean).map((minutes) => ({ ...offsetPinned(minutes), tag, sinceMs: 0 }));
    });
    return (await Promise.all(offsets)).flat();
  }

  private refuse(tag: string, pinned: Pinned, older: Pin): IdGenError {
    const fields = `pin:${REDIS_PIN}${older.sinceMs === 0 ? ` ${JSON.stringify(`pin:${offsetPinOf(older.tag)}`)}` : ''}`;
    const wayBack = this.inLedger.some((pin) => isSamePin(older, pin))
      ? ''
      : `If it is the remembered one that was a mistake, stop its apps and run: HDEL ${this.namespace}:clock ${fields}`;
    return clashError(tag, pinned, older, wayBack);
  }
}

function offsetPinOf(tag: string): string {
  return `utcOffset:${tag || DEFAULT_TAG}`;
}
