// Prisma runs no extension for a nested write, so the rows to create are found in the arguments.
import type { Model } from './internals.js';

export type Data = Record<string, unknown>;

export interface Create {
  model: Model;
  data: Data;
  /** Whether the call may succeed without inserting this row. */
  mayBeSkipped: boolean;
}

/** The rows that a call may insert, in the order in which they are written, parents first. */
export function createsOf(top: Model, operation: string, args: Data): Create[] {
  const creates: Create[] = [];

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
        return nested(model, input.data, mayBeSkipped);
      case 'upsert':
      case 'connectOrCreate':
        create(model, input.create, true);
        return nested(model, input.update, true);
    }
  }

  write(top, operation, args, false);
  return creates;
}

/** A nested `create` takes its row without `data` around it, and the `update` of one related row may. */
function argsOf(model: Model, action: string, input: Data): Data {
  const hasData = 'data' in input && ('where' in input || !model.fields.has('data'));
  return action === 'create' || (action === 'update' && !hasData) ? { data: input } : input;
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
