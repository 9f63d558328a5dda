import type { EntityMetadata, ObjectLiteral, QueryRunner } from 'typeorm';
import { fillFields, isEmptyField } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { watchDraws } from '../../entities/source.js';
import type { Link } from './link.js';
import { type Cell, cellsOf, marksOf } from './marks.js';
import { storedDay, storedView } from './stored-view.js';

/** TypeORM's `BroadcasterResult`: what the listeners of one write have returned. */
export interface Announcement {
  count: number;
  promises: Promise<unknown>[];
}

const announced = new WeakMap<Announcement, (() => Cell[])[]>();

/**
 * TypeORM announces all rows of a write in one go, cascades included, and then awaits its listeners. The rows are
 * filled together after those, so that `scope` sees what they set.
 */
export function fillAfterListeners(
  link: Link,
  runner: QueryRunner,
  announcement: Announcement,
  metadata: EntityMetadata,
  row: ObjectLiteral,
): void {
  if (marksOf(metadata.findInheritanceMetadata(row)).length === 0) return;
  // Makes `save` read the entities again.
  announcement.count++;
  const rows = announced.get(announcement) ?? [];
  if (rows.push(() => cellsOf(metadata, row)) > 1) return;
  announced.set(announcement, rows);
  const filling: Promise<void> = Promise.resolve().then(async () => {
    await Promise.all(announcement.promises.filter((promise) => promise !== filling));
    await fillCells(
      link,
      runner,
      rows.flatMap((cells) => cells()),
    );
  });
  announcement.promises.push(filling);
}

/** Fills those of the cells that are empty. Gapless numbers are drawn in the runner's transaction. */
export async function fillCells(link: Link, runner: QueryRunner | undefined, cells: Cell[]): Promise<void> {
  const empty = cells.filter(isEmptyField);
  if (empty.length === 0) return;
  await link.check(runner);
  const gapless = gaplessCellsOf(link, empty);
  const readers = empty.filter(({ field }) => field.readsObject);
  for (const cell of readers) {
    const path = cell.column.propertyPath.slice(0, -cell.field.property.length);
    cell.row = storedView(cell.metadata, cell.entity, cell.object, path);
    cell.dayOf = (date) => storedDay(link.dataSource, cell, date);
  }
  // A scope may be a key of the same write, as that of an order is for its lines.
  const isPlainKey = ({ column, field }: Cell): boolean =>
    column.isPrimary && !field.readsObject && !link.ids.describe(field.tag).gapless;
  if (readers.length > 0) await fillFields(link.ids, empty.filter(isPlainKey));
  const rest = empty.filter(isEmptyField);
  if (!gapless[0]) return fillFields(link.ids, rest);
  if (runner?.isTransactionActive) return fillInTransaction(link, runner, rest, gapless);
  throw refusal(gapless[0].field, 'its tag is gapless, and this write has no transaction. Start one.');
}

async function fillInTransaction(
  link: Link,
  runner: QueryRunner,
  empty: Cell[],
  gapless: Cell[],
): Promise<void> {
  link.subscribe();
  const fieldOf = new Map(gapless.map(({ field }) => [field.tag, field]));
  const source = watchDraws(link.ids, (tag, ids) => {
    const field = fieldOf.get(tag);
    if (field) link.gapless.drawn(runner, field, ids);
  });
  try {
    await fillFields(source, empty, { transaction: runner });
  } finally {
    for (const { entity, column } of gapless.filter((cell) => !isEmptyField(cell))) {
      link.gapless.filled(runner, { row: entity, column, id: column.getEntityValue(entity) });
    }
  }
}

export function gaplessCellsOf(link: Link, cells: Cell[]): Cell[] {
  const fields = [...new Set(cells.map(({ field }) => field))];
  const gapless = fields.filter(({ tag }) => link.ids.describe(tag).gapless);
  return gapless.length === 0 ? [] : cells.filter(({ field }) => gapless.includes(field));
}
