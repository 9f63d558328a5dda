// `em.insert` has no hooks, and `beforeUpsert` cannot keep a stored key. The driver sees both statements whole.
import {
  type Dictionary,
  type EntityMetadata,
  getOnConflictFields,
  type MikroORM,
  type QueryResult,
  Utils,
} from '@mikro-orm/core';
import { fetchIds } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import type { CheckTable } from './collations.js';
import { emptyMarksOf, isInTable, type MarkRef, marksOf, toDatabase } from './marks.js';
import { around } from './patch.js';
import { isSqlDriver, storedRows } from './stored.js';
import type { Transactions } from './transactions.js';

type Rows = Dictionary | Dictionary[];

interface Options {
  ctx?: object;
  schema?: string;
  upsert?: boolean;
  /** False where the rows were copied from entities, and so hold database values. */
  convertCustomTypes?: boolean;
  onConflictAction?: 'merge' | 'ignore';
  onConflictFields?: string[];
  onConflictMergeFields?: string[];
}

type Insert = [entity: string, rows: Rows, options?: Options, ...rest: unknown[]];
type Update = [entity: string, where: unknown, rows: Rows, options?: Options, ...rest: unknown[]];

export class NativeWrites {
  constructor(
    private readonly orm: MikroORM,
    private readonly source: IdService,
    private readonly checkTable: CheckTable,
    private readonly transactions: Transactions,
  ) {}

  watch(): void {
    const driver = this.orm.em.getDriver();
    for (const name of ['nativeInsert', 'nativeInsertMany']) around(driver, name, this.insert.bind(this));
    for (const name of ['nativeUpdate', 'nativeUpdateMany']) around(driver, name, this.update.bind(this));
    // MikroORM 7 copies a row inside the database.
    if ('nativeClone' in driver) around(driver, 'nativeClone', this.clone.bind(this));
  }

  private async insert(
    insert: (...args: Insert) => Promise<QueryResult>,
    ...args: Insert
  ): Promise<QueryResult> {
    const [entity, rows, options = {}, ...rest] = args;
    const meta = this.markedMeta(entity);
    if (!meta) return insert(...args);
    await this.checkTable(meta, options);
    if (options.convertCustomTypes === false) {
      const empty = this.emptyIn(meta, rows).find(({ field }) => isInTable(meta, field));
      if (empty)
        throw refusal(empty.field, 'em.insert(entity) runs no hooks. Call ids.assign(entity) first.');
      return insert(...args);
    }
    const filled = await this.filled(meta, rows, options);
    const result = await insert(entity, filled, options, ...rest);
    this.transactions
      .unstoredIn(options.ctx)
      .stored(
        listOf(filled).flatMap((object) =>
          marksOf(classOf(this.orm, meta, object)).map((field) => ({ object, field })),
        ),
      );
    // The database reports only keys that it made itself, or else a row number.
    const key = marksOf(meta).find(({ prop }) => prop.primary && !meta.compositePK);
    const insertedIds = key && listOf(filled).map((row) => row[key.property] as never);
    return insertedIds ? Object.assign(result, { insertId: insertedIds[0], insertedIds }) : result;
  }

  private async update(
    update: (...args: Update) => Promise<QueryResult>,
    ...args: Update
  ): Promise<QueryResult> {
    const [entity, where, rows, options, ...rest] = args;
    const meta = this.markedMeta(entity);
    if (!options?.upsert || !meta) return update(...args);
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
    const filled = await this.filled(meta, rows, options);
    const result = await update(
      entity,
      where,
      filled,
      { ...options, onConflictMergeFields, onConflictAction },
      ...rest,
    );
    if (result.rows?.length === listOf(rows).length) return result;

    // MikroORM would not load the IDs of entities in `upsertMany`, nor those that it was told to merge.
    const driver = this.orm.em.getDriver();
    const isConverted = options.convertCustomTypes === false;
    if (isSqlDriver(driver) && (options.onConflictMergeFields || (isConverted && Array.isArray(rows)))) {
      const stored = await storedRows(driver, meta, listOf(filled), { ...options, matched, isConverted });
      return { ...result, row: stored[0], rows: stored };
    }
    // MikroORM would pair the returned rows with entities by position. It looks up what the rows lack.
    for (const row of listOf(rows)) {
      for (const property of marked) if (!matched.includes(property)) delete row[property];
    }
    return { ...result, row: undefined, rows: [] };
  }

  private async clone(
    clone: (...args: Update) => Promise<QueryResult>,
    ...args: Update
  ): Promise<QueryResult> {
    const [entity, , overrides] = args;
    const meta = this.markedMeta(entity);
    const [empty] = meta ? this.emptyIn(meta, overrides ?? {}) : [];
    if (empty) throw refusal(empty.field, 'a clone would repeat it. Give a new one among the overrides.');
    return clone(...args);
  }

  private markedMeta(entity: string): EntityMetadata | undefined {
    const meta = this.orm.getMetadata().find(entity);
    const classes = Object.values(meta?.root.discriminatorMap ?? {}).map((name) =>
      this.orm.getMetadata().find(name),
    );
    return [meta, ...classes].some((one) => marksOf(one).length > 0) ? meta : undefined;
  }

  /** In a table of several classes, each row has the marks of its own. */
  private emptyIn(meta: EntityMetadata, rows: Rows, isConverted?: boolean): MarkRef[] {
    return listOf(rows).flatMap((row) =>
      emptyMarksOf(row, classOf(this.orm, meta, row), this.orm.em.getPlatform(), isConverted),
    );
  }

  /** Copies, so that an ID reaches an entity only by way of the table. */
  private async filled(
    meta: EntityMetadata,
    rows: Rows,
    { ctx, convertCustomTypes }: Options,
  ): Promise<Rows> {
    const copies = listOf(rows).map((row) => ({ ...row }));
    const isConverted = convertCustomTypes === false;
    const refs = this.emptyIn(meta, copies, isConverted);
    const unstored = this.transactions.unstoredIn(ctx);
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

function listOf(rows: Rows): Dictionary[] {
  return Array.isArray(rows) ? rows : [rows];
}

function classOf(orm: MikroORM, meta: EntityMetadata, row: Dictionary): EntityMetadata {
  const { discriminatorColumn, discriminatorMap } = meta.root;
  const name = discriminatorColumn && discriminatorMap?.[row[discriminatorColumn] as string];
  return (name && orm.getMetadata().find(name)) || meta;
}

/** The conflict target, as the driver derives it. One in raw SQL returns no IDs, so they must all be given. */
function matchedFields(meta: EntityMetadata, where: unknown, { onConflictFields }: Options): string[] {
  if (Array.isArray(onConflictFields)) return onConflictFields;
  if (onConflictFields) return marksOf(meta).map(({ property }) => property);
  const [first] = [where].flat();
  const keys = Utils.isPlainObject(first) ? Object.keys(first) : [];
  return keys.length > 0 ? keys.flatMap((key) => Utils.splitPrimaryKeys(key)) : meta.primaryKeys;
}
