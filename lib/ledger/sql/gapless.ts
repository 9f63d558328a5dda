import { IdGenError, reasonOf } from '../../errors.js';
import { LruCache } from '../../plumbing/lru-cache.js';
import { KeyedMutex } from '../../plumbing/mutex.js';
import type { LedgerPage, LedgerRow, NamedReservation } from '../ledger.js';
import {
  type CallersTransaction,
  classify,
  type Dialect,
  type TransactionIdentity,
  type Statements,
} from './dialect.js';
import type { Reader } from './reader.js';
import { byName, type Entry, highOf, toEntry, toHex } from './rows.js';
import { IN_TESTS, isLocked, SHOW_ALL_ROWS } from './session.js';
import { cellsOf, notInTransaction, readTransaction } from './transaction.js';
import type { Writer } from './writer.js';

const RECENT_ROWS = 25_000;
const ROW_SECURITY = `Row-level security hides rows from its user. ${SHOW_ALL_ROWS}`;

interface Dependencies {
  table: string;
  disposable: boolean;
  dialect: Dialect;
  sql: Statements;
  reader: Reader;
  writer: Writer;
}

/** A caller's transaction, and how to recognise it after a wait. */
class Joined {
  constructor(
    readonly transaction: CallersTransaction,
    readonly identity: TransactionIdentity,
  ) {}
}

/**
 * Raises rows inside a caller's transaction. The first statement is sent before anything is awaited, so it is ahead of
 * the caller's rollback. It is the write where that can be; otherwise it identifies the transaction for the write.
 */
export class Gapless {
  /** Which rows are known to exist, where that matters. */
  readonly #rows = new LruCache<{ exists: boolean }>(RECENT_ROWS);
  /** MySQL writes with one statement and reads with a second. Two calls that mixed theirs would read the same number. */
  readonly #connections = new KeyedMutex();

  constructor(private readonly parts: Dependencies) {}

  async join(given: unknown): Promise<unknown> {
    if (given instanceof Joined) return given;
    const transaction = this.#read(given);
    const identity = await this.parts.sql.identify(transaction);
    if (!identity.isOpen) await this.#check(transaction, identity.condition);
    return new Joined(transaction, identity);
  }

  async reserve(given: unknown, reservations: readonly NamedReservation[], proof: string): Promise<bigint[]> {
    const { sql, disposable } = this.parts;
    const joined = given instanceof Joined ? given : undefined;
    const transaction = joined?.transaction ?? this.#read(given);
    const entries = reservations.map((reservation) => toEntry(reservation.name, reservation));
    if (entries.length === 0) return [];
    const missing = sql.createsRowsFirst ? entries.filter(({ nameHex }) => !this.#rowOf(nameHex).exists) : [];
    const inTransaction =
      joined || disposable || missing.length > 0 ? undefined : sql.inTransaction(transaction);
    if (inTransaction) return await this.#write(transaction, entries, proof, inTransaction);

    const { condition, connection, hasEnded } = joined?.identity ?? (await sql.identify(transaction));
    if (disposable) await this.#ensureTable(transaction);
    await Promise.all(missing.map(({ nameHex }) => this.#createRow(nameHex)));
    const write = async (): Promise<bigint[]> => {
      if (await hasEnded?.()) throw notInTransaction();
      return this.#write(transaction, entries, proof, condition);
    };
    return connection === undefined ? write() : this.#connections.run(connection, write);
  }

  async list(given: unknown, prefix: string, page: LedgerPage): Promise<LedgerRow[]> {
    const transaction = given instanceof Joined ? given.transaction : this.#read(given);
    if (this.parts.disposable) await this.#ensureTable(transaction);
    return this.parts.reader.list(prefix, page, (select) => transaction.run(select).then(cellsOf));
  }

  /** For when rows have been deleted. */
  forgetRows(): void {
    this.#rows.deleteIf(() => true);
  }

  #rowOf(nameHex: string): { exists: boolean } {
    return this.#rows.get(nameHex, () => ({ exists: false }));
  }

  async #write(
    transaction: CallersTransaction,
    entries: readonly Entry[],
    proof: string,
    condition: string,
  ): Promise<bigint[]> {
    const sorted = entries.toSorted(byName);
    // A table that was made again has lost the proof.
    const proofHex = this.parts.disposable ? undefined : toHex(proof);
    let rows: unknown;
    for (const statement of this.parts.sql.writeIn(sorted, proofHex, condition)) {
      rows = await transaction.run(statement);
    }
    const cells = cellsOf(rows).filter(Boolean);
    if (cells.length !== entries.length) {
      await this.#check(transaction, condition);
      const { hidesRows } = this.parts.sql;
      if (hidesRows && (await holds(transaction, hidesRows))) throw this.#denied(ROW_SECURITY);
      throw this.#elsewhere(
        'the table there belongs to another ledger, or was set up after the transaction began',
      );
    }
    const cellOf = new Map(sorted.map((entry, index) => [entry, cells[index]]));
    return entries.map((entry) => highOf(entry.nameHex, cellOf.get(entry)));
  }

  /** It must be there before the write: on PostgreSQL, a statement that fails ends the caller's transaction. */
  async #ensureTable(transaction: CallersTransaction): Promise<void> {
    const { sql, reader } = this.parts;
    // Any statement on the ledger's own connection makes the table again.
    await (sql.hasOneSession ? transaction.run(sql.create) : reader.read(''));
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
    this.#rowOf(nameHex).exists = !this.parts.disposable;
  }

  async #check(transaction: CallersTransaction, condition: string): Promise<void> {
    if (!(await holds(transaction, condition))) throw notInTransaction();
  }

  #read(given: unknown): CallersTransaction {
    const { run, isCustom } = readTransaction(given);
    return { isCustom, run: (sql) => run(`/* nestjs-idgen */ ${sql}`).catch(this.#explain) };
  }

  /** Other errors stay as the driver or ORM made them, so that the caller's retry on a deadlock knows them. */
  readonly #explain = (error: unknown): never => {
    const { dialect, table, sql } = this.parts;
    const failure = classify(dialect, error);
    if (failure === 'NO_TABLE' || failure === 'STATE_MISMATCH') {
      // A restore may have brought back the table without the function.
      sql.forgetFunction?.();
      throw this.#elsewhere(
        'its database has no such table or function',
        ` If the table was dropped, restore it. ${IN_TESTS}`,
      );
    }
    if (failure !== 'PERMISSION_DENIED') throw error;
    if (/row-level security/.test(reasonOf(error))) throw this.#denied(ROW_SECURITY);
    throw this.#denied(`Grant the transaction's user SELECT, INSERT and UPDATE on ${table}.`);
  };

  #denied(advice: string): IdGenError {
    const { table } = this.parts;
    return new IdGenError('PERMISSION_DENIED', `The transaction may not use the ledger. ${advice}`, {
      table,
    });
  }

  #elsewhere(reason: string, more = ''): IdGenError {
    const { table } = this.parts;
    const message = `The transaction does not reach the ledger ${table}: ${reason}. Pass one in the ledger's database.`;
    return new IdGenError('STATE_MISMATCH', message + more, { table });
  }
}

async function holds({ run }: CallersTransaction, condition: string): Promise<boolean> {
  return cellsOf(await run(`SELECT CASE WHEN ${condition} THEN 'yes' ELSE 'no' END AS answer`))[0] === 'yes';
}
