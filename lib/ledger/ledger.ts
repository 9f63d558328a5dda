export interface Reservation {
  /** The reserved numbers must lie above this one. From 0 to 2^63 - 1. */
  floor: bigint;
  /** How many numbers to reserve. At least 1. */
  size: bigint;
}

/** The durable memory of counters: one number for each name, which only ever grows. */
export interface Ledger {
  /**
   * In one atomic and durable step, sets `high = max(high, floor) + size` and returns the new `high`.
   * A new name starts at 0. `high` may pass 2^63, and stays below 10^20. Names are compared byte for byte, and
   * are at most 2,048 bytes of UTF-8.
   */
  reserve(name: string, reservation: Reservation): Promise<bigint>;
  /** Called at boot, when a generator needs the ledger, and again if it fails. */
  open?(): Promise<void>;
  /** Called at shutdown. */
  close?(): Promise<void>;
}
