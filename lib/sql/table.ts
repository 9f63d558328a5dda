import { IdGenError, quote } from '../errors.js';
import type { Reservation } from '../generators/ledger.js';
import { FORMAT_VERSION } from './dialect.js';
import { ledgerError, Pool } from './pool.js';
import { Queue, type Group } from './queue.js';
import type { Settings } from './settings.js';

const MAX_CONNECTIONS = 2;
const MAX_NAME_BYTES = 2048;
const NUMBER_LIMIT = 10n ** 20n;

const inRange = (value: unknown, min: bigint): boolean =>
  typeof value === 'bigint' && value >= min && value < NUMBER_LIMIT;

/** The ledger's table, from its first use until `close`. */
export class LedgerTable {
  readonly #settings: Settings;
  readonly #queue = new Queue();
  readonly #pool: Pool;
  #opening?: Promise<void>;
  #writers = 0;

  constructor(settings: Settings) {
    this.#settings = settings;
    // Behind a frozen database, each batch in turn would wait out a timeout of its own.
    this.#pool = new Pool(settings, (error) => this.#queue.rejectAll(error));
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
    const high = this.#queue.add(Buffer.from(name).toString('hex'), { floor, size });
    if (this.#writers < MAX_CONNECTIONS) void this.#drain();
    return high;
  }

  close(): void {
    this.#pool.close();
  }

  async #prepare(): Promise<void> {
    const { dialect, table } = this.#settings;
    // Looking first spares the user the right to create: IF NOT EXISTS needs it even when the table exists.
    const [found] = await this.#pool.transact(dialect.find(table));
    if (!found) await this.#pool.transact(dialect.create(table));
    else if (found[0] !== '1') throw this.#mismatch('the table is not crash-safe (unlogged, or not InnoDB)');
    await this.#pool.transact(dialect.rehearse(table));
  }

  async #drain(): Promise<void> {
    this.#writers++;
    while (!this.#queue.isEmpty) {
      const batch = this.#queue.takeBatch();
      await this.#write(batch).catch((error: unknown) => batch.forEach((group) => group.reject(error)));
    }
    this.#writers--;
  }

  async #write(batch: readonly Group[]): Promise<void> {
    const { dialect, table } = this.#settings;
    await this.open();
    const rows = await this.#pool.transact(dialect.reserve(table, batch));
    const byName = new Map(rows.map((row) => [row[0], row]));
    if (rows.length !== batch.length || batch.some(({ nameHex }) => !byName.has(nameHex))) {
      throw this.#mismatch('the table does not hold exactly one row for each name');
    }
    for (const group of batch) {
      const [, high, format] = byName.get(group.nameHex) as [string, string, string];
      if (format === FORMAT_VERSION) {
        group.resolve(BigInt(high));
      } else {
        const name = quote(Buffer.from(group.nameHex, 'hex').toString());
        group.reject(this.#mismatch(`${name} has format ${format}; this version reads ${FORMAT_VERSION}`));
      }
    }
  }

  #mismatch(reason: string): IdGenError {
    return ledgerError(this.#settings, 'STATE_MISMATCH', reason);
  }
}
