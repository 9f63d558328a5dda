// Prisma runs no extension for a nested write, so the rows to write are found in the arguments.
import type { Model } from './internals.js';

export type Data = Record<string, unknown>;

export interface Create {
  model: Model;
  data: Data;
  /** Whether the call may succeed without inserting this row. */
  mayBeSkipped: boolean;
}

export interface Update {
  model: Model;
  data: Data;
  /** Whether it is the call itself, and an `update`. */
  isSingle?: boolean;
}

/** The rows that a call may insert, in the order in which they are written, parents first. And its updates. */
export function writesOf(
  top: Model,
  operation: string,
  args: Data,
): { creates: Create[]; updates: Update[] } {
  const creates: Create[] = [];
  const updates: Update[] = [];

  function update(model: Model, rows: unknown, mayBeSkipped: boolean): void {
    const isSingle = operation === 'update' && rows === args.data;
    for (const data of objectsOf(rows)) updates.push({ model, data, isSingle });
    nested(model, rows, mayBeSkipped);
  }

  /** Connecting a row from the other side sets its foreign key. */
  function connect(parent: Model, model: Model): void {
    const relations = [...model.fields.values()].filter(
      ({ related, keys }) => related === parent && keys?.length,
    );
    updates.push({ model, data: Object.fromEntries(relations.map(({ name }) => [name, {}])) });
  }

  function create(model: Model, rows: unknown, mayBeSkipped: boolean): void {
    for (const data of objectsOf(rows)) {
      creates.push({ model, data, mayBeSkipped });
      nested(model, data, mayBeSkipped);
    }
  }

  function nested(parent: Model, rows: unknown, mayBeSkipped: boolean): void {
    for (const data of objectsOf(rows)) {
      for (const name in data) {
        // Prisma leaves such a field out, so `scope` and the filling must find it empty.
        if (isSkip(data[name])) delete data[name];
        const model = parent.fields.get(name)?.related;
        if (!model) continue;
        for (const [action, inputs] of objectsOf(data[name]).flatMap((actions) => Object.entries(actions))) {
          const isOwner = parent.fields.get(name)?.keys?.length;
          if (!isOwner && /connect|^set$/.test(action)) connect(parent, model);
          for (const input of objectsOf(inputs))
            write(model, action, argsOf(model, action, input), mayBeSkipped);
        }
      }
    }
  }

  function write(model: Model, action: string, input: Data, mayBeSkipped: boolean): void {
    switch (action) {
      case 'create':
      case 'createMany':
      case 'createManyAndReturn':
        return create(model, input.data, mayBeSkipped || input.skipDuplicates === true);
      case 'update':
      case 'updateMany':
      case 'updateManyAndReturn':
        return update(model, input.data, mayBeSkipped);
      case 'upsert':
      case 'connectOrCreate':
        create(model, input.create, true);
        return update(model, input.update, true);
    }
  }

  write(top, operation, args, false);
  return { creates, updates };
}

/** A nested `create` takes its row without `data` around it, and the `update` of one related row may. */
function argsOf(model: Model, action: string, input: Data): Data {
  const hasData = 'data' in input && ('where' in input || !model.fields.has('data'));
  return action === 'create' || (action === 'update' && !hasData) ? { data: input } : input;
}

/** Prisma takes no day without a time, and a `@db.Date` column keeps the day in UTC. */
export function storedDay({ model, data }: Update, date: Date | string): string | undefined {
  const holders = [...model.fields.values()].filter(({ name }) => data[name] === date);
  const isDay = holders.length > 0 && holders.every(({ attributes }) => /@db\.Date\b/.test(attributes));
  return isDay ? new Date(date).toJSON()?.slice(0, 10) : undefined;
}

export function objectsOf(value: unknown): Data[] {
  return (Array.isArray(value) ? value : [value]).filter(
    (one): one is Data => typeof one === 'object' && one !== null && !isSkip(one),
  );
}

/** Whether it is `Prisma.skip`, which only the app's generated client exports. */
function isSkip(value: unknown): boolean {
  return typeof value === 'object' && typeof (value as Data | null)?.ifUndefined === 'function';
}
