import type { EntityMetadata, ObjectLiteral, QueryRunner } from 'typeorm';
import { fillFields, gaplessOf, needsId } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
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
  const empty = cells.filter(needsId);
  if (empty.length === 0) return;
  await link.check(runner);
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
  return fillFields(link.ids, empty, { transaction: runner, unstored: link.gapless.in(runner) });
}
