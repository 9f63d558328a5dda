// `em.insert` has no hooks, and `beforeUpsert` cannot keep a stored key. The driver sees both statements whole.
import {
  type Dictionary,
  type EntityMetadata,
  getOnConflictFields,
  type MikroORM,
  type QueryResult,
  Utils,
} from '@mikro-orm/core';
import { emptySlotsOf, fetchIds, type IdSource, refusal, type Slot } from '../../entities/assign.js';
import { marksOf } from './marks.js';

type Rows = Dictionary | Dictionary[];

interface Options {
  upsert?: boolean;
  /** False where the rows were copied from entities, and so hold database values. */
  convertCustomTypes?: boolean;
  onConflictFields?: string[];
  onConflictMergeFields?: string[];
}

type Insert = (name: string, rows: Rows, options?: Options, ...rest: unknown[]) => Promise<QueryResult>;
type Update = (name: string, where: unknown, rows: Rows, options?: Options) => Promise<QueryResult>;
type Driver = Record<'nativeInsert' | 'nativeInsertMany', Insert> &
  Record<'nativeUpdate' | 'nativeUpdateMany', Update>;

export function watchNativeWrites(orm: MikroORM, source: IdSource): void {
  const driver = orm.em.getDriver() as unknown as Driver;

  /** Copies, so that an ID reaches an entity only by way of the table. */
  async function filled(meta: EntityMetadata, rows: Rows, options?: Options): Promise<Rows> {
    const copies = listOf(rows).map((row) => ({ ...row }));
    for (const [{ object, field }, id] of await fetchIds(source, emptySlotsIn(meta, copies))) {
      const type = options?.convertCustomTypes === false && meta.properties[field.property]!.customType;
      Reflect.set(object, field.property, type ? type.convertToDatabaseValue(id, orm.em.getPlatform()) : id);
    }
    return Array.isArray(rows) ? copies : copies[0]!;
  }

  for (const method of ['nativeInsert', 'nativeInsertMany'] as const) {
    const insert = driver[method].bind(driver);
    driver[method] = async (name, rows, options, ...rest) => {
      const meta = orm.getMetadata().find(name);
      const [empty] = emptySlotsIn(meta, rows);
      if (!meta || !empty) return insert(name, rows, options, ...rest);
      if (options?.convertCustomTypes === false) {
        throw refusal(empty.field, 'em.insert(entity) runs no hooks. Call ids.assign(entity) first.');
      }
      return insert(name, await filled(meta, rows), options, ...rest);
    };
  }

  for (const method of ['nativeUpdate', 'nativeUpdateMany'] as const) {
    const update = driver[method].bind(driver);
    driver[method] = async (name, where, rows, options) => {
      const meta = orm.getMetadata().find(name);
      const marked = marksOf(meta).map(({ property }) => property);
      if (!options?.upsert || !meta || marked.length === 0) return update(name, where, rows, options);

      const matched = matchedFields(meta, where, options);
      // With nothing to find the row by, MikroORM would load whichever comes first as the upserted entity.
      const empty = emptySlotsIn(meta, rows).find(({ field }) => matched.includes(field.property));
      if (empty)
        throw refusal(
          empty.field,
          'the upsert cannot find its row without it. Give it, or name a unique field to match on.',
        );

      const isFree = (property: string): boolean => !marked.includes(property);
      const target = options.onConflictFields ?? matched;
      const merged = getOnConflictFields(meta, listOf(rows)[0]!, target, options as object) as string[];
      // A statement that sets nothing returns no row, so the matched fields are set to themselves.
      const onConflictMergeFields = (merged.some(isFree) ? merged : matched).filter(isFree);
      const result = await update(name, where, await filled(meta, rows, options), {
        ...options,
        onConflictMergeFields,
      });
      if (result.rows?.length === listOf(rows).length) return result;

      // MikroORM would pair the returned rows with entities by position. It looks up what the rows lack.
      for (const row of listOf(rows)) {
        for (const property of marked) if (!matched.includes(property)) delete row[property];
      }
      return { ...result, row: undefined, rows: [] };
    };
  }
}

function listOf(rows: Rows): Dictionary[] {
  return Array.isArray(rows) ? rows : [rows];
}

function emptySlotsIn(meta: EntityMetadata | undefined, rows: Rows): Slot[] {
  const fields = marksOf(meta);
  return listOf(rows).flatMap((row) => emptySlotsOf(row, fields));
}

/** The conflict target, as the driver derives it. One in raw SQL returns no IDs, so they must all be given. */
function matchedFields(meta: EntityMetadata, where: unknown, { onConflictFields }: Options): string[] {
  if (Array.isArray(onConflictFields)) return onConflictFields;
  if (onConflictFields) return marksOf(meta).map(({ property }) => property);
  const [first] = [where].flat();
  const keys = Utils.isPlainObject(first) ? Object.keys(first) : [];
  return keys.length > 0 ? keys.flatMap((key) => Utils.splitPrimaryKeys(key)) : meta.primaryKeys;
}
