// Rows as the statements take and give them.
import { IdGenError } from '../../errors.js';
import type { Reservation } from '../ledger.js';
import { checkReservation, parseCell, unusableRow } from '../rows.js';

/** A reservation whose name is hex, so that no text of a user is ever part of a statement. */
export interface Entry extends Reservation {
  nameHex: string;
}

export const toHex = (name: string): string => Buffer.from(name).toString('hex');
export const fromHex = (hex: string): string => Buffer.from(hex, 'hex').toString();

export function toEntry(name: string, reservation: Reservation): Entry {
  checkReservation(name, reservation);
  return { nameHex: toHex(name), floor: reservation.floor, size: reservation.size };
}

/** Every process locks rows in this order, so none deadlocks. */
export function byName(a: Entry, b: Entry): number {
  return a.nameHex < b.nameHex ? -1 : Number(a.nameHex > b.nameHex);
}

/** The `high` in a cell, or the error for a row that cannot be used. */
export function readCell(nameHex: string, cell: string | undefined): bigint | IdGenError {
  return parseCell(cell) ?? unusableRow(fromHex(nameHex), cell);
}

export function highOf(nameHex: string, cell: string | undefined): bigint {
  const high = readCell(nameHex, cell);
  if (high instanceof IdGenError) throw high;
  return high;
}

/** Splits a row of `Statements.select` into its name and its cell. */
export function splitRow(row: string): [nameHex: string, cell: string] {
  const colon = row.indexOf(':');
  return [row.slice(0, colon), row.slice(colon + 1)];
}

/**
 * A batch's reply must fit the socket's buffers, or a paused process would keep its rows locked. A row of the
 * reply takes at most 33 bytes. The limit on names keeps a request below MySQL's `max_allowed_packet`.
 */
const BATCH_ROWS = 1024;
export const BATCH_HEX_LENGTH = 512 * 1024;

/** How much of `BATCH_HEX_LENGTH` a row takes up. */
export function weightOf(nameHex: string): number {
  return Math.max(nameHex.length, BATCH_HEX_LENGTH / BATCH_ROWS);
}
