import type { IdService } from '../../entities/source.js';
import { Commits, type Engine } from './commits.js';
import { createsOf, type Data } from './creates.js';
import { Filler, type RawClient } from './filler.js';
import { JsonRows } from './json.js';
import { type GeneratedModels, marksOf } from './marks.js';
import { relatedModel, schemaOf, unsupported } from './schema.js';

export type { GeneratedModels };

type Nothing = Record<never, never>;

/** An extension that leaves the types of the client as they are. */
type Extension = (client: unknown) => {
  $extends: { extArgs: { result: Nothing; model: Nothing; query: Nothing; client: Nothing } };
};

interface Client {
  _engine?: Engine;
  $extends(extension: object): ReturnType<Extension>;
  $queryRawUnsafe(
    sql: string,
    ...values: unknown[]
  ): PromiseLike<unknown> & {
    requestTransaction(transaction: object): PromiseLike<unknown>;
  };
}

interface Request {
  /** The relations that a fluent call follows, each after the word `select`. */
  dataPath: string[];
  transaction?: { kind: string; id?: string };
}

interface Call {
  model: string;
  operation: string;
  args: Data;
  query(args: Data, request: Request): Promise<unknown>;
  __internalParams?: Request;
}

/** An extension for `$extends` that fills the named fields in every create, nested ones included. */
export function generatedIds(ids: IdService, models: GeneratedModels): Extension {
  return (given) => {
    const schema = schemaOf(given);
    const client = given as Client;
    const marks = marksOf(schema, ids, models);
    const filler = new Filler(client, schema, marks, ids);
    const json = new JsonRows(schema, marks, ids);
    const commits = [...marks.values()].flat().some(({ gapless }) => gapless)
      ? Commits.of(client._engine)
      : undefined;
    const transactions = new WeakMap<object, RawClient>();

    /** One object for each transaction, so that its concurrent calls share a statement. */
    function transactionOf({ transaction }: Request): RawClient | undefined {
      if (transaction?.kind !== 'itx') return undefined;
      const inside = transactions.get(transaction) ?? {
        $queryRawUnsafe: (sql, ...values) =>
          client.$queryRawUnsafe(sql, ...values).requestTransaction(transaction),
      };
      transactions.set(transaction, inside);
      return inside;
    }

    async function $allOperations({
      model: name,
      operation,
      args,
      query,
      __internalParams: request,
    }: Call): Promise<unknown> {
      const model = schema.models.get(name);
      if (!model || !Array.isArray(request?.dataPath)) throw unsupported('does not describe its calls');
      const creates = createsOf(schema, model, operation, args);
      const unstored = commits?.unstoredIn(request.transaction?.id);
      let passed = request;
      if (creates.length > 0) {
        const recheck = await filler.fill(creates, transactionOf(request), unstored);
        // Each later extension hands on its arguments through the request.
        passed = new Proxy(request, {
          set(target, key, value: Data) {
            if (key === 'args' && value !== args) recheck(createsOf(schema, model, operation, value));
            return Reflect.set(target, key, value);
          },
        });
      }
      const result = await query(args, passed);
      unstored?.stored(filler.refsOf(creates));
      const relations = request.dataPath.filter((_, index) => index % 2 === 1);
      json.prepare(
        result,
        relations.reduce((from, key) => relatedModel(schema, from, key) ?? from, model),
      );
      return result;
    }

    return client.$extends({ name: 'nestjs-idgen', query: { $allModels: { $allOperations } } });
  };
}
