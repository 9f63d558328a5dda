// What a store does for counters, besides what the ledger does.
import type { CounterName } from '../ledger/counter-row.js';
import type { Ledger } from '../ledger/ledger.js';

/** What all counters of one declaration have in common. */
export interface CounterKind {
  readonly step: number;
  /** The date part with which the count restarts, or `''`. */
  readonly unit: string;
  /** The longest that a period lasts, or 0. */
  readonly periodMs: number;
}

/** One counter's high-water mark: the highest number that Redis knows to be in use. */
export interface HighWaterMark {
  /** Raises it to `seen`, and reads it. Where the counter may go on without it, a failure gives 0. */
  read(seen: bigint): Promise<bigint>;
  /** Does not wait, and tries again until Redis has it. */
  raise(used: bigint): void;
}

/** What Redis remembers for a namespace besides numbers, as named texts. Each host has its own copy. */
export interface Fields {
  /**
   * Reads a field on each host that answers. One that is not set is `''`. `update` replaces it, in one step with the
   * reading.
   */
  ask(name: string, update?: (stored: string) => string): Promise<string[]>;
  /** The same, but it fails unless a host answers. */
  require(name: string, update?: (stored: string) => string): Promise<string[]>;
}

export interface Takeover {
  readonly ledgerName: string;
  /** Set where apps with `ledger: 'redis'` are known to have served the tag. Then the first host must answer. */
  readonly isCertain: boolean;
  /** Set where the counter goes on while no Redis is up. */
  readonly isOptional: boolean;
}

export interface CounterStore {
  readonly fields: Fields;
  /** `undefined` where there is no Redis. With `isOptional`, the counter goes on while no Redis is up. */
  markOf(name: CounterName, kind: CounterKind, isOptional: boolean): HighWaterMark | undefined;
  /** The ledger of `ledger: 'redis'`. */
  ledgerOf(kind: CounterKind): Ledger;
  /**
   * Ends a counter's life under `ledger: 'redis'`, if it had one.
   * Gives the highest number that may be in use, or `undefined` if the first host is away.
   */
  takeOver(name: CounterName, kind: CounterKind, how: Takeover): Promise<bigint | undefined>;
  /** Resolves once the marks that were raised have been sent. */
  finish(): Promise<void>;
}
