import { IdGenError, quote } from '../../errors.js';
import type { Reservation } from '../ledger.js';
import { FORMAT_VERSION, type Entry } from './dialect.js';
import { ledgerError, Session } from './session.js';
import type { Settings } from './settings.js';

const MAX_NAME_BYTES = 2048;
const NUMBER_LIMIT = 10n ** 20n;

/** A batch's reply must fit the socket's buffers, or a paused process would keep its rows locked. */
const BATCH_SIZE = 128;

interface Waiter extends Entry {
  name: string;
  resolve(high: bigint): void;
  reject(error: unknown): void;
}

const inRange = (value: unknown, min: bigint): boolean =>
  typeof value === 'bigint' && value >= min && value < NUMBER_LIMIT;

const byName = (a: Entry, b: Entry): number => Number(a.nameHex > b.nameHex) - Number(a.nameHex < b.nameHex);

/** The ledger's table, from its first use until `close`. Waiting reservations share one write to disk. */
export class LedgerTable {
  readonly #settings: Settings;
  readonly #session: Session;
  /** Oldest first. The batch being written stays here until it is settled. */
  readonly #waiters: Waiter[] = [];
  #opening?: Promise<void>;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#session = new Session(settings);
  }

  /** Succeeds once: a table that vanishes later is an error, for a new one would count from the start. */
  open(): Promise<void> {
    return (this.#opening ??= this.#prepare().catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    }));
  }

  async reserve(name: string, { floor, size }: Reservation): Promise<bigint> {
    if (Buffer.byteLength(name) > MAX_NAME_BYTES || !inRange(floor, 0n) || !inRange(size, 1n)) {
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `A reservation needs a name of at most ${MAX_NAME_BYTES} bytes, and bigints below 10^20: a floor ` +
          `from 0 and a size from 1. Got ${quote(name)}, floor ${quote(floor)} and size ${quote(size)}.`,
      );
    }
    return new Promise((resolve, reject) => {
      const nameHex = Buffer.from(name).toString('hex');
      if (this.#waiters.push({ name, nameHex, floor, size, resolve, reject }) === 1) void this.#drain();
    });
  }

  close(): void {
    this.#session.close();
  }

  async #prepare(): Promise<void> {
    const { dialect, table } = this.#settings;
    // Looking first spares the user the right to create: IF NOT EXISTS needs it even when the table exists.
    const [found] = await this.#session.transact(dialect.find(table));
    if (!found) await this.#session.transact(dialect.create(table));
    else if (found[0] !== '1') throw this.#mismatch('the table is not crash-safe, or lacks its key');
    await this.#session.transact(dialect.rehearse(table));
  }

  async #drain(): Promise<void> {
    try {
      await this.open();
      while (this.#waiters.length > 0) {
        // Every process locks rows in the order of their names, so none deadlocks.
        const batch = this.#waiters.slice(0, BATCH_SIZE).sort(byName);
        await this.#write(batch);
        this.#waiters.splice(0, batch.length);
      }
    } catch (error) {
      // All of them: behind a frozen database, each batch in turn would wait out a timeout of its own.
      for (const waiter of this.#waiters.splice(0)) waiter.reject(error);
    }
  }

  async #write(batch: readonly Waiter[]): Promise<void> {
    const { dialect, table } = this.#settings;
    const rows = await this.#session.transact(batch.map((entry) => dialect.reserve(table, entry)).join(';'));
    if (rows.length !== batch.length) throw this.#mismatch('the table does not hold one row for each name');
    batch.forEach(({ name, resolve, reject }, index) => {
      const [high, format] = rows[index] as [string, string];
      if (format === FORMAT_VERSION) resolve(BigInt(high));
      else
        reject(this.#mismatch(`${quote(name)} has format ${format}; this version reads ${FORMAT_VERSION}`));
    });
  }

  #mismatch(reason: string): IdGenError {
    return ledgerError(this.#settings, 'STATE_MISMATCH', reason);
  }
}
