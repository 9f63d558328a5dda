// What `peek`, `raise` and `counters` ask of a generator that counts.
import type { Call, Page } from '../options/call.js';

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
  peek(call: Call): Promise<string>;
  raise(used: bigint, call: Call): Promise<RaiseResult>;
  list(page: Page): Promise<CountersPage>;
}
