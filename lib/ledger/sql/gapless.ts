import { setTimeout as sleep } from 'node:timers/promises';
import { IdGenError } from '../../errors.js';
import type { NamedReservation } from '../ledger.js';
import { classify, type Dialect, type Statements } from './dialect.js';
import type { Reader } from './reader.js';
import { byName, highOf, toEntry, toHex } from './rows.js';
import { isLocked } from './session.js';
import { notInTransaction, toSqlTransaction, type SqlTransaction } from './transaction.js';
import type { Writer } from './writer.js';

const MAX_KNOWN_ROWS = 50_000;
const CLOCK_TICK_MS = 2;

/** Bits of MySQL's `serverStatus`. */
const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;

interface Parts {
  table: string;
  dialect: Dialect;
  sql: Statements;
  reader: Reader;
  writer: Writer;
}

/** The first column of each row, whether the driver gives rows as objects or as arrays. */
function cellsOf(rows: unknown): string[] {
  return Array.isArray(rows) ? rows.map((row) => String(Object.values(row)[0])) : [];
}

/** Raises rows inside a caller's transaction. */
export class Gapless {
  /** Rows that are known to exist, where that matters. */
  readonly #known = new Set<string>();

  constructor(private readonly parts: Parts) {}

  async reserve(given: unknown, reservations: readonly NamedReservation[], proof: string): Promise<bigint[]> {
    const { sql } = this.parts;
    const transaction = toSqlTransaction(given);
    const entries = reservations.map((reservation) => toEntry(reservation.name, reservation));
    if (entries.length === 0) return [];
    if (sql.createsRowsFirst) {
      const unknown = entries.filter(({ nameHex }) => !this.#known.has(nameHex));
      if (unknown.length > 0) await Promise.all(unknown.map(({ nameHex }) => this.#createRow(nameHex)));
    }
    if (!sql.inTransaction) await this.#checkStatus(transaction);

    const sorted = entries.toSorted(byName);
    const statements = sql.writeIn(sorted, toHex(proof));
    let cells = await this.#write(transaction, statements);
    if (cells.length === 0 && sql.inTransaction) {
      // That test compares two times, which a coarse clock such as PGlite's can show as equal. Nothing was written.
      await sleep(CLOCK_TICK_MS);
      cells = await this.#write(transaction, statements);
    }
    if (cells.length !== entries.length) throw await this.#explainRefusal(transaction);
    const cellOf = new Map(sorted.map((entry, index) => [entry, cells[index]]));
    return entries.map((entry) => highOf(entry.nameHex, cellOf.get(entry)));
  }

  /** The last statement gives the rows. */
  async #write(transaction: SqlTransaction, statements: readonly string[]): Promise<string[]> {
    let rows: unknown;
    for (const statement of statements) rows = await this.#run(transaction, statement);
    return cellsOf(rows);
  }

  async #createRow(nameHex: string): Promise<void> {
    const { reader, writer } = this.parts;
    if ((await reader.read(nameHex)) === undefined) {
      try {
        await writer.write({ nameHex, floor: 0n, size: 0n }, 0);
      } catch (error) {
        // Another process has just created it, and is using it.
        if (isLocked(error)) return;
        throw error;
      }
    }
    if (this.#known.size === MAX_KNOWN_ROWS) this.#known.clear();
    this.#known.add(nameHex);
  }

  /** MySQL tells of a transaction only in the status of a reply. Prisma hides that, and checks for itself. */
  async #checkStatus(transaction: SqlTransaction): Promise<void> {
    const { serverStatus } = Object(await this.#run(transaction, 'DO 0'));
    if ((serverStatus & (IN_TRANSACTION | AUTOCOMMIT)) === AUTOCOMMIT) {
      throw notInTransaction(
        'This one is not in a transaction, or its transaction has ended, as any CREATE or ALTER ends one on MySQL',
      );
    }
  }

  async #explainRefusal(transaction: SqlTransaction): Promise<IdGenError> {
    const question = `SELECT CASE WHEN ${this.parts.sql.inTransaction ?? 'true'} THEN 'yes' ELSE 'no' END AS answer`;
    const [answer] = cellsOf(await this.#run(transaction, question));
    if (answer !== 'yes') return notInTransaction();
    return this.#elsewhere(
      'the table there belongs to another ledger, or was set up after the transaction began',
    );
  }

  /** Other errors stay as the driver or ORM made them, so that the caller's retry on a deadlock knows them. */
  async #run(transaction: SqlTransaction, statement: string): Promise<unknown> {
    try {
      return await transaction.runSql(`/* nestjs-idgen */ ${statement}`);
    } catch (error) {
      const { dialect, table } = this.parts;
      const failure = classify(dialect, error);
      if (failure === 'STATE_MISMATCH') throw this.#elsewhere('its database has no such table');
      if (failure !== 'PERMISSION_DENIED') throw error;
      const advice = `Grant the transaction's user SELECT, INSERT and UPDATE on ${table}.`;
      throw new IdGenError(failure, `The transaction may not use the ledger. ${advice}`, { table });
    }
  }

  #elsewhere(reason: string): IdGenError {
    const { table } = this.parts;
    return new IdGenError(
      'STATE_MISMATCH',
      `The transaction does not reach the ledger ${table}: ${reason}. Gapless numbers need a transaction in the ` +
        "ledger's own database. If the transaction uses another schema, give sqlLedger the table as schema.name.",
      { table },
    );
  }
}
