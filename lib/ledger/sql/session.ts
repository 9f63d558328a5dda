import { performance } from 'node:perf_hooks';
import { IdGenError, reasonOf, type IdGenErrorCode } from '../../errors.js';
import { type Alarm, clearAlarm, idleTimer, setAlarm } from '../../plumbing/deadline.js';
import { classify, type Connection, type Dialect, type Failure, type SqlScript } from './dialect.js';
import { mysql } from './mysql.js';
import { postgres } from './postgres.js';
import type { SqlSettings } from './settings.js';
import type { Database } from './url.js';

const DIALECTS = { postgres, mysql };

/** Shorter than the time after which firewalls forget a silent connection. */
const IDLE_MS = 30_000;

export const RESTORE_TABLE = 'Restore the table from a backup: a new one would start its counters again.';
export const IN_TESTS = 'Tests that drop tables can say sqlLedger(url, { disposable: true }).';
export const SHOW_ALL_ROWS = 'Give that user a policy for all rows of the table, with USING (true).';

const ADVICE: Partial<Record<IdGenErrorCode, string>> = {
  LEDGER_UNAVAILABLE: 'Check that the database is up and takes writes.',
  AUTH_FAILED: 'Check the user and password in the URL given to sqlLedger.',
  PERMISSION_DENIED:
    'Grant SELECT, INSERT and UPDATE on the table. If it has never existed, create it and its routine, as ' +
    'docs/ledger.md shows. If it was dropped, restore it.',
  INVALID_OPTIONS: 'Check the URL and the table given to sqlLedger.',
  STATE_MISMATCH: 'Compare the table with docs/ledger.md. Do not empty it: its counters would repeat.',
};

const BEHIND_POOLER =
  "It connects through a pooler. If the database is up, transactions that wait for an ID may hold all of the pool's " +
  'connections. Give sqlLedger a pool of its own for the same database, or take the ID before the transaction.';

/** Causes that have no error code of their own. */
const BY_MESSAGE: readonly [RegExp, IdGenErrorCode, string][] = [
  [/row-level security/, 'PERMISSION_DENIED', `It applies to the ledger's user. ${SHOW_ALL_ROWS}`],
  [
    /certificate|unknown ca|does not support (SSL|secure)/,
    'INVALID_OPTIONS',
    'The URL asks for TLS. The server needs a certificate for its host name. Name a private issuer with sslrootcert=file.',
  ],
];

/** Whether a script gave up waiting for another transaction's lock. The connection is still good. */
export function isLocked(error: unknown): error is IdGenError {
  return error instanceof IdGenError && error.facts.locked === true;
}

interface Link {
  connection: Connection;
  dialect: Dialect;
}

interface Job {
  work(link: Link): Promise<unknown>;
  resolve(result: never): void;
  reject(error: IdGenError): void;
}

/**
 * Runs one script at a time, on a connection that is opened when needed. The drivers' pools would not do:
 * neither can be closed while the server is frozen, and mysql2's keeps a process alive.
 */
export class Session {
  /** Makes a disposable table again, when a script finds it missing. */
  remake?: string;
  readonly #settings: SqlSettings;
  /** Where the latest connection went. */
  #database?: Database;
  #link?: Link;
  #isPooled?: boolean;
  /** The first one is running. */
  #jobs: Job[] = [];
  /** The socket never keeps the process alive. This does, for as long as there is work. */
  readonly #held = idleTimer().unref();
  /** For the running script's deadline, or while there is none, for closing the connection. */
  #alarm?: Alarm;
  #isClosed = false;

  constructor(settings: SqlSettings) {
    this.#settings = settings;
  }

  /** The host and database of the latest connection. */
  get address(): string | undefined {
    return this.#database?.address;
  }

  /** A function is asked for its script when the connection is free for it. */
  run(script: SqlScript | (() => SqlScript)): Promise<string[]> {
    return this.#enqueue((link) => this.#query(link, typeof script === 'function' ? script() : script));
  }

