import type { EntityManager, ObjectLiteral } from 'typeorm';
import { dataSourceOf, type Row } from './internals.js';

/** Keeps a query within every driver's limits on parameters and depth. */
export const ROWS_PER_QUERY = 200;

export function keyOf([{ tablePath, primaryColumns }, entity]: Row): string {
  const parts = primaryColumns.map((column): unknown => column.getEntityValue(entity, true));
  return JSON.stringify([tablePath, ...parts.map((part) => (part instanceof Date ? part : String(part)))]);
}

/** Those of the rows that are stored, with all their columns, by `keyOf`. */
export async function findStored(
  manager: EntityManager,
  rows: Row[],
  { lock = false } = {},
): Promise<Map<string, ObjectLiteral>> {
  const stored = new Map<string, ObjectLiteral>();
  for (const metadata of new Set(rows.map(([metadata]) => metadata))) {
    const keys = rows
      .filter(([its]) => its === metadata)
      .map(([, entity]) => metadata.getEntityIdMap(entity));
    while (keys.length > 0) {
      const query = manager.createQueryBuilder(metadata.target, 'stored').withDeleted().callListeners(false);
      query.whereInIds(keys.splice(0, ROWS_PER_QUERY)).cache(false);
      for (const { isSelect, propertyPath } of metadata.columns)
        if (!isSelect) query.addSelect(`stored.${propertyPath}`);
      const { type } = dataSourceOf(manager).options;
      // SQLite has one writer, and no row locks. PostgreSQL's weaker lock lets others insert rows that refer to this one.
      if (lock && !/sqlite|sqljs/.test(type)) {
        query.setLock(type === 'postgres' ? 'for_no_key_update' : 'pessimistic_write').orderBy();
        for (const { propertyPath } of metadata.primaryColumns) query.addOrderBy(`stored.${propertyPath}`);
      }
      for (const entity of await query.getMany()) stored.set(keyOf([metadata, entity]), entity);
    }
  }
  return stored;
}
