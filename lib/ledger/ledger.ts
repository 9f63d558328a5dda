export interface Reservation {
  /** The reserved numbers must lie above this one. From 0, and below 10^20. */
  floor: bigint;
  /** How many numbers to reserve. With 0 the row is only raised to `floor`, or only read if that is 0 too. */
  size: bigint;
}

export interface NamedReservation extends Reservation {
  name: string;
}

export interface LedgerRow {
  name: string;
  high: bigint;
}

export interface LedgerPage {
  /** Only names above this one. */
  after?: string;
  /** The most rows to give. */
  limit: number;
}

/** The durable memory of counters: one number for each name, which only ever grows. */
export interface Ledger {
  /**
   * In one atomic and durable step, sets `high = max(high, floor) + size` and returns the new `high`.
   * A new name starts at 0. `high` may pass 2^63, and stays below 10^20. Names are compared byte for byte, and
   * are at most 2,048 bytes of UTF-8.
   */
  reserve(name: string, reservation: Reservation): Promise<bigint>;
  /** The rows whose names start with `prefix` and whose `high` is above 0, in byte order. */
  list(prefix: string, page: LedgerPage): Promise<LedgerRow[]>;
  /**
   * For gapless numbers: the step of `reserve` inside the caller's transaction, so that a rollback undoes it.
   * The names are distinct and sorted, and are locked in that order, also with a `floor` and `size` of 0. Returns the new `high` of each.
   * `proof` names a row that this ledger holds. A transaction that cannot reach that row is refused.
   * It sends its first statement before it awaits anything, and a later one writes only in the same transaction.
   */
  reserveIn?(
    transaction: unknown,
    reservations: readonly NamedReservation[],
    proof: string,
  ): Promise<bigint[]>;
  /**
   * For a gapless call that must wait before it can draw. Learns which transaction is open, by a statement that it sends
   * before it awaits anything, and rejects if none is. Given the result, `reserveIn` writes in no other transaction.
   */
  join?(transaction: unknown): Promise<unknown>;
  /**
   * `list` inside the caller's transaction, given as the result of `join`. It takes no lock, and sees what that
   * transaction has written. A gapless call with a `series` reads its scope's patterns so. Without it, `list` is used.
   */
  listIn?(transaction: unknown, prefix: string, page: LedgerPage): Promise<LedgerRow[]>;
  /** For `forget`: deletes every row whose name starts with `prefix`, whatever its `high`. */
  delete?(prefix: string): Promise<void>;
  /**
   * Where the ledger lives, as opaque text: its server, database and table. It stays the same when the database is
   * restored, or dropped and made again, on that server. It creates nothing. It tells a copy from its original, so that
   * only one of them serves.
   */
  place?(): Promise<string>;
  /** The time by the ledger's own clock, in Unix ms. Without it, timed IDs from the ledger use the apps' clocks. */
  now?(): Promise<number>;
  /**
   * For `idgen doctor`: checks what `open` would, but creates and writes nothing. `exists` is false if `open`
   * has yet to create the ledger's storage.
   */
  check?(): Promise<{ exists: boolean }>;
  /** Set where the rows may vanish under a running app, as in tests. `health()` then does not miss them. */
  readonly disposable?: boolean;
  /** Called at boot, and again if it fails. */
  open?(): Promise<void>;
  /** Called at shutdown. */
  close?(): Promise<void>;
}
