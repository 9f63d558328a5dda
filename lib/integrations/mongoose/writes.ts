// What must be filled in each kind of write, in the form in which the driver gets it.
import { types } from 'node:util';
import { type ClientSession, type Connection, Document, type Model, type mongo } from 'mongoose';
import { emptyFieldsOf, type FieldRef, fillFields, isEmpty } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { refuseStaleIds } from './documents.js';
import {
  checkUnfilledUpdate,
  decidedBy,
  type Fields,
  type DraftUpdate,
  type Update,
  updateDraft,
} from './drafts.js';
import { type Insert, insertNumbered } from './gapless.js';
import { discriminatorOf, type Preparations, replace } from './internals.js';
import type { Found, Marks } from './marks.js';
import { isPosition, join, type Shape } from './shape.js';

/** One write, as `bulkWrite` spells it. */
export interface Write {
  document?: object;
  filter?: Fields;
  update?: object;
  replacement?: object;
  upsert?: boolean;
  /** Whether its `when` fields have been filled. */
  isDraftFilled?: boolean;
}

export function preparationsOf(marks: Marks, root: Shape, collection: mongo.Collection): Preparations {
  async function fill(writes: Write[], options: unknown, send: () => unknown): Promise<unknown> {
    const empty: FieldRef[] = [];
    const inserts: Insert[] = [];
    for (const write of writes) {
      const late: FieldRef[] = [];
      for (const ref of emptyFieldsIn(marks, root, write)) (marks.isLate(ref) ? late : empty).push(ref);
      if (!late[0]) continue;
      if (!write.document)
        throw refusal(
          late[0].field,
          late[0].field.when
            ? 'an upsert that finds its document would waste a number. Use create or save.'
            : 'only an insert takes a gapless number: an update may store nothing.',
        );
      inserts.push({ sent: write.document, refs: late as Found[] });
    }
    const prepare = (): Promise<void> | undefined =>
      empty.length > 0 ? fillFields(marks.source, empty) : undefined;
    const { session } = Object(options) as { session?: ClientSession };
    if (inserts.length > 0) return insertNumbered({ marks, root }, inserts, session, prepare, send);
    await prepare();
    return send();
  }
  const insert: Preparations[string] = ([given, options], send) =>
    fill(
      (Array.isArray(given) ? given : [given]).map((document: object) => ({ document })),
      options,
      send,
    );
  const changing =
    (part: 'update' | 'replacement', isDraftFilled = false): Preparations[string] =>
    (args, send) => {
      const [filter, change, options] = args as [Write['filter'], object, Write | undefined];
      const write: Write = { filter, [part]: change, upsert: options?.upsert, isDraftFilled };
      return fill([write], options, () => {
        args[1] = write[part];
        return send();
      });
    };
  const updateOne: Preparations[string] = async (args, send) => {
    const [filter = {}, given, options = {}] = args as [Fields?, object?, (Write & DraftUpdate['options'])?];
    const field = given && !Array.isArray(given) && !options.upsert && decidedBy(root, given);
    if (!field) return changing('update')(args, send);
    const update = copyOf(given) as Update;
    const sendTo = (only: Fields): Promise<unknown> => {
      args.splice(0, 2, only, update);
      return changing('update', true)(args, send);
    };
    return updateDraft(marks, root, field, { collection, filter, update, options, send: sendTo });
  };
  return {
    insertOne: insert,
    insertMany: insert,
    updateOne,
    updateMany: changing('update'),
    findOneAndUpdate: updateOne,
    replaceOne: changing('replacement'),
    findOneAndReplace: changing('replacement'),
    bulkWrite(args, send) {
      const operations = (args[0] as Record<string, Write>[]).map((operation) =>
        Object.fromEntries(Object.entries(operation).map(([name, write]) => [name, { ...write }])),
      );
      args[0] = operations;
      return fill(
        operations.flatMap((operation) => Object.values(operation)),
        args[1],
        send,
      );
    },
  };
}

function emptyFieldsIn(marks: Marks, root: Shape, write: Write): FieldRef[] {
  refuseStaleIds(Reflect.get(write.document ?? write.filter ?? {}, '_id'));
  if (write.update && !write.isDraftFilled) checkUnfilledUpdate(root, write.update);
  if (write.update) return prepareUpdate(marks, root, write);
  if (!write.replacement) return marks.emptyIn(write.document, root);
  checkReplacement(root, write);
  const replacement = copyOf(write.replacement) as object;
  write.replacement = replacement;
  return marks.emptyIn(replacement, root).filter(({ object }) => object !== replacement);
}

interface Skipping {
  skipValidation?: boolean;
}

type Operation = Write & Skipping & { model: string | Model<unknown> };

const guarded = new WeakSet<Connection>();
const rootsByModel = new WeakMap<Model<unknown>, [Marks, Shape]>();

/** `Connection.bulkWrite` uses no collection, and runs only validation hooks. So it is refused if those cannot fill it. */
export function guardConnection(model: Model<unknown>, marks: Marks, root: Shape): void {
  const connection = model.db;
  rootsByModel.set(model, [marks, root]);
  // It came with Mongoose 8.9.
  if (guarded.has(connection) || !('bulkWrite' in connection)) return;
  guarded.add(connection);
  type Args = [Operation[], Skipping?];
  replace(connection, 'bulkWrite', async (run, args: Args): Promise<unknown> => {
    for (const operation of args[0]) checkOperation(connection, { ...args[1], ...operation });
    return run(...args);
  });
}

