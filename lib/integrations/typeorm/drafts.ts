// Stored rows with a `when` field. A `save` locks and reads them first. Any other update is checked, and not filled.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { EntityManager, EntityMetadata, ObjectLiteral, QueryRunner } from 'typeorm';
import { checkUnfilled, type RowShape } from '../../entities/drafts.js';
import { isBlank, isEmpty, keepStored, needsId, readingOf } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import type { UnstoredNumbers } from '../../entities/unstored.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { type Builder, type Column, type Row, runnerOf } from './internals.js';
import { type Cell, cellsOf, type ClassMark, marksOf, pathOf, tableOf } from './marks.js';
import { findStored, keyOf } from './stored-rows.js';

/** A stored row that one or more running saves of a transaction have read. */
interface Held {
  /** The row as each of those saves gives it. */
  given: Row[];
  stored?: ObjectLiteral;
  /** Whether one of them is drawing the row's number. */
  isDrawn?: boolean;
  /** How each empty field was to be numbered, if that was decided before the row's listeners ran. */
  decided?: Map<Column, string>;
}

const heldRows = new WeakMap<QueryRunner, Map<string, Held>>();

/** The `save` whose own statements are running, and whether `when` has been asked about its entities. */
const saving = new AsyncLocalStorage<{ isAsked: boolean } | undefined>();

export function whileSaving<T>(save: () => T): T {
  return saving.run({ isAsked: false }, save);
}

/** What a listener writes is no part of the `save` that called it. */
export function outsideSave(listen: () => unknown): unknown {
  return saving.getStore() ? saving.run(undefined, listen) : listen();
}

export function noteAsked(): void {
  const save = saving.getStore();
  if (save) save.isAsked = true;
}

/**
 * Whether an insert lacks this ID. `save` gives its builder a copy of each entity, with no getters and no related rows.
 * If `when` cannot read that copy, its answer for the entity stands.
 */
export function isDue(cell: Cell): boolean {
  try {
    return needsId(cell);
  } catch (error) {
    if (saving.getStore()?.isAsked) return false;
    throw error;
  }
}

export function hasWhen(metadata: EntityMetadata): boolean {
  return marksOf(metadata).some(({ field }) => field.when);
}

function heldOf(runner: QueryRunner | undefined, row: Row): Held | undefined {
  const held = runner && heldRows.get(runner)?.get(keyOf(row));
  return held?.stored && held;
}

/** Whether a running `save` has read this stored row, and locked it if it is a draft. */
export function isHeld(runner: QueryRunner, row: Row): boolean {
  return hasWhen(row[0]) && heldOf(runner, row) !== undefined;
}

/** Runs a save while its stored drafts are locked. Entities whose rows have a number show it. */
export async function holdRows<T>(
  manager: EntityManager,
  runner: QueryRunner,
  rows: Row[],
  unstored: UnstoredNumbers,
  save: () => Promise<T>,
): Promise<T> {
  const all = getOrAdd(heldRows, runner, () => new Map<string, Held>());
  const entries = rows.map((row) => {
    const key = keyOf(row);
    const held = getOrAdd(all, key, (): Held => ({ given: [] }));
    held.given.push(row);
    return { row, key, held };
  });
  try {
    // A number that is set needs no lock. On MySQL, locking a row that is missing would block the inserts near it.
    const seen = await findStored(manager, rows);
    const drafts = entries.filter(({ row, key }) => lacksNumber(row, seen.get(key)));
    const locked = await findStored(
      manager,
      drafts.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ row }) => row),
      { lock: true },
    );
    for (const { key, held } of entries) held.stored = locked.get(key) ?? seen.get(key);
    const open = rows.flatMap((row) => storedCellsOf(runner, row, unstored));
    const result = await save();
    unstored.stored(open);
    return result;
  } finally {
    for (const { row, key, held } of entries) {
      held.given.splice(held.given.indexOf(row), 1);
      if (held.given.length === 0) all.delete(key);
    }
  }
}

function lacksNumber([metadata]: Row, stored: ObjectLiteral | undefined): boolean {
  return (
    !!stored &&
    marksOf(metadata).some(({ field, column }) => field.when && isEmpty(column.getEntityValue(stored)))
  );
}

/** The `when` cells in which a held row stores no number. Where it stores one, the entity gets it. */
function storedCellsOf(runner: QueryRunner, row: Row, unstored?: UnstoredNumbers): Cell[] {
  const stored = heldOf(runner, row)?.stored;
  if (!stored) return [];
  const [metadata, entity] = row;
  // A partial save may leave out the embedded object that has the number.
  for (const { field, column } of marksOf(metadata)) {
    if (field.when && column.embeddedMetadata && column.getEntityValue(entity) === undefined)
      column.setEntityValue(entity, undefined);
  }
  return cellsOf(metadata, entity, [], wholeRow(row, stored)).filter(
    (cell) => cell.field.when && !keepStored(cell, cell.column.getEntityValue(stored), unstored),
  );
}

