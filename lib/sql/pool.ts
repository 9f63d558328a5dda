import { IdGenError, reasonOf, type IdGenErrorCode } from '../errors.js';
import type { Connect, Connection } from './dialect.js';
import type { Settings } from './settings.js';

/** Shorter than the time after which firewalls forget a silent connection. */
const IDLE_MS = 30_000;

const ADVICE: Partial<Record<IdGenErrorCode, string>> = {
  LEDGER_UNAVAILABLE: 'Check that the database is up and takes writes.',
  AUTH_FAILED: 'Check the user and password in the URL given to sqlLedger.',
  PERMISSION_DENIED: 'Create the table and grant SELECT, INSERT and UPDATE on it, as docs/ledger.md shows.',
  INVALID_OPTIONS: 'Check the URL and the table given to sqlLedger.',
  STATE_MISMATCH: 'Compare the table with docs/ledger.md. Do not empty it: its counters would repeat.',
};

export function ledgerError(settings: Settings, code: IdGenErrorCode, cause: unknown): IdGenError {
  const { address, table, passwords } = settings;
  const message = `The ledger ${table} at ${address} failed: ${reasonOf(cause, passwords)}. ${ADVICE[code]}`;
  return new IdGenError(code, message, { address, table });
}

/**
 * Runs transactions, each on a connection of its own; the caller bounds how many at once. The drivers' pools
 * would not do: neither can be closed while the server is frozen, and mysql2's keeps a process alive.
 */
export class Pool {
  readonly #settings: Settings;
  readonly #onTimeout: (error: IdGenError) => void;
  readonly #idle = new Map<Connection, NodeJS.Timeout>();
  readonly #aborts = new Set<(reason: string) => void>();
  #connect?: Connect;
  #closed = false;

  constructor(settings: Settings, onTimeout: (error: IdGenError) => void) {
    this.#settings = settings;
    this.#onTimeout = onTimeout;
  }

  async transact(statements: string): Promise<string[][]> {
    const { dialect, timeoutMs } = this.#settings;
    const connection = this.#take((this.#connect ??= await dialect.loadDriver()));
    let abort!: (reason: string) => void;
    const aborted = new Promise<never>((_, reject) => this.#aborts.add((abort = reject)));
    // Sockets never keep the process alive. This timer does, for as long as there is work.
    const deadline = setTimeout(() => {
      const reason = `no answer in ${timeoutMs} ms`;
      abort(reason);
      this.#onTimeout(ledgerError(this.#settings, 'LEDGER_UNAVAILABLE', reason));
    }, timeoutMs);
    try {
      const script = dialect.transaction(statements, timeoutMs);
      const rows = await Promise.race([connection.ready.then(() => connection.query(script)), aborted]);
      this.#rest(connection);
      return rows;
    } catch (error) {
      // Dropping the connection rolls back. The idle ones may be as dead, or lead to a former primary.
      for (const each of [connection, ...this.#idle.keys()]) this.#drop(each);
      throw ledgerError(this.#settings, dialect.classify(error) ?? 'LEDGER_UNAVAILABLE', error);
    } finally {
      clearTimeout(deadline);
      this.#aborts.delete(abort);
    }
  }

  close(): void {
    this.#closed = true;
    for (const abort of this.#aborts) abort('it was closed');
    for (const connection of this.#idle.keys()) this.#drop(connection);
  }

  #take(connect: Connect): Connection {
    if (this.#closed) throw ledgerError(this.#settings, 'LEDGER_UNAVAILABLE', 'it was closed');
    const [idle] = this.#idle.keys();
    if (idle) {
      this.#forget(idle);
      return idle;
    }
    try {
      const connection = connect(this.#settings.url);
      connection.socket.unref().once('close', () => this.#forget(connection));
      return connection;
    } catch (error) {
      throw ledgerError(this.#settings, 'INVALID_OPTIONS', error);
    }
  }

  #rest(connection: Connection): void {
    if (this.#closed) return this.#drop(connection);
    this.#idle.set(connection, setTimeout(() => this.#drop(connection), IDLE_MS).unref());
  }

  #forget(connection: Connection): void {
    clearTimeout(this.#idle.get(connection));
    this.#idle.delete(connection);
  }

  #drop(connection: Connection): void {
    this.#forget(connection);
    connection.end();
    connection.socket.destroy();
  }
}
