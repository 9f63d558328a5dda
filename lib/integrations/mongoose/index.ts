import { Document, Model, type Query, type Schema } from 'mongoose';
import { IdGenError, quote } from '../../errors.js';
import { emptySlotsOf, type EntityClass, fillSlots } from '../../entities/assign.js';
import { type GeneratedField, generatedFieldsOf, misuse } from '../../entities/generated-id.decorator.js';
import type { IdGenService } from '../../nest/id-gen.service.js';
import { checkReplacement, fillUpserts, type Write } from './upsert.js';

const SCHEMA_TYPES = { string: 'String', bigint: 'BigInt', number: 'Number' };

type BulkOperation = Partial<
  Record<'updateOne' | 'updateMany' | 'replaceOne', Write> & { insertOne: { document: object } }
>;

/** A copy of the schema whose writes fill the `@GeneratedId()` fields of the class that it was made from. */
export function withGeneratedIds<S extends Schema>(
  original: S,
  entityClass: EntityClass,
  ids: IdGenService,
): S {
  const fields = fieldsOf(original, entityClass);
  // A schema is usually a module's constant, and two apps in one process must not share a service.
  const schema = original.clone() as Schema;
  const fill = (objects: object[]): Promise<void> =>
    fillSlots(
      ids,
      objects.flatMap((object) => emptySlotsOf(object, fields)),
    );

  // Before `validate`, so that the field may be required; before `save`, because validation may be off.
  schema.pre(['validate', 'save'], async function (this: Document) {
    if (this.isNew) await fill([this]);
  });

  // A lean insert makes no documents to validate, and the hook of `insertMany` is not told that it is lean.
  const insertMany = (schema.statics.insertMany ?? Model.insertMany) as (...args: unknown[]) => unknown;
  schema.static('insertMany', async function (objects: object | object[], options?: { lean?: boolean }) {
    if (options?.lean) await fill([objects].flat());
    return insertMany.call(this, objects, options);
  });

  schema.pre(
    ['updateOne', 'updateMany', 'findOneAndUpdate'],
    { query: true, document: false },
    async function (this: Query<unknown, unknown>) {
      if (!this.getOptions().upsert) return;
      const write: Write = { filter: this.getFilter(), update: this.getUpdate() ?? {} };
      await fillUpserts(ids, fields, [write]);
      this.setUpdate(write.update!);
    },
  );

  schema.pre(['replaceOne', 'findOneAndReplace'], async function (this: Query<unknown, unknown>) {
    const { upsert } = this.getOptions();
    checkReplacement(fields, { filter: this.getFilter(), replacement: this.getUpdate() ?? {}, upsert });
  });

  // Mongoose 8 passes a `next` callback first.
  schema.pre('bulkWrite', async function (first: unknown, second: unknown) {
    const operations = (typeof first === 'function' ? second : first) as BulkOperation[];
    for (const { replaceOne } of operations) if (replaceOne) checkReplacement(fields, replaceOne);
    const inserts = operations.flatMap(({ insertOne }) => insertOne ?? []);
    for (const insert of inserts) {
      // Operations may share one plain object.
      if (!(insert.document instanceof Document)) insert.document = { ...insert.document };
    }
    const updates = operations.flatMap(({ updateOne, updateMany }) => updateOne ?? updateMany ?? []);
    const upserts = updates.filter(({ upsert }) => upsert);
    await Promise.all([fill(inserts.map(({ document }) => document)), fillUpserts(ids, fields, upserts)]);
  });

  return schema as S;
}

function fieldsOf(schema: Schema, entityClass: EntityClass): readonly GeneratedField[] {
  const isClass = typeof entityClass === 'function';
  const fields = isClass ? generatedFieldsOf(entityClass.prototype as object) : [];
  if (fields.length === 0) {
    const given = isClass ? entityClass.name : quote(entityClass);
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `withGeneratedIds(schema, Class, ids) takes a class with a @GeneratedId() field, not ${given}.`,
    );
  }
  for (const { property, label, as } of fields) {
    const found = schema.path(property)?.instance;
    if (found !== SCHEMA_TYPES[as]) {
      const state = found ? `stores it as ${found}` : 'has no such path';
      throw misuse(label, `the schema ${state}. Declare it with @Prop({ type: ${SCHEMA_TYPES[as]} }).`);
    }
  }
  return fields;
}
