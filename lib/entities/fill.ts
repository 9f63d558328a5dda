// How marked fields get their IDs, for `assign` and for every ORM.
// So that two writes cannot deadlock, each goes in this order: it locks the stored drafts that it updates, draws its
// other IDs, and takes all its gapless numbers in one statement. An integration must give all fields of a write at once.
import { inspect } from 'node:util';
import { together } from '../batching/together.js';
import { changedNumber, isFinal, type WillStore } from './drafts.js';
import { type GeneratedField, refusal } from './generated-id.decorator.js';
import { readOptions } from './readers.js';
import type { IdSource, ReadOptions, Value, WriteOptions } from './source.js';
import type { UnstoredNumbers } from './unstored.js';

/** One marked field of one object. */
export interface FieldRef {
  object: object;
  field: GeneratedField;
  /** What `scope` and the other functions read in place of the object: the row as it will be stored. */
  row?: object;
  /** For `when`, which must know all that it reads of an ORM's row. */
  willStore?: WillStore;
  /** Whether the field is a key of its row, which a `scope` of the same write may read. */
  isKey?: boolean;
  /** The day that the row stores, if this value is that of a column with no time. No zone must shift it. */
  dayOf?(date: Date | string): string | undefined;
}

export interface Write extends WriteOptions {
  /** Where the transaction's gapless numbers are noted until their rows are stored. */
  unstored?: UnstoredNumbers;
}

/** Fields whose IDs come from one call. */
interface Batch<Ref> {
  field: GeneratedField;
  options: ReadOptions;
  /** The options that do not choose the counter, as text. */
  details: string;
  refs: Ref[];
}

/** Zero is not empty: a counter may start there. */
export function isEmpty(value: unknown): boolean {
  return value === undefined || value === null || value === '';
}

export function isBlank({ object, field }: FieldRef): boolean {
  return isEmpty(Reflect.get(object, field.property));
}

/** Whether a write must give this field an ID. Every ORM asks here, both to fill and to refuse. */
export function needsId(ref: FieldRef): boolean {
  return isBlank(ref) && !isDraft(ref);
}

function isDraft({ field, object, row = object, willStore }: FieldRef): boolean {
  return field.when !== undefined && !isFinal(field, row, willStore);
}

/** What the field's functions give, as text. If a hook changes this after the draw, the ID no longer fits its row. */
export function readingOf(ref: FieldRef): string {
  return isDraft(ref) ? 'draft' : inspect(readOptions(ref.field, ref.row ?? ref.object), { sorted: true });
}

/**
 * For the update of a `when` field. If the stored row has a number, this puts it on the object, refuses any other
 * value, and gives true.
 */
export function keepStored(ref: FieldRef, stored: unknown, unstored?: UnstoredNumbers): boolean {
  if (isEmpty(stored)) return false;
  // This transaction may have drawn it, for another copy of the row.
  if (isBlank(ref)) fillUntilRollback(ref, stored as Value, unstored);
  if (String(Reflect.get(ref.object, ref.field.property)) !== String(stored)) throw changedNumber(ref.field);
  return true;
}

export function emptyFieldsOf(object: object, fields: readonly GeneratedField[]): FieldRef[] {
  return fields.map((field) => ({ object, field })).filter(needsId);
}

/** Those of the fields whose tag is gapless. */
export function gaplessOf<Ref extends { field: GeneratedField }>(
  source: IdSource,
  refs: readonly Ref[],
): Ref[] {
  const fields = new Set<GeneratedField>();
  for (const { field } of refs) fields.add(field);
  for (const field of fields) if (!source.describe(field.tag).gapless) fields.delete(field);
  return fields.size === 0 ? [] : refs.filter(({ field }) => fields.has(field));
}

/** Fills those of a write's fields that need an ID. A rollback takes gapless numbers, and those of drafts, off again. */
export async function fillFields(
  source: IdSource,
  refs: readonly FieldRef[],
  write: Write = {},
): Promise<void> {
  if (refs.some(({ field }) => field.readsObject)) await fillKeys(source, refs);
  const drawn = await fetchIds(source, refs.filter(needsId), write);
  const gapless = write.unstored && new Set(gaplessOf(source, refs));
  for (const [ref, id] of drawn) {
    if (ref.field.when || gapless?.has(ref)) fillUntilRollback(ref, id, write.unstored);
    else fillField(ref, id);
  }
}

