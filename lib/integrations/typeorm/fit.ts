import { refusal } from '../../entities/generated-id.decorator.js';
import { IdColumn } from './id-columns.js';
import type { Mark } from './marks.js';

const BITS: Partial<Record<string, number>> = {
  tinyint: 8,
  smallint: 16,
  mediumint: 24,
  int: 32,
  integer: 32,
};

/** MySQL cuts a value down to its column's size under `orIgnore`, and whenever its mode is not strict. */
export function checkFit({ column, field }: Mark, value: unknown): void {
  const idColumn = IdColumn.of(column);
  if (!idColumn?.isInMySql || typeof value === 'function') return;
  const bits = BITS[idColumn.sqlType];
  const length = idColumn.sqlType.includes('char') ? Number(column.length || 255) : undefined;
  if (!bits && !length) return;
  const stored = String(column.getEntityValue(column.createValueMap(value), true));
  const isTooLarge = bits && Number(stored) >= 2 ** (column.unsigned ? bits : bits - 1);
  if (isTooLarge || (length && stored.length > length && [...stored].length > length)) {
    throw refusal(field, `its ID is too large for its ${idColumn.sqlType} column. Widen the column.`);
  }
}
