// The calls of one tag, and what became of each.
import { randomInt } from 'node:crypto';
import type { CounterOptions, NextOptions } from '../../../lib/index.js';
import { COUNT_DIGITS, seriesOf } from '../gaps.js';
import { toStretches, type Call } from '../history.js';
import { numbered, TAGS, type Choice } from '../tags.js';
import { nowMs, sleep } from '../wait.js';
import { send, type Job } from './job.js';
import type { LossWatch } from './losses.js';

export interface Source {
  next(count: number, options: NextOptions): string[] | Promise<string[]>;
  /** The oldest release has none. */
  raise?(used: bigint, options: CounterOptions): Promise<unknown>;
  /** Only the product promises that a call ends. */
  timeoutMs?: number;
  losses?: LossWatch;
}

const GRACE_MS = 250;
const GRACE_STEPS = 5;
const MAX_COUNTED_BATCH = 50;
const ONE_AT_LEAST_IN = 30;
const ONE_RAISE_IN = 15;
/** A skip goes up to this many batches past the caller's last number, so other apps have passed some of them. */
const SKIP_BATCHES = 8;

/** By name, because each build has a class of its own. */
export const isIdGenError = (error: any) => error?.name === 'IdGenError';

/** The options of one call. `ledger: 'redis'` refuses `date` and `timeZone`. */
export const choose = (job: Job, tag: string): Choice =>
  TAGS[tag].choose?.(job.options.ledger !== 'redis') ?? { options: {} };

export function toNumbers(tag: string, ids: string[], { series }: Choice): bigint[] {
  return ids.map((id) => TAGS[tag].toNumber?.(id, series) ?? BigInt(id));
}

/** Timers, not a stopwatch: when the machine is busy or the process paused, this is late by as much as the app. */
function afterDeadline(timeoutMs: number, action: () => void): () => void {
  let timer: NodeJS.Timeout;
  // The grace comes in steps, so that it lasts several turns of the event loop however long each takes.
  const wait = (ms: number, steps: number): void => {
    timer = setTimeout(() => (steps > 0 ? wait(GRACE_MS / GRACE_STEPS, steps - 1) : action()), ms);
  };
  wait(timeoutMs, GRACE_STEPS);
  return () => clearTimeout(timer);
}

class Caller {
  /** The last count that this app got in each series. */
  private readonly counts = new Map<bigint, bigint>();

  constructor(
    private readonly job: Job,
    private readonly tag: string,
    private readonly source: Source,
  ) {}

  next(count: number): Promise<Call> {
    const choice = choose(this.job, this.tag);
    const skip = this.chooseSkip(choice, ONE_AT_LEAST_IN);
    const options = { ...choice.options, ...(skip && { atLeast: skip.count + 1n }) };
    return this.record(count, { skipsTo: skip?.number }, async (call) => {
      const ids = await this.source.next(count, options);
      call.endMs = nowMs();
      call.stretches = toStretches(toNumbers(this.tag, ids, choice));
      if (ids.length !== count) return void (call.defect = `got ${ids.length} IDs for ${count}`);
      const stray = ids.find((id) => !id.startsWith(choice.prefix ?? ''));
      if (stray) call.defect = `got ${stray} for ${JSON.stringify(choice.options)}`;
      const last = call.stretches.at(-1)!;
      if (TAGS[this.tag].takesSkips) this.counts.set(seriesOf(last), last % 10n ** BigInt(COUNT_DIGITS));
    });
  }

  /** Mostly no call, and now and then one. */
  raises(): Promise<Call>[] {
    const choice = choose(this.job, this.tag);
    const skip = this.source.raise && this.chooseSkip(choice, ONE_RAISE_IN);
    if (!skip) return [];
    return [this.record(0, { skipsTo: skip.number }, () => this.source.raise!(skip.count, choice.options))];
  }

  private chooseSkip({ series }: Choice, oneIn: number) {
    const { job, tag } = this;
    if (!job.asksToSkip || !TAGS[tag].takesSkips || !series || randomInt(oneIn) > 0) return undefined;
    const count =
      (this.counts.get(BigInt(series)) ?? 0n) + BigInt(randomInt(1, SKIP_BATCHES * MAX_COUNTED_BATCH));
    return { count, number: numbered(series, String(count)) };
  }

  private async record(count: number, asked: Partial<Call>, work: (call: Call) => Promise<unknown>) {
    const call: Call = { tag: this.tag, startMs: nowMs(), endMs: 0, stretches: [], ...asked };
    const { timeoutMs, losses } = this.source;
    const cancel = timeoutMs && afterDeadline(timeoutMs, () => (call.defect = 'overran its deadline'));
    try {
      await work(call);
    } catch (error: any) {
      if (isIdGenError(error)) Object.assign(call, { code: error.code, message: error.message });
      else call.defect = `failed with no code: ${error}`;
    }
    call.endMs ||= nowMs();
    if (cancel) cancel();
    if (call.defect)
      call.defect += ` (${count} IDs, skip to ${asked.skipsTo}, ${Math.round(call.endMs - call.startMs)} ms, ${call.code})`;
    losses?.ended(call, count);
    return call;
  }
}

export const pause = (job: Pick<Job, 'everyMs'>, signal: AbortSignal) =>
  sleep(job.everyMs * (0.5 + Math.random()), null, { signal }).catch(() => undefined);

/** New calls start whether or not the earlier ones have ended, as requests reach a server. */
export async function drive(job: Job, tag: string, source: Source, signal: AbortSignal) {
  const caller = new Caller(job, tag, source);
  let reported: Promise<unknown> = Promise.resolve();
  let isBatchPending = false;
  // A large batch makes timed IDs meet. For a counter it is only more work.
  const { isCounter, maxBatch: limit = isCounter ? MAX_COUNTED_BATCH : Infinity } = TAGS[tag];
  const maxBatch = Math.min(job.maxBatch, limit);
  const everyMs = (TAGS[tag].isCounter && job.countersEveryMs) || job.everyMs;
  while (!signal.aborted) {
    const calls = [...Array.from({ length: randomInt(1, 3) }, () => caller.next(1)), ...caller.raises()];
    if (!isBatchPending && maxBatch > 1) {
      isBatchPending = true;
      calls.push(caller.next(randomInt(2, maxBatch + 1)).finally(() => (isBatchPending = false)));
    }
    reported = Promise.all([reported, ...calls]).then(([, ...calls]) => send({ app: job.app, calls }));
    await pause({ everyMs }, signal);
  }
  if (source.timeoutMs) await reported;
}
