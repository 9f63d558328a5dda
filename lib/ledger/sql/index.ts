import type { Ledger } from '../ledger.js';
import { readSettings, type SqlLedgerOptions } from './settings.js';
import { LedgerTable } from './table.js';

export type { SqlLedgerOptions };

/**
 * A ledger in PostgreSQL (`postgres://`, needs `pg`) or in MySQL or MariaDB (`mysql://`, needs `mysql2`).
 * It connects on first use, on a connection of its own, and again if it is used after `close`.
 */
export function sqlLedger(
  url: string,
  options?: SqlLedgerOptions,
): Ledger & Required<Pick<Ledger, 'open' | 'close'>> {
  // Held in a closure, so that logging the ledger shows no password.
  const settings = readSettings(url, options);
  let table: LedgerTable | undefined;
  const current = (): LedgerTable => (table ??= new LedgerTable(settings));
  return {
    open: () => current().open(),
    reserve: (name, reservation) => current().reserve(name, reservation),
    async close() {
      table?.close();
      table = undefined;
    },
  };
}
