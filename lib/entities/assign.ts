import { IdGenError, quote } from '../errors.js';
import type { IdTag } from '../options/tags.js';
import { emptyFieldsOf, fetchIds, type FieldRef, fillField, gaplessOf } from './fill.js';
import { type GeneratedField, generatedFieldsOf } from './generated-id.decorator.js';
import { readOptions } from './readers.js';
import type { IdSource, ReadOptions, Value, WriteOptions } from './source.js';

export type EntityClass = abstract new (...args: never[]) => object;

const NEXT = { string: 'next', bigint: 'nextBigInt', number: 'nextNumber' } as const;

type Service = IdSource & { join(transaction: object): Promise<object> } & Record<
    (typeof NEXT)[keyof typeof NEXT],
    (tag?: IdTag, options?: ReadOptions) => Promise<Value>
  >;

/** Fills the empty marked fields of one object or many. `entityClass` says what plain objects stand for. */
export function assignIds<T>(
  ids: Service,
  objectOrObjects: T,
  entityClass?: EntityClass,
  options?: WriteOptions,
): Promise<T> {
  try {
    checkArguments(entityClass, options);
    const isList = Array.isArray(objectOrObjects);
    if (options === undefined && (!isList || objectOrObjects.length === 1)) {
      const object = readObject(isList ? objectOrObjects[0] : objectOrObjects);
      return assignOne(ids, object, fieldsOf(object, entityClass), objectOrObjects);
    }
    const objects = new Set<unknown>(isList ? objectOrObjects : [objectOrObjects]);
    const refs = [...objects]
      .map(readObject)
      .flatMap((object) => emptyFieldsOf(object, fieldsOf(object, entityClass)));
    return assignMany(ids, refs, options?.transaction).then(() => objectOrObjects);
  } catch (error) {
    return Promise.reject(error);
  }
}

async function assignMany(ids: Service, refs: FieldRef[], given: object | undefined): Promise<void> {
  const gapless = given ? gaplessOf(ids, refs).length : 0;
  // Gapless numbers wait for the other IDs. Meanwhile the transaction may end, and a pool may lend its connection to
  // another request. Once joined, it refuses the draw in that case.
  const transaction = given && gapless > 0 && gapless < refs.length ? await ids.join(given) : given;
  for (const [ref, id] of await fetchIds(ids, refs, { transaction })) fillField(ref, id);
}

/** One object is the usual call, and needs no batches. */
function assignOne<T>(
  ids: Service,
  object: object,
  fields: readonly GeneratedField[],
  result: T,
): Promise<T> {
  const refs = emptyFieldsOf(object, fields);
  // All are read before any is drawn, so that a missing scope takes no number.
  const options = refs.map(({ field }) => (field.readsObject ? readOptions(field, object, ids) : undefined));
  const calls = refs.map(({ field }, at) => ids[NEXT[field.as]](field.tag, options[at]));
  return Promise.all(calls).then((drawn) => {
    drawn.forEach((id, at) => refs[at] && fillField(refs[at], id));
    return result;
  });
}

function checkArguments(entityClass: unknown, options: unknown): void {
  if (entityClass !== undefined && typeof entityClass !== 'function') {
    throw wrongCall(`assign takes a class second, or undefined, not ${quote(entityClass)}.`);
  }
  if (options === undefined) return;
  if (
    typeof options !== 'object' ||
    options === null ||
    Object.keys(options).some((key) => key !== 'transaction')
  ) {
    throw wrongCall('assign takes { transaction } third, and no other option.');
  }
}

function readObject<T>(object: T): T & object {
  if (typeof object === 'object' && object !== null) return object;
  throw wrongCall(`assign takes an object or an array of them, not ${quote(object)}.`);
}

function fieldsOf(object: object, entityClass: EntityClass | undefined): readonly GeneratedField[] {
  const standsForClass = entityClass !== undefined && !(object instanceof entityClass);
  const prototype: object | null = standsForClass ? entityClass.prototype : Object.getPrototypeOf(object);
  const fields = generatedFieldsOf(prototype);
  if (fields.length > 0) return fields;
  const className = prototype?.constructor?.name ?? 'Object';
  throw new IdGenError(
    'INVALID_ARGUMENT',
    `${className} has no @GeneratedId() field. Mark one, or name the class of a plain object: assign(object, Order).`,
    { className },
  );
}

function wrongCall(message: string): IdGenError {
  return new IdGenError('INVALID_ARGUMENT', message);
}
