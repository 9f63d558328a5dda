import { IdGenError, quote } from '../errors.js';
import type { IdType } from '../id/run.js';
import type { IdTag } from '../options/tags.js';
import { type GeneratedField, generatedFieldsOf } from './generated-id.decorator.js';

export type Value = string | number | bigint;

/** The part of `IdGenService` that filling needs. */
export interface IdSource {
  nextMany(
    tag: IdTag | undefined,
    count: number,
    options: { as: IdType; scope?: Value; partition?: Value },
  ): Promise<readonly Value[]>;
}

export type EntityClass = abstract new (...args: never[]) => object;

/** One marked field of one object. */
export interface Slot {
  object: object;
  field: GeneratedField;
}

interface Batch {
  tag: IdTag | undefined;
  options: Parameters<IdSource['nextMany']>[2];
  slots: Slot[];
}

/** Zero is not empty: a counter may start there. */
export function isEmpty(value: unknown): boolean {
  return value === undefined || value === null || value === '';
}

export function isEmptySlot({ object, field }: Slot): boolean {
  return isEmpty((object as Record<string, unknown>)[field.property]);
}

export function emptySlotsOf(object: object, fields: readonly GeneratedField[]): Slot[] {
  return fields.map((field) => ({ object, field })).filter(isEmptySlot);
}

/** Fills the empty marked fields of one object or many. `entityClass` says what plain objects stand for. */
export async function assignIds<T>(
  source: IdSource,
  objectOrObjects: T,
  entityClass?: EntityClass,
): Promise<T> {
  if (entityClass !== undefined && typeof entityClass !== 'function') {
    throw new IdGenError('INVALID_ARGUMENT', `assign takes a class second, not ${quote(entityClass)}.`);
  }
  const objects = new Set<unknown>(Array.isArray(objectOrObjects) ? objectOrObjects : [objectOrObjects]);
  const slots: Slot[] = [];
  for (const object of objects) slots.push(...slotsToAssign(object, entityClass));
  await fillSlots(source, slots);
  return objectOrObjects;
}

/**
 * Fills empty slots, in their order. Nothing is written until every ID has arrived, so a failed call leaves
 * the objects as they were.
 */
export async function fillSlots(source: IdSource, slots: readonly Slot[]): Promise<void> {
  for (const [slot, id] of await fetchIds(source, slots)) fillSlot(slot, id);
}

/** An ID for each slot, by one call for each tag, type, scope and partition. */
export async function fetchIds(source: IdSource, slots: readonly Slot[]): Promise<[Slot, Value][]> {
  const fetched: [Slot, Value][] = [];
  await Promise.all(
    batchesOf(slots).map(async (batch) => {
      const ids = await source.nextMany(batch.tag, batch.slots.length, batch.options);
      batch.slots.forEach((slot, index) => fetched.push([slot, ids[index]!]));
    }),
  );
  return fetched;
}

export function fillSlot(slot: Slot, id: Value): void {
  // A concurrent call may have filled it meanwhile, and that ID may be stored already.
  if (isEmptySlot(slot) && !Reflect.set(slot.object, slot.field.property, id)) {
    throw refusal(slot.field, 'the field is read-only, or the object is frozen.');
  }
}

function slotsToAssign(object: unknown, entityClass: EntityClass | undefined): Slot[] {
  if (typeof object !== 'object' || object === null) {
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `assign takes an object or an array of them, not ${quote(object)}.`,
    );
  }
  const standsForClass = entityClass !== undefined && !(object instanceof entityClass);
  const prototype = (standsForClass ? entityClass.prototype : Object.getPrototypeOf(object)) as object | null;
  const fields = generatedFieldsOf(prototype);
  if (fields.length === 0) {
    const className = prototype?.constructor?.name ?? 'Object';
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `${className} has no @GeneratedId() field. Mark one, or name the class of a plain object: assign(object, Order).`,
      { className },
    );
  }
  return emptySlotsOf(object, fields);
}

function batchesOf(slots: readonly Slot[]): Batch[] {
  const batches = new Map<string, Batch>();
  // Most fields have neither scope nor partition, and need no key for each object.
  const fixed = new Map<GeneratedField, Batch>();
  for (const slot of slots) {
    const { field } = slot;
    let batch = fixed.get(field);
    if (!batch) {
      const options = { as: field.as, scope: read(slot, 'scope'), partition: read(slot, 'partition') };
      const key = JSON.stringify([
        field.tag,
        field.as,
        options.scope?.toString(),
        options.partition?.toString(),
      ]);
      batch = batches.get(key) ?? { tag: field.tag, options, slots: [] };
      batches.set(key, batch);
      if (!field.scope && !field.partition) fixed.set(field, batch);
    }
    batch.slots.push(slot);
  }
  return [...batches.values()];
}

/** A missing scope would draw from the unscoped counter, and repeat a number of the real scope. */
function read({ object, field }: Slot, option: 'scope' | 'partition'): Value | undefined {
  if (!field[option]) return undefined;
  const value = field[option](object);
  if (isEmpty(value) || !['string', 'number', 'bigint'].includes(typeof value)) {
    throw refusal(field, `its ${option} function gave ${quote(value)}. Set what it reads first.`);
  }
  return value;
}

export function refusal({ label }: GeneratedField, reason: string): IdGenError {
  return new IdGenError('INVALID_ARGUMENT', `Cannot fill ${label}: ${reason}`, { field: label });
}
