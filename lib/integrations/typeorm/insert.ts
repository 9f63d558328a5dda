// Listeners see rows but not statements. What depends on the statement is done here, around the builder.
import type { InsertResult } from 'typeorm';
import { gaplessOf, isBlank, isEmpty, needsId } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { IdColumn } from './columns.js';
import { keepStoredValues, type Lookup, lookupOf, mayConflict, readStored } from './conflict.js';
import { checkUpdate, isDue } from './drafts.js';
import { fillCells } from './fill.js';
import { type Builder, checkInsertHook, type Insert, runnerOf, setRunner, unsupported } from './internals.js';
import type { Link } from './link.js';
import { type Cell, cellsOf, type Mark, rowsOf, type Table, tableOf } from './marks.js';
import { listedColumns } from './stored-view.js';

/** A marked column of one row, as the statement holds it. */
interface Sent {
  cell: Cell;
  /** The place of its row in the statement. */
  index: number;
  value: unknown;
  /** How to read it back, if the row may meet a stored one. */
  lookup?: Lookup;
}

type Run = () => Promise<InsertResult>;

/** For each builder that `execute` is running, what to do as it makes its statement. */
const running = new WeakMap<Builder, () => void>();

/** A builder of any kind is about to make its statement. */
export function onStatement(link: Link, builder: Builder): void {
  running.get(builder)?.();
  if (isInsert(builder) && tableOf(builder)) checkInsertHook(builder);
  checkUpdate(builder);
  prepareCommonTables(link, builder);
}

/** An insert in a common table expression is never executed itself, so nothing can wait for its IDs. */
function prepareCommonTables(link: Link, builder: Builder): void {
  for (const { queryBuilder: inner } of builder.expressionMap.commonTableExpressions) {
    if (typeof inner === 'string') continue;
    checkUpdate(inner);
    prepareCommonTables(link, inner);
    const table = isInsert(inner) && tableOf(inner);
    if (!table) continue;
    const empty = rowsOf(inner)
      .flatMap((row) => cellsOf(table.metadata, row))
      .find(needsId);
    if (empty) throw refusal(empty.field, 'an insert inside a CTE is not filled. Call ids.assign() first.');
    insertMarkedColumns(inner, table.marks);
    keepStoredValues(link.dataSource, inner, table);
  }
}

function isInsert(builder: Builder): builder is Insert {
  return builder.expressionMap.queryType === 'insert';
}

/** `into(Order, ['note'])` would leave the ID on the object and out of the table. */
function insertMarkedColumns({ expressionMap }: Insert, marks: Mark[]): void {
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

/** `save`, `insert` and `upsert` all end here. */
export async function execute(link: Link, builder: Insert, table: Table, run: Run): Promise<InsertResult> {
  insertMarkedColumns(builder, table.marks);
  keepStoredValues(link.dataSource, builder, table);
  const runner = runnerOf(builder);
  if (!link.isChecked) await link.check(runner);
  const isGapless = gaplessOf(link.ids, table.marks).length > 0;
  // The usual insert is filled after its listeners, and need not know which cells were empty.
  const isUsual = !isGapless && builder.expressionMap.callListeners && !mayConflict(builder);
  const empty = isUsual ? [] : rowsOf(builder).map((row) => cellsOf(table.metadata, row).filter(isBlank));
  const gapless = gaplessOf(link.ids, empty.flat());
  const wasted = mayConflict(builder) && gapless.find(needsId);
  if (wasted) {
    throw refusal(
      wasted.field,
      'its tag is gapless, and an upsert or orIgnore that finds its row would leave a gap. Use save or insert.',
    );
  }
  const { insertColumns } = builder.expressionMap;
  const narrowed = insertColumns.length > 0 ? rowsOf(builder) : [];
  for (const row of narrowed) listedColumns.set(row, insertColumns);
  try {
    // A listener may yet make a draft final, and a rollback is what takes its number off again.
    const hasDraft = table.marks.some(({ field }) => field.when);
    if ((gapless.length === 0 && !hasDraft) || runner) return await send(link, builder, table, empty, run);
    return await link.dataSource.transaction(({ queryRunner }) => {
      setRunner(builder, queryRunner);
      return send(link, builder, table, empty, run);
    });
  } finally {
    setRunner(builder, runner);
    running.delete(builder);
    for (const row of narrowed) listedColumns.delete(row);
  }
}

/** `empty` has, for each row, the cells that had no ID when the insert began. */
async function send(
  link: Link,
  builder: Insert,
  table: Table,
  empty: Cell[][],
  run: Run,
): Promise<InsertResult> {
  const { dataSource } = link;
  const runner = runnerOf(builder);
  const { callListeners } = builder.expressionMap;
  if (!callListeners) await fillCells(link, runner, empty.flat().filter(isDue));

  // This is the one moment when the objects equal the statement: listeners have run, and TypeORM has not yet
  // merged the results into them. It does that by position, which is wrong once a row is skipped or reordered.
  const rows = rowsOf(builder);
  const conflicts = mayConflict(builder);
  let sent: Sent[] | undefined;
  running.set(builder, () => {
    const all: Sent[] = (sent = []);
    rows.forEach((row, index) => {
      const cells = cellsOf(table.metadata, row);
      const lookup = conflicts ? lookupOf(dataSource, builder, table.metadata, row, cells) : undefined;
      for (const cell of cells) all.push({ cell, index, value: valueToSend(cell), lookup });
    });
  });
  const result = await run();
  // TypeORM makes no statement for an empty list.
  if (rows.length === 0) return result;
  if (!sent) throw unsupported('made the statement of an insert in another way');

  const lookups = new Set(conflicts ? sent.flatMap(({ lookup }) => lookup ?? []) : []);
  const stored = conflicts ? await readStored(dataSource, builder, table.metadata, [...lookups]) : undefined;
  for (const { cell, index, value, lookup } of sent) {
    const wasEmpty = empty[index]?.some(({ column }) => column === cell.column);
    // Under `save` with no listeners, these maps are the only way from here to the entities.
    if (!callListeners && wasEmpty) result.generatedMaps[index] ??= {};
    const found = lookup && stored?.get(lookup);
    if (found) report(result, index, cell, found[lookup.cells.indexOf(cell)]);
    // An ID that was drawn for a row that was skipped names nothing.
    else report(result, index, cell, lookup && wasEmpty ? undefined : value);
  }
  if (runner?.isTransactionActive && !conflicts) link.unstoredIn(runner).stored(sent.map(({ cell }) => cell));
  return result;
}

function valueToSend(cell: Cell): unknown {
  const value: unknown = cell.object[cell.field.property];
  if (isEmpty(value) && isDue(cell))
    throw unsupported(`inserts a row while ${cell.field.label} is still empty`);
  IdColumn.of(cell.column)?.checkFit(value);
  return value;
}

/** Puts the stored ID on the object, and in the result that TypeORM returns. */
function report(result: InsertResult, index: number, { object, field, column }: Cell, value: unknown): void {
  // A SQL expression: only the database knows what it gave.
  if (typeof value === 'function') return;
  if (object[field.property] !== value) Reflect.set(object, field.property, value);
  const identifier = result.identifiers[index];
  if (identifier && column.isPrimary) column.setEntityValue(identifier, value);
  const generated = result.generatedMaps[index];
  if (!generated) return;
  // `save` copies this map to the entity through the column's transformers. Ours takes either form.
  const isConverted = value !== undefined && Array.isArray(column.transformer);
  column.setEntityValue(
    generated,
    isConverted ? column.getEntityValue(column.createValueMap(value), true) : value,
  );
}
