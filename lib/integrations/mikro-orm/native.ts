// The writes that go past the unit of work: `insert`, `upsert`, `clone` and the query builder.
import {
  type Dictionary,
  type EntityMetadata,
  getOnConflictFields,
  type MikroORM,
  type QueryResult,
} from '@mikro-orm/core';
import { fetchIds, isBlank, needsId } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import type { CheckTable } from './collations.js';
import { withStoredRelations } from './conversions.js';
import { checkUpdate, cleared } from './drafts.js';
import {
  type BuilderChecks,
  type Insert,
  isInTable,
  isSix,
  isSqlDriver,
  type Options,
  type Rows,
  type UnstoredIn,
  type Update,
  type Write,
} from './internals.js';
import { blankMarksOf, type Mark, type MarkRef, marksInTable, marksOf, refOf, toDatabase } from './marks.js';
import { matchedFields, refuseNullMatch, storedRows } from './upserted.js';

export class NativeWrites {
  constructor(
    private readonly orm: MikroORM,
    private readonly source: IdService,
    private readonly checkTable: CheckTable,
    private readonly unstoredIn: UnstoredIn,
  ) {}

  async insert(insert: Write<Insert>, args: Insert): Promise<QueryResult> {
    const [entity, given, options = {}, ...rest] = args;
    const rows = withStoredRelations(given, this.orm.getMetadata().find(entity));
    const meta = this.markedMeta(entity);
    if (!meta) return insert(entity, rows, options, ...rest);
    await this.checkTable(meta, options);
    if (options.convertCustomTypes === false) {
      const empty = this.emptyIn(meta, rows).find(({ field }) => isInTable(meta, field.prop));
      if (empty)
        throw refusal(empty.field, 'em.insert(entity) runs no hooks. Call ids.assign(entity) first.');
      return insert(entity, rows, options, ...rest);
    }
    const filled = await this.filled(meta, given, options);
    const result = await insert(entity, withStoredRelations(filled, meta), options, ...rest);
    this.unstoredIn(options.ctx)?.stored(
      listOf(filled).flatMap((object) =>
        marksOf(classOf(this.orm, meta, object)).map((field) => ({ object, field })),
      ),
    );
    // The database reports only keys that it made itself, or else a row number.
    const key = marksOf(meta).find(({ prop }) => prop.primary && !meta.compositePK);
    const insertedIds = key && listOf(filled).map((row) => row[key.property] as never);
    return insertedIds ? Object.assign(result, { insertId: insertedIds[0], insertedIds }) : result;
  }

  async update(update: Write<Update>, args: Update): Promise<QueryResult> {
    const [entity, where, rows, options, ...rest] = args;
    const meta = this.markedMeta(entity);
    if (meta && options?.upsert)
      return this.upsert(meta, where, rows, options, (data, how) =>
        update(entity, where, data, how, ...rest),
      );
    const stored = withStoredRelations(rows, this.orm.getMetadata().find(entity));
    if (cleared.has(rows)) cleared.add(stored);
    return update(entity, where, stored, options, ...rest);
  }

  /** A stored row keeps its IDs, and the result has them. */
  private async upsert(
    meta: EntityMetadata,
    where: unknown,
    rows: Rows,
    options: Options,
    send: (rows: Rows, options: Options) => Promise<QueryResult>,
  ): Promise<QueryResult> {
    await this.checkTable(meta, options);
    const marked = marksOf(meta).map(({ property }) => property);
    const matched = matchedFields(meta, where, options);
    for (const { field } of this.emptyIn(meta, rows)) {
      // With nothing to find the row by, MikroORM would load whichever comes first as the upserted entity.
      if (matched.includes(field.property)) {
        throw refusal(
          field,
          'the upsert cannot find its row without it. Give it, or name a unique field to match on.',
        );
      }
      if (this.source.describe(field.tag).gapless) {
        throw refusal(
          field,
          'an upsert that finds its row would waste a gapless number. Find it first, or insert.',
        );
      }
    }

    const isFree = (property: string): boolean => !marked.includes(property);
    const target = options.onConflictFields ?? matched;
    const merged = getOnConflictFields(meta, listOf(rows)[0] ?? {}, target, options as object) as string[];
    // A statement that sets nothing returns no row, so the matched fields are set to themselves.
    const onConflictMergeFields = (merged.some(isFree) ? merged : matched).filter(isFree);
    // An empty list would merge every field.
    const onConflictAction = onConflictMergeFields.length > 0 ? options.onConflictAction : 'ignore';
    const returnsEveryRow =
      this.orm.em.getPlatform().usesReturningStatement() &&
      onConflictAction !== 'ignore' &&
      !options.onConflictWhere;
    if (isSix && !returnsEveryRow) refuseNullMatch(meta, listOf(rows), matched);
    const filled = await this.filled(meta, rows, options);
    const result = await send(withStoredRelations(filled, meta), {
      ...options,
      onConflictMergeFields,
      onConflictAction,
    });
    if (result.rows?.length === listOf(rows).length) return result;

    // MikroORM would not load the IDs of entities in `upsertMany`, nor those that it was told to merge.
    const driver = this.orm.em.getDriver();
    const isConverted = options.convertCustomTypes === false;
    if (isSqlDriver(driver) && (options.onConflictMergeFields || (isConverted && Array.isArray(rows)))) {
      const stored = await storedRows(driver, driver.getPlatform(), meta, listOf(filled), {
        ...options,
        matched,
        isConverted,
      });
      return { ...result, row: stored[0], rows: stored };
    }
    // MikroORM would pair the returned rows with entities by position. It looks up what the rows lack.
    for (const row of listOf(rows)) {
      for (const property of marked) if (!matched.includes(property)) delete row[property];
    }
    return { ...result, row: undefined, rows: [] };
  }

