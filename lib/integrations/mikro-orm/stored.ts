import type { Dictionary, EntityMetadata, Platform } from '@mikro-orm/core';
import { IdGenError } from '../../errors.js';
import { toDatabase } from './marks.js';

interface Builder {
  withSchema(schema: string | undefined): Builder;
  select(fields: string): Builder;
  where(condition: object): Builder;
  execute(method: 'all', mapResults: false): Promise<Dictionary[]>;
}

export interface SqlDriver {
  getPlatform(): Platform;
  createQueryBuilder(entity: unknown, ctx: object | undefined, type: 'write', convert: false): Builder;
}

export function isSqlDriver(driver: object): driver is SqlDriver {
  return 'createQueryBuilder' in driver;
}

/** The stored row for each row that an upsert was given, as `RETURNING` would give it. */
export async function storedRows(
  driver: SqlDriver,
  meta: EntityMetadata,
  rows: Dictionary[],
  {
    matched,
    isConverted,
    ctx,
    schema,
  }: { matched: string[]; isConverted: boolean; ctx?: object; schema?: string },
): Promise<Dictionary[]> {
  const find = (where: object): Promise<Dictionary[]> =>
    driver
      .createQueryBuilder(meta.class, ctx, 'write', false)
      .withSchema(schema)
      .select('*')
      .where(where)
      .execute('all', false);
  const conditionOf = (row: Dictionary): Dictionary => {
    // NULL matches no row, so this one was inserted with its own key.
    const names = matched.every((name) => row[name] !== null && row[name] !== undefined)
      ? matched
      : meta.primaryKeys;
    const valueOf = (name: string, prop = meta.properties[name]): unknown =>
      isConverted || !prop ? row[name] : toDatabase(prop, row[name], driver.getPlatform());
    return Object.fromEntries(names.map((name) => [name, valueOf(name)]));
  };
  const keyOf = (values: unknown[]): string => JSON.stringify(values.map(String));
  const columns = matched.map((name) => meta.properties[name]?.fieldNames[0] ?? name);
  const found = await find({ $or: rows.map(conditionOf) });
  const byKey = new Map(found.map((row) => [keyOf(columns.map((column) => row[column])), row]));

  const stored: Dictionary[] = [];
  for (const row of rows) {
    const condition = conditionOf(row);
    // Only the database can say which row equals a value that is spelt another way.
    const match = byKey.get(keyOf(Object.values(condition))) ?? (await find(condition))[0];
    if (!match) {
      throw new IdGenError(
        'INVALID_ARGUMENT',
        `An upsert of ${meta.className} met a row by another unique key than ${matched.join(', ')}, so its IDs are unknown.`,
      );
    }
    stored.push(match);
  }
  return stored;
}
