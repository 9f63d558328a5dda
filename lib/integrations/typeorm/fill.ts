import type { EntityManager, EntityMetadata, ObjectLiteral, QueryRunner } from 'typeorm';
import { fillFields, gaplessOf, isBlank, needsId } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import {
  dueCellsOf,
  hasWhen,
  holdRows,
  isHeld,
  noteAsked,
  noteDecisions,
  refreshLoaded,
  whileSaving,
} from './drafts.js';
import { announceEarly, type Announcement, type Row, type Save } from './internals.js';
import type { Link } from './link.js';
import { type Cell, cellsIn, cellsOf, marksOf } from './marks.js';
import { findStored, keyOf } from './stored-rows.js';
import { storedDay } from './stored-view.js';

/** The rows of one write: those that it inserts, and the stored drafts that it updates. */
interface Written {
  added: Row[];
  updated: Row[];
}

/** TypeORM announces each row of a write to its listeners. All rows of one write share an `Announcement`. */
const announced = new WeakMap<Announcement, Written>();
/** The entities whose listeners `saveInParts` has run already. */
const announcedEarly = new WeakSet<object>();

export function beforeInsert(
  link: Link,
  runner: QueryRunner,
  announcement: Announcement,
  row: Row,
  runListeners: () => void,
): void {
  const [metadata, entity] = row;
  if (announcedEarly.has(entity)) return;
  runListeners();
  if (!announcement.isEarly && marksOf(metadata.findInheritanceMetadata(entity)).length > 0)
    fillAfterListeners(link, runner, announcement).added.push(row);
}

export function beforeUpdate(
  link: Link,
  runner: QueryRunner,
  announcement: Announcement,
  row: Row,
  loaded: ObjectLiteral,
): void {
  if (!isHeld(runner, row)) return;
  refreshLoaded(runner, row, loaded);
  fillAfterListeners(link, runner, announcement).updated.push(row);
}

/**
 * TypeORM announces all rows of a write in one go, cascades included, and then awaits its listeners. The rows are
 * filled together after those, so that `scope` and `when` see what they set.
 */
function fillAfterListeners(link: Link, runner: QueryRunner, announcement: Announcement): Written {
  // Makes `save` read the entities again.
  announcement.count++;
  const known = announced.get(announcement);
  if (known) return known;
  const written: Written = { added: [], updated: [] };
  announced.set(announcement, written);
  const filling: Promise<void> = Promise.resolve().then(async () => {
    if (announcement.promises.length > 1)
      await Promise.all(announcement.promises.filter((promise) => promise !== filling));
    await fillWritten(link, runner, written);
  });
  announcement.promises.push(filling);
  return written;
}

function fillWritten(link: Link, runner: QueryRunner, { added, updated }: Written): Promise<void> {
  noteAsked();
  const due = updated.flatMap((row) => dueCellsOf(runner, row, link.unstoredIn(runner)));
  return fillCells(link, runner, cellsIn(added).concat(due));
}

/** Fills those of the cells that are empty. Gapless numbers are drawn in the runner's transaction. */
export async function fillCells(link: Link, runner: QueryRunner | undefined, cells: Cell[]): Promise<void> {
  const empty = cells.filter(needsId);
  if (empty.length === 0) return;
  if (!link.isChecked) await link.check(runner);
  const [gapless] = gaplessOf(link.ids, empty);
  for (const cell of empty)
    if (cell.field.date) cell.dayOf = (date) => storedDay(link.dataSource, cell, date);
  // A rollback must take these numbers off their objects again.
  if (runner?.isTransactionActive && (gapless || empty.some(({ field }) => field.when))) {
    return fillFields(link.ids, empty, {
      transaction: runner,
      unstored: link.unstoredIn(runner),
    });
  }
  if (gapless)
    throw refusal(gapless.field, 'its tag is gapless, and this write has no transaction. Start one.');
  return fillFields(link.ids, empty);
}

export function save(link: Link, call: Save): Promise<unknown> {
  const { chunk, listeners } = call.options;
  const isInParts = (chunk && chunk < call.entities.length) || listeners === false;
  const run = (): Promise<unknown> => (isInParts ? saveInParts(link, call) : call.run());
  if (!link.hasWhen) return run();
  return whileSaving(() => saveDrafts(link, call, run));
}

