import { IdGenError, quote } from '../../errors.js';
import { max } from '../counter-row.js';
import type { Reservation } from '../ledger.js';

/** The meaning of a row. A row that holds another version is never written. */
export const FORMAT_VERSION = '1';

const USABLE_CELL = new RegExp(`^${FORMAT_VERSION}:\\d+$`);
const MAX_NAME_BYTES = 2048;
const NUMBER_LIMIT = 10n ** 20n;

/** A reservation whose name is hex, so that no text of a user is ever part of a statement. */
export interface Entry extends Reservation {
  nameHex: string;
}

export const toHex = (name: string): string => Buffer.from(name).toString('hex');
export const fromHex = (hex: string): string => Buffer.from(hex, 'hex').toString();

const inRange = (value: unknown): boolean => typeof value === 'bigint' && value >= 0n && value < NUMBER_LIMIT;

export function checkReservation(name: string, { floor, size }: Reservation): void {
  if (Buffer.byteLength(name) > MAX_NAME_BYTES || !inRange(floor) || !inRange(size)) {
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `A reservation needs a name of at most ${MAX_NAME_BYTES} bytes, and a floor and a size that are bigints ` +
        `from 0 and below 10^20. Got ${quote(name)}, floor ${quote(floor)} and size ${quote(size)}.`,
    );
  }
}

export function toEntry(name: string, reservation: Reservation): Entry {
  checkReservation(name, reservation);
  return { nameHex: toHex(name), floor: reservation.floor, size: reservation.size };
}

/** One step for several reservations of a row: the highest floor, and the sum of the sizes. */
export function merge(all: readonly Reservation[]): Reservation {
  return all.reduce((sum, one) => ({ floor: max(sum.floor, one.floor), size: sum.size + one.size }));
}

/**
 * The `high` that each reservation would have got by itself, given that of the merged step. If the row was raised to a
 * floor, the reservation with that floor counts as the first, and the others follow in their order.
 */
export function shareOut(high: bigint, all: readonly Reservation[]): bigint[] {
  const { floor, size } = merge(all);
  const start = high - size;
  const first = start > floor ? undefined : all.find((one) => one.floor === floor);
  let reached = start + (first?.size ?? 0n);
  return all.map((one) => (one === first ? start + one.size : (reached += one.size)));
}

/** Every process locks rows in this order, so none deadlocks. */
export function byName(a: Entry, b: Entry): number {
  return a.nameHex < b.nameHex ? -1 : Number(a.nameHex > b.nameHex);
}

/** The `high` in a cell, which is the text `format:high`, or the error for a row that cannot be used. */
export function readCell(nameHex: string, cell: string | undefined): bigint | IdGenError {
  if (cell !== undefined && USABLE_CELL.test(cell)) return BigInt(cell.slice(FORMAT_VERSION.length + 1));
  const format = cell?.split(':')[0];
  const problem =
    format && format !== FORMAT_VERSION
      ? `has format ${format}; this version reads ${FORMAT_VERSION}`
      : 'holds no whole number from 0';
  const row = fromHex(nameHex);
  return new IdGenError('STATE_MISMATCH', `The ledger's row ${quote(row)} ${problem}.`, { row });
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
