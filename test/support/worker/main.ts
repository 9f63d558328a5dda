// The program of an app process: it boots a Nest app when told to, calls it without pause, and reports each call.
import { IdGenModule, IdGenService, type IdGenOptions } from '../../../lib/index.js';
import { sqlLedger } from '../../../lib/ledger/sql/index.js';
import { bootApp } from '../app.js';
import { loadReleased } from '../released.js';
import { TAGS } from '../tags.js';
import { sleep } from '../wait.js';
import { runControls } from './controls.js';
import { send, type Job } from './job.js';
import { LossWatch } from './losses.js';
import { drive, isIdGenError, type Source } from './traffic.js';
import { driveInTransactions } from './transactions.js';

const DEFAULT_TIMEOUT_MS = 5000;

/** Tries again after a failed boot, as a process manager does. */
async function boot(job: Job, losses: LossWatch, signal: AbortSignal) {
  const build = job.release ? await loadReleased(job.release) : { IdGenModule, IdGenService, sqlLedger };
  const generators = Object.fromEntries(
    job.tags.map((tag) => [tag, { ...TAGS[tag].generator, ...job.generators?.[tag] }]),
  );
  while (!signal.aborted) {
    const options = {
      ...(job.redis && { redis: job.redis }),
      ...(job.ledgerUrl && { ledger: losses.around(build.sqlLedger(job.ledgerUrl, job.ledgerOptions)) }),
      generators,
      ...job.options,
    };
    try {
      return await bootApp(options as IdGenOptions, {}, build);
    } catch (error: any) {
      if (!isIdGenError(error)) throw error;
      send({ app: job.app, calls: [], bootFailure: `${error.code}: ${error.message}` });
      await sleep(50);
    }
  }
}

function sourceOf(ids: IdGenService, tag: string): Source {
  if (TAGS[tag].isSync) return { next: (count) => Array.from({ length: count }, () => ids.nextSync(tag)) };
  return {
    next: async (count, options) =>
      count === 1 ? [await ids.next(tag, options)] : ids.nextMany(tag, count, options),
    raise: ids.raise && ((used, options) => ids.raise(tag, used, options)),
  };
}

async function runProduct(job: Job, signal: AbortSignal) {
  const losses = new LossWatch(job.app);
  const booted = await boot(job, losses, signal);
  if (!booted) return;
  const timeoutMs = Number(job.options.timeoutMs ?? DEFAULT_TIMEOUT_MS);
  await Promise.all(
    job.tags.map((tag) =>
      job.storedTags?.includes(tag)
        ? driveInTransactions(job, tag, booted.ids, signal)
        : drive(job, tag, { ...sourceOf(booted.ids, tag), timeoutMs, losses }, signal),
    ),
  );
  await booted.close();
}

let current = { abort: new AbortController(), ended: Promise.resolve() as Promise<unknown> };

// A job replaces the one before it at once, while the old app drains its calls. 'stop' leaves none.
process.on('message', (job: Job | 'stop') => {
  const { abort, ended } = current;
  abort.abort();
  if (job === 'stop') return void ended.then(() => send('stopped'));
  const next = new AbortController();
  const parts = [ended, runProduct(job, next.signal), job.controlRedis && runControls(job, next.signal)];
  current = { abort: next, ended: Promise.all(parts) };
});
process.on('disconnect', () => process.exit());
send('loaded');