/** A `save` of rows that may be stored drafts runs in a transaction, and locks them before any counter. */
function saveDrafts(link: Link, call: Save, run: () => Promise<unknown>): Promise<unknown> {
  const { manager, options } = call;
  const rows = reachedRows(link, call, 'isCascadeUpdate').filter(
    ([metadata, entity]) => hasWhen(metadata) && metadata.hasId(entity),
  );
  if (rows.length === 0) return run();
  const runner = manager.queryRunner;
  // With no transaction no row is held, so the save is checked like any other update.
  if (!runner?.isTransactionActive) return options.transaction === false ? run() : call.inTransaction();
  return link.check(runner).then(() => holdRows(manager, runner, rows, link.unstoredIn(runner), run));
}

/**
 * With `chunk` or `listeners: false`, TypeORM shows the rows of a `save` part by part. Each part would lock its own
 * counters, and two such saves could deadlock. So where gapless numbers or `when` are due, all rows are filled first.
 */
async function saveInParts(link: Link, save: Save): Promise<unknown> {
  const { manager, options } = save;
  await link.check(manager.queryRunner);
  const runner = manager.queryRunner;
  const reached = link.hasWhen ? reachedRows(link, save, 'isCascadeUpdate') : [];
  const updated = reached.filter((row) => runner && isHeld(runner, row));
  const mayBeDue = link.hasWhen || gaplessOf(link.ids, link.columns).length > 0;
  const rows = mayBeDue ? reachedRows(link, save, 'isCascadeInsert') : [];
  const blank = cellsIn(rows).filter(isBlank);
  const isDue = gaplessOf(link.ids, blank).length > 0 || blank.some(({ field }) => field.when);
  if (!isDue && updated.length === 0) return save.run();
  if (!runner?.isTransactionActive) {
    return options.transaction === false ? save.run() : save.inTransaction();
  }
  const added = await withoutStored(manager, rows);
  const { data } = runner;
  try {
    runner.data = options.data ?? data;
    if (options.listeners !== false) await announceEarly(runner, added);
    // The listeners of an update cannot run early: only TypeORM can tell them which columns change.
    for (const row of updated) noteDecisions(runner, row);
    await fillWritten(link, runner, { added, updated });
    for (const [, entity] of added) announcedEarly.add(entity);
    return await save.run();
  } finally {
    runner.data = data;
    for (const [, entity] of added) announcedEarly.delete(entity);
  }
}

/** The entities that a `save` may insert, or those that it may update: those that it is given, and their cascades. */
function reachedRows(
  { dataSource }: Link,
  { target, entities }: Save,
  cascade: 'isCascadeInsert' | 'isCascadeUpdate',
): Row[] {
  const reached = new Map<ObjectLiteral, EntityMetadata>();
  for (const entity of entities) {
    // TypeORM refuses these, in its own words.
    if (typeof entity !== 'object' || !entity || !dataSource.hasMetadata(target ?? entity.constructor))
      return [];
    reached.set(entity, dataSource.getMetadata(target ?? entity.constructor).findInheritanceMetadata(entity));
  }
  const written = new Set(entities);
  for (const [entity, metadata] of reached) {
    for (const [relation, other, its] of metadata.extractRelationValuesFromEntity(
      entity,
      metadata.relations,
    )) {
      if (typeof other !== 'object' || !other || !(relation.isCascadeInsert || relation.isCascadeUpdate))
        continue;
      if (!reached.has(other)) reached.set(other, its);
      if (relation[cascade]) written.add(other);
    }
  }
  return [...reached].flatMap(([entity, metadata]): Row[] =>
    written.has(entity) ? [[metadata, entity]] : [],
  );
}

/** The new rows. One with a given key is looked up if it has a field to fill, and is otherwise left to TypeORM. */
async function withoutStored(manager: EntityManager, rows: Row[]): Promise<Row[]> {
  const due = rows.filter(
    ([metadata, entity]) => !metadata.hasId(entity) || cellsOf(metadata, entity).some(isBlank),
  );
  const keyed = due.filter(([metadata, entity]) => metadata.hasId(entity));
  const stored = await findStored(manager, keyed);
  return due.filter((row) => !stored.has(keyOf(row)));
}
