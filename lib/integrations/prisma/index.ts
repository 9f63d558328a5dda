import type { IdService } from '../../entities/source.js';
import type { UnstoredNumbers } from '../../entities/unstored.js';
import { createsOf, type Data } from './creates.js';
import { Filler } from './filler.js';
import { type Call, type Client, schemaOf, transactionIdOf, viewOf } from './internals.js';
import { type GeneratedModels, marksOf } from './marks.js';
import { IdTexts, teachClassTransformer } from './text.js';
import { transactionsOf } from './transactions.js';

export type { GeneratedModels };

type Nothing = Record<never, never>;

/** An extension that leaves the types of the client as they are. */
type Extension = (client: unknown) => {
  $extends: { extArgs: { result: Nothing; model: Nothing; query: Nothing; client: Nothing } };
};

const RAW = ['$executeRaw', '$executeRawUnsafe', '$queryRaw', '$queryRawUnsafe'];

/** An extension for `$extends` that fills the named fields in every create, nested ones included. */
export function generatedIds(ids: IdService, models: GeneratedModels): Extension {
  return (given) => {
    const schema = schemaOf(given);
    const client = given as Client;
    const marks = marksOf(schema, ids, models);
    const filler = new Filler(client, schema.provider, marks, ids);
    const texts = new IdTexts(marks, ids);
    const isGapless = [...marks.values()].flat().some(({ gapless }) => gapless);
    const transactions = isGapless ? transactionsOf(client) : undefined;
    let taught: Promise<void> | undefined;

    async function $allOperations(call: Call): Promise<unknown> {
      const { model, resultModel, transaction, run } = viewOf(client, schema, call);
      const refsIn = (args: Data): ReturnType<Filler['refsOf']> =>
        filler.refsOf(createsOf(model, call.operation, args));
      texts.decode(call.args, model);
      const refs = refsIn(call.args);

      async function write(unstored?: UnstoredNumbers): Promise<unknown> {
        const recheck = await filler.fill(refs, transaction, unstored);
        const result = await run((later) => recheck(refsIn(later)));
        unstored?.stored(refs);
        return result;
      }
      const open = refs.some(({ field }) => field.gapless)
        ? transactions?.get(transactionIdOf(call))
        : undefined;
      const result = await (refs.length === 0 ? run() : (open?.write(write) ?? write()));
      texts.prepare(result, resultModel);
      await (taught ??= teachClassTransformer(schema.models.values()));
      return result;
    }

    function raw(call: Call): Promise<unknown> {
      const sql: unknown = Array.isArray(call.args) ? call.args[0] : call.args.sql;
      const run = (): Promise<unknown> => call.query(call.args);
      return transactions?.get(transactionIdOf(call))?.raw(String(sql), run) ?? run();
    }

    const savepoints = Object.fromEntries(isGapless ? RAW.map((name) => [name, raw]) : []);
    const query = { $allModels: { $allOperations }, ...savepoints };
    return client.$extends({ name: 'nestjs-idgen', query }) as ReturnType<Extension>;
  };
}
