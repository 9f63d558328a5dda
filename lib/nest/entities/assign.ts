import { IdGenError, quote } from '../../errors.js';
import type { IdTag } from '../tags.js';
import { type GeneratedField, generatedFieldsOf, type IdType } from './generated-id.decorator.js';

type Value = string | number | bigint;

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
  const slots = [...objects].flatMap((object) => slotsOf(object, entityClass));
  await fillSlots(source, slots.filter(isEmptySlot));
  return objectOrObjects;
}

/**
 * Fills empty slots, in their order, and returns those it filled. Nothing is written until every ID has
 * arrived, so a failed call leaves the objects as they were.
 */
export async function fillSlots(source: IdSource, slots: readonly Slot[]): Promise<Slot[]> {
  const fetched = await Promise.all(
    batchesOf(slots).map(async (batch) => ({
      batch,
      ids: await source.nextMany(batch.tag, batch.slots.length, batch.options),
    })),
  );
  const filled: Slot[] = [];
  for (const { batch, ids } of fetched) {
    batch.slots.forEach((slot, index) => {
      // A concurrent call may have filled it meanwhile, and that ID may be stored already.
      if (!isEmptySlot(slot)) return;
      if (!Reflect.set(slot.object, slot.field.property, ids[index])) {
        throw refusal(slot.field, 'the field is read-only, or the object is frozen.');
      }
      filled.push(slot);
    });
  }
  return filled;
}

function slotsOf(object: unknown, entityClass: EntityClass | undefined): Slot[] {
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
  return fields.map((field) => ({ object, field }));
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

function refusal({ label }: GeneratedField, reason: string): IdGenError {
  return new IdGenError('INVALID_ARGUMENT', `Cannot fill ${label}: ${reason}`, { field: label });
}
