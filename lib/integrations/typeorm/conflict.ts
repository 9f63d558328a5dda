// What an upsert may do to a stored row, and how its IDs are read back: only the table knows which IDs its rows have.
import type { DataSource, EntityMetadata, ObjectLiteral, QueryRunner, SelectQueryBuilder } from 'typeorm';
import { refusal } from '../../entities/generated-id.decorator.js';
import { checkColumns } from './drafts.js';
import {
  type Column,
  type Insert,
  insertedColumnsOf,
  rawConflictOf,
  runnerOf,
  unsupported,
} from './internals.js';
import { type Cell, isMySql, type Table } from './marks.js';
import { OWN_PARAMETER } from './own-parameters.js';
import { ROWS_PER_QUERY } from './stored-rows.js';

/** Whether the statement may skip a row, or update a stored one. */
export function mayConflict(builder: Insert): boolean {
  const { expressionMap } = builder;
  return Boolean(expressionMap.onUpdate || expressionMap.onIgnore || rawConflictOf(builder));
}

/** Takes the marked columns out of what an upsert overwrites. */
export function keepStoredValues(dataSource: DataSource, builder: Insert, { metadata, marks }: Table): void {
  const { expressionMap } = builder;
  const { onUpdate } = expressionMap;
  const checkNames = (names: string[]): void =>
    checkColumns(
      marks,
      names.flatMap((name) => metadata.findColumnWithDatabaseName(name) ?? []),
    );
  if (!mayConflict(builder)) return;
  const updated =
    rawConflictOf(builder)
      .split(/\bDO\s+UPDATE\b/i)[1]
      ?.split(/[^\w$]+/) ?? [];
  const overwritten = marks.find(({ column }) => updated.includes(column.databaseName));
  if (overwritten) throw refusal(overwritten.field, 'onConflict() may overwrite it. Use orUpdate().');
  checkNames(updated);
  if (!onUpdate) return;
  // CockroachDB's UPSERT overwrites every column that it inserts. This is its long form.
  if (onUpdate.upsertType === 'primary-key') {
    onUpdate.upsertType = 'on-conflict-do-update';
    onUpdate.conflict = metadata.primaryColumns.map(({ databaseName }) => databaseName);
    onUpdate.overwrite = insertedColumnsOf(builder).map(({ databaseName }) => databaseName);
  }
  const isFree = (name: string): boolean => !marks.some(({ column }) => column.databaseName === name);
  // TypeORM 0.3's `orUpdate({ columns })` fills the second list.
  const list = onUpdate.overwrite ? 'overwrite' : 'columns';
  const names = onUpdate[list] ?? [];
  const free = names.filter(isFree);
  checkNames(free);
  if (free.length === names.length) return;
  onUpdate[list] = free;
  if (free.length > 0) return;
  // TypeORM 0.3 writes wrong SQL for an empty list. Setting the conflict's columns changes nothing, except on
  // MySQL, which may have met another key.
  if (isMySql(dataSource))
    [onUpdate.overwrite, onUpdate.columns, expressionMap.onIgnore] = [undefined, undefined, true];
  else if (Array.isArray(onUpdate.conflict)) onUpdate.overwrite = onUpdate.conflict;
}

/** How to find one row again, and the cells to read from it. */
export interface Lookup {
  columns: Column[];
  values: unknown[];
  predicate?: string;
  cells: Cell[];
}

/**
 * By the conflict's columns, else by the key, else by the marked values. Undefined where no query is needed:
 * the conflict is on the marked columns themselves, so the row holds what was sent.
 */
export function lookupOf(
  { driver }: DataSource,
  { expressionMap: { onUpdate } }: Insert,
  metadata: EntityMetadata,
  row: ObjectLiteral,
  cells: Cell[],
): Lookup | undefined {
  const isKnown = (column: Column): boolean => {
    const value: unknown = column.getEntityValue(row);
    return value !== undefined && value !== null && typeof value !== 'function';
  };
  const conflict = conflictColumnsOf(metadata, onUpdate?.conflict);
  const columns = [conflict, metadata.primaryColumns, cells.map(({ column }) => column)].find(
    (candidate) => candidate.length > 0 && candidate.every(isKnown),
  );
  if (!columns || cells.length === 0) return undefined;
  // MySQL updates on any unique key, not only on the one that was named.
  const onlyNamedKey = !driver.supportedUpsertTypes.includes('on-duplicate-key-update');
  const byConflict = columns === conflict;
  if (byConflict && onlyNamedKey && cells.every(({ column }) => conflict.includes(column))) return undefined;
  const values = columns.map((column): unknown =>
    driver.preparePersistentValue(column.getEntityValue(row), column),
  );
  return { columns, values, cells, predicate: byConflict ? onUpdate.indexPredicate : undefined };
}

