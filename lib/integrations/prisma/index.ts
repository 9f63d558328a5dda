import { inTurn } from '../../entities/drafts.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import type { UnstoredNumbers } from '../../entities/unstored.js';
import { type Data, writesOf } from './creates.js';
import { decidedBy, decidingPart, lockRow } from './drafts.js';
import { changedLater, Filler } from './filler.js';
import { type Call, type CallView, type Client, schemaOf, transactionIdOf, viewOf } from './internals.js';
import { type FieldOptions, type GeneratedModels, marksOf } from './marks.js';
import { IdTexts, teachClassTransformer } from './text.js';
import { transactionsOf } from './transactions.js';

export type { FieldOptions, GeneratedModels };

type Nothing = Record<never, never>;

/** An extension that leaves the types of the client as they are. */
type Extension = (client: unknown) => {
  $extends: { extArgs: { result: Nothing; model: Nothing; query: Nothing; client: Nothing } };
};

const RAW = ['$executeRaw', '$executeRawUnsafe', '$queryRaw', '$queryRawUnsafe'];

/** An extension for `$extends` that fills the named fields in every create, nested ones included, and in the update of a draft. */
export function generatedIds(ids: IdService, models: GeneratedModels): Extension {
  return (given) => {
    const schema = schemaOf(given);
    const client = given as Client;
    const marks = marksOf(schema, ids, models);
    const filler = new Filler(client, schema.provider, marks, ids);
    const texts = new IdTexts(marks, ids);
    const fields = [...marks.values()].flat();
    /** Undefined if no model has drafts. */
    const whenField = fields.find(({ when }) => when);
    const isGapless = fields.some(({ gapless }) => gapless);
    const transactions = isGapless || whenField ? transactionsOf(client) : undefined;
    let taught: Promise<void> | undefined;

    async function $allOperations(call: Call): Promise<unknown> {
      const view = viewOf(client, schema, call);
      texts.decode(call.args, view.model);
      const result = await write(call, view);
      texts.prepare(result, view.resultModel);
      await (taught ??= teachClassTransformer(schema.models.values()));
      return result;
    }

    function write(call: Call, view: CallView): Promise<unknown> {
      const { creates, updates } = writesOf(view.model, call.operation, call.args);
      const refs = filler.refsOf(creates);
      if (refs.length === 0 && !(whenField && updates.length > 0)) return view.run();
      const decided = whenField ? decidedBy(marks, updates) : [];
      if (decided[0] && !view.transaction)
        throw refusal(
          decided[0],
          'this update must lock its row. Write inside $transaction(async (tx) => ...).',
        );

      async function fillAndRun(unstored?: UnstoredNumbers): Promise<unknown> {
        const { model, resultModel, transaction } = view;
        const locked =
          transaction &&
          decided[0] &&
          (await lockRow(schema, transaction, model, call.args, decided, unstored));
        const all = locked ? [...locked.drafts, ...refs] : refs;
        const recheck = await filler.fill(all, transaction, unstored);
        const deciding = whenField && decidingPart(marks, updates);
        const result = await view.run((args) => {
          const later = writesOf(model, call.operation, args);
          recheck(filler.refsOf(later.creates));
          if (whenField && decidingPart(marks, later.updates) !== deciding)
            throw changedLater(decided[0] ?? whenField);
        });
        unstored?.stored(all);
        // On MySQL, an update that changes nothing returns the row as the transaction's snapshot has it.
        for (const [name, number] of Object.entries(locked && resultModel === model ? locked.numbers : {}))
          if ((result as Data)[name] === null) (result as Data)[name] = number;
        return result;
      }

      const open = transactions?.get(transactionIdOf(call));
      if (open && decided[0]) return open.write((unstored) => inTurn(open, () => fillAndRun(unstored)));
      return open && refs.some(({ field }) => field.gapless) ? open.write(fillAndRun) : fillAndRun();
    }

    /** Raw SQL may open or end a savepoint. */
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
