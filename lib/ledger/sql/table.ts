import { IdGenError, quote } from '../../errors.js';
import type { LedgerPage, LedgerRow, NamedReservation, Reservation } from '../ledger.js';
import type { Dialect, Statements } from './dialect.js';
import { Gapless } from './gapless.js';
import { Reader } from './reader.js';
import { toEntry } from './rows.js';
import { Session } from './session.js';
import type { Settings } from './settings.js';
import { Writer } from './writer.js';

interface Parts {
  reader: Reader;
  writer: Writer;
  gapless: Gapless;
}

/** The ledger's table, from its first use until `close`. */
export class LedgerTable {
  readonly #settings: Settings;
  readonly #main: Session;
  /** Connects only when a row is locked. */
  readonly #spare: Session;
  #opening?: Promise<Parts>;
  #parts?: Parts;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#main = new Session(settings);
    this.#spare = new Session(settings);
  }

  /** Succeeds once: a table that vanishes later is an error, for a new one would count from the start. */
  open(): Promise<Parts> {
    return (this.#opening ??= this.#prepare().catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    }));
  }

  async check(): Promise<{ exists: boolean }> {
    const { sql, exists } = await this.#inspect();
    if (exists) await this.#main.run(sql.rehearse);
    return { exists };
  }

  async reserve(name: string, reservation: Reservation): Promise<bigint> {
    const entry = toEntry(name, reservation);
    const { reader, writer } = this.#parts ?? (await this.open());
    if (entry.size === 0n) {
      const high = (await reader.read(entry.nameHex)) ?? 0n;
      if (high >= entry.floor) return high;
    }
    return writer.write(entry, this.#settings.timeoutMs);
  }

  async reserveIn(
    transaction: unknown,
    reservations: readonly NamedReservation[],
    proof: string,
  ): Promise<bigint[]> {
    const { gapless } = this.#parts ?? (await this.open());
    return gapless.reserve(transaction, reservations, proof);
  }

  async join(transaction: unknown): Promise<unknown> {
    const { gapless } = this.#parts ?? (await this.open());
    return gapless.join(transaction);
  }

  async list(prefix: string, page: LedgerPage): Promise<LedgerRow[]> {
    if (!Number.isSafeInteger(page.limit) || page.limit < 0) {
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `limit must be a whole number from 0, not ${quote(page.limit)}.`,
      );
    }
    const { reader } = await this.open();
    return reader.list(prefix, page);
  }

  async now(): Promise<number> {
    const { rows } = await this.#main.ask(({ now }) => now);
    return Number(rows[0]);
  }

  close(): void {
    this.#main.close();
    this.#spare.close();
  }

  async #inspect(): Promise<{ dialect: Dialect; sql: Statements; exists: boolean }> {
    const { table, timeoutMs } = this.#settings;
    const { dialect, rows: traits } = await this.#main.ask(({ describe }) => describe(table));
    if (traits.includes('unsafe')) {
      throw this.#main.error('STATE_MISMATCH', 'the table is not crash-safe, or lacks its key');
    }
    return { dialect, sql: dialect.statements(table, traits, timeoutMs), exists: traits.includes('safe') };
  }

  async #prepare(): Promise<Parts> {
    const { table } = this.#settings;
    // Looking first spares the user the right to create: IF NOT EXISTS needs it even when the table exists.
    const { dialect, sql, exists } = await this.#inspect();
    if (!exists) await this.#main.run(dialect.create(table));
    await this.#main.run(sql.rehearse);
    const reader = new Reader(this.#main, sql);
    const writer = new Writer(this.#main, this.#spare, sql);
    return (this.#parts = { reader, writer, gapless: new Gapless({ table, dialect, sql, reader, writer }) });
  }
}
