import { type Deadline, lateError } from '../../batching/deadline.js';
import type { Request } from '../../batching/supplier.js';
import { IdGenError, isTransient, quote } from '../../errors.js';
import { MAX_ID } from '../../id/layout.js';
import { type Block, max } from '../../ledger/counter-row.js';
import type { CountRequest, Fill } from '../../store/counters.js';
import type { Counter, Reply } from './counter.js';
import { RangeSize } from './range-size.js';
import type { CounterSetup } from './setup.js';

const POLL_MS = 5;
const PAUSE_AFTER_FAILURE_MS = 50;
const MAX_LEASE_MS = 5000;
const [MIN_GAP, GAP_BATCHES] = [10_000, 100];
/** Above every ID. */
const ENDLESS = 10n ** 19n;

/** Where a counter under `ledger: 'redis'` goes on when its state may be stale: others may have gone past `known`. */
export function aboveGap({ rule }: CounterSetup, known: bigint, largestBatch = 0): bigint {
  return known === 0n
    ? 0n
    : known + BigInt(Math.max(MIN_GAP, GAP_BATCHES * largestBatch)) * BigInt(rule.step);
}

function fillOf({ periods }: CounterSetup, leaseMs: number, install?: Fill['install']): Fill {
  return { leaseMs, ttlMs: periods?.ttlMs ?? 0, install };
}

/** A request that takes no number, and so holds even if the counter's period has ended. */
function blockRequest(counter: Counter, atLeast?: bigint): CountRequest {
  return counter.request(0, counter.setup.periods && Number.MAX_SAFE_INTEGER, atLeast);
}

/** Under `ledger: 'redis'`, gives a counter its block without taking a number. */
export async function ensureEndlessBlock(counter: Counter, deadline: Deadline): Promise<void> {
  const { setup } = counter;
  const { safeguards, tag } = setup;
  await safeguards.binding.check(tag, safeguards.isDeclared(tag));
  const request = blockRequest(counter);
  const reply = await counter.ask(request, fillOf(setup, 0), deadline);
  if (reply.kind !== 'fetch') return;
  const install = { token: reply.token, above: aboveGap(setup, reply.last), limit: ENDLESS };
  await counter.ask(request, fillOf(setup, 0, install), deadline);
}

/** How many numbers are still worth asking for. */
export function stillWanted({ retryPolicy }: CounterSetup, count: number, request: Request): number {
  return request.stillWanted?.(retryPolicy.marginMs) ?? count;
}

/** Gets a counter in Redis its next block, or waits for the process that does. */
export class Refiller {
  largestBatch = 0;
  /** A block holds about 10 s of demand. */
  private readonly blockSize = new RangeSize(100, 1_000_000, 10_000);

  private readonly leaseMs: number;

  constructor(private readonly setup: CounterSetup) {
    this.leaseMs = Math.ceil(Math.min(setup.retryPolicy.timeoutMs / 3, MAX_LEASE_MS));
  }

  /** Adds the next block to the one in use, unless another process does. A failure is left for `refill` to meet. */
  async prefetch(counter: Counter): Promise<void> {
    const { retryPolicy } = this.setup;
    const ask = (atLeast: bigint | undefined, install: Fill['install']): Promise<Reply> =>
      counter.ask(
        blockRequest(counter, atLeast),
        fillOf(this.setup, this.leaseMs, install),
        retryPolicy.deadline(),
      );
    // To look for a number past the block's end is to ask for the next block.
    const reply = await ask(counter.limit + 1n, undefined);
    if (reply.kind !== 'fetch') return;
    const block = await this.fetch(counter, reply.last, 0, retryPolicy.deadline());
    const installed = block && (await ask(undefined, { token: reply.token, ...block }));
    // Redis has refused the block, and waits for this process to bring another.
    if (installed?.kind === 'fetch') await this.setup.counters.release(counter.request(0, undefined));
  }

  /** Resolves to the numbers that were asked for, or to the reply that says why another try is needed. */
  async refill(counter: Counter, last: bigint, count: number, request: Request): Promise<Reply> {
    const { store, periods, retryPolicy, tag } = this.setup;
    const { clock } = store;
    const { leaseMs } = this;
    let waitingSince = Infinity;
    let install: Fill['install'];
    if (stillWanted(this.setup, count, request) > 0) await this.checkLedger(counter, last, request);
    // A block that has been reserved is brought to Redis even if its callers have gone: it is the next ones'.
    for (
      let wanted, work: Deadline = request;
      (wanted = stillWanted(this.setup, count, request)) > 0 || install;
    ) {
      // Another app may renew its claim for ever, so this one counts the time itself.
      const takesOver = clock.monotonicMs() - waitingSince >= leaseMs;
      const fill = fillOf(this.setup, takesOver ? 0 : leaseMs, install);
      const reply = await counter.ask(
        counter.request(wanted, periods?.present.untilMs, request.atLeast),
        fill,
        work,
      );
      if (reply.kind === 'period' && periods?.learn(reply.nowMs, reply.stored).period === counter.period)
        continue;
      install = undefined;
      if (reply.kind === 'fetch') {
        waitingSince = Infinity;
        const block = await this.fetch(counter, reply.last, wanted, request);
        install = block && { token: reply.token, ...block };
        request.waitsFor = work = retryPolicy.deadline();
      } else if (reply.kind === 'wait') {
        waitingSince = Math.min(waitingSince, clock.monotonicMs());
        request.lastError = othersFetch(tag);
        await clock.sleep(POLL_MS);
      } else if (wanted > 0) {
        return reply;
      }
    }
    throw lateError(request);
  }

  /** An app that cannot reach its ledger must not offer to fetch, or the healthy ones would wait for it. */
  private async checkLedger(counter: Counter, last: bigint, request: Request): Promise<void> {
    const { ledger, safeguards, tag } = this.setup;
    if (!ledger) return safeguards.binding.check(tag, safeguards.isDeclared(tag));
    if (ledger.lastError) await ledger.untilUp(request);
    const known = max(last, counter.limit);
    if (known > 0n) await safeguards.auditor?.check(counter.row, known, request);
  }

  /** Gives `undefined` if the ledger failed, once it is worth trying again. */
  private async fetch(
    counter: Counter,
    last: bigint,
    wanted: number,
    request: Request,
  ): Promise<Block | undefined> {
    const { store, counters, ledger, retryPolicy } = this.setup;
    counter.seen = max(counter.seen, last);
    if (counter.seen >= MAX_ID) throw counter.exhausted();
    if (!ledger) return { above: aboveGap(this.setup, counter.seen, this.largestBatch), limit: ENDLESS };
    try {
      request.waitsFor = ledger.delay;
      return await this.blockSize.take(store.clock.monotonicMs(), wanted, async (size) => {
        const reservation = counter.reservation(size, request.atLeast);
        return counter.blockOf(await ledger.reserveOnce(counter.row, reservation, size), reservation.size);
      });
    } catch (error) {
      await counters.release(counter.request(0, undefined));
      if (!isTransient(error) || retryPolicy.retries === 0) throw error;
      request.lastError = error;
      await store.clock.sleep(PAUSE_AFTER_FAILURE_MS);
      await this.checkLedger(counter, last, request);
      return undefined;
    }
  }
}

function othersFetch(tag: string): IdGenError {
  const message = `Another process is fetching numbers for ${quote(tag)} from the ledger, and is not back yet.`;
  return new IdGenError('LEDGER_UNAVAILABLE', message, { tag });
}
