// Apps and plain SQL fill one table, while the database suffers its faults.
import { startPostgres } from '../../scripts/servers/index.js';
import { LAYOUTS } from '../../lib/id/layout.js';
import { postgresFunctions } from '../../lib/timed/in-postgres.js';
import { lossyFailover } from '../support/faults/database.js';
import type { Fault } from '../support/faults/fault.js';
import { emptyVerdict } from '../support/history.js';
import { connectSql, CREATE_ISSUED, runSql, type SqlConnection } from '../support/sql.js';
import { startSingle } from '../support/topologies/single.js';
import type { Database } from '../support/trial.js';
import { sleep, until } from '../support/wait.js';
import type { Row } from './row.js';
import { DEFAULT_TIMEOUT, runTrial, type Setup } from './trials.js';

const APP_TAGS = ['ordered', 'snowflake'];
const WRITERS = 3;
const INSERT = "INSERT INTO issued (tag) SELECT 'sql' FROM generate_series(1, 100) RETURNING number";
/** With Redis away, the apps' IDs come from the ledger, whose host number the SQL shares. */
const ALWAYS = [
  'database down',
  'database failover with lost commits',
  'database clock back 1 s',
  'restart, empty',
];

async function startDatabase(): Promise<Database> {
  const postgres = await startPostgres({ fakeClock: true });
  const clockBack: Fault = {
    name: 'database clock back 1 s',
    traits: ['database'],
    start: () => postgres.setClock(-1000).then(() => () => postgres.setClock(0)),
  };
  return { ...postgres, faults: [lossyFailover(postgres), clockBack] };
}

/** Adds to `drawn` every key that it gets, whether its transaction then commits, rolls back or is lost. */
async function write(url: string, drawn: bigint[], signal: AbortSignal): Promise<void> {
  let sql: SqlConnection | undefined;
  for (let turn = 0; !signal.aborted; turn++) {
    try {
      sql ??= await connectSql(url);
      await sql.query('BEGIN');
      drawn.push(...(await sql.query(INSERT)).map(({ number }) => BigInt(number)));
      await sql.query(turn % 4 ? 'COMMIT' : 'ROLLBACK');
    } catch {
      await sql?.end();
      sql = undefined;
    }
    await sleep(10);
  }
  await sql?.end();
}

export function sqlRow(others: number, pairs: number): Row {
  const run: Row['run'] = async (seed, log) => {
    const abort = new AbortController();
    const drawn = Array.from({ length: WRITERS }, (): bigint[] => []);
    let writers: Promise<void>[] = [];
    const stop = () => (abort.abort(), Promise.all(writers));
    const setup: Setup = {
      start: async () => ({ ...(await startSingle({})), isOrdered: false }),
      startDatabase,
      tags: [...APP_TAGS, 'segment'],
      job: { storedTags: APP_TAGS, options: { ...DEFAULT_TIMEOUT.job.options, fallback: 'ledger' } },
      async prepare({ database }) {
        const useDefault = 'ALTER TABLE issued ALTER number SET DEFAULT idgen_next()';
        await runSql(database!.url, CREATE_ISSUED, postgresFunctions(LAYOUTS.default), useDefault);
        writers = drawn.map((own) => write(database!.url, own, abort.signal));
      },
      after() {
        const before = drawn.map(({ length }) => length);
        return until('the SQL is served', () => drawn.every(({ length }, at) => length > before[at]));
      },
      async judge({ database }, { failures, verdicts }) {
        await stop();
        const rows = await runSql(database!.url, "SELECT number FROM issued WHERE tag <> 'sql'");
        const all = [...rows.map(({ number }) => BigInt(number)), ...drawn.flat()];
        const repeats = all.length - new Set(all).size;
        const outOfOrder = drawn.flatMap((own) => own.filter((id, at) => at > 0 && id <= own[at - 1])).length;
        const findings =
          repeats + outOfOrder > 0 ? [`SQL: ${repeats} repeats, ${outOfOrder} out of order`] : [];
        verdicts.push({ ...emptyVerdict(), ids: all.length - rows.length, repeats, outOfOrder, findings });
        if (rows.length === 0) failures.push('The apps stored no row.');
      },
    };
    return runTrial(setup, { always: ALWAYS, others, pairs }, seed, log).finally(stop);
  };
  return { group: 'failovers', name: 'idgen_next() beside the apps', run };
}
