// What a store does for counters. lua/counter.lua gives the rules.
import type { Deadline } from '../batching/deadline.js';
import type { IdGenError } from '../errors.js';
import type { Block, CounterRule } from '../ledger/counter-row.js';

/** What all counters of a tag have in common. */
export interface CounterGroup {
  readonly tag: string;
  readonly rule: CounterRule;
  /** The names of the app's ledger. `undefined` for `ledger: 'redis'`. */
  readonly ledgerNames: readonly string[] | undefined;
}

export interface CountRequest {
  readonly group: CounterGroup;
  /** Names the counter within the namespace. */
  readonly key: string;
  readonly period: string;
  /** Set where `period` is meant to be the present one: the Unix ms until which that is known. */
  readonly untilMs: number | undefined;
  /** With 0, the reply shows the next number, and nothing is taken. */
  readonly count: number;
  /** The highest number that the caller knows to be in use, or 0. */
  readonly seen: bigint;
  readonly atLeast?: bigint;
  /** A number that the ledger's row is known to have reached. */
  readonly knownHigh?: bigint;
}

export interface Fill {
  /** How long a fetch is left to another process. */
  readonly leaseMs: number;
  /** When the key expires, or 0 for never. */
  readonly ttlMs: number;
  readonly install?: Block & { token: string };
}

export interface Granted {
  kind: 'granted';
  count: number;
  first: bigint;
  /** The end of the block. It is text, because it is seldom needed as a number. */
  limit: string;
}

export type CountReply =
  | Granted
  | { kind: 'empty'; last: bigint }
  | { kind: 'fetch'; last: bigint; token: string }
  | { kind: 'wait' }
  | { kind: 'period'; nowMs: number; stored: string }
  | { kind: 'unbacked'; limit: bigint }
  | { kind: 'foreign'; ledgerName: string }
  /** No Redis serves counters now, so the caller takes its numbers from the ledger. */
  | { kind: 'ledger' };

export interface CounterStore {
  /** Gives numbers from the block at hand. */
  take(request: CountRequest, deadline: Deadline): Promise<CountReply>;
  /** The same, but where there is no block, it names one process to fetch it. */
  fill(request: CountRequest, fill: Fill, deadline: Deadline): Promise<CountReply>;
  /** Leaves the fetch to other processes. Never rejects. */
  release(request: CountRequest): Promise<void>;
  /** Tells every host that the numbers up to `seen` are in use. Gives the reply of each, or why it has none. */
  raise(request: CountRequest): Promise<(CountReply | IdGenError)[]>;
  /**
   * Reads a pin on each host that answers, and gives its values. A pin that is not set is `''`.
   * `update` replaces it, in one step with the reading.
   */
  pin(name: string, update?: (stored: string) => string): Promise<string[]>;
}
