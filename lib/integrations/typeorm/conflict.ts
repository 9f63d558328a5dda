// What an insert may do to a stored row, and which inserts cannot be filled.
import type { DataSource } from 'typeorm';
import { needsId } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { cellsOf, type Insert, isMySql, type Mark, rowsOf, type Table } from './marks.js';

/** Whether the statement may skip a row, or update a stored one. */
export function mayConflict({ expressionMap }: Insert): boolean {
  return Boolean(expressionMap.onUpdate || expressionMap.onIgnore || rawConflictOf(expressionMap));
}

/** Takes the marked columns out of what an upsert overwrites. */
export function keepStoredValues(dataSource: DataSource, builder: Insert, { metadata, marks }: Table): void {
  const { expressionMap } = builder;
  const { onUpdate } = expressionMap;
  const updated =
    rawConflictOf(expressionMap)
      .split(/\bDO\s+UPDATE\b/i)[1]
      ?.split(/[^\w$]+/) ?? [];
  const overwritten = marks.find(({ column }) => updated.includes(column.databaseName));
  if (overwritten) throw refusal(overwritten.field, 'onConflict() may overwrite it. Use orUpdate().');
  if (!onUpdate) return;
  // CockroachDB's UPSERT overwrites every column that it inserts. This is its long form.
  if (onUpdate.upsertType === 'primary-key') {
    onUpdate.upsertType = 'on-conflict-do-update';
    onUpdate.conflict = metadata.primaryColumns.map(({ databaseName }) => databaseName);
    onUpdate.overwrite = builder['getInsertedColumns']().map(({ databaseName }) => databaseName);
  }
  const isFree = (name: string): boolean => !marks.some(({ column }) => column.databaseName === name);
  onUpdate.columns &&= onUpdate.columns.filter(isFree);
  if (!onUpdate.overwrite || onUpdate.overwrite.every(isFree)) return;
  onUpdate.overwrite = onUpdate.overwrite.filter(isFree);
  if (onUpdate.overwrite.length > 0) return;
  // TypeORM 0.3 writes wrong SQL for an empty list. Setting the conflict's columns changes nothing, except on
  // MySQL, which may have met another key.
  if (isMySql(dataSource)) [onUpdate.overwrite, expressionMap.onIgnore] = [undefined, true];
  else if (Array.isArray(onUpdate.conflict)) onUpdate.overwrite = onUpdate.conflict;
}

/** `into(Order, ['note'])` would leave the ID on the object and out of the table. */
export function insertMarkedColumns({ expressionMap }: Insert, marks: Mark[]): void {
  const { insertColumns, valuesSet } = expressionMap;
  if (insertColumns.length === 0) return;
  const missing = marks.filter(({ column }) => !insertColumns.includes(column.propertyPath));
  if (missing[0] && !valuesSet) {
    throw refusal(missing[0].field, 'an insert from a SELECT has no objects to fill. Select a value for it.');
  }
  expressionMap.insertColumns = [
    ...new Set([...insertColumns, ...missing.map(({ column }) => column.propertyPath)]),
  ];
}

/** An insert in a common table expression is never executed itself, so nothing can wait for its IDs. */
export function prepareCommonTable(dataSource: DataSource, builder: Insert, table: Table): void {
  const cells = rowsOf(builder).flatMap((row) => cellsOf(table.metadata, row));
  const empty = cells.find(needsId);
  if (empty) throw refusal(empty.field, 'an insert inside a CTE is not filled. Call ids.assign() first.');
  insertMarkedColumns(builder, table.marks);
  keepStoredValues(dataSource, builder, table);
}

/** The SQL that TypeORM 0.3's `onConflict()` takes. */
function rawConflictOf(expressionMap: object): string {
  return String(Reflect.get(expressionMap, 'onConflict') ?? '');
}
