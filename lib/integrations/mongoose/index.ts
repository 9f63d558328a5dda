import { Document, Model, type Query, type Schema, type SessionOption } from 'mongoose';
import type { EntityClass } from '../../entities/assign.js';
import { isEmpty } from '../../entities/fill.js';
import type { IdService } from '../../entities/source.js';
import { IdGenError, quote } from '../../errors.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { fillDocument } from './documents.js';
import { expectWrite } from './gapless.js';
import { ALWAYS, checkInternals, watchCollection } from './internals.js';
import { Marks, schemasByPrototype } from './marks.js';
import { type NestedClasses, setClasses, Shape } from './shape.js';
import { checkReplacement, guardConnection, preparationsOf, type Write } from './writes.js';

type BulkArguments = [{ replaceOne?: Write; insertOne?: Write }[]?, SessionOption?];

/**
 * A copy of the schema whose writes fill the `@GeneratedId()` fields of the class that it was made from.
 * `nested` names the classes of subdocuments by path, and those of discriminators by name.
 */
export function withGeneratedIds<S extends Schema>(
  original: S,
  entityClass: EntityClass,
  ids: IdService,
  nested: NestedClasses = {},
): S {
  checkInternals();
  // A schema is usually a module's constant, and two apps in one process must not share a service.
  const schema = original.clone() as Schema;
  const marks = new Marks(ids);
  setClasses(schema, entityClass, nested);
  checkClasses(marks, new Shape(schema), entityClass, nested);
  schemasByPrototype.set(entityClass.prototype as object, original);

  const shapes = new WeakMap<Schema, Shape>();
  function shapeOf(of: Schema): Shape {
    return getOrAdd(shapes, of, () => new Shape(of));
  }
  function watch(model: Model<unknown>): Shape {
    const root = shapeOf(
      (model.baseModelName ? model.db.model(model.baseModelName) : model).schema as Schema,
    );
    watchCollection(model, (collection) => preparationsOf(marks, root, collection));
    guardConnection(model, marks, root);
    return root;
  }
  schema.on('init', watch);
  // These give a model another collection, and no event tells of it.
  for (const name of ['discriminator', 'useConnection'].filter((name) => name in Model)) {
    schema.static(name, function (this: Model<unknown>, ...args: unknown[]) {
      const model = Reflect.apply(Reflect.get(Model, name), this, args) as Model<unknown>;
      watch(model);
      return model;
    });
  }

  function fill(this: Document): Promise<void> | undefined {
    const model = this.constructor as Model<unknown>;
    // A subdocument has no model.
    return fillDocument(marks, this, model.modelName ? watch(model) : shapeOf(this.schema));
  }
  // Before `validate`, so that the field may be required; before `save`, because validation may be off.
  schema.pre(['validate', 'save'], Object.assign(fill, ALWAYS));

  // A replacement is validated as a new document, which would give a stored one other IDs.
  function checkQuery(this: Query<unknown, unknown>): void {
    const { upsert } = this.getOptions();
    checkReplacement(watch(this.model), {
      filter: this.getFilter(),
      replacement: this.getUpdate() ?? {},
      upsert,
    });
  }
  // Mongoose 8 gives arguments only to a hook that names one, and the first is then a `next` callback.
  async function prepareBulk(this: Model<unknown>, first: unknown, ...rest: unknown[]): Promise<void> {
    const root = watch(this);
    const [operations, options] = (typeof first === 'function' ? rest : [first, ...rest]) as BulkArguments;
    for (const { replaceOne, insertOne } of Array.isArray(operations) ? operations : []) {
      if (replaceOne) checkReplacement(root, replaceOne);
      // The documents of `bulkSave` pass here. In older versions, their own hooks are not told the session.
      const document = insertOne?.document;
      if (document instanceof Document && !isEmpty(document._id) && marks.lateIn(document, root).length > 0)
        expectWrite(marks, document, options?.session ?? undefined);
    }
  }
  schema.pre(['replaceOne', 'findOneAndReplace'], Object.assign(checkQuery, ALWAYS));
  schema.pre('bulkWrite', Object.assign(prepareBulk, ALWAYS));

  return schema as S;
}

function checkClasses(marks: Marks, root: Shape, entityClass: unknown, nested: NestedClasses): void {
  const refuse = (what: unknown): never => {
    const given = typeof what === 'function' ? what.name : quote(what);
    throw new IdGenError(
      'INVALID_ARGUMENT',
      `withGeneratedIds(schema, Class, ids) takes a class with a @GeneratedId() field, not ${given}.`,
    );
  };
  for (const given of [entityClass, ...Object.values(nested)]) if (typeof given !== 'function') refuse(given);
  // The loop visits what it adds. A schema that holds itself is visited once.
  const shapes = [root];
  for (const shape of shapes) {
    marks.check(shape);
    const isRepeat = ({ schema, inner }: Shape): boolean =>
      shapes.some((seen) => seen.schema === schema && seen.inner === inner);
    shapes.push(...[...shape.children.values()].filter((child) => !isRepeat(child)));
  }
  if (Object.keys(nested).length === 0 && shapes.every(({ fields }) => fields.length === 0))
    refuse(entityClass);
}
