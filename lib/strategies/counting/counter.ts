import { IdGenError, quote } from '../../errors.js';
import { MAX_ID } from '../../id/layout.js';
import { Run } from '../../id/run.js';
import type { Supplier } from '../../batching/batcher.js';
import type { Semaphore } from '../../batching/semaphore.js';
import { RangeSize } from './range-size.js';
import type { LedgerClient } from '../../ledger/client.js';
import { type Block, counterRow, type CounterRule, max, reservationOf } from '../../ledger/counter-row.js';
import { type Deadline, lateError, timeLeftMs } from '../../batching/retrier.js';
import type { Periods } from './periods.js';
import type { CountRequest, Store } from '../../store/store.js';

const POLL_MS = 5;
const MIN_GAP = 10_000;
const GAP_BATCHES = 100;
/** Above every ID. */
const ENDLESS = 10n ** 19n;

export interface CounterSetup {
  store: Store;
  rule: CounterRule;
  /** Without one, Redis is its own ledger. */
  ledger: LedgerClient | undefined;
  periods?: Periods;
  /** Shared by all counters. Without it, a burst over many scopes would advance in step, and all would be late. */
  semaphore: Semaphore;
}

/** The part of a run that is within 2^63 - 1. */
export function boundedRun(tag: string, first: bigint, step: number, count: number, period = ''): Run {
  if (first > MAX_ID) throw exhausted(tag);
  const room = (MAX_ID - first) / BigInt(step) + 1n;
  return new Run(first, step, room < count ? Number(room) : count, period);
}

/** One tag and scope of `counter` or `serial`: Redis hands out the numbers, and a caller refills it from the ledger. */
export class Counter implements Supplier {
  readonly maxCount = 1_000_000;
  private readonly key: string;
  private readonly blockSize = new RangeSize(100, this.maxCount, 10_000);
  private period = '';
  private seen = 0n;
  private largestBatch = 0;

  constructor(
    private readonly setup: CounterSetup,
    private readonly tag: string,
    private readonly scope: string,
  ) {
    this.key = JSON.stringify([tag, scope, setup.periods?.unit ?? '']);
  }

  supply(count: number, deadline: Deadline, atLeast: bigint | undefined): Promise<readonly Run[]> {
    return this.setup.semaphore.pass(() => this.take(count, deadline, atLeast));
  }

  private async take(
    count: number,
    deadline: Deadline,
    atLeast: bigint | undefined,
  ): Promise<readonly Run[]> {
    const { store, rule, periods, ledger } = this.setup;
    this.largestBatch = Math.max(this.largestBatch, count);
    let install: CountRequest['install'];
    while (timeLeftMs(deadline) > 0) {
      const present = periods?.present;
      const period = periods &&
        present && { label: present.period, untilMs: present.untilMs, ttlMs: periods.ttlMs };
      if (period && period.label !== this.period)
        [this.period, this.seen, install] = [period.label, 0n, undefined];
      const { key, seen } = this;
      const request = { key, rule, count, seen, atLeast, period, install, firstHostOnly: !ledger };
      const reply = await store.count(request, deadline);
      if (reply.kind === 'granted') {
        const run = boundedRun(this.tag, reply.first, rule.step, reply.count, present?.localTime);
        this.seen = run.at(run.count - 1);
        return [run];
      }
      if (reply.kind === 'period') {
        periods?.learn(reply.nowMs, reply.stored);
      } else if (reply.kind === 'fetch') {
        install = { token: reply.token, ...(await this.fetch(reply.last, count, atLeast, deadline)) };
      } else {
        deadline.lastError = othersFetch(this.tag);
        await store.clock.sleep(POLL_MS);
      }
    }
    throw lateError(deadline);
  }

  private async fetch(
    last: bigint,
    count: number,
    atLeast: bigint | undefined,
    deadline: Deadline,
  ): Promise<Block> {
    const { store, rule, ledger } = this.setup;
    const known = max(last, this.seen);
    if (known >= MAX_ID) throw exhausted(this.tag);
    if (ledger) {
      const { tag, scope, period } = this;
      const floor = max(known, (atLeast ?? 1n) - 1n);
      return this.blockSize.take(store.clock.monotonicMs(), count, async (size) => {
        const reservation = reservationOf(rule, floor, size);
        const limit = await ledger.reserve(
          counterRow(ledger.namespace, tag, scope, period),
          reservation,
          deadline,
          size,
        );
        return { above: limit - reservation.size, limit };
      });
    }
    // Redis only asks when its state is in doubt. Other callers may have gone a few batches past what is known.
    const gap = BigInt(Math.max(MIN_GAP, GAP_BATCHES * this.largestBatch)) * BigInt(rule.step);
    return { above: known === 0n ? 0n : known + gap, limit: ENDLESS };
  }
}

function othersFetch(tag: string): IdGenError {
  const message = `Another process is fetching numbers for ${quote(tag)} from the ledger, and is not back yet.`;
  return new IdGenError('LEDGER_UNAVAILABLE', message, { tag });
}

function exhausted(tag: string): IdGenError {
  const message = `The counter ${quote(tag)} has reached 2^63 - 1, and has no more numbers. Use a new tag.`;
  return new IdGenError('COUNTER_EXHAUSTED', message, { tag });
}