/** The cells that the update of a held row must fill. */
export function dueCellsOf(runner: QueryRunner, row: Row, unstored: UnstoredNumbers): Cell[] {
  const cells = storedCellsOf(runner, row, unstored);
  const held = heldOf(runner, row);
  for (const cell of cells) {
    const decided = held?.decided?.get(cell.column);
    if (decided && decided !== readingOf(cell))
      throw refusal(cell.field, 'a listener changed how the draft is numbered. Save it without chunk.');
  }
  const due = cells.filter(needsId);
  if (!due[0] || !held) return [];
  // The row's lock makes only other transactions wait.
  if (held.isDrawn)
    throw refusal(due[0].field, 'one transaction saves this draft twice at once. Save it once.');
  held.isDrawn = true;
  return due;
}

/** Call it before a held row is filled ahead of its listeners. They must not change what was decided. */
export function noteDecisions(runner: QueryRunner, row: Row): void {
  const held = heldOf(runner, row);
  const blank = storedCellsOf(runner, row).filter(isBlank);
  if (held) held.decided = new Map(blank.map((cell) => [cell.column, readingOf(cell)]));
}

/** On MySQL, `save` loads a row from the transaction's snapshot. This gives it the newer row that `when` has seen. */
export function refreshLoaded(runner: QueryRunner, row: Row, loaded: ObjectLiteral): void {
  const stored = heldOf(runner, row)?.stored;
  if (!stored) return;
  // `stored` has no related rows, and listeners must not be shown a hidden column.
  for (const column of row[0].columns) {
    if (!column.isVirtual && column.isSelect) column.setEntityValue(loaded, column.getEntityValue(stored));
  }
}

/** The row after the save: what the entity gives, and else what is stored. */
function wholeRow([metadata, entity]: Row, stored: ObjectLiteral): ObjectLiteral {
  const whole = Object.assign(metadata.create(undefined, { fromDeserializer: true }), entity);
  for (const { propertyName } of metadata.embeddeds) delete whole[propertyName];
  for (const column of metadata.columns) {
    if (column.isVirtual) continue;
    const given: unknown = column.isUpdate ? column.getEntityValue(entity) : undefined;
    column.setEntityValue(whole, given === undefined ? column.getEntityValue(stored) : given);
  }
  return whole;
}

/** A builder is about to update rows, or to delete or restore them softly. */
export function checkUpdate(builder: Builder): void {
  const { queryType, valuesSet, whereEntities, callListeners } = builder.expressionMap;
  if (!['update', 'soft-delete', 'restore'].includes(queryType)) return;
  const table = tableOf(builder);
  const marks = table?.marks.filter(({ field }) => field.when) ?? [];
  if (!table || marks.length === 0) return;
  const { metadata } = table;
  if (queryType !== 'update') return checkColumns(marks, [metadata.deleteDateColumn ?? []].flat());
  const values: ObjectLiteral = valuesSet ?? {};
  const [key, ...others] = whereEntities;
  const runner = runnerOf(builder);
  const held = key && others.length === 0 && !callListeners && heldOf(runner, [metadata, key]);
  if (!runner || !held) return checkColumns(marks, columnsSetBy(metadata, values));
  const late = held.given
    .slice(-1)
    .flatMap((row) => storedCellsOf(runner, row))
    .find(needsId);
  if (late) throw refusal(late.field, 'the draft became final after its listeners had run. Save it again.');
  // An empty value never goes over a number, even one that this transaction has stored since the row was read.
  for (const { column } of marks) {
    const value: unknown = column.getEntityValue(values);
    if (value !== undefined && isEmpty(value))
      column.setEntityValue(values, () => builder.escape(column.databaseName));
  }
}

function columnsSetBy(metadata: EntityMetadata, values: ObjectLiteral): Column[] {
  const isSet = (path: string): boolean => {
    let value: unknown = values;
    for (const name of path.split('.'))
      if (typeof value === 'object' && value) value = Reflect.get(value, name);
    return value !== undefined || values[path] !== undefined;
  };
  return [metadata, ...metadata.childEntityMetadatas]
    .flatMap(({ columns }) => columns)
    .filter((column) => pathsOf(column).some(isSet));
}

/** A foreign key can be set, and read, as a column or as a relation. */
function pathsOf({ propertyPath, relationMetadata, isVirtual }: Column): string[] {
  return [...(isVirtual ? [] : [propertyPath]), ...(relationMetadata ? [relationMetadata.propertyPath] : [])];
}

/** Refuses a statement that is not filled, if it sets a column that decides about a number. */
export function checkColumns(marks: ClassMark[], columns: Column[]): void {
  for (const mark of marks) {
    const prefix = pathOf(mark);
    const changed = columns
      .flatMap(pathsOf)
      .filter((path) => path.startsWith(prefix))
      .map((path) => path.slice(prefix.length).replace(/\..*/, ''));
    checkUnfilled(mark.field, shapeOf(mark), changed, 'Use save() for each row');
  }
}

function shapeOf(mark: ClassMark): RowShape {
  const { columns, relations } = mark.metadata;
  const paths = [...columns, ...relations].map(({ propertyPath }) => `${propertyPath}.`);
  const owner = mark.column.embeddedMetadata?.type ?? mark.metadata.target;
  return {
    prototype: typeof owner === 'function' ? owner.prototype : undefined,
    isStored: (property) => paths.some((path) => path.startsWith(`${pathOf(mark)}${property}.`)),
  };
}
