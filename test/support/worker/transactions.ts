// Draws numbers as an app that stores invoices does: in a transaction, which may roll back.
import { randomInt } from 'node:crypto';
import type { IdGenService } from '../../../lib/index.js';
import { toStretches, type Call } from '../history.js';
import { connectSql, type SqlConnection } from '../sql.js';
import { nowMs, sleep } from '../wait.js';
import { send, type Job } from './job.js';
import { choose, isIdGenError, pause, toNumbers } from './traffic.js';

const ONE_ROLLBACK_IN = 4;

/** Gives the numbers that it committed to the table `issued`. */
async function store(job: Job, ids: IdGenService, tag: string, sql: SqlConnection): Promise<bigint[]> {
  const choice = choose(job, tag);
  await sql.query('BEGIN');
  const drawn = await ids.nextMany(tag, randomInt(1, 20), {
    transaction: sql.client,
    ...choice.options,
  });
  const numbers = toNumbers(tag, drawn, choice);
  await sql.query(`INSERT INTO issued VALUES ${numbers.map((number) => `('${tag}', ${number})`).join()}`);
  // So that a kill often finds the transaction open.
  await sleep(randomInt(4));
  const isKept = randomInt(ONE_ROLLBACK_IN) > 0;
  await sql.query(isKept ? 'COMMIT' : 'ROLLBACK');
  return isKept ? numbers : [];
}

/** One transaction after another, on a connection that is replaced after any error. */
export async function driveInTransactions(job: Job, tag: string, ids: IdGenService, signal: AbortSignal) {
  let sql: SqlConnection | undefined;
  while (!signal.aborted) {
    const call: Call = { tag, startMs: nowMs(), endMs: 0, stretches: [] };
    try {
      sql ??= await connectSql(job.ledgerUrl!);
      call.stretches = toStretches(await store(job, ids, tag, sql));
    } catch (error: any) {
      Object.assign(call, {
        code: isIdGenError(error) ? error.code : 'from the driver',
        message: error.message,
      });
      await sql?.end();
      sql = undefined;
    }
    send({ app: job.app, calls: [{ ...call, endMs: nowMs() }] });
    await pause(job, signal);
  }
  await sql?.end();
}
