// What the methods that issue nothing ask of a generator that counts.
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

/** All three are empty where a series is whole. */
export interface AuditReport {
  /** Stretches that the ledger has issued, and that were not given. Both ends count. */
  missing: { from: string; to: string }[];
  /** Each was given more than once, perhaps in another pattern. */
  repeated: string[];
  /** Text that no pattern of the scope prints, and numbers that its ledger has not reached. */
  foreign: string[];
}

export type Numbers = Iterable<string> | AsyncIterable<string>;

export interface CounterControls {
  peek(call: Call): Promise<string>;
  raise(used: bigint, call: Call): Promise<RaiseResult>;
  list(page: Page, call: Call): Promise<CountersPage>;
  audit?(numbers: Numbers, call: Call, from: unknown): Promise<AuditReport>;
  forget?(call: Call): Promise<void>;
}
