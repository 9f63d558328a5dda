// The calls of one tag, and what became of each.
import { randomInt } from 'node:crypto';
import { toStretches, type Call } from '../history.js';
import { TAGS } from '../tags.js';
import { nowMs, sleep } from '../wait.js';
import { send, type Job } from './job.js';

export type Source = (count: number, options?: { scope: string }) => string[] | Promise<string[]>;

const GRACE_MS = 250;

/** By name, because each build has a class of its own. */
export const isIdGenError = (error: any) => error?.name === 'IdGenError';

export function toNumbers(tag: string, ids: string[], scope?: string): bigint[] {
  return ids.map((id) => TAGS[tag].toNumber?.(id, scope) ?? BigInt(id));
}

/** Timers, not a stopwatch: when the machine is busy or the process paused, this is late by as much as the app. */
function afterDeadline(timeoutMs: number, action: () => void): () => void {
  let timer = setTimeout(() => (timer = setTimeout(action, GRACE_MS)), timeoutMs);
  return () => clearTimeout(timer);
}

async function call(tag: string, source: Source, count: number, timeoutMs?: number): Promise<Call> {
  const result: Call = { tag, startMs: nowMs(), endMs: 0, stretches: [] };
  const cancel = timeoutMs && afterDeadline(timeoutMs, () => (result.defect = 'overran its deadline'));
  const scope = TAGS[tag].scope?.();
  try {
    const ids = await source(count, scope ? { scope } : undefined);
    result.endMs = nowMs();
    result.stretches = toStretches(toNumbers(tag, ids, scope));
    if (ids.length !== count) result.defect = `got ${ids.length} IDs for ${count}`;
  } catch (error: any) {
    result.endMs = nowMs();
    if (isIdGenError(error)) Object.assign(result, { code: error.code, message: error.message });
    else result.defect = `failed with no code: ${error}`;
  }
  if (cancel) cancel();
  return result;
}

export const pause = (job: Job, signal: AbortSignal) =>
  sleep(job.everyMs * (0.5 + Math.random()), null, { signal }).catch(() => undefined);

/** New calls start whether or not the earlier ones have ended, as requests reach a server. */
export async function drive(job: Job, tag: string, source: Source, signal: AbortSignal, timeoutMs?: number) {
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
    await pause(job, signal);
  }
  // Only the product promises that a call ends.
  if (timeoutMs) await reported;
}
