// How the rows of an upsert are found in their table, so that their stored IDs are known.
import { type Dictionary, type EntityMetadata, type Platform, Utils } from '@mikro-orm/core';
import { IdGenError } from '../../errors.js';
import type { Options, SqlDriver } from './internals.js';
import { marksOf, toDatabase } from './marks.js';

/** The conflict target, as the driver derives it. One in raw SQL returns no IDs, so they must all be given. */
export function matchedFields(meta: EntityMetadata, where: unknown, { onConflictFields }: Options): string[] {
  if (Array.isArray(onConflictFields)) return onConflictFields;
  if (onConflictFields) return marksOf(meta).map(({ property }) => property);
  const [first] = [where].flat();
  const keys = Utils.isPlainObject(first) ? Object.keys(first) : [];
  return keys.length > 0 ? keys.flatMap((key) => Utils.splitPrimaryKeys(key)) : meta.primaryKeys;
}

/** MikroORM 6 looks the rows up by the matched fields. For one that is NULL, it would take another row and its IDs. */
export function refuseNullMatch(meta: EntityMetadata, rows: Dictionary[], matched: string[]): void {
  for (const { name, embedded } of meta.props.filter(({ name }) => matched.includes(name))) {
    if (embedded || rows.every((row) => row[name] !== null && row[name] !== undefined)) continue;
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `An upsert of ${meta.className} cannot find its row by an empty ${name}, so its IDs would be unknown. Insert that row.`,
    );
  }
}

/** The stored row for each row that an upsert was given, as `RETURNING` would give it. */
export async function storedRows(
  driver: SqlDriver,
  platform: Platform,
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
      isConverted || !prop ? row[name] : toDatabase(prop, row[name], platform);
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
