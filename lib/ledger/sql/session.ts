import { IdGenError, reasonOf, type IdGenErrorCode } from '../../errors.js';
import { classify, type Connection, type Dialect } from './dialect.js';
import type { Database, Settings } from './settings.js';

/** Shorter than the time after which firewalls forget a silent connection. */
const IDLE_MS = 30_000;

const ADVICE: Partial<Record<IdGenErrorCode, string>> = {
  LEDGER_UNAVAILABLE: 'Check that the database is up and takes writes.',
  AUTH_FAILED: 'Check the user and password in the URL given to sqlLedger.',
  PERMISSION_DENIED:
    'Create the table and its routine, and grant SELECT, INSERT and UPDATE on the table, as docs/ledger.md shows.',
  INVALID_OPTIONS: 'Check the URL and the table given to sqlLedger.',
  STATE_MISMATCH: 'Compare the table with docs/ledger.md. Do not empty it: its counters would repeat.',
};

export const RESTORE_TABLE = 'Restore the table from a backup: a new one would start its counters again.';
export const IN_TESTS = 'Tests that drop tables can say sqlLedger(url, { disposable: true }).';

/** Whether a script gave up waiting for another transaction's lock. The connection is still good. */
export function isLocked(error: unknown): error is IdGenError {
  return error instanceof IdGenError && error.facts.locked === true;
}

interface Link {
  connection: Connection;
  dialect: Dialect;
}

type InTime = <T>(work: Promise<T>) => Promise<T>;

/**
 * Runs one script at a time, on a connection that is opened when needed. The drivers' pools would not do:
 * neither can be closed while the server is frozen, and mysql2's keeps a process alive.
 */
export class Session {
  readonly #settings: Settings;
  /** Where the latest connection went. */
  #database?: Database;
  #link?: Link;
  /** The last script in line. */
  #last?: Promise<unknown>;
  #idleTimer?: NodeJS.Timeout;
  #abort?: (reason: string) => void;
  #isClosed = false;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** The host and database of the latest connection. */
  get address(): string | undefined {
    return this.#database?.address;
  }

  run(script: string): Promise<string[]> {
    return this.#enqueue((link) => this.#query(link, script));
  }

  /** Runs a script that the server may refuse. A refusal is no error, and fails no other script. */
  offer(script: string): Promise<unknown> {
    return this.#enqueue(({ connection }) =>
      connection
        .query(script)
        .catch((error) => (error.sqlState || error.severity ? [] : Promise.reject(error))),
    );
  }

  /** Runs a script that takes no lock, before the dialect is known: a URL from a function tells it only now. */
  ask(question: (dialect: Dialect) => string): Promise<{ dialect: Dialect; rows: string[] }> {
    return this.#enqueue(async ({ connection, dialect }) => ({
      dialect,
      rows: await connection.query(question(dialect)),
    }));
  }

  close(): void {
    this.#isClosed = true;
    this.#abort?.('it was closed');
    this.#disconnect();
  }

  error(code: IdGenErrorCode, cause: unknown, advice = ADVICE[code], facts = {}): IdGenError {
    const { table } = this.#settings;
    const { address, passwords } = this.#database ?? {};
    const message = `The ledger ${table}${address ? ` at ${address}` : ''} failed: ${reasonOf(cause, passwords)}.`;
    return new IdGenError(code, `${message} ${advice}`, { address, table, ...facts });
  }

  async #query(link: Link, script: string): Promise<string[]> {
    const { connection, dialect } = link;
    try {
      return await connection.query(script);
    } catch (error) {
      const failure = classify(dialect, error);
      const isRemade = failure === 'NO_TABLE' && this.#settings.disposable;
      if (dialect.rollback && (isRemade || failure === 'LOCKED')) await connection.query(dialect.rollback);
      if (!isRemade) throw error;
      await connection.query(dialect.create(this.#settings.table));
      return this.#query(link, script);
    }
  }

  /** When the connection fails, the scripts in line fail with it, or each would wait out a timeout of its own. */
  #enqueue<T>(work: (link: Link) => Promise<T>): Promise<T> {
    const start = (): Promise<T> => this.#execute(work);
    const result =
      this.#last?.then(start, (error) => (isLocked(error) ? start() : Promise.reject(error))) ?? start();
    const leave = (): void => {
      if (this.#last === result) this.#last = undefined;
    };
    result.then(leave, leave);
    return (this.#last = result);
  }

  async #execute<T>(work: (link: Link) => Promise<T>): Promise<T> {
    if (this.#isClosed) throw this.error('LEDGER_UNAVAILABLE', 'it was closed');
    const { timeoutMs } = this.#settings;
    clearTimeout(this.#idleTimer);
    const aborted = new Promise<never>((_, reject) => (this.#abort = reject));
    const inTime: InTime = (step) => Promise.race([step, aborted]);
    // The socket never keeps the process alive. This timer does, for as long as there is work.
    const deadline = setTimeout(() => this.#abort?.(`no answer in ${timeoutMs} ms`), timeoutMs);
    try {
      return await inTime(work(this.#link ?? (await this.#connect(inTime))));
    } catch (error) {
      throw this.#explain(error);
    } finally {
      clearTimeout(deadline);
      if (this.#link) this.#idleTimer = setTimeout(() => this.#disconnect(), IDLE_MS).unref();
    }
  }

  async #connect(inTime: InTime): Promise<Link> {
    const { dialect, url } = (this.#database = await inTime(this.#settings.database()));
    const connect = await inTime(dialect.loadDriver());
    let connection: Connection;
    try {
      connection = connect(url, this.#settings.timeoutMs);
    } catch (error) {
      throw this.error('INVALID_OPTIONS', error);
    }
    const link = (this.#link = { connection, dialect });
    connection.socket.unref().once('close', () => {
      if (this.#link === link) this.#link = undefined;
    });
    await inTime(connection.ready);
    return link;
  }

  #explain(error: unknown): IdGenError {
    const failure = this.#database && classify(this.#database.dialect, error);
    if (failure === 'LOCKED') {
      const reason = 'another transaction holds a row that it needs';
      return this.error('LEDGER_UNAVAILABLE', reason, 'End that transaction.', { locked: true });
    }
    // This rolls back, and the next connection may reach a new primary.
    this.#disconnect();
    if (failure === 'NO_TABLE') return this.error('STATE_MISMATCH', error, `${RESTORE_TABLE} ${IN_TESTS}`);
    return error instanceof IdGenError ? error : this.error(failure ?? 'LEDGER_UNAVAILABLE', error);
  }

  #disconnect(): void {
    clearTimeout(this.#idleTimer);
    this.#link?.connection.end();
    this.#link?.connection.socket.destroy();
    this.#link = undefined;
  }
}
