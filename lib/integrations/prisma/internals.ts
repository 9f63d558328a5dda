// All that this package needs of Prisma's internals: the models, the transaction of a call, and the commits.
import { z } from 'zod';
import { internalsOf } from '../../entities/internals.js';
import type { Data } from './creates.js';

const { replace, unsupported } = internalsOf('Prisma client');
const dbName = z.string().nullish();
const CLIENT = z.object({
  _activeProvider: z.string(),
  _engine: z.object({ transaction: z.function() }),
  _engineConfig: z.object({
    inlineSchema: z.string(),
    adapter: z.object({ options: z.object({ schema: z.string().optional() }).nullish() }).nullish(),
  }),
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
  /** The foreign keys of a relation, if this side holds them. */
  keys?: string[];
  /** What a create stores if it leaves the field out, or `undefined` if that is worked out. */
  whenLeftOut: unknown;
  /** The rest of its line in the schema, with no comments, and a number in place of each string. */
  attributes: string;
}

export interface Model {
  name: string;
  table: string;
  /** That of PostgreSQL, if the model or the adapter names one. */
  schema?: string;
  fields: Map<string, Field>;
}

export interface Schema {
  provider: string;
  models: ReadonlyMap<string, Model>;
}

export function schemaOf(client: unknown): Schema {
  const { data } = CLIENT.safeParse(client);
  if (!data) throw unsupported('does not describe its models');
  const { inlineSchema, adapter } = data._engineConfig;
  const strings: string[] = [];
  const text = inlineSchema.replace(/"(?:\\.|[^"\\\n])*"|\/\/.*|\/\*[^]*?\*\//g, (found) =>
    found.startsWith('"') ? `"${strings.push(found) - 1}"` : '',
  );
  const stringAt = (index?: string): string | undefined =>
    index && (JSON.parse(strings[Number(index)] ?? '') as string);
  const blocks = new Map(
    [...text.matchAll(/^\s*(?:model|view)\s+(\S+)\s*\{([^}]*)/gm)].map(([, name, body]) => [name, body]),
  );
  const models = new Map<string, Model>();
  for (const [name, { dbName, fields }] of Object.entries(data._runtimeDataModel.models)) {
    const schema =
      stringAt(/@@schema\(\s*"(\d+)/.exec(blocks.get(name) ?? '')?.[1]) ?? adapter?.options?.schema;
    const model: Model = { name, table: dbName ?? name, schema, fields: new Map() };
    const lines = new Map(
      [...(blocks.get(name) ?? '').matchAll(/^\s*(\S+)(.*)/gm)].map(([, field, rest]) => [field, rest]),
    );
    for (const { name: field, type, dbName } of fields) {
      const attributes = lines.get(field);
      if (attributes === undefined) throw unsupported(`has no ${name}.${field} in the text of its schema`);
      const whenLeftOut = defaultOf(type, attributes, stringAt);
      model.fields.set(field, { model, name: field, column: dbName ?? field, type, attributes, whenLeftOut });
    }
    models.set(name, model);
  }
  for (const { fields } of models.values()) for (const field of fields.values()) link(field, models);
  return { provider: data._activeProvider, models };
}

function defaultOf(
  type: string,
  attributes: string,
  stringAt: (index?: string) => string | undefined,
): unknown {
  if (!/@default\b|@updatedAt\b/.test(attributes)) return /^\s*\S+\?/.test(attributes) ? null : undefined;
  const [, index, word] = /@default\(\s*(?:value:\s*)?(?:"(\d+)"|([\w.-]+))\s*[,)]/.exec(attributes) ?? [];
  if (word === undefined) return type === 'String' ? stringAt(index) : undefined;
  if (type === 'Boolean') return word === 'true';
  if (type === 'BigInt') return BigInt(word);
  // Any other word is a value of an enum.
  return ['Int', 'Float', 'Decimal'].includes(type) ? Number(word) : word;
}

function link(field: Field, models: Schema['models']): void {
  field.related = models.get(field.type);
  const listOf = (name: string): string[] =>
    new RegExp(`\\b${name}\\s*:\\s*\\[?([^\\])]*)`).exec(field.attributes)?.[1]?.match(/[^\s,]+/g) ?? [];
  if (!field.related) return;
  field.keys = listOf('fields');
  for (const [index, name] of field.keys.entries()) {
    const key = field.model.fields.get(name);
    if (key) key.target ??= field.related.fields.get(listOf('references')[index] ?? '');
  }
}

export interface RawClient {
  $queryRawUnsafe(sql: string, ...values: unknown[]): PromiseLike<unknown>;
}

/** Runs in a call's interactive transaction. */
export interface TransactionClient extends RawClient {
  /** With the fields that the client omits by default. */
  findUnique(model: Model, where: Data): PromiseLike<Data | null>;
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

export interface CallView {
  model: Model;
  resultModel: Model;
  transaction?: TransactionClient;
  /** Sends the call on. `onChange` sees the arguments as each later extension leaves them. */
  run(onChange?: (args: Data) => void): Promise<unknown>;
}

export function viewOf(client: Client, { models }: Schema, call: Call): CallView {
  const { args, __internalParams: request } = call;
  const model = models.get(call.model);
  if (!model || !Array.isArray(request?.dataPath)) throw unsupported('does not describe its calls');
  const relations = request.dataPath.filter((_, index) => index % 2 === 1);
  const inTransaction = <T>(lazy: unknown): Promise<T> =>
    (lazy as { requestTransaction(info: unknown): Promise<T> }).requestTransaction(request.transaction);
  const transaction: TransactionClient = {
    $queryRawUnsafe: (...query) => inTransaction(client.$queryRawUnsafe(...query)),
    findUnique({ name, fields }, where) {
      const columns = [...fields.values()].filter(({ related }) => !related);
      const select = Object.fromEntries(columns.map((field) => [field.name, true]));
      const delegate = Reflect.get(client, name) as { findUnique(args: Data): unknown };
      return inTransaction(delegate.findUnique({ where, select }));
    },
  };
  return {
    model,
    resultModel: relations.reduce((from, name) => from.fields.get(name)?.related ?? from, model),
    transaction: transactionIdOf(call) === undefined ? undefined : transaction,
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
  replace(client._engine, 'transaction', async (original, args: Args): Promise<unknown> => {
    const [action, , info] = args;
    const run = (): Promise<unknown> => original(...args);
    if (action !== 'start') return watcher[action](info.id, run);
    if (info.newTxId) return watcher.nest(info.newTxId, run);
    const started = (await run()) as { id: string };
    watcher.started(started.id, info.timeout);
    return started;
  });
}