  async clone(clone: Write<Update>, args: Update): Promise<QueryResult> {
    const [entity, , overrides] = args;
    const meta = this.markedMeta(entity);
    const isCopied = (field: Mark): boolean =>
      field.when ? !(field.property in (overrides ?? {})) : isBlank({ object: overrides ?? {}, field });
    const own = meta ? marksOf(classOf(this.orm, meta, overrides ?? {})) : [];
    const copied = own.find(isCopied) ?? (meta && this.emptyIn(meta, overrides ?? {})[0]?.field);
    if (copied) throw refusal(copied, 'a clone would repeat it. Give a new one among the overrides.');
    return clone(...args);
  }

  private markedMeta(entity: string): EntityMetadata | undefined {
    const meta = this.orm.getMetadata().find(entity);
    return meta && classesOf(this.orm, meta).some((one) => marksOf(one).length > 0) ? meta : undefined;
  }

  /** In a table of several classes, each row has the marks of its own. */
  private emptyIn(meta: EntityMetadata, rows: Rows, isConverted?: boolean): MarkRef[] {
    return listOf(rows).flatMap((row) =>
      blankMarksOf(row, classOf(this.orm, meta, row), this.orm.em.getPlatform(), isConverted).filter(needsId),
    );
  }

  /** Fills copies of the rows. An upsert may keep a stored ID, so an entity must get its ID from the table. */
  private async filled(
    meta: EntityMetadata,
    rows: Rows,
    { ctx, convertCustomTypes }: Options,
  ): Promise<Rows> {
    const copies = listOf(rows).map((row) => ({ ...row }));
    const isConverted = convertCustomTypes === false;
    const refs = this.emptyIn(meta, copies, isConverted);
    const unstored = this.unstoredIn(ctx);
    const drawn = await fetchIds(this.source, refs, { transaction: ctx, unstored });
    for (const [{ object, field }, id] of drawn) {
      Reflect.set(
        object,
        field.property,
        isConverted ? toDatabase(field.prop, id, this.orm.em.getPlatform()) : id,
      );
    }
    return Array.isArray(rows) ? copies : (copies[0] ?? rows);
  }
}

/** The query builder makes its SQL without waiting, so its inserts are checked and not filled. */
export function builderChecksFor(orm: MikroORM, meta: EntityMetadata): BuilderChecks | undefined {
  const marks = marksInTable(meta);
  if (classesOf(orm, meta).every((one) => marksOf(one).length === 0)) return undefined;
  return {
    insert(rows) {
      for (const row of listOf(rows)) {
        const byName = marks.filter(
          ({ prop }) => !prop.fieldNames.some((name) => name !== prop.name && name in row),
        );
        const platform = orm.em.getPlatform();
        const empty = byName.map((field) => refOf(row, field, meta, { platform })).find(needsId);
        if (empty)
          throw refusal(empty.field, 'the query builder runs no hooks. Call ids.assign(rows, Class) first.');
      }
    },
    update(changes) {
      if (cleared.has(changes)) return;
      const given = Object.entries(changes).filter(([, value]) => value !== undefined);
      const keys = given.map(([key, value]) => (Array.isArray(changes) ? String(value) : key));
      for (const one of classesOf(orm, meta)) checkUpdate(one, keys);
    },
    mergeAll(matched) {
      const lost = marks.find(({ prop }) => !matched.includes(prop.fieldNames[0]));
      if (lost) throw refusal(lost, 'merge() would overwrite the stored one. List the fields to merge.');
    },
  };
}

/** The class, and those that share its table. */
function classesOf(orm: MikroORM, meta: EntityMetadata): EntityMetadata[] {
  const names = Object.values(meta.root.discriminatorMap ?? {});
  return [meta, ...names.flatMap((name) => orm.getMetadata().find(name) ?? [])];
}

function listOf(rows: Rows): Dictionary[] {
  return Array.isArray(rows) ? rows : [rows];
}

function classOf(orm: MikroORM, meta: EntityMetadata, row: Dictionary): EntityMetadata {
  const { discriminatorColumn, discriminatorMap } = meta.root;
  const name = discriminatorColumn && discriminatorMap?.[row[discriminatorColumn] as string];
  return (name && orm.getMetadata().find(name)) || meta;
}