function fillUntilRollback(ref: FieldRef, id: Value, unstored: UnstoredNumbers | undefined): void {
  const before: unknown = Reflect.get(ref.object, ref.field.property);
  fillField(ref, id);
  unstored?.onRollback(() => takeBack(ref, id, ref.field.when && before));
}

/** Keys are filled first, because a scope may be one: an order's lines may be numbered by the order's key. */
export async function fillKeys(source: IdSource, refs: readonly FieldRef[]): Promise<void> {
  const keys = refs.filter((ref) => ref.isKey && !ref.field.readsObject && needsId(ref));
  const gapless = new Set(gaplessOf(source, keys));
  await fillFields(
    source,
    keys.filter((ref) => !gapless.has(ref)),
  );
}

/**
 * An ID for each field, numbered in their order. Gapless numbers lock their counters until the transaction ends, so
 * they are taken last: the locks are not held while Redis is awaited. They take one statement, which locks the
 * counters in the order of their names, so two writes cannot deadlock on them.
 */
export async function fetchIds<Ref extends FieldRef>(
  source: IdSource,
  refs: readonly Ref[],
  write: Write = {},
): Promise<[Ref, Value][]> {
  const batches = batchesOf(source, refs);
  const last = new Set(write.transaction && gaplessOf(source, batches));
  if (last.size === 0) return draw(source, batches);
  const others = batches.filter((batch) => !last.has(batch));
  // With nothing else to wait for, the statement is sent at once, and so ahead of the caller's rollback.
  const first = others.length > 0 ? await draw(source, others) : [];
  return first.concat(await draw(source, [...last], write));
}

async function draw<Ref extends FieldRef>(
  source: IdSource,
  batches: Batch<Ref>[],
  { transaction, unstored }: Write = {},
): Promise<[Ref, Value][]> {
  const fetch = async ({ field, options, refs }: Batch<Ref>): Promise<[Ref, Value][]> => {
    const call = { as: field.as, ...options, ...(transaction && { transaction }) };
    const ids = await source.nextMany(field.tag, refs.length, call);
    if (unstored) for (const id of ids) unstored.drawn(field, id);
    return refs.map((ref, index): [Ref, Value] => [ref, ids[index] ?? tooFew(field)]);
  };
  const calls = together(() => batches.map(fetch));
  // The caller rolls back on a failure. A statement that was sent after that would take numbers for good.
  if (transaction) await Promise.allSettled(calls);
  const drawn = await Promise.all(calls);
  return drawn.length === 1 && drawn[0] ? drawn[0] : drawn.flat();
}

export function fillField(ref: FieldRef, id: Value): void {
  // A concurrent call may have filled it meanwhile, and that ID may be stored already.
  if (isBlank(ref) && !Reflect.set(ref.object, ref.field.property, id)) {
    throw refusal(ref.field, 'the field is read-only, or the object is frozen.');
  }
}

/** Empties a field, unless it has been given another ID since. */
export function takeBack({ object, field }: FieldRef, id: unknown, empty?: unknown): void {
  if (Reflect.get(object, field.property) === id) Reflect.set(object, field.property, empty);
}

function tooFew(field: GeneratedField): never {
  throw refusal(field, 'nextMany gave fewer IDs than it was asked for.');
}

/** Groups fields that share a call. Each joins only its counter's latest batch, so rows are numbered in their order. */
function batchesOf<Ref extends FieldRef>(source: IdSource, refs: readonly Ref[]): Batch<Ref>[] {
  const batches: Batch<Ref>[] = [];
  const latest = new Map<string, Batch<Ref>>();
  // Most fields read nothing from their object, and need no key for each one.
  const plain = new Map<GeneratedField, Batch<Ref>>();
  for (const ref of refs) {
    const { field } = ref;
    let batch = plain.get(field);
    if (!batch) {
      const options = readOptions(field, ref.row ?? ref.object, source);
      if (options.date) options.date = ref.dayOf?.(options.date) ?? options.date;
      const { scope, partition, ...rest } = options;
      const counter = keyOf([field.tag, field.as, scope, partition]);
      const details = keyOf(rest);
      batch = latest.get(counter);
      if (batch?.details !== details) {
        batch = { field, options, details, refs: [] };
        batches.push(batch);
        latest.set(counter, batch);
      }
      if (!field.readsObject) plain.set(field, batch);
    }
    batch.refs.push(ref);
  }
  return batches;
}

function keyOf(value: unknown): string {
  return JSON.stringify(value, (_, part: unknown) =>
    typeof part === 'bigint' || typeof part === 'number' ? String(part) : part,
  );
}
