// After an insert that may have met a conflict, only the table knows which IDs its rows have.
import type { DataSource, ObjectLiteral, QueryRunner } from 'typeorm';
import type { Cell, Column, Insert } from './marks.js';

/** How to find one row again, and the cells to read from it. */
export interface Lookup {
  columns: Column[];
  values: unknown[];
  predicate?: string;
  cells: Cell[];
}

/** Keeps a query within every driver's limits on parameters and depth. */
const ROWS_PER_QUERY = 200;

/**
 * By the conflict's columns, else by the key, else by the marked values. Undefined where no query is needed:
 * the conflict is on the marked columns themselves, so the row holds what was sent.
 */
export function lookupOf(
  { driver }: DataSource,
  { expressionMap: { mainAlias, onUpdate } }: Insert,
  row: ObjectLiteral,
  cells: Cell[],
): Lookup | undefined {
  const { metadata } = mainAlias!;
  const isKnown = (column: Column | undefined): boolean => {
    const value: unknown = column?.getEntityValue(row);
    return value !== undefined && value !== null && typeof value !== 'function';
  };
  const names = Array.isArray(onUpdate?.conflict) ? onUpdate.conflict : [];
  const conflict = names.map((name) => metadata.findColumnWithDatabaseName(name)!);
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

/** The stored values of the cells, for each lookup that finds a row. */
export async function readStored(
  dataSource: DataSource,
  insert: Insert,
  lookups: Lookup[],
): Promise<Map<Lookup, unknown[]>> {
  const stored = new Map<Lookup, unknown[]>();
  if (lookups.length === 0) return stored;
  // The insert's own transaction, or else the primary: a replica may not have the rows yet.
  const runner = insert['queryRunner'] ?? dataSource.createQueryRunner('master');
  try {
    for (let start = 0; start < lookups.length; start += ROWS_PER_QUERY) {
      let open = lookups.slice(start, start + ROWS_PER_QUERY);
      // A row answers only the first lookup that it matches, and a batch may hold one key twice.
      while (open.length > 0) {
        const rows = await select(dataSource, runner, insert, open);
        if (rows.length === 0) break;
        for (const row of rows) {
          const lookup = open[Number(row.lookup_index)]!;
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
    if (runner !== insert['queryRunner']) await runner.release();
  }
  return stored;
}

/** The database pairs rows with lookups, because only it knows its collations and conversions. */
function select(
  dataSource: DataSource,
  runner: QueryRunner,
  insert: Insert,
  lookups: Lookup[],
): Promise<ObjectLiteral[]> {
  const query = dataSource.createQueryBuilder(runner);
  const nameOf = (column: Column): string => `${query.escape('stored')}.${query.escape(column.databaseName)}`;
  const conditions = lookups.map(({ columns, values, predicate }, index) => {
    const tests = columns.map((column, at) => {
      query.setParameter(`key_${index}_${at}`, values[at]);
      return `${nameOf(column)} = :key_${index}_${at}`;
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
    .from(insert.expressionMap.mainAlias!.metadata.target, 'stored')
    .withDeleted()
    .where(`(${conditions.join(' OR ')})`)
    .cache(false)
    .getRawMany();
}
