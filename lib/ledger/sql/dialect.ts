import type { Socket } from 'node:net';
import { IdGenError, reasonOf, type IdGenErrorCode } from '../../errors.js';
import type { Reservation } from '../ledger.js';

/** The meaning of a row. A row that holds another version is never written. */
export const FORMAT_VERSION = '1';

export interface Connection {
  readonly socket: Socket;
  readonly ready: Promise<unknown>;
  /** Runs statements in one round trip, and gives the rows of all of them, as text. */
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
  /** Gives no row if there is no such table, else one: '1' unless the table is unsafe to count in. */
  find(table: string): string;
  create(table: string): string;
  /** Writes nothing, but needs the columns and rights that `reserve` needs. */
  rehearse(table: string): string;
  /** Raises one mark, and gives one row: (high, format). */
  reserve(table: string, entry: Entry): string;
}

/** The SQL for the new mark of the stored row `row`. */
export function raisedHigh(row: string, { floor, size }: Reservation): string {
  return `CASE ${row}.format WHEN ${FORMAT_VERSION} THEN GREATEST(${row}.high, ${floor}) + ${size} ELSE ${row}.high END`;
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
