import type { Socket } from 'node:net';
import { IdGenError, reasonOf, type IdGenErrorCode } from '../../errors.js';
import type { Entry } from './rows.js';
import type { SqlSettings } from './settings.js';

/** For whoever finds the routine in the database. */
export const ROUTINE_NOTE = 'Shows nestjs-idgen that the table of this name has existed.';

/** How long a batch waits for a lock. Longer than another app's commit, and too short to be a hold-up. */
export const BATCH_WAIT_MS = 50;

/** A statement with parameters, and the settings that its session must have. */
export interface Preparable {
  statement: string;
  settings: Readonly<Record<string, string | number>>;
}

/** SQL text, or the same with a faster form for a connection that can keep a statement prepared. */
export type SqlScript = string | { text(): string; prepared: Preparable; values: string[] };

export interface Connection {
  readonly socket: Socket;
  readonly ready: Promise<unknown>;
  /** Whether a pooler lends it a session for each transaction. Known from the first reply on. */
  readonly isPooled?: boolean;
  /** Runs statements in one round trip, and gives the first column of all their rows. */
  query(script: SqlScript): Promise<string[]>;
  /** Says goodbye to the server, without waiting. */
  end(): void;
}

export type Connect = (url: string, timeoutMs: number) => Connection;

/** `LOCKED`: the statement gave up waiting for another transaction, and changed nothing. */
export type Failure = IdGenErrorCode | 'LOCKED' | 'NO_TABLE';

/** What a server says of itself and of the ledger's table. */
export interface Description {
  /** Tells this server from any other, also from one that had its address before. */
  server?: string;
  /** The same for all nodes of a Galera cluster, and empty for any other MariaDB. */
  cluster?: string;
  database?: string;
  /** The server's time, in Unix ms. */
  now?: string;
  /** Where the table is or will be, on PostgreSQL. It is quoted for SQL. */
  schema?: string;
  /** Missing if there is no table. */
  table?: 'safe' | 'unsafe';
  /** Present if the empty routine stands that is made with the table, under the table's name. */
  routine?: string;
  /** Other findings of a dialect's `describe`, for its own `statements`. */
  [trait: string]: string | undefined;
}

/** What differs between databases. `table` is a checked name: lower case, with an optional schema. */
export interface Dialect {
  /** Its `import` stands in a `try`, so that a bundler passes over a driver that is not installed. */
  loadDriver(): Promise<Connect>;
  /** By the database's own error code. Any other error may pass by itself. */
  readonly failures: Readonly<Record<string, Failure>>;
  /** Ends a transaction that an error has left open. */
  readonly rollback?: string;
  /** Gives the server's time, in Unix ms. */
  readonly now: string;
  /**
   * Gives a `Description`, as rows of `key=value`. It changes nothing, but fails if the table is there and lacks the
   * columns or rights that a write needs. A disposable table is not tried: it may vanish meanwhile. `schema` is the URL's.
   */
  describe(settings: SqlSettings, schema: string | undefined): string;
  statements(settings: SqlSettings, description: Description): Statements;
}

export type RunSql = (sql: string) => Promise<unknown>;

export interface CallersTransaction {
  /** Hands a statement to the caller's library at once. Gives its rows, or the driver's reply if it has none. */
  run: RunSql;
  /** Whether the app wrote `runSql` itself, so that nothing is known of its driver. */
  isCustom: boolean;
}

/** How later statements recognise one transaction. */
export interface TransactionIdentity {
  /** Holds only in that transaction. */
  condition: string;
  /** False if only a second statement can show that there was a transaction. */
  isOpen: boolean;
  /** The server's number for the connection, where a write may take two statements. */
  connection?: string;
  /** Asked just before a write, where `condition` does not notice a commit. */
  hasEnded?(): Promise<boolean>;
}

/** The SQL for one table on one server. Entries are distinct and sorted. A cell is the text `format:high`. */
export interface Statements {
  readonly create: string;
  readonly createRoutine: string;
  readonly dropRoutine: string;
  /** Fails for a user who may not create routines, where that is not the right to create tables. */
  readonly rehearseRoutine?: string;
  /** Makes a function with which `writeIn` is faster. Undefined if it exists, or this user may not make it. */
  readonly createFunction?: string;
  /** Has `writeIn` do without that function from now on. */
  forgetFunction?(): void;
  /** Goes before a `select` on the ledger's own connection. */
  readonly beginRead: string;
  /** Gives `name:cell` for each row that meets the condition, in byte order. It takes no lock. */
  select(condition: string, limit: number): string;
  bytes(hex: string): string;
  /** A durable transaction that deletes the rows of these names, and locks no other. */
  delete(nameHexes: readonly string[]): string;
  /** A durable transaction, whatever the server's defaults, that gives a cell for each entry. */
  write(entries: readonly Entry[], lockWaitMs: number): SqlScript;
  /**
   * As `write`, in a caller's transaction. The proof is a row that only this ledger holds. If it is missing there, or
   * `condition` does not hold, nothing is written and no cell is given.
   */
  writeIn(entries: readonly Entry[], proofHex: string | undefined, condition: string): string[];
  /** A condition that holds only inside a transaction. Undefined where one statement cannot tell. */
  inTransaction(transaction: CallersTransaction): string | undefined;
  /** A condition that holds for a user from whom row-level security may hide rows. */
  readonly hidesRows?: string;
  /** Learns which transaction this is. It sends its statements before it awaits anything. */
  identify(transaction: CallersTransaction): Promise<TransactionIdentity>;
  /** Whether all connections share one session, as on PGlite. A caller's transaction then blocks the ledger's own. */
  readonly hasOneSession: boolean;
  /** Whether a new row must be committed before a caller's transaction locks it. */
  readonly createsRowsFirst: boolean;
}

/** Where drivers and ORMs keep the database's error code, and the error that they wrap. */
const CODE_KEYS = ['code', 'errno', 'originalCode'];
const WRAPPER_KEYS = ['cause', 'driverError', 'original', 'meta', 'driverAdapterError'];

export function classify(dialect: Dialect, error: unknown, depth = 4): Failure | undefined {
  if (typeof error !== 'object' || error === null || depth < 0) return undefined;
  return [
    ...CODE_KEYS.map((key) => dialect.failures[String(Reflect.get(error, key))]),
    ...WRAPPER_KEYS.map((key) => classify(dialect, Reflect.get(error, key), depth - 1)),
  ].find(Boolean);
}

export function missingPeer(name: string, error: unknown): IdGenError {
  const message = `sqlLedger could not load the package "${name}". Run: npm install ${name} (${reasonOf(error)})`;
  return new IdGenError('MISSING_PEER', message, { package: name });
}
