import { IdGenError, reasonOf, type IdGenErrorCode } from '../../errors.js';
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
 * Runs one transaction at a time, on a connection that is opened when needed. The drivers' pools would not do:
 * neither can be closed while the server is frozen, and mysql2's keeps a process alive.
 */
export class Session {
  readonly #settings: Settings;
  #connect?: Connect;
  #connection?: Connection;
  #idleTimer?: NodeJS.Timeout;
  #abort?: (reason: string) => void;
  #isClosed = false;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  async transact(statements: string): Promise<string[][]> {
    const { dialect, timeoutMs } = this.#settings;
    this.#connect ??= await dialect.loadDriver();
    if (this.#isClosed) throw ledgerError(this.#settings, 'LEDGER_UNAVAILABLE', 'it was closed');
    const { ready, query } = (this.#connection ??= this.#open(this.#connect));
    clearTimeout(this.#idleTimer);
    const aborted = new Promise<never>((_, reject) => (this.#abort = reject));
    // The socket never keeps the process alive. This timer does, for as long as there is work.
    const deadline = setTimeout(() => this.#abort?.(`no answer in ${timeoutMs} ms`), timeoutMs);
    try {
      const script = dialect.transaction(statements, timeoutMs);
      const rows = await Promise.race([ready.then(() => query(script)), aborted]);
      this.#idleTimer = setTimeout(() => this.#disconnect(), IDLE_MS).unref();
      return rows;
    } catch (error) {
      // This rolls back, and the next connection may reach a new primary.
      this.#disconnect();
      throw ledgerError(this.#settings, dialect.classify(error) ?? 'LEDGER_UNAVAILABLE', error);
    } finally {
      clearTimeout(deadline);
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#abort?.('it was closed');
    this.#disconnect();
  }

  #open(connect: Connect): Connection {
    try {
      const connection = connect(this.#settings.url);
      connection.socket.unref().once('close', () => {
        if (this.#connection === connection) this.#connection = undefined;
      });
      return connection;
    } catch (error) {
      throw ledgerError(this.#settings, 'INVALID_OPTIONS', error);
    }
  }

  #disconnect(): void {
    clearTimeout(this.#idleTimer);
    this.#connection?.end();
    this.#connection?.socket.destroy();
    this.#connection = undefined;
  }
}
