import { together } from '../batching/together.js';
import { type GeneratedField, refusal } from './generated-id.decorator.js';
import { readOptions } from './readers.js';
import type { IdSource, ReadOptions, Value, WriteOptions } from './source.js';

/** One marked field of one object. */
export interface FieldRef {
  object: object;
  field: GeneratedField;
  /** What `scope` and the other functions read in place of the object: the row as it will be stored. */
  row?: object;
  /** The day that the row stores, if this value is that of a column with no time. No zone must shift it. */
  dayOf?(date: Date | string): string | undefined;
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

export function isEmptyField({ object, field }: FieldRef): boolean {
  return isEmpty(Reflect.get(object, field.property));
}

export function emptyFieldsOf(object: object, fields: readonly GeneratedField[]): FieldRef[] {
  return fields.map((field) => ({ object, field })).filter(isEmptyField);
}

/** Nothing is written until every ID has arrived, so a failed call leaves the objects as they were. */
export async function fillFields(
  source: IdSource,
  refs: readonly FieldRef[],
  write?: WriteOptions,
): Promise<void> {
  for (const [ref, id] of await fetchIds(source, refs, write)) fillField(ref, id);
}

/**
 * An ID for each field, numbered in their order. All calls are made together, so that gapless numbers take one
 * statement, which locks their counters in a fixed order.
 */
export async function fetchIds<Ref extends FieldRef>(
  source: IdSource,
  refs: readonly Ref[],
  { transaction }: WriteOptions = {},
): Promise<[Ref, Value][]> {
  const batches = batchesOf(source, refs);
  const fetch = async ({ field: { tag, as }, options, refs }: Batch<Ref>): Promise<[Ref, Value][]> => {
    const ids = await source.nextMany(tag, refs.length, {
      as,
      ...options,
      ...(transaction && { transaction }),
    });
    return refs.map((ref, index): [Ref, Value] => [ref, ids[index] ?? tooFew(ref.field)]);
  };
  const calls = together(() => batches.map(fetch));
  // The caller rolls back on a failure. A statement that was sent after that would take numbers for good.
  if (transaction) await Promise.allSettled(calls);
  return (await Promise.all(calls)).flat();
}

export function fillField(ref: FieldRef, id: Value): void {
  // A concurrent call may have filled it meanwhile, and that ID may be stored already.
  if (isEmptyField(ref) && !Reflect.set(ref.object, ref.field.property, id)) {
    throw refusal(ref.field, 'the field is read-only, or the object is frozen.');
  }
}

function tooFew(field: GeneratedField): never {
  throw refusal(field, 'nextMany gave fewer IDs than it was asked for.');
}

/** A field joins only the latest batch of its counter, so that rows of mixed dates are numbered in their order. */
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
