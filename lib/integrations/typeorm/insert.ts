// Listeners see rows but not statements. What depends on the statement is done here, around the builder.
import type { InsertResult, ObjectLiteral, QueryRunner } from 'typeorm';
import { gaplessOf, isEmpty, needsId, takeBack } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { insertMarkedColumns, keepStoredValues, mayConflict } from './conflict.js';
import { fillCells } from './fill.js';
import type { Link } from './link.js';
import { type Cell, cellsOf, type Insert, rowsOf, type Table } from './marks.js';
import { checkFit } from './fit.js';
import { type Lookup, lookupOf, readStored } from './stored.js';
import { listedColumns } from './stored-view.js';
import { brokenHook } from './wrap.js';

/** One row, as the statement holds it. */
interface Sent {
  cells: Cell[];
  values: unknown[];
  lookup?: Lookup;
}

type Run = () => Promise<InsertResult>;

/** For each builder that `execute` is running, what to do as it makes its statement. */
export const onStatement = new WeakMap<Insert, () => void>();
/** For each map of generated values, what to do with the entity that `save` copies it to. */
export const onMerge = new WeakMap<object, (entity: ObjectLiteral) => void>();

/** `save`, `insert` and `upsert` all end here. */
export async function execute(link: Link, builder: Insert, table: Table, run: Run): Promise<InsertResult> {
  insertMarkedColumns(builder, table.marks);
  keepStoredValues(link.dataSource, builder, table);
  const runner: QueryRunner | undefined = builder['queryRunner'];
  await link.check(runner);
  const empty = rowsOf(builder).flatMap((row) => cellsOf(table.metadata, row).filter(needsId));
  const [gapless] = gaplessOf(link.ids, empty);
  if (gapless && mayConflict(builder)) {
    throw refusal(
      gapless.field,
      'its tag is gapless, and an upsert or orIgnore that finds its row would leave a gap. Use save or insert.',
    );
  }
  const { insertColumns } = builder.expressionMap;
  const narrowed = insertColumns.length > 0 ? rowsOf(builder) : [];
  for (const row of narrowed) listedColumns.set(row, insertColumns);
  try {
    if (!gapless || runner) return await send(link, builder, table, empty, run);
    return await link.dataSource.transaction(({ queryRunner }) => {
      builder['queryRunner'] = queryRunner;
      return send(link, builder, table, empty, run);
    });
  } finally {
    builder['queryRunner'] = runner;
    for (const row of narrowed) listedColumns.delete(row);
  }
}

async function send(
  link: Link,
  builder: Insert,
  table: Table,
  empty: Cell[],
  run: Run,
): Promise<InsertResult> {
  const { dataSource } = link;
  const runner: QueryRunner | undefined = builder['queryRunner'];
  const { callListeners } = builder.expressionMap;
  if (!callListeners) await fillCells(link, runner, empty);

  // This is the one moment when the objects equal the statement: listeners have run, and TypeORM has not yet
  // merged the results into them. It does that by position, which is wrong once a row is skipped or reordered.
  const rows = rowsOf(builder);
  const conflicts = mayConflict(builder);
  let sent: Sent[] = [];
  onStatement.set(builder, () => {
    sent = rows.map((row) => {
      const cells = cellsOf(table.metadata, row);
      const lookup = conflicts ? lookupOf(dataSource, builder, table.metadata, row, cells) : undefined;
      return { cells, values: cells.map(valueToSend), lookup };
    });
  });
  const result = await run().finally(() => onStatement.delete(builder));
  if (sent.length !== rows.length) throw brokenHook('an insert made its statement unseen');

  const lookups = sent.flatMap(({ lookup }) => lookup ?? []);
  const stored = await readStored(dataSource, builder, table.metadata, lookups);
  const wasEmpty = (cell: Cell): boolean => emptyIn.get(cell.object)?.includes(cell.column) ?? false;
  const emptyIn = new Map<object, Cell['column'][]>();
  for (const { object, column } of empty) emptyIn.set(object, [...(emptyIn.get(object) ?? []), column]);
  sent.forEach(({ cells, values, lookup }, index) => {
    const found = lookup ? stored.get(lookup) : values;
    cells.forEach((cell, at) => {
      // An ID that was drawn for a row that was skipped names nothing.
      const value = found ? found[at] : wasEmpty(cell) ? undefined : values[at];
      // Under `save` with no listeners, these maps are the only way from here to the entities.
      if (!callListeners && wasEmpty(cell)) result.generatedMaps[index] ??= {};
      report(result, index, cell, value);
    });
  });
  if (runner && !conflicts) noteGapless(link, runner, sent, result, callListeners ? () => false : wasEmpty);
  return result;
}

function valueToSend(cell: Cell): unknown {
  const value: unknown = cell.object[cell.field.property];
  if (isEmpty(value)) throw brokenHook(`${cell.field.label} is still empty as its row is inserted`);
  checkFit(cell, value);
  return value;
}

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

function noteGapless(
  link: Link,
  runner: QueryRunner,
  sent: Sent[],
  result: InsertResult,
  reachesEntityLater: (cell: Cell) => boolean,
): void {
  const gapless = new Set(
    gaplessOf(
      link.ids,
      sent.flatMap(({ cells }) => cells),
    ),
  );
  if (gapless.size === 0) return;
  sent.forEach(({ cells, values }, index) => {
    const numbers = cells
      .map((cell, at) => ({ cell, id: values[at] }))
      .filter(({ cell }) => gapless.has(cell));
    link.gapless.in(runner).stored(numbers.map(({ cell }) => cell));
    const later = numbers.filter(({ cell }) => reachesEntityLater(cell));
    const generated = result.generatedMaps[index];
    if (later.length === 0 || !generated) return;
    onMerge.set(generated, (row) => {
      for (const { cell, id } of later) {
        const own = cellsOf(cell.metadata, row).find(({ column }) => column === cell.column);
        if (own) link.gapless.in(runner).onRollback(() => takeBack(own, id));
      }
    });
  });
}
