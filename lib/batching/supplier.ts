import type { IdGenError } from '../errors.js';
import type { Run } from '../id/run.js';
import type { Deadline } from '../plumbing/deadline.js';

/** The calls that share one request. */
export interface Batch extends Deadline {
  /** The lowest number that the first caller accepts. */
  readonly atLeast?: bigint;
  /** How many numbers its callers still lack, leaving out those whose deadline is less than `marginMs` away. */
  stillWanted?(marginMs: number): number;
}

/** Where a batcher's numbers come from. */
export interface Supplier {
  /** The most to ask for at once. They are written as IDs without a pause. */
  readonly maxCount: number;
  /** How many requests may be in flight now. Default: 1. */
  readonly maxInFlight?: number;
  /** Gets some of `count` numbers, or none: the batcher then asks again. */
  supply(count: number, batch: Batch): Promise<readonly Run[]>;
  /** The error for calls that reach their deadline, if the batch has no `lastError`. */
  whyLate?(): IdGenError | undefined;
  /** Gets ready at boot. Tags that share the supplier each call it. */
  open?(): Promise<void>;
  /** At shutdown, once no call waits, and while the stores are still open. Never rejects. */
  finish?(): Promise<void>;
  close?(): void;
}

/** A supplier that holds numbers in memory. */
export interface MemorySupplier extends Supplier {
  /** A run with a number to spare now. */
  current(): Run | undefined;
  /** For a caller that cannot wait, after `current` had nothing: a run, or the reason why not. */
  require(): Run;
}

/** Enough that no call waits for another's reply, at the rates and distances that one process meets. */
export const MAX_IN_FLIGHT = 128;
