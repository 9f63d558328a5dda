import { IdGenError, quote, reasonOf } from '../errors.js';
import { within } from './clock.js';
import type { Ledger } from './ledger.js';
import type { Monitor } from './monitor.js';
import { type Errand, type Retrier, timeLeftMs } from './retrier.js';
import type { Block, CounterRule } from './store.js';

/** Calls a ledger, which may be the user's own, with retries and a deadline, and checks its answers. */
export class Reserver {
  constructor(
    private readonly ledger: Ledger,
    private readonly namespace: string,
    private readonly retrier: Retrier,
    private readonly monitor: Monitor,
  ) {}

  async open(): Promise<void> {
    await this.call(this.retrier.errand(), async () => this.ledger.open?.());
  }

  async close(): Promise<void> {
    await this.ledger.close?.();
  }

  /** Reserves a block above `floor` that holds `count` of the rule's numbers. */
  async reserve(
    name: CounterName,
    rule: CounterRule,
    floor: bigint,
    count: number,
    errand: Errand,
  ): Promise<Block> {
    const row = JSON.stringify([this.namespace, name.tag, name.scope, name.period]);
    const reservation = { floor: max(floor, rule.start - 1n), size: BigInt(count) * BigInt(rule.step) };
    const limit: unknown = await this.call(errand, () =>
      this.monitor.storeCall('ledger', count, async () => this.ledger.reserve(row, { ...reservation })),
    );
    if (typeof limit !== 'bigint' || limit < reservation.floor + reservation.size || limit >= 10n ** 20n) {
      throw new IdGenError(
        'STATE_MISMATCH',
        `The ledger answered ${quote(limit)} for ${quote(name.tag)}. It must give the bigint max(high, floor) + size.`,
      );
    }
    return { above: limit - reservation.size, limit };
  }

  private call<T>(errand: Errand, work: () => Promise<T>): Promise<T> {
    const late = (): IdGenError => unavailable('It did not answer in time.');
    return this.retrier.run(errand, () => {
      errand.trouble ??= late();
      return within(Math.max(1, timeLeftMs(errand)), work(), late).catch((error: unknown) => {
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
