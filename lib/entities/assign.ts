import { IdGenError, quote } from '../errors.js';
import { emptyFieldsOf, type FieldRef, fillFields } from './fill.js';
import { generatedFieldsOf } from './generated-id.decorator.js';
import type { IdSource, WriteOptions } from './source.js';

export {
  emptyFieldsOf as emptySlotsOf,
  fetchIds,
  type FieldRef as Slot,
  fillField as fillSlot,
  fillFields as fillSlots,
  isEmpty,
  isEmptyField as isEmptySlot,
} from './fill.js';
export { refusal } from './generated-id.decorator.js';
export type { IdSource, Value } from './source.js';

export type EntityClass = abstract new (...args: never[]) => object;

/** Fills the empty marked fields of one object or many. `entityClass` says what plain objects stand for. */
export async function assignIds<T>(
  source: IdSource,
  objectOrObjects: T,
  entityClass?: EntityClass,
  options?: WriteOptions,
): Promise<T> {
  if (entityClass !== undefined && typeof entityClass !== 'function') {
    throw new IdGenError('INVALID_ARGUMENT', `assign takes a class second, not ${quote(entityClass)}.`);
  }
  const objects = new Set<unknown>(Array.isArray(objectOrObjects) ? objectOrObjects : [objectOrObjects]);
  const refs = [...objects].flatMap((object) => fieldsToAssign(object, entityClass));
  await fillFields(source, refs, options);
  return objectOrObjects;
}

function fieldsToAssign(object: unknown, entityClass: EntityClass | undefined): FieldRef[] {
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
  return emptyFieldsOf(object, fields);
}
