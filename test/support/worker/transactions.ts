// Draws numbers as an app that stores invoices does: in a transaction, which may roll back.
import { randomInt } from 'node:crypto';
import type { IdGenService } from '../../../lib/index.js';
import { toStretches, type Call } from '../history.js';
import { connectSql, type SqlConnection } from '../sql.js';
import { nowMs, sleep } from '../wait.js';
import { send, type Job } from './job.js';
import { choose, isIdGenError, pause, toNumbers } from './traffic.js';

const ONE_ROLLBACK_IN = 4;
/** For a date that is out of order, and for text that is too long. */
export const REFUSALS = ['INVALID_ARGUMENT', 'COUNTER_EXHAUSTED'];

/** Gives the numbers that it committed to the table `issued`. */
async function store(job: Job, ids: IdGenService, tag: string, sql: SqlConnection): Promise<bigint[]> {
  const choice = choose(job, tag);
  await sql.query('BEGIN');
  const drawn = await ids.nextMany(tag, randomInt(1, 20), {
    transaction: sql.client,
    ...choice.options,
  });
  const numbers = toNumbers(tag, drawn, choice);
  const rows = drawn.map((id, at) => `('${tag}', ${numbers[at]}, '${id}')`);
  await sql.query(`INSERT INTO issued VALUES ${rows.join()}`);
  // So that a kill often finds the transaction open.
  await sleep(randomInt(4));
  const isKept = randomInt(ONE_ROLLBACK_IN) > 0;
  await sql.query(isKept ? 'COMMIT' : 'ROLLBACK');
  return isKept ? numbers : [];
}

/** One transaction after another, on a connection that is replaced after any error but a refusal. */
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
      // A refused call must have taken no number, though its transaction commits.
      const isCommitted = REFUSALS.includes(error.code) && (await sql!.query('COMMIT').catch(() => false));
      if (!isCommitted) {
        await sql?.end();
        sql = undefined;
      }
    }
    send({ app: job.app, calls: [{ ...call, endMs: nowMs() }] });
    await pause(job, signal);
  }
  await sql?.end();
}
