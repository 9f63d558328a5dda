// Stored rows with a `when` field. A flush locks and reads them first. Any other update is checked, and not filled.
import { ChangeSetType, type EntityManager, type EntityMetadata, helper, LockMode } from '@mikro-orm/core';
import { checkUnfilled, inTurn } from '../../entities/drafts.js';
import { fillFields, isEmpty, keepStored } from '../../entities/fill.js';
import type { IdService } from '../../entities/source.js';
import type { UnstoredNumbers } from '../../entities/unstored.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { type Change, type FlushWrite, isSqlDriver } from './internals.js';
import { type Mark, type MarkRef, marksInTable, marksOf, refOf, toDatabase } from './marks.js';

/** The data of a flush's updates. They have been filled or checked here, so the query builder lets them pass. */
export const cleared = new WeakSet<object>();

function whenMarksOf(meta: EntityMetadata): Mark[] {
  return marksInTable(meta).filter(({ when }) => when);
}

/** Whether an update must lock and read its row. It need not if it was loaded with its numbers, and leaves them alone. */
export function isOpen({ type, meta, payload, originalEntity }: Change): boolean {
  if (type !== ChangeSetType.UPDATE && type !== ChangeSetType.UPDATE_EARLY) return false;
  return whenMarksOf(meta).some(
    ({ property }) => property in payload || isEmpty(Reflect.get(originalEntity ?? {}, property)),
  );
}

interface HeldRef extends MarkRef {
  payload: object;
  /** Whether the stored row has no number in this field. */
  isDraft: boolean;
}

/** Locks and reads the rows of these updates, and gives their `when` fields. An entity whose row has a number shows it. */
export async function holdRows(
  em: EntityManager,
  changeSets: Change[],
  ctx: object,
  unstored: UnstoredNumbers | undefined,
): Promise<HeldRef[]> {
  const platform = em.getPlatform();
  return [...(await lockedRows(em, changeSets, ctx))].flatMap(([changeSet, stored]) => {
    const { entity, meta, payload } = changeSet;
    return whenMarksOf(meta).map((field) => {
      const ref = refOf(entity, field, meta, { platform, whole: wholeRow(changeSet, stored) });
      return { ...ref, payload, isDraft: !keepStored(ref, Reflect.get(stored, field.property), unstored) };
    });
  });
}

/** Runs the update of one class's rows. Those that become final get their numbers, and no stored number changes. */
export async function updateDrafts(
  em: EntityManager,
  source: IdService,
  { changeSets, ctx, run }: FlushWrite,
  unstored: UnstoredNumbers | undefined,
): Promise<void> {
  const open = changeSets.filter(isOpen);
  for (const { meta, payload } of ctx ? [] : open)
    checkUpdate(meta, Object.keys(payload), 'Flush in a transaction');
  for (const { payload } of changeSets) cleared.add(payload);
  if (!ctx || open.length === 0) return run();
  const platform = em.getPlatform();
  return inTurn(ctx, async () => {
    const refs = await holdRows(em, open, ctx, unstored);
    const drafts = refs.filter(({ isDraft }) => isDraft);
    await fillFields(source, drafts, { transaction: ctx, unstored });
    for (const { object, field, payload } of refs) {
      const id: unknown = Reflect.get(object, field.property);
      if (!isEmpty(id)) Reflect.set(payload, field.property, toDatabase(field.prop, id, platform));
    }
    await run();
    unstored?.stored(drafts);
  });
}

/** The stored entity for each change set, in their order. Tables and rows are locked in one order. */
async function lockedRows(
  em: EntityManager,
  changeSets: Change[],
  ctx: object,
): Promise<Map<Change, object>> {
  const driver = em.getDriver();
  const tableOf = ({ meta, schema }: Change): string => `${meta.root.tableName} ${schema ?? ''}`;
  const keyOf = (table: string, entity: object): string =>
    `${table} ${helper(entity).getSerializedPrimaryKey()}`;
  const tables = new Map<string, Change[]>();
  for (const changeSet of changeSets) getOrAdd(tables, tableOf(changeSet), () => []).push(changeSet);
  const stored = new Map<string, object>();
  for (const [table, its] of [...tables].sort(([a], [b]) => (a < b ? -1 : 1))) {
    if (!its[0] || !isSqlDriver(driver)) continue;
    const { meta, schema } = its[0];
    const rows = await driver
      .createQueryBuilder(meta.root.class, ctx, 'write', false)
      .withSchema(schema)
      .select('*')
      .where({ $or: its.map((changeSet) => changeSet.getPrimaryKey(true)) })
      .orderBy(meta.primaryKeys.map((key) => ({ [key]: 'asc' })))
      .setLockMode(LockMode.PESSIMISTIC_WRITE)
      .execute('all', false);
    // The copies must stay out of the caller's identity map.
    const fork = em.fork({ clear: true, disableContextResolution: true });
    for (const entity of rows.map((row): object => fork.map(meta.root.class, row)))
      stored.set(keyOf(table, entity), entity);
  }
  return new Map(
    changeSets.flatMap((changeSet): [Change, object][] => {
      const row = stored.get(keyOf(tableOf(changeSet), changeSet.entity));
      return row ? [[changeSet, row]] : [];
    }),
  );
}

/** The row after the update: what the flush changes, and else what is stored. Loaded relations are the entity's. */
function wholeRow({ entity, meta, payload }: Change, stored: object): object {
  const changed = new Set(Object.keys(payload).flatMap((name) => propertiesOf(meta, name)));
  const get = (_: object, key: string | symbol, view: object): unknown => {
    const prop = typeof key === 'string' ? (meta as EntityMetadata).properties[key] : undefined;
    if (!prop) return Reflect.get(entity, key, view);
    const own: unknown = Reflect.get(entity, key);
    if (prop.persist === false) return own;
    if (changed.has(prop.name)) return own ?? null;
    const isRelation = meta.relations.includes(prop) && prop.kind !== 'embedded';
    return (isRelation ? own : undefined) ?? Reflect.get(stored, key) ?? null;
  };
  return new Proxy(Object.create(Object.getPrototypeOf(entity) as object) as object, { get });
}

/** The properties that a key of an update stands for. It may name a column, or a part of an embedded object. */
function propertiesOf(meta: EntityMetadata, key: string): string[] {
  const name = key.replace(/.*\./, '');
  return Object.values(meta.properties)
    .filter((prop) => prop.name === name || prop.fieldNames?.includes(name))
    .flatMap((prop) => [prop.name, ...(prop.embedded ? propertiesOf(meta, prop.embedded[0]) : [])]);
}

/** Refuses an update that is not filled, if it sets a column that decides about a number. */
export function checkUpdate(
  meta: EntityMetadata,
  keys: string[],
  advice = 'Change the entities, and flush',
): void {
  for (const field of marksOf(meta).filter(({ when }) => when)) {
    const isStored = (name: string): boolean => meta.props.some((prop) => prop.name === name && !prop.getter);
    const changed = keys.flatMap((key) => propertiesOf(meta, key));
    checkUnfilled(field, { prototype: meta.prototype as object, isStored }, changed, advice);
  }
}