  /** Runs a script that the server may refuse. A refusal is no error, and fails no other script. */
  offer(script: string): Promise<unknown> {
    return this.#enqueue(({ connection }) =>
      connection
        .query(script)
        .catch((error) => (error.sqlState || error.severity ? [] : Promise.reject(error))),
    );
  }

  /** Runs a script before the dialect is known: a URL from a function tells it only now. */
  ask(
    question: (dialect: Dialect, schema?: string) => string,
  ): Promise<{ dialect: Dialect; rows: string[] }> {
    return this.#enqueue(async ({ connection, dialect }) => ({
      dialect,
      rows: await connection.query(question(dialect, this.#database?.schema)),
    }));
  }

  close(): void {
    this.#isClosed = true;
    this.#fail('it was closed');
    this.#held.close();
  }

  error(code: IdGenErrorCode, cause: unknown, advice = ADVICE[code], facts = {}): IdGenError {
    const { table } = this.#settings;
    const { address, passwords } = this.#database ?? {};
    const message = `The ledger ${table}${address ? ` at ${address}` : ''} failed: ${reasonOf(cause, passwords)}.`;
    return new IdGenError(code, `${message} ${advice}`, { address, table, ...facts });
  }

  async #query(link: Link, script: SqlScript): Promise<string[]> {
    const { connection, dialect } = link;
    try {
      return await connection.query(script);
    } catch (error) {
      const failure = classify(dialect, error);
      const remake = failure === 'NO_TABLE' && this.remake;
      if (dialect.rollback && (remake || failure === 'LOCKED')) await connection.query(dialect.rollback);
      if (!remake) throw error;
      await connection.query(remake);
      return this.#query(link, script);
    }
  }

  #enqueue<T>(work: (link: Link) => Promise<T>): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      if (this.#isClosed) throw this.error('LEDGER_UNAVAILABLE', 'it was closed');
      if (this.#jobs.push({ work, resolve, reject }) === 1) void this.#drain(this.#jobs);
    });
  }

  /** `#fail` replaces the list of jobs. What arrives later for the old list is ignored. */
  async #drain(jobs: Job[]): Promise<void> {
    this.#held.ref();
    for (let job = jobs[0]; job; job = jobs[0]) {
      this.#setAlarm(this.#settings.timeoutMs, this.#timeOut);
      try {
        job.resolve((await job.work(this.#link ?? (await this.#connect(jobs)))) as never);
      } catch (error) {
        if (jobs !== this.#jobs) return;
        if (this.#classify(error) !== 'LOCKED') return this.#fail(error);
        const reason = 'another transaction holds a row that it needs';
        job.reject(this.error('LEDGER_UNAVAILABLE', reason, 'End that transaction.', { locked: true }));
      }
      if (jobs !== this.#jobs) return;
      jobs.shift();
    }
    this.#held.unref();
    this.#setAlarm(IDLE_MS, this.#disconnect);
  }

  #setAlarm(inMs: number, ring: () => void): void {
    if (this.#alarm) clearAlarm(this.#alarm);
    this.#alarm = setAlarm(performance.now() + inMs, ring);
  }

  async #connect(jobs: Job[]): Promise<Link> {
    const { kind, url } = (this.#database = await this.#settings.database());
    const dialect = DIALECTS[kind];
    const connect = await dialect.loadDriver();
    if (jobs !== this.#jobs) throw new Error('Nobody waits for this connection any more.');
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
    await connection.ready;
    return link;
  }

  readonly #timeOut = (): void => {
    const advice = (this.#link?.connection.isPooled ?? this.#isPooled) ? BEHIND_POOLER : undefined;
    this.#fail(this.error('LEDGER_UNAVAILABLE', `no answer in ${this.#settings.timeoutMs} ms`, advice));
  };

  /** The scripts in line fail too, or each would wait out a timeout of its own. */
  #fail(cause: unknown): void {
    const jobs = this.#jobs;
    this.#jobs = [];
    this.#held.unref();
    if (this.#alarm) clearAlarm(this.#alarm);
    // This rolls back, and the next connection may reach a new primary.
    this.#disconnect();
    const error = cause instanceof IdGenError ? cause : this.#explain(cause);
    for (const { reject } of jobs) reject(error);
  }

  #explain(cause: unknown): IdGenError {
    const failure = this.#classify(cause);
    const known = failure !== 'AUTH_FAILED' && BY_MESSAGE.find(([words]) => words.test(reasonOf(cause)));
    if (known) return this.error(known[1], cause, known[2]);
    if (failure === 'NO_TABLE') return this.error('STATE_MISMATCH', cause, `${RESTORE_TABLE} ${IN_TESTS}`);
    return this.error(failure && failure !== 'LOCKED' ? failure : 'LEDGER_UNAVAILABLE', cause);
  }

  #classify(error: unknown): Failure | undefined {
    return this.#database && classify(DIALECTS[this.#database.kind], error);
  }

  readonly #disconnect = (): void => {
    this.#isPooled = this.#link?.connection.isPooled ?? this.#isPooled;
    this.#link?.connection.end();
    this.#link?.connection.socket.destroy();
    this.#link = undefined;
  };
}
