// Reading and setting counters: `peek`, `raise` and `counters`.
import type { Deadline } from '../../batching/deadline.js';
import { IdGenError } from '../../errors.js';
import { counterRowPrefix, readCounterRow } from '../../ledger/counter-row.js';
import type { Call, Page } from '../../options/call.js';
import { Counter } from './counter.js';
import type { CounterSetup } from './setup.js';

export interface CounterEntry {
  /** Empty where there is none. */
  scope: string;
  /** Digits such as `20270102`, for a `serial` whose count restarts. Else empty. */
  period: string;
  /** The number that the next call would get, as decimal text. */
  next: string;
}

export interface CountersPage {
  counters: CounterEntry[];
  /** Set if there may be more. Pass it as the option `after`. */
  after?: string;
}

export interface RaiseResult {
  /** False for a `segment`: other running processes first use up the ranges that they hold. */
  everywhere: boolean;
}

export interface CounterControls {
  peek(call: Call, deadline: Deadline): Promise<string>;
  raise(used: bigint, call: Call, deadline: Deadline): Promise<RaiseResult>;
  list(page: Page, deadline: Deadline): Promise<CountersPage>;
}

export async function list(setup: CounterSetup, page: Page, deadline: Deadline): Promise<CountersPage> {
  const { ledger, namespace, tag } = setup;
  if (ledger.store === 'redis') {
    const message =
      "counters needs a ledger that can list its rows, such as sqlLedger. ledger: 'redis' cannot.";
    throw new IdGenError('INVALID_OPTIONS', message, { option: 'ledger' });
  }
  const rows = await ledger.list(counterRowPrefix(namespace, tag), page, deadline);
  const entries = rows.map(async ({ name }): Promise<CounterEntry> => {
    const { scope, period } = readCounterRow(name);
    return { scope, period, next: String(await new Counter(setup, scope, period).peek(deadline)) };
  });
  return {
    counters: await Promise.all(entries),
    ...(rows.length === page.limit && { after: rows.at(-1)?.name }),
  };
}
