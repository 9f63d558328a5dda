import { createHash } from 'node:crypto';
import { IdGenError, quote } from '../../errors.js';
import type { LedgerPage, LedgerRow, NamedReservation, Reservation } from '../ledger.js';
import type { Description, Dialect, Statements } from './dialect.js';
import { Gapless } from './gapless.js';
import { Reader } from './reader.js';
import { toEntry } from './rows.js';
import { IN_TESTS, RESTORE_TABLE, Session } from './session.js';
import type { Settings } from './settings.js';
import { Writer } from './writer.js';

/** For this long, `place` answers from what `open` has learnt. Later it asks again: the address may lead elsewhere. */
const PLACE_FRESH_MS = 2000;

interface Described {
  dialect: Dialect;
  description: Description;
}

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
  #latest?: { described: Promise<Described>; askedAt: number };

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#main = new Session(settings);
    this.#spare = new Session(settings);
  }

  /** Succeeds once: a table that vanishes later is an error, unless it is disposable. */
  open(): Promise<Parts> {
    return (this.#opening ??= this.#prepare().catch((error: unknown) => {
      this.#opening = undefined;
      throw error;
    }));
  }

  async check(): Promise<{ exists: boolean }> {
    const { sql, description } = await this.#inspect();
    const exists = description.table !== undefined;
    // Unlike `run`, `ask` never makes a disposable table again.
    if (exists) await this.#main.ask(() => sql.rehearse);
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

  async place(): Promise<string> {
    const latest = this.#latest;
    const isFresh = latest && performance.now() - latest.askedAt < PLACE_FRESH_MS;
    const { description } = await (isFresh ? latest.described : this.#describe());
    const { server = this.#main.address, database, schema } = description;
    const place = JSON.stringify([server, database, schema, this.#settings.table.split('.').at(-1)]);
    return createHash('sha256').update(place).digest('hex').slice(0, 32);
  }

  close(): void {
    this.#main.close();
    this.#spare.close();
  }

  #describe(): Promise<Described> {
    const ask = async (asksServer: boolean): Promise<Described> => {
      const { dialect, rows } = await this.#main.ask(({ describe }) =>
        describe(this.#settings.table, asksServer),
      );
      return { dialect, description: Object.fromEntries(rows.map((row) => row.split(/=(.*)/s))) };
    };
    // Some hosted PostgreSQL hides the server's identity. Its address then stands for it.
    const described = ask(true).catch((error: IdGenError) =>
      error.code === 'PERMISSION_DENIED' ? ask(false) : Promise.reject(error),
    );
    this.#latest = { described, askedAt: performance.now() };
    described.catch(() => (this.#latest = undefined));
    return described;
  }

  async #inspect(): Promise<Described & { sql: Statements }> {
    const { table, disposable } = this.#settings;
    const { dialect, description } = await this.#describe();
    if (description.table === 'unsafe') {
      throw this.#main.error('STATE_MISMATCH', 'the table is not crash-safe, or lacks its key');
    }
    // Tools that drop unknown tables leave routines alone.
    if (!description.table && description.routine !== undefined && !disposable) {
      const startOver =
        `If there is none, run ${dialect.dropRoutine(table)}, and raise each counter above its last number ` +
        'before the apps take calls.';
      const reason = 'the table has been dropped, as a schema tool may do to a table that it does not know';
      throw this.#main.error('STATE_MISMATCH', reason, `${RESTORE_TABLE} ${startOver} ${IN_TESTS}`);
    }
    return { dialect, description, sql: dialect.statements(table, description, this.#settings) };
  }

  async #prepare(): Promise<Parts> {
    const [{ table, disposable }, main] = [this.#settings, this.#main];
    // Looking first spares the user the right to create: IF NOT EXISTS needs it even when the table exists.
    const { dialect, description, sql } = await this.#inspect();
    const lacksRoutine = description.routine === undefined && !disposable;
    if (!description.table) {
      // A user who can make the table but not its routine could not tell a first boot from a dropped table.
      if (lacksRoutine && dialect.rehearseRoutine) await main.run(dialect.rehearseRoutine(table));
      await main.run(dialect.create(table));
    }
    await main.run(sql.rehearse);
    // Another app may have just made it, and a user of an existing table may lack the right.
    if (lacksRoutine) await main.offer(dialect.createRoutine(table, description));
    const reader = new Reader(main, sql);
    const writer = new Writer(main, this.#spare, sql);
    const gapless = new Gapless({ table, disposable, dialect, sql, reader, writer });
    return (this.#parts = { reader, writer, gapless });
  }
}
