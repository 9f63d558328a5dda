// Stored documents with a `when` field. The update of one is filled, in a transaction. Any other is only checked.
import type { ClientSession, Document, mongo } from 'mongoose';
import { changedNumber, checkUnfilled, decidingOf, inTurn, type RowShape } from '../../entities/drafts.js';
import { fillFields, isEmpty, keepStored, needsId } from '../../entities/fill.js';
import { type GeneratedField, refusal } from '../../entities/generated-id.decorator.js';
import { store, Transaction } from './gapless.js';
import { type Found, type Marks, refOf, valueOf } from './marks.js';
import type { Shape } from './shape.js';

export type Fields = Record<string, unknown>;
export type Update = Record<string, Fields | undefined>;

/** Set and unset again: MongoDB locks a document only for a write that changes it. */
const LOCK = '_idgenLock';
const ADVICE = 'Use save, updateOne or findOneAndUpdate for each document, with no upsert or pipeline';

function whenFieldsOf(root: Shape): [GeneratedField, RowShape][] {
  return [root, ...root.variants].flatMap((shape) =>
    shape.fields
      .filter(({ when }) => when)
      .map((field): [GeneratedField, RowShape] => [
        field,
        { prototype: shape.prototypes.at(-1), isStored: (name) => shape.keys.includes(name) },
      ]),
  );
}

/** The top-level fields that an update may change in a stored document. */
function changedBy(update: object, field: GeneratedField): string[] {
  const stages = Array.isArray(update) ? (update as Update[]) : [update as Update];
  const paths = stages.flatMap(Object.entries).flatMap(([operator, given]: [string, Fields | string]) => {
    if (!operator.startsWith('$') || operator === '$setOnInsert') return [];
    if (Array.isArray(update) && operator === '$unset') return [given].flat();
    if (Array.isArray(update) && operator !== '$set' && operator !== '$addFields') return [field.property];
    return operator === '$rename' ? Object.entries(given).flat() : Object.keys(given ?? {});
  });
  return paths.map((path) => String(path).replace(/\..*/, ''));
}

/** Refuses a write that is not filled, if it may change a field that decides about a number. For a replacement, `update` is undefined. */
export function checkUnfilledUpdate(root: Shape, update: object | undefined): void {
  for (const [field, shape] of whenFieldsOf(root))
    checkUnfilled(field, shape, update ? changedBy(update, field) : [field.property], ADVICE);
}

/** A `when` field that the update of one document must decide about. */
export function decidedBy(root: Shape, update: object): GeneratedField | undefined {
  return whenFieldsOf(root).find(([field, shape]) => decidingOf(field, shape, changedBy(update, field)))?.[0];
}

export interface DraftUpdate {
  collection: mongo.Collection;
  filter: Fields;
  /** A copy, which gets the numbers. */
  update: Update;
  options: mongo.FindOptions & { session?: ClientSession };
  send(filter: Fields): Promise<unknown>;
}

/**
 * Reads the document, and numbers it if the update makes it final. If another transaction has changed it meanwhile,
 * MongoDB ends this one, and its next try sees that change.
 */
export function updateDraft(
  marks: Marks,
  root: Shape,
  field: GeneratedField,
  write: DraftUpdate,
): Promise<unknown> {
  const { collection, filter, update, send } = write;
  const { session, sort, collation, let: variables } = write.options;
  if (!session?.inTransaction())
    throw refusal(
      field,
      'this update must lock its document, so it needs a session whose transaction is open.',
    );
  const transaction = Transaction.of(session);
  const { unstored } = transaction;

  async function run(): Promise<unknown> {
    const stored = await collection.findOne(filter, {
      session,
      sort,
      collation,
      let: variables,
      useBigInt64: true,
    });
    if (!stored) return send(filter);
    const { _id } = stored;
    const shape = root.variantFor(stored);
    const documents = transaction.documents.get(marks)?.get(String(_id)) ?? [];
    const whole = wholeRow(stored, update, documents.at(-1), field);
    const set = (update.$set ??= {});
    const refs = shape.fields.filter(({ when }) => when).map((one) => refOf(set, one, shape, whole));
    for (const ref of refs) checkOperators(update, ref);
    const drafts = refs.filter((ref) => !keepStored(ref, stored[ref.field.property]));
    if (drafts.some(needsId)) {
      for (const operator of ['$set', '$unset'])
        await collection.updateOne({ _id }, { [operator]: { [LOCK]: true } }, { session });
      await fillFields(marks.source, drafts, { transaction: session, unstored });
    }
    for (const ref of refs.filter((one) => !isEmpty(valueOf(one)))) {
      delete update.$unset?.[ref.field.property];
      for (const object of documents) show({ ...ref, object }, valueOf(ref));
    }
    const result = (await send({ ...filter, _id })) as { matchedCount?: number } | null;
    if (result?.matchedCount !== 0) unstored.stored(drafts);
    return result;
  }

  function show(ref: Found, id: unknown): void {
    const before = valueOf(ref);
    if (!isEmpty(before)) return;
    store(ref, id);
    unstored.onRollback(() => valueOf(ref) === id && store(ref, before));
  }

  return transaction.track(inTurn(session, run));
}

function checkOperators(update: Update, { field }: Found): void {
  if (changedBy({ ...update, $set: {}, $unset: {} }, field).includes(field.property))
    throw changedNumber(field);
}

/** The document after the update. What `save`'s own document has populated stays populated. */
function wholeRow(
  stored: Fields,
  update: Update,
  document: Document | undefined,
  field: GeneratedField,
): Fields {
  const { $set = {}, $unset = {}, ...others } = update;
  const row = { ...stored };
  const unknown = changedBy(others, field);
  const cleared = Object.keys($unset).map((path): [string, unknown] => [path, null]);
  for (const [path, value] of [...Object.entries($set), ...cleared]) {
    const keys = path.split('.');
    if (keys.some((key) => key.startsWith('$') || key === '__proto__'))
      unknown.push(path.replace(/\..*/, ''));
    else setAt(row, keys, value);
  }
  for (const name of Object.keys(row)) {
    const id: unknown = document?.populated(name);
    if (id && String(id) === String(row[name])) row[name] = document?.get(name);
  }
  for (const name of unknown) {
    const get = (): never => {
      throw refusal(
        field,
        `it is numbered by ${name}, which MongoDB works out in this update. Give it with $set.`,
      );
    };
    Object.defineProperty(row, name, { get, configurable: true });
  }
  return row;
}

function setAt(parent: Fields, [key = '', ...rest]: string[], value: unknown): void {
  if (rest.length === 0) parent[key] = value;
  else
    setAt(
      (Object.hasOwn(parent, key) && parent[key] ? parent[key] : (parent[key] = {})) as Fields,
      rest,
      value,
    );
}
