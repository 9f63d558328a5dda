import { IdGenError, quote, reasonOf } from '../errors.js';
import { withTimeout } from '../batching/clock.js';
import type { Ledger, Reservation } from './ledger.js';
import type { Monitor } from '../batching/monitor.js';
import { type Deadline, type Retrier, timeLeftMs } from '../batching/retrier.js';

export interface CounterRule {
  readonly start: bigint;
  readonly step: number;
}

/** The numbers above `above`, up to and including `limit`. */
export interface Block {
  above: bigint;
  limit: bigint;
}

/** Calls a ledger, which may be the user's own, with retries and a deadline, and checks its answers. */
export class LedgerClient {
  private opening: Promise<void> | undefined = undefined;

  constructor(
    private readonly ledger: Ledger,
    private readonly namespace: string,
    private readonly retrier: Retrier,
    private readonly monitor: Monitor,
  ) {}

  /** Whoever needs the ledger calls this. It is opened once. */
  open(): Promise<void> {
    return (this.opening ??= this.call(this.retrier.deadline(), async () => this.ledger.open?.()));
  }

  async close(): Promise<void> {
    if (this.opening) await this.ledger.close?.();
  }

  /** Reserves a block above `floor` that holds `count` of the rule's numbers. */
  async reserve(
    name: CounterName,
    rule: CounterRule,
    floor: bigint,
    count: number,
    deadline: Deadline,
  ): Promise<Block> {
    const row = JSON.stringify([this.namespace, name.tag, name.scope, name.period]);
    const reservation = { floor: max(floor, rule.start - 1n), size: BigInt(count) * BigInt(rule.step) };
    const limit = await this.reserveRow(row, reservation, count, deadline);
    return { above: limit - reservation.size, limit };
  }

  /** Resolves to the row's new `high`. `count` is how many IDs it is for. */
  async reserveRow(
    row: string,
    reservation: Reservation,
    count: number,
    deadline: Deadline,
  ): Promise<bigint> {
    const high: unknown = await this.call(deadline, () =>
      this.monitor.storeCall('ledger', count, async () => this.ledger.reserve(row, { ...reservation })),
    );
    if (typeof high === 'bigint' && high >= reservation.floor + reservation.size && high < 10n ** 20n)
      return high;
    throw new IdGenError(
      'STATE_MISMATCH',
      `The ledger answered ${quote(high)} for ${quote(row)}. It must give the bigint max(high, floor) + size.`,
    );
  }

  private call<T>(deadline: Deadline, work: () => Promise<T>): Promise<T> {
    const late = (): IdGenError => unavailable('It did not answer in time.');
    return this.retrier.run(deadline, () => {
      deadline.lastError ??= late();
      return withTimeout(Math.max(1, timeLeftMs(deadline)), work(), late).catch((error: unknown) => {
        throw error instanceof IdGenError ? error : unavailable(reasonOf(error));
      });
    });
  }
}

/** With the namespace, names a row of the ledger. `scope` and `period` are empty where there is none. */
export interface CounterName {
  tag: string;
  scope: string;
  period: string;
}

export function max(a: bigint, b: bigint): bigint {
  return a > b ? a : b;
}

function unavailable(reason: string): IdGenError {
  return new IdGenError('LEDGER_UNAVAILABLE', `The ledger cannot reserve numbers. ${reason}`);
}