function checkOperation(connection: Connection, { model: given, skipValidation, ...write }: Operation): void {
  const model = typeof given === 'string' ? connection.model<unknown>(given) : given;
  const [marks, root] = rootsByModel.get(model) ?? [];
  if (!marks || !root) return;
  // Mongoose has yet to add `$set`, and the key of a discriminator.
  const { key = '', value } = discriminatorOf(model.schema) ?? {};
  for (const part of ['filter', 'document', 'replacement'] as const) {
    if (write[part] && value) write[part] = { ...(copyOf(write[part]) as Fields), [key]: value };
  }
  const update = write.update as Update | undefined;
  if (update && !Array.isArray(update)) write.update = { ...update, $set: { ...update, ...update.$set } };
  const isValidated = write.document && !skipValidation;
  // Validation fills all but the late fields.
  const [empty] = isValidated ? marks.lateIn(write.document, root) : emptyFieldsIn(marks, root, write);
  if (empty)
    throw refusal(empty.field, `a connection's bulkWrite runs no hook. Use ${model.modelName}.bulkWrite.`);
}

/** The fields to fill for an update. It is replaced by a copy, because callers share one between writes. */
function prepareUpdate(marks: Marks, root: Shape, write: Write): FieldRef[] {
  const fixed = equalitiesOf(write.filter);
  if (Array.isArray(write.update)) {
    const [empty] = write.upsert ? emptyFieldsOf(fixed, root.variantFor(fixed).fields) : [];
    if (empty) throw refusal(empty.field, 'an upsert by pipeline needs its value in the filter.');
    return [];
  }
  const given = (write.update ?? {}) as Update;
  if (!write.upsert && inValues(marks, root, given).length === 0) return [];
  const update = copyOf(given) as Update;
  write.update = update;
  return [...(write.upsert ? onInsert(marks, root, fixed, update) : []), ...inValues(marks, root, update)];
}

/** A replacement has no part that applies on insert only, so it must bring its own IDs. */
export function checkReplacement(root: Shape, { filter, replacement = {}, upsert }: Write): void {
  checkUnfilledUpdate(root, undefined);
  const keepsKey = !upsert || !isEmpty(equalitiesOf(filter)._id);
  const needed = root
    .variantFor({ ...filter, ...replacement })
    .fields.filter(({ property }) => property !== '_id' || !keepsKey);
  const [empty] = emptyFieldsOf(replacement, needed);
  if (empty) throw refusal(empty.field, 'a replacement must hold its value. Give it, or use an update.');
}

/** The subdocuments that an update stores whole. */
function inValues(marks: Marks, root: Shape, update: Update): FieldRef[] {
  return ['$set', '$setOnInsert', '$push', '$addToSet'].flatMap((operator) =>
    Object.entries(update[operator] ?? {}).flatMap(([path, value]) =>
      marks.emptyIn((Object(value) as Fields).$each ?? value, root.at(path.split('.'))),
    ),
  );
}

/** Moves each marked field to `$setOnInsert`, where it cannot touch a stored document, to be filled there. */
function onInsert(marks: Marks, root: Shape, fixed: Fields, update: Update): FieldRef[] {
  const { $set: set = {}, $setOnInsert: inserted = {} } = update;
  for (const { property } of root.variantFor({ ...fixed, ...set, ...inserted }).fields) {
    const given = [inserted[property], set[property]].find((value) => !isEmpty(value));
    delete set[property];
    delete inserted[property];
    if (given !== undefined) inserted[property] = given;
  }
  update.$setOnInsert = inserted;
  const { document, paths } = expand({ ...fixed, ...set, ...inserted });
  return marks.emptyIn(document, root).flatMap(({ object, field }) => {
    const path = paths.get(object);
    if (path === undefined) return [];
    return [{ object: inserted, row: object, field: { ...field, property: join(path, field.property) } }];
  });
}

/** The document that dotted keys describe, and the path of each object that they imply. */
function expand(fields: Fields): { document: Fields; paths: Map<unknown, string> } {
  const document = Object.create(null) as Fields;
  const paths = new Map<unknown, string>([[document, '']]);
  for (const [path, value] of Object.entries(fields)) {
    const keys = path.split('.');
    if (keys.some(isPosition)) continue;
    let parent = document;
    for (const [depth, key] of keys.entries()) {
      if (depth === keys.length - 1) parent[key] = value;
      else if (!paths.has(parent[key]))
        paths.set((parent[key] = Object.create(null)), keys.slice(0, depth + 1).join('.'));
      parent = parent[key] as Fields;
    }
  }
  return { document, paths };
}

/** Copies documents, arrays and maps, and shares values such as dates and ObjectIds. */
function copyOf(value: unknown): unknown {
  if (value instanceof Document) return copyOf(value.toBSON());
  if (Array.isArray(value)) return Array.from(value, copyOf);
  if (types.isMap(value)) return new Map([...value].map(([key, part]) => [key, copyOf(part)]));
  if (Object.prototype.toString.call(value) !== '[object Object]') return value;
  const object = value as Fields;
  if ('_bsontype' in object || 'toBSON' in object) return value;
  return Object.fromEntries(Object.entries(object).map(([key, part]) => [key, copyOf(part)]));
}

/** What MongoDB copies from a filter into the document that it inserts. */
function equalitiesOf(filter: Fields = {}): Fields {
  const entries = Object.entries(filter).flatMap(([path, condition]): [string, unknown][] => {
    if (path === '$and' || path === '$or') {
      const parts = condition as Fields[];
      return path === '$or' && parts.length > 1
        ? []
        : parts.flatMap((part) => Object.entries(equalitiesOf(part)));
    }
    const operators = Object(condition) as Fields;
    if (!Object.keys(operators).some((key) => key.startsWith('$'))) return [[path, condition]];
    if ('$eq' in operators) return [[path, operators.$eq]];
    return Array.isArray(operators.$in) && operators.$in.length === 1 ? [[path, operators.$in[0]]] : [];
  });
  return Object.fromEntries(entries);
}
