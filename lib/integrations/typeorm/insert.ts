// A subscriber sees rows but not statements. What depends on the statement is done here, around the builder.
import type { DataSource, InsertResult, ObjectLiteral, QueryBuilder } from 'typeorm';
import { fillSlots, type IdSource, isEmptySlot } from '../../entities/assign.js';
import { type Cell, cellsOf, emptyCellsOf, type Insert, type Mark, tableMarksOf } from './marks.js';
import { type Lookup, lookupOf, readStored } from './stored.js';

interface Row {
  cells: Cell[];
  wasEmpty: boolean[];
  /** The cells' values in the statement. */
  sent: unknown[];
  lookup?: Lookup;
}

/** `save`, `insert` and `upsert` all end in an insert builder that stems from `createQueryBuilder`. */
export function watchInserts(dataSource: DataSource, source: IdSource): void {
  const watchMade = (maker: object, method: string): void => {
    const make = Reflect.get(maker, method) as (...args: unknown[]) => QueryBuilder<ObjectLiteral>;
    Reflect.set(maker, method, (...args: unknown[]) => {
      const builder = make.apply(maker, args);
      if (builder === maker) return builder;
      for (const next of ['insert', 'clone', 'createQueryBuilder']) watchMade(builder, next);
      if (builder['@instanceof'] === Symbol.for('InsertQueryBuilder')) {
        const run = (builder as Insert).execute.bind(builder);
        builder.execute = () => execute(dataSource, builder as Insert, run, source);
      }
      return builder;
    });
  };
  watchMade(dataSource, 'createQueryBuilder');
}

async function execute(
  dataSource: DataSource,
  builder: Insert,
  run: () => Promise<InsertResult>,
  source: IdSource,
): Promise<InsertResult> {
  const { mainAlias, valuesSet, callListeners, onUpdate, onIgnore } = builder.expressionMap;
  const marks = mainAlias?.hasMetadata ? tableMarksOf(mainAlias.metadata) : [];
  if (marks.length === 0) return run();
  keepStoredValues(builder, marks);
  if (!valuesSet) return run();
  insertMarkedColumns(builder, marks);

  const objects = [valuesSet].flat() as ObjectLiteral[];
  const unfilled = callListeners ? [] : objects.flatMap((row) => emptyCellsOf(mainAlias!.metadata, row));
  // Without RETURNING, TypeORM selects the new rows and takes them to come in the objects' order.
  const inOrder = !onUpdate && !onIgnore && dataSource.driver.isReturningSqlSupported('insert');
  if (inOrder && unfilled.length === 0) return run();

  const rows = objects.map((object): Row => {
    const cells = cellsOf(mainAlias!.metadata, object);
    return { cells, wasEmpty: cells.map(isEmptySlot), sent: [] };
  });
  await fillSlots(source, unfilled);

  // This is the one moment when the objects equal the statement: listeners have run, and TypeORM has not yet
  // merged the results into them. It does that by position, which is wrong once a row is skipped or reordered.
  builder.getQueryAndParameters = () => {
    rows.forEach((row, index) => {
      row.sent = row.cells.map(({ object, field }): unknown => object[field.property]);
      if (onUpdate || onIgnore) row.lookup = lookupOf(dataSource, builder, objects[index]!, row.cells);
    });
    return (Object.getPrototypeOf(builder) as Insert).getQueryAndParameters.call(builder);
  };
  const result = await run().finally(() => Reflect.deleteProperty(builder, 'getQueryAndParameters'));

  const lookups = rows.flatMap(({ lookup }) => lookup ?? []);
  const stored = await readStored(dataSource, builder, lookups);
  rows.forEach(({ cells, wasEmpty, sent, lookup }, index) => {
    const values = lookup ? stored.get(lookup) : sent;
    cells.forEach((cell, at) => {
      // An ID that was drawn for a row that was skipped names nothing.
      const value = values ? values[at] : wasEmpty[at] ? undefined : sent[at];
      report(result, index, cell, value);
    });
  });
  return result;
}

function keepStoredValues({ expressionMap: { onUpdate } }: Insert, marks: Mark[]): void {
  const isFree = (name: string): boolean => !marks.some(({ column }) => column.databaseName === name);
  if (onUpdate?.overwrite) onUpdate.overwrite = onUpdate.overwrite.filter(isFree);
}

/** `into(Order, ['note'])` would leave the ID on the object and out of the table. */
function insertMarkedColumns({ expressionMap }: Insert, marks: Mark[]): void {
  if (expressionMap.insertColumns.length === 0) return;
  const paths = marks.map(({ column }) => column.propertyPath);
  expressionMap.insertColumns = [...new Set([...expressionMap.insertColumns, ...paths])];
}

function report(result: InsertResult, index: number, { object, field, column }: Cell, value: unknown): void {
  // A SQL expression: only the database knows what it gave.
  if (typeof value === 'function') return;
  if (object[field.property] !== value) Reflect.set(object, field.property, value);
  const identifier = result.identifiers[index];
  if (identifier && column.isPrimary) column.setEntityValue(identifier, value);
  // `save` copies this map to the entity, through the column's transformer.
  const generated = result.generatedMaps[index];
  if (!generated) return;
  const raw: unknown =
    value === undefined ? value : column.getEntityValue(column.createValueMap(value), true);
  column.setEntityValue(generated, raw);
}
