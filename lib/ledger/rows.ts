// The rules for rows that the ledgers in SQL and in MongoDB share.
import { IdGenError, quote } from '../errors.js';
import { max } from './counter-row.js';
import type { Reservation } from './ledger.js';

/** The meaning of a row. A row that holds another version is never written. */
export const FORMAT_VERSION = '1';

const USABLE_CELL = new RegExp(`^${FORMAT_VERSION}:\\d+$`);
const MAX_NAME_BYTES = 2048;
const NUMBER_LIMIT = 10n ** 20n;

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

/** A database gives a row as a cell: the text `format:high`. This gives its `high`, if the row can be used. */
export function parseCell(cell: string | undefined): bigint | undefined {
  return cell !== undefined && USABLE_CELL.test(cell)
    ? BigInt(cell.slice(FORMAT_VERSION.length + 1))
    : undefined;
}

export function unusableRow(row: string, cell: string | undefined): IdGenError {
  const format = cell?.split(':')[0];
  const problem =
    format && format !== FORMAT_VERSION
      ? `has format ${format}; this version reads ${FORMAT_VERSION}`
      : 'holds no whole number from 0';
  return new IdGenError('STATE_MISMATCH', `The ledger's row ${quote(row)} ${problem}.`, { row });
}
