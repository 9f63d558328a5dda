import type { EntityManager, EntityMetadata, ObjectLiteral, QueryRunner } from 'typeorm';
import { fillFields, gaplessOf, needsId } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { announce, type Announcement, type Row, type Save } from './internals.js';
import type { Link } from './link.js';
import { type Cell, cellsIn, cellsOf, marksOf } from './marks.js';
import { storedDay, storedView } from './stored-view.js';

/** Keeps a query within every driver's limits on parameters and depth. */
export const ROWS_PER_QUERY = 200;

const announced = new WeakMap<Announcement, Row[]>();
/** The entities whose listeners `saveInParts` has run already. */
const announcedEarly = new WeakSet<object>();

/**
 * TypeORM announces all rows of a write in one go, cascades included, and then awaits its listeners. The rows are
 * filled together after those, so that `scope` sees what they set.
 */
export function fillAfterListeners(
  link: Link,
  runner: QueryRunner,
  announcement: Announcement,
  row: Row,
  runListeners: () => void,
): void {
  const [metadata, entity] = row;
  if (announcedEarly.has(entity)) return;
  runListeners();
  if (marksOf(metadata.findInheritanceMetadata(entity)).length === 0) return;
  // Makes `save` read the entities again.
  announcement.count++;
  const rows = announced.get(announcement) ?? [];
  if (rows.push(row) > 1) return;
  announced.set(announcement, rows);
  const filling: Promise<void> = Promise.resolve().then(async () => {
    if (announcement.promises.length > 1)
      await Promise.all(announcement.promises.filter((promise) => promise !== filling));
    await fillCells(link, runner, cellsIn(rows));
  });
  announcement.promises.push(filling);
}

/** Fills those of the cells that are empty. Gapless numbers are drawn in the runner's transaction. */
export async function fillCells(link: Link, runner: QueryRunner | undefined, cells: Cell[]): Promise<void> {
  const empty = cells.filter(needsId);
  if (empty.length === 0) return;
  if (!link.isChecked) await link.check(runner);
  const [gapless] = gaplessOf(link.ids, empty);
  const readers = empty.filter(({ field }) => field.readsObject);
  for (const cell of readers) {
    const path = cell.column.propertyPath.slice(0, -cell.field.property.length);
    cell.row = storedView(cell.metadata, cell.entity, cell.object, path);
    cell.dayOf = (date) => storedDay(link.dataSource, cell, date);
  }
  if (!gapless) return fillFields(link.ids, empty);
  if (!runner?.isTransactionActive) {
    throw refusal(gapless.field, 'its tag is gapless, and this write has no transaction. Start one.');
  }
  link.subscribe();
  return fillFields(link.ids, empty, { transaction: runner, unstored: link.transactions.unstoredIn(runner) });
}

/**
 * With `chunk` or `listeners: false`, TypeORM shows the rows of a `save` part by part. Each part would lock its own
 * counters, and two such saves could deadlock. So where gapless numbers are due, all new rows are filled first.
 */
export async function saveInParts(link: Link, save: Save): Promise<unknown> {
  const { manager, options } = save;
  await link.check(manager.queryRunner);
  const rows = gaplessOf(link.ids, link.columns).length > 0 ? insertableRows(link, save) : [];
  if (gaplessOf(link.ids, cellsIn(rows).filter(needsId)).length === 0) return save.run(manager);
  const runner = manager.queryRunner;
  if (!runner?.isTransactionActive) {
    return options.transaction === false ? save.run(manager) : manager.transaction(save.run);
  }
  const added = await withoutStored(manager, rows);
  const { data } = runner;
  try {
    runner.data = options.data ?? data;
    await (options.listeners === false ? fillCells(link, runner, cellsIn(added)) : announce(runner, added));
    for (const [, entity] of added) announcedEarly.add(entity);
    return await save.run(manager);
  } finally {
    runner.data = data;
    for (const [, entity] of added) announcedEarly.delete(entity);
  }
}

/** The entities that a `save` inserts unless they are stored: those that it is given, and then their cascades. */
function insertableRows({ dataSource }: Link, { target, entities }: Save): Row[] {
  const reached = new Map<ObjectLiteral, EntityMetadata>();
  for (const entity of entities) {
    // TypeORM refuses these, in its own words.
    if (typeof entity !== 'object' || !entity || !dataSource.hasMetadata(target ?? entity.constructor))
      return [];
    reached.set(entity, dataSource.getMetadata(target ?? entity.constructor).findInheritanceMetadata(entity));
  }
  const insertable = new Set(entities);
  for (const [entity, metadata] of reached) {
    for (const [relation, other, its] of metadata.extractRelationValuesFromEntity(
      entity,
      metadata.relations,
    )) {
      if (typeof other !== 'object' || !other || !(relation.isCascadeInsert || relation.isCascadeUpdate))
        continue;
      if (!reached.has(other)) reached.set(other, its);
      if (relation.isCascadeInsert) insertable.add(other);
    }
  }
  return [...reached].flatMap(([entity, metadata]): Row[] =>
    insertable.has(entity) ? [[metadata, entity]] : [],
  );
}

/** The new rows. One with a given key is looked up if it has a field to fill, and is otherwise left to TypeORM. */
async function withoutStored(manager: EntityManager, rows: Row[]): Promise<Row[]> {
  const keyOf = ([{ tablePath, primaryColumns }, entity]: Row): string =>
    JSON.stringify([
      tablePath,
      ...primaryColumns.map((column) => String(column.getEntityValue(entity, true))),
    ]);
  const due = rows.filter(
    ([metadata, entity]) => !metadata.hasId(entity) || cellsOf(metadata, entity).some(needsId),
  );
  const keyed = due.filter(([metadata, entity]) => metadata.hasId(entity));
  const stored = new Set<string>();
  for (const metadata of new Set(keyed.map(([metadata]) => metadata))) {
    const keys = keyed
      .filter(([its]) => its === metadata)
      .map(([, entity]) => metadata.getEntityIdMap(entity));
    while (keys.length > 0) {
      const query = manager.createQueryBuilder(metadata.target, 'stored').withDeleted().callListeners(false);
      const found = await query.whereInIds(keys.splice(0, ROWS_PER_QUERY)).cache(false).getMany();
      for (const entity of found) stored.add(keyOf([metadata, entity]));
    }
  }
  return due.filter((row) => !stored.has(keyOf(row)));
}
