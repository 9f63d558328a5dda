// All that this package needs of Mongoose's internals. `checkInternals` and `watchCollection` try them at boot.
import type { AsyncLocalStorage } from 'node:async_hooks';
import { type ClientSession, Document, type Model, type mongo, Schema, type SchemaType } from 'mongoose';
import { internalsOf } from '../../entities/internals.js';

export const { replace, unsupported } = internalsOf('Mongoose');

/** Mongoose runs a hook with this mark even under `middleware: false`. Without it, the collection still fills. */
export const ALWAYS = { [Symbol.for('mongoose:built-in-middleware')]: true };

/** The schema of a subdocument, also in an array or an array of arrays. */
export function schemaOf(type: SchemaType): Schema | undefined {
  // As Mongoose 9 and 8 name it.
  const element = (Reflect.get(type, 'embeddedSchemaType') ?? Reflect.get(type, '$embeddedSchemaType')) as
    SchemaType | undefined;
  return (type.schema as Schema | undefined) ?? (element && schemaOf(element));
}

/** The field that marks the documents of a discriminator, and their value in it. */
export function discriminatorOf(schema: Schema): { key: string; value: unknown } | undefined {
  return Reflect.get(schema, 'discriminatorMapping') as ReturnType<typeof discriminatorOf>;
}

/** The session that a write of the document would use, also under `transactionAsyncLocalStorage`. */
export function sessionOf(document: Document, { base }: Model<unknown>): ClientSession | undefined {
  const storage = Reflect.get(base, 'transactionAsyncLocalStorage') as
    AsyncLocalStorage<{ session?: ClientSession }> | undefined;
  return document.$session() ?? storage?.getStore()?.session;
}

/** Sets a value as if it had been loaded. */
export function setStored(document: Document, path: string, value: unknown): void {
  Reflect.apply(Reflect.get(document, '$__setValue'), document, [path, value]);
}

export function checkInternals(): void {
  if (!('$__setValue' in Document.prototype)) throw unsupported('has no $__setValue()');
  const { paths } = new Schema({ rows: [[new Schema({})]], part: new Schema({}) });
  const variant = (paths.part as Schema.Types.Subdocument).discriminator('Variant', new Schema({}));
  if (!paths.rows || !schemaOf(paths.rows) || discriminatorOf(variant.schema)?.value !== 'Variant')
    throw unsupported('does not describe its subdocuments');
}

type Method = (...args: unknown[]) => unknown;

/** For each method of a collection, what runs in its place. That may change the arguments before it calls `send`. */
export type Preparations = Record<string, (args: unknown[], send: () => unknown) => Promise<unknown>>;

const fronts = new WeakSet<object>();

/**
 * Every write of a model ends at its collection, after all casts, setters, defaults and hooks. No hook sees it in
 * that form. Other models may share the collection, so the model gets a front of its own.
 */
export function watchCollection(
  model: Model<unknown>,
  preparations: (collection: mongo.Collection) => Preparations,
): void {
  const { collection } = model;
  if (fronts.has(collection)) return;
  const methods = new Map<string | symbol, Method>();
  for (const [name, prepare] of Object.entries(preparations(collection as unknown as mongo.Collection))) {
    methods.set(name, async (...args) =>
      prepare(args, () => (Reflect.get(collection, name) as Method).apply(collection, args)),
    );
  }
  const front = new Proxy(collection, {
    get: (_, key): unknown => methods.get(key) ?? Reflect.get(collection, key),
  });
  for (const holder of [model, model.prototype as object]) {
    for (const key of Reflect.ownKeys(holder)) {
      if (Object.getOwnPropertyDescriptor(holder, key)?.value === collection) Reflect.set(holder, key, front);
    }
  }
  fronts.add(front);
  const used: unknown[] = [
    Reflect.get(model, '$__collection'),
    Reflect.get(model.find(), 'mongooseCollection'),
  ];
  if (used.some((one) => one !== front))
    throw unsupported(`does not write through ${model.modelName}.collection`);
}
