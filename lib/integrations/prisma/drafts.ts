// Stored rows with a `when` field. An `update` locks and reads its row first. Any other is checked, and not filled.
import { inspect, isDeepStrictEqual } from 'node:util';
import { CONVERT } from '../../entities/columns.js';
import { checkUnfilled, decidingOf, type RowShape, type WillStore } from '../../entities/drafts.js';
import { isEmpty, keepStored } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import type { UnstoredNumbers } from '../../entities/unstored.js';
import { type Data, storedDay, type Update } from './creates.js';
import type { Ref } from './filler.js';
import type { Field, Model, Schema, TransactionClient } from './internals.js';
import { isKey, type Mark, type Marks } from './marks.js';

function shapeOf({ fields }: Model): RowShape {
  return { isStored: (name) => fields.has(name) };
}

/** A relation that is written may change its foreign keys. */
function changedBy({ model, data }: Update): string[] {
  const given = Object.keys(data).filter((name) => data[name] !== undefined);
  return given.flatMap((name) => [name, ...(model.fields.get(name)?.keys ?? [])]);
}

/** The `when` fields that an update must decide about. Refuses one that cannot be filled. */
export function decidedBy(marks: Marks, updates: Update[]): Mark[] {
  return updates.flatMap((update) => {
    const [shape, changed] = [shapeOf(update.model), changedBy(update)];
    const fields = (marks.get(update.model) ?? []).filter(({ when, fill }) => when && fill);
    if (update.isSingle) return fields.some((field) => decidingOf(field, shape, changed)) ? fields : [];
    const advice = `Call update on ${update.model.name} itself, for each row`;
    for (const field of fields) checkUnfilled(field, shape, changed, advice);
    return [];
  });
}

/** A field that a create leaves out stores its default, or null. A foreign key may come from a relation. */
export function withDefaults({ fields }: Model): WillStore {
  return (name, value) => {
    const field = fields.get(name);
    return field?.related ? undefined : value === undefined && !field?.target ? field?.whenLeftOut : value;
  };
}

/** What an update gives for the fields that decide, to notice a later extension that changes them. */
export function decidingPart(marks: Marks, updates: Update[]): string {
  const parts = updates.flatMap((update) =>
    decidedBy(marks, [update]).map((field) => {
      const names = changedBy(update).filter((name) => decidingOf(field, shapeOf(update.model), [name]));
      return Object.fromEntries(names.map((name) => [name, update.data[name]]));
    }),
  );
  return inspect(parts, { sorted: true, depth: null });
}

export interface LockedRow {
  /** The fields in which the stored row has no number. */
  drafts: Ref[];
  /** Those in which it has one. */
  numbers: Data;
}

/** Locks and reads the row of an `update`, and puts its stored numbers in the call's data. */
export async function lockRow(
  { provider }: Schema,
  transaction: TransactionClient,
  model: Model,
  args: Data,
  fields: Mark[],
  unstored: UnstoredNumbers | undefined,
): Promise<LockedRow> {
  const [where, data] = [args.where as Data, args.data as Data];
  const key = [...model.fields.values()].find(isKey) as Field;
  const seen = await transaction.findUnique(model, where);
  const locked: LockedRow = { drafts: [], numbers: {} };
  const newer = seen ? await lock(provider, transaction, key, seen[key.name]) : {};
  const stored = seen && provider !== 'mysql' ? await transaction.findUnique(model, where) : seen;
  // The update may reach only the row that is locked. Prisma reports one that is missing.
  const isFound = stored && isDeepStrictEqual(stored[key.name], seen?.[key.name]);
  where.AND = [where.AND ?? [], { [key.name]: { in: isFound ? [stored[key.name]] : [] } }].flat();
  if (!isFound) return locked;

  for (const field of fields) {
    const { property, as } = field;
    if (data[property] !== undefined)
      data[property] =
        assigned(model.fields.get(property), data[property]) ?? refuseSum(field, data[property]);
    const latest = property in newer ? newer[property] : stored[property];
    const number = isEmpty(latest) ? null : CONVERT[as](String(latest));
    const stale = (name: string): never => {
      throw refusal(field, `another transaction has changed ${name} since this one began. Run it again.`);
    };
    const ref: Ref = {
      object: data,
      field,
      create: { model, data, mayBeSkipped: false },
      row: wholeRow({ model, data }, stored, Object.keys(newer), stale),
      willStore: (_, value) => value,
      dayOf: (date) => storedDay({ model, data: { ...stored, ...data } }, date),
    };
    if (keepStored(ref, number, unstored)) locked.numbers[property] = number;
    else locked.drafts.push(ref);
    // The condition held in the snapshot. If it no longer does, MySQL would update nothing, and Prisma not say so.
    const isConditional = Object.keys(where).length > 2 || (where.AND as unknown[]).length > 1;
    if (number === null && isConditional) Object.keys(newer).forEach(stale);
  }
  return locked;
}

function refuseSum(field: Mark, value: unknown): null {
  if (value === null || (value as Data).set === null) return null;
  throw refusal(field, 'an update can only set it, and only while it is empty.');
}

/**
 * Locks the row. On MySQL, Prisma reads from the transaction's snapshot, and only a locking read sees past it. So this
 * gives the columns that have changed since, by their fields' names.
 */
async function lock(
  provider: string,
  transaction: TransactionClient,
  key: Field,
  id: unknown,
): Promise<Data> {
  // It has one writer at a time, and no row locks.
  if (provider === 'sqlite') return {};
  const { model } = key;
  const quote = provider === 'mysql' ? '`' : '"';
  const quoted = (name: string): string => quote + name.replaceAll(quote, quote + quote) + quote;
  const table = [model.schema ?? [], model.table].flat().map(quoted).join('.');
  const from = `FROM ${table} WHERE ${quoted(key.column)} =`;
  if (provider !== 'mysql')
    return transaction.$queryRawUnsafe(`SELECT 1 ${from} $1 FOR NO KEY UPDATE`, id).then(() => ({}));
  const columns = [...model.fields.values()].filter(({ related }) => !related);
  const select = `SELECT ${columns.map(({ column, name }) => `${quoted(column)} AS ${quoted(name)}`).join()} ${from} ?`;
  const [now = {}] = (await transaction.$queryRawUnsafe(`${select} FOR UPDATE`, id)) as Data[];
  const [then = {}] = (await transaction.$queryRawUnsafe(select, id)) as Data[];
  return Object.fromEntries(
    Object.entries(now).filter(([name, value]) => !isDeepStrictEqual(value, then[name])),
  );
}

/** The row after the update. A value that the database works out is `undefined`. */
function wholeRow(update: Update, stored: Data, staleNames: string[], stale: (name: string) => never): Data {
  const row = { ...stored };
  const set = (name: string, get: () => unknown): unknown =>
    Object.defineProperty(row, name, { get, configurable: true });
  for (const name of staleNames) set(name, () => stale(name));
  for (const name of changedBy(update))
    set(name, () => assigned(update.model.fields.get(name), update.data[name]));
  return row;
}

/** The value in `value` or `{ set: value }`. An operation such as `increment` gives none. */
function assigned(field: Field | undefined, value: unknown): unknown {
  if (field?.related) return undefined;
  const isOperation = field?.type !== 'Json' && (value as object | null)?.constructor?.name === 'Object';
  return isOperation ? (value as Data).set : value;
}
