// The program of an app process: it boots a Nest app when told to, calls it without pause, and reports each call.
import { randomInt } from 'node:crypto';
import { Cluster, Redis } from 'ioredis';
import { baselineClient } from '../../scripts/baseline.js';
import { IdGenError, type IdGenOptions } from '../../lib/index.js';
import { sqlLedger } from '../../lib/ledger/sql/index.js';
import { bootApp } from './app.js';
import { toStretches, type Call } from './history.js';
import { TAGS } from './tags.js';
import { nowMs, sleep } from './wait.js';

export interface Job {
  app: string;
  redis: any;
  /** How the controls reach the same Redis. */
  controlRedis?: any;
  ledgerUrl?: string;
  options: Partial<IdGenOptions>;
  tags: string[];
  /** Each tag gets a few single calls and one `nextMany` of up to `maxBatch`, about this often. */
  everyMs: number;
  maxBatch: number;
}

export type Report = { app: string; calls: Call[]; bootFailure?: string } | 'loaded' | 'stopped';

type Source = (count: number) => string[] | Promise<string[]>;

const DEFAULT_TIMEOUT_MS = 5000;
const GRACE_MS = 250;
/** It gets one ID a call, and repeats only in a millisecond that it uses twice. */
const BASELINE_EVERY_MS = 8;

const send = (report: Report) => void process.send!(report, () => undefined);

/** Timers, not a stopwatch: when the machine is busy or the process paused, this is late by as much as the app. */
function afterDeadline(timeoutMs: number, action: () => void): () => void {
  let timer = setTimeout(() => (timer = setTimeout(action, GRACE_MS)), timeoutMs);
  return () => clearTimeout(timer);
}

async function call(tag: string, source: Source, count: number, timeoutMs?: number): Promise<Call> {
  const result: Call = { tag, startMs: nowMs(), endMs: 0, stretches: [] };
  const cancel = timeoutMs && afterDeadline(timeoutMs, () => (result.defect = 'overran its deadline'));
  try {
    const ids = await source(count);
    result.endMs = nowMs();
    result.stretches = toStretches(ids.map(TAGS[tag].toNumber ?? BigInt));
    if (ids.length !== count) result.defect = `got ${ids.length} IDs for ${count}`;
  } catch (error) {
    result.endMs = nowMs();
    if (error instanceof IdGenError) result.code = error.code;
    else result.defect = `failed with no code: ${error}`;
  }
  if (cancel) cancel();
  return result;
}

/** New calls start whether or not the earlier ones have ended, as requests reach a server. */
async function drive(job: Job, tag: string, source: Source, signal: AbortSignal, timeoutMs?: number) {
  let reported: Promise<unknown> = Promise.resolve();
  let isBatchPending = false;
  while (!signal.aborted) {
    const calls = Array.from({ length: randomInt(1, 3) }, () => call(tag, source, 1, timeoutMs));
    if (!isBatchPending && job.maxBatch > 1) {
      isBatchPending = true;
      const batch = call(tag, source, randomInt(2, job.maxBatch + 1), timeoutMs);
      calls.push(batch.finally(() => (isBatchPending = false)));
    }
    reported = Promise.all([reported, ...calls]).then(([, ...calls]) => send({ app: job.app, calls }));
    await sleep(job.everyMs * (0.5 + Math.random()), null, { signal }).catch(() => undefined);
  }
  // Only the product promises that a call ends.
  if (timeoutMs) await reported;
}

/** Tries again after a failed boot, as a process manager does. */
async function boot(job: Job, signal: AbortSignal) {
  const generators = Object.fromEntries(job.tags.map((tag) => [tag, TAGS[tag].generator]));
  while (!signal.aborted) {
    const ledger = job.ledgerUrl ? sqlLedger(job.ledgerUrl) : undefined;
    try {
      return await bootApp({ redis: job.redis, ledger, generators, ...job.options } as IdGenOptions);
    } catch (error) {
      if (!(error instanceof IdGenError)) throw error;
      send({ app: job.app, calls: [], bootFailure: `${error.code}: ${error.message}` });
      await sleep(50);
    }
  }
}

async function runProduct(job: Job, signal: AbortSignal) {
  const booted = await boot(job, signal);
  if (!booted) return;
  const { ids } = booted;
  const sourceOf = (tag: string): Source =>
    TAGS[tag].isSync
      ? (count) => Array.from({ length: count }, () => ids.nextSync(tag))
      : async (count) => (count === 1 ? [await ids.next(tag)] : ids.nextMany(tag, count));
  const timeoutMs = Number(job.options.timeoutMs ?? DEFAULT_TIMEOUT_MS);
  await Promise.all(job.tags.map((tag) => drive(job, tag, sourceOf(tag), signal, timeoutMs)));
  await booted.close();
}

async function runControls(job: Job, signal: AbortSignal) {
  const { cluster, ...options } = job.controlRedis;
  const redis = cluster ? new Cluster(cluster, options) : new Redis(options);
  redis.on('error', () => undefined);
  const baseline = baselineClient(redis);
  const singles = { ...job, maxBatch: 1 };
  await Promise.all([
    drive(
      { ...singles, everyMs: BASELINE_EVERY_MS },
      'baseline',
      async () => [await baseline.next()],
      signal,
    ),
    drive(singles, 'incr', async () => [String(await redis.incr('baseline:{default}:incr'))], signal),
  ]);
  redis.disconnect();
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
