// Every write of a model ends at its collection, after all casts, setters, defaults and hooks.
import type { Model } from 'mongoose';
import { fillFields, type FieldRef } from '../../entities/fill.js';
import { IdGenError } from '../../errors.js';
import { refuseStaleDraws } from './documents.js';
import type { Marks } from './marks.js';
import type { Shape } from './shape.js';
import { checkReplacement, copyOf, prepareUpdate, type Write } from './updates.js';

type Method = (...args: unknown[]) => unknown;

const watched = new WeakSet<object>();

/** Gives the model its own front for the collection, which other models may share. */
export function watchCollection(model: Model<unknown>, marks: Marks, root: Shape): void {
  const { collection } = model;
  if (watched.has(collection)) return;
  const writes = new Map<string | symbol, Method>();
  const front = new Proxy(collection, {
    get: (_, key): unknown => writes.get(key) ?? Reflect.get(collection, key),
  });
  for (const holder of [model, model.prototype as object]) {
    for (const key of Reflect.ownKeys(holder)) {
      if (Object.getOwnPropertyDescriptor(holder, key)?.value === collection) Reflect.set(holder, key, front);
    }
  }
  watched.add(front);
  checkWritesGoThrough(model, front);

  function emptyFieldsIn(write: Write): FieldRef[] {
    refuseStaleDraws(Reflect.get(write.document ?? write.filter ?? {}, '_id'));
    if (write.update) return prepareUpdate(marks, root, write);
    if (!write.replacement) return marks.emptyIn(write.document, root);
    checkReplacement(root, write);
    const replacement = copyOf(write.replacement) as object;
    write.replacement = replacement;
    return marks.emptyIn(replacement, root).filter(({ object }) => object !== replacement);
  }

  const fill = (writes: Write[]): Promise<void> => fillFields(marks.source, writes.flatMap(emptyFieldsIn));

  /** `prepare` may change the arguments in place. */
  function before(names: string[], prepare: (args: unknown[]) => Promise<void>): void {
    for (const name of names) {
      writes.set(name, async (...args) => {
        await prepare(args);
        return (Reflect.get(collection, name) as Method).apply(collection, args);
      });
    }
  }

  const changing = (part: 'update' | 'replacement') => async (args: unknown[]) => {
    const [filter, change, options] = args as [Write['filter'], object, Write | undefined];
    const write: Write = { filter, [part]: change, upsert: options?.upsert };
    await fill([write]);
    args[1] = write[part];
  };

  before(['insertOne', 'insertMany'], ([given]) =>
    fill(([given].flat() as object[]).map((document) => ({ document }))),
  );
  before(['updateOne', 'updateMany', 'findOneAndUpdate'], changing('update'));
  before(['replaceOne', 'findOneAndReplace'], changing('replacement'));
  before(['bulkWrite'], (args) => {
    const operations = (args[0] as Record<string, Write>[]).map((operation) =>
      Object.fromEntries(Object.entries(operation).map(([name, write]) => [name, { ...write }])),
    );
    args[0] = operations;
    return fill(operations.flatMap((operation) => Object.values(operation)));
  });
}

function checkWritesGoThrough(model: Model<unknown>, front: object): void {
  const used: unknown[] = [
    Reflect.get(model, '$__collection'),
    Reflect.get(model.find(), 'mongooseCollection'),
  ];
  if (used.every((collection) => collection === front)) return;
  throw new IdGenError(
    'INVALID_OPTIONS',
    `${model.modelName} does not write through Model.collection, so its IDs would not be filled. ` +
      'Use a version of Mongoose that nestjs-idgen supports.',
  );
}
