import type { Socket } from 'node:net';
import { IdGenError, reasonOf, type IdGenErrorCode } from '../errors.js';
import type { Reservation } from '../generators/ledger.js';

/** The meaning of a row. A row that holds another version is never written. */
export const FORMAT_VERSION = '1';

export interface Connection {
  readonly socket: Socket;
  readonly ready: Promise<unknown>;
  /** Runs statements in one round trip, and gives the rows of the one that has any, as text. */
  query(script: string): Promise<string[][]>;
  /** Says goodbye to the server, without waiting. */
  end(): void;
}

export type Connect = (url: string) => Connection;

/** A reservation whose name is hex, so that no text of a user is ever part of a statement. */
export interface Entry extends Reservation {
  nameHex: string;
}

/** What differs between databases. `table` is a checked name: lower case, with an optional schema. */
export interface Dialect {
  loadDriver(): Promise<Connect>;
  /** The code of a driver's error that a retry cannot mend. */
  classify(error: unknown): IdGenErrorCode | undefined;
  /** Makes a durable transaction of `statements` whatever the server's defaults, with a bound on lock waits. */
  transaction(statements: string, timeoutMs: number): string;
  /** Gives no row if there is no such table, else one: '1' if the table survives a crash. */
  find(table: string): string;
  create(table: string): string;
  /** Writes nothing, but needs the columns and rights that `reserve` needs. */
  rehearse(table: string): string;
  /** Locks the rows in the order given, and gives (name as lower-case hex, high, format) for each. */
  reserve(table: string, entries: readonly Entry[]): string;
}

/** The parts of an upsert that both databases share: the new rows, and the new mark of a stored row. */
export function upsertParts(
  entries: readonly Entry[],
  table: string,
  bytes: (hex: string) => string,
): { rows: string; high: string } {
  const rows = entries.map(
    ({ nameHex, floor, size }) => `(${bytes(nameHex)}, ${floor + size}, ${FORMAT_VERSION})`,
  );
  const cases = entries.map(
    ({ nameHex, floor, size }) => `WHEN ${bytes(nameHex)} THEN GREATEST(${table}.high, ${floor}) + ${size}`,
  );
  return {
    rows: rows.join(', '),
    high: `CASE WHEN ${table}.format = ${FORMAT_VERSION}
      THEN CASE ${table}.name ${cases.join(' ')} END ELSE ${table}.high END`,
  };
}

export function quoteTable(table: string, mark: string): string {
  return table.replace(/\w+/g, `${mark}$&${mark}`);
}

export function missingPeer(name: string): (error: unknown) => never {
  return (error) => {
    throw new IdGenError(
      'MISSING_PEER',
      `sqlLedger could not load the package "${name}". Run: npm install ${name} (${reasonOf(error)})`,
      { package: name },
    );
  };
}
