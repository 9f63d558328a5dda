// All that this package needs of Prisma's internals: the models, the transaction of a call, and the commits.
import { z } from 'zod';
import { replaceMethod, unsupportedOrm } from '../../entities/internals.js';
import type { IdGenError } from '../../errors.js';
import type { Data } from './creates.js';

const ORM = 'Prisma client';
const dbName = z.string().nullish();
const CLIENT = z.object({
  _activeProvider: z.string(),
  _engine: z.object({ transaction: z.function() }),
  _engineConfig: z.object({ inlineSchema: z.string() }),
  _runtimeDataModel: z.object({
    models: z.record(
      z.string(),
      z.object({
        dbName,
        fields: z.array(z.object({ name: z.string(), type: z.string(), dbName })),
      }),
    ),
  }),
});

export interface Field {
  model: Model;
  name: string;
  column: string;
  /** `BigInt`, `String`, ..., or the model of a relation. */
  type: string;
  /** The model that a relation leads to. */
  related?: Model;
  /** The field that a foreign key refers to. */
  target?: Field;
  /** The rest of its line in the schema, without strings and comments. */
  attributes: string;
}

export interface Model {
  name: string;
  table: string;
  fields: Map<string, Field>;
}

export interface Schema {
  provider: string;
  models: ReadonlyMap<string, Model>;
}

export function schemaOf(client: unknown): Schema {
  const { data } = CLIENT.safeParse(client);
  if (!data) throw unsupported('does not describe its models');
  const text = data._engineConfig.inlineSchema.replace(/"(?:\\.|[^"\\\n])*"|\/\/.*|\/\*[^]*?\*\//g, '');
  const blocks = new Map(
    [...text.matchAll(/^\s*(?:model|view)\s+(\S+)\s*\{([^}]*)/gm)].map(([, name, body]) => [name, body]),
  );
  const models = new Map<string, Model>();
  for (const [name, { dbName, fields }] of Object.entries(data._runtimeDataModel.models)) {
    const model: Model = { name, table: dbName ?? name, fields: new Map() };
    const lines = new Map(
      [...(blocks.get(name) ?? '').matchAll(/^\s*(\S+)(.*)/gm)].map(([, field, rest]) => [field, rest]),
    );
    for (const { name: field, type, dbName } of fields) {
      const attributes = lines.get(field);
      if (attributes === undefined) throw unsupported(`has no ${name}.${field} in the text of its schema`);
      model.fields.set(field, { model, name: field, column: dbName ?? field, type, attributes });
    }
    models.set(name, model);
  }
  for (const { fields } of models.values()) for (const field of fields.values()) link(field, models);
  return { provider: data._activeProvider, models };
}

function link(field: Field, models: Schema['models']): void {
  field.related = models.get(field.type);
  const listOf = (name: string): string[] =>
    new RegExp(`\\b${name}\\s*:\\s*\\[?([^\\])]*)`).exec(field.attributes)?.[1]?.match(/[^\s,]+/g) ?? [];
  if (!field.related) return;
  for (const [index, name] of listOf('fields').entries()) {
    const key = field.model.fields.get(name);
    if (key) key.target ??= field.related.fields.get(listOf('references')[index] ?? '');
  }
}

export interface RawClient {
  $queryRawUnsafe(sql: string, ...values: unknown[]): PromiseLike<unknown>;
}

export interface Client extends RawClient {
  _engine: object;
  $extends(extension: object): unknown;
}

interface Request {
  /** The relations that a fluent call follows, each after the word `select`. */
  dataPath: string[];
  transaction?: { kind: string; id?: string };
}

/** What a query extension is given. */
export interface Call {
  model: string;
  operation: string;
  args: Data;
  query(args: Data, request?: Request): Promise<unknown>;
  __internalParams?: Request;
}

interface CallView {
  model: Model;
  resultModel: Model;
  /** Runs SQL in the call's interactive transaction. */
  transaction?: RawClient;
  /** Sends the call on. `onChange` sees the arguments as each later extension leaves them. */
  run(onChange?: (args: Data) => void): Promise<unknown>;
}

export function viewOf(client: Client, { models }: Schema, call: Call): CallView {
  const { args, __internalParams: request } = call;
  const model = models.get(call.model);
  if (!model || !Array.isArray(request?.dataPath)) throw unsupported('does not describe its calls');
  const relations = request.dataPath.filter((_, index) => index % 2 === 1);
  const $queryRawUnsafe: RawClient['$queryRawUnsafe'] = (...query) => {
    const lazy = client.$queryRawUnsafe(...query) as unknown as {
      requestTransaction(info: unknown): Promise<unknown>;
    };
    return lazy.requestTransaction(request.transaction);
  };
  return {
    model,
    resultModel: relations.reduce((from, name) => from.fields.get(name)?.related ?? from, model),
    transaction: transactionIdOf(call) === undefined ? undefined : { $queryRawUnsafe },
    run(onChange) {
      const set = (target: Request, key: string, value: Data): boolean => {
        if (key === 'args' && value !== args) onChange?.(value);
        return Reflect.set(target, key, value);
      };
      return call.query(args, onChange ? new Proxy(request, { set }) : request);
    },
  };
}

/** A nested transaction has the ID of the one around it. */
export function transactionIdOf({ __internalParams: request }: Call): string | undefined {
  return request?.transaction?.kind === 'itx' ? request.transaction.id : undefined;
}

/** What all extensions of one client share. */
export function engineOf(client: Client): object {
  return client._engine;
}

type Step = 'nest' | 'commit' | 'rollback';

type Watcher = Record<Step, (id: string, run: () => Promise<unknown>) => Promise<unknown>> & {
  started(id: string, timeoutMs: number): void;
};

/** No extension sees a commit. */
export function watchTransactions(client: Client, watcher: Watcher): void {
  type Args = ['start' | 'commit' | 'rollback', unknown, { id: string; newTxId?: string; timeout: number }];
  replaceMethod<object, Args, Promise<unknown>>(
    ORM,
    client._engine,
    'transaction',
    async (original, args) => {
      const [action, , info] = args;
      const run = (): Promise<unknown> => original(...args);
      if (action !== 'start') return watcher[action](info.id, run);
      if (info.newTxId) return watcher.nest(info.newTxId, run);
      const started = (await run()) as { id: string };
      watcher.started(started.id, info.timeout);
      return started;
    },
  );
}

function unsupported(finding: string): IdGenError {
  return unsupportedOrm(ORM, finding);
}