/** A conflict is named by its columns, or by a constraint. */
function conflictColumnsOf(metadata: EntityMetadata, conflict: string | string[] | undefined): Column[] {
  if (!Array.isArray(conflict)) return metadata.uniques.find(({ name }) => name === conflict)?.columns ?? [];
  const columns = conflict.flatMap((name) => metadata.findColumnWithDatabaseName(name) ?? []);
  return columns.length === conflict.length ? columns : [];
}

/** The stored values of the cells, for each lookup that finds a row. */
export async function readStored(
  dataSource: DataSource,
  insert: Insert,
  metadata: EntityMetadata,
  lookups: Lookup[],
): Promise<Map<Lookup, unknown[]>> {
  const stored = new Map<Lookup, unknown[]>();
  if (lookups.length === 0) return stored;
  // The insert's own transaction, or else the primary: a replica may not have the rows yet.
  const runner = runnerOf(insert) ?? dataSource.createQueryRunner('master');
  // MySQL's upsert can meet a row that is newer than the transaction's snapshot. Only a locking read sees it.
  const mayBeHidden = isMySql(dataSource) && runner.isTransactionActive && insert.expressionMap.onUpdate;
  try {
    for (let start = 0; start < lookups.length; start += ROWS_PER_QUERY) {
      let open = lookups.slice(start, start + ROWS_PER_QUERY);
      // A row answers only the first lookup that it matches, and a batch may hold one key twice.
      while (open.length > 0) {
        const query = select(dataSource, runner, metadata, open);
        let rows: ObjectLiteral[] = await query.getRawMany();
        if (rows.length === 0 && mayBeHidden) rows = await query.setLock('pessimistic_write').getRawMany();
        if (rows.length === 0) break;
        for (const row of rows) {
          const lookup = open[Number(row.lookup_index)];
          if (!lookup) throw unsupported('found a stored row that answers to no upserted row');
          stored.set(
            lookup,
            lookup.cells.map(({ column }) =>
              dataSource.driver.prepareHydratedValue(row[column.databaseName], column),
            ),
          );
        }
        open = open.filter((lookup) => !stored.has(lookup));
      }
    }
  } finally {
    if (runner !== runnerOf(insert)) await runner.release();
  }
  return stored;
}

/** The database pairs rows with lookups, because only it knows its collations and conversions. */
function select(
  dataSource: DataSource,
  runner: QueryRunner,
  metadata: EntityMetadata,
  lookups: Lookup[],
): SelectQueryBuilder<ObjectLiteral> {
  const query = dataSource.createQueryBuilder(runner);
  const nameOf = (column: Column): string => `${query.escape('stored')}.${query.escape(column.databaseName)}`;
  const conditions = lookups.map(({ columns, values, predicate }, index) => {
    const tests = columns.map((column, at) => {
      const parameter = `${OWN_PARAMETER}key_${index}_${at}`;
      query.setParameter(parameter, values[at]);
      return `${nameOf(column)} = :${parameter}`;
    });
    return `(${[...tests, ...(predicate ? [`(${predicate})`] : [])].join(' AND ')})`;
  });
  const cases = conditions.map((condition, index) => `WHEN ${condition} THEN ${index}`);
  query.select(`CASE ${cases.join(' ')} END`, 'lookup_index');
  const read = lookups.flatMap(({ cells }) =>
    cells.map(({ column }) => [column.databaseName, column] as const),
  );
  for (const [name, column] of new Map(read)) query.addSelect(nameOf(column), name);
  return query
    .from(metadata.target, 'stored')
    .withDeleted()
    .where(`(${conditions.join(' OR ')})`)
    .cache(false);
}
