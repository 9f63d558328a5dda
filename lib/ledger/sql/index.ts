import type { Ledger } from '../ledger.js';
import { readSettings, type SqlLedgerOptions, type SqlLedgerUrl } from './settings.js';
import { LedgerTable } from './table.js';

export type { SqlLedgerOptions, SqlLedgerUrl };
export type { SqlTransaction } from './transaction.js';

/** A ledger that has every optional method. */
export type SqlLedger = Required<Ledger>;

/**
 * A ledger in PostgreSQL (`postgres://`, needs `pg`) or in MySQL or MariaDB (`mysql://`, needs `mysql2`).
 * It connects on first use, on a connection of its own, and again if it is used after `close`.
 */
export function sqlLedger(url: SqlLedgerUrl, options?: SqlLedgerOptions): SqlLedger {
  // Held in a closure, so that logging the ledger shows no password.
  const settings = readSettings(url, options);
  let table: LedgerTable | undefined;
  const current = (): LedgerTable => (table ??= new LedgerTable(settings));
  return {
    open: async () => void (await current().open()),
    now: () => current().now(),
    place: () => current().place(),
    check: () => current().check(),
    disposable: settings.disposable,
    reserve: (name, reservation) => current().reserve(name, reservation),
    reserveIn: (transaction, reservations, proof) => current().reserveIn(transaction, reservations, proof),
    join: (transaction) => current().join(transaction),
    list: (prefix, page) => current().list(prefix, page),
    listIn: (transaction, prefix, page) => current().listIn(transaction, prefix, page),
    delete: (prefix) => current().delete(prefix),
    async close() {
      table?.close();
      table = undefined;
    },
  };
}
