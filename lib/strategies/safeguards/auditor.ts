import type { Clock } from '../../batching/clock.js';
import { type Deadline, timeLeftMs } from '../../batching/deadline.js';
import { IdGenError } from '../../errors.js';
import { MAX_ID } from '../../id/layout.js';
import type { LedgerClient } from '../../ledger/client.js';

const INTERVAL_MS = 1000;
const REST_FACTOR = 5;
/** How many rows are read together: of those that have never been checked, and of those that are merely in use. */
const [MAX_UNCHECKED, MAX_USED] = [512, 100];
const MAX_KNOWN = 20_000;
/** How long a silent ledger holds up the shutdown. */
const LAST_CHECK_MS = 1000;

/**
 * Keeps the ledger at or above the blocks that this process draws from, also after the database has been restored.
 * A row is checked when a block is first met, about once a second while it is in use, and at shutdown.
 * No call waits for that.
 */
export class Auditor {
  /** The end of the latest block of each row, the longest unused first. */
  private readonly known = new Map<string, bigint>();
  private readonly unchecked = new Set<string>();
  private readonly used = new Map<string, (() => void) | undefined>();
  private cancel: (() => void) | undefined = undefined;
  private state: 'resting' | 'checking' | 'closed' = 'resting';
  /** When the rows in use are next checked. */
  private dueAt = -Infinity;
  private reportedAt = -Infinity;

  /** `onLoss` puts back what else the ledger may have lost. */
  constructor(
    private readonly ledger: LedgerClient,
    private readonly clock: Clock,
    private readonly onLoss: () => void,
  ) {}

  /** Notes a block. `isOwn` says that the ledger has just given it to this process. */
  hold(row: string, limit: bigint, isOwn: boolean): void {
    if (limit <= (this.known.get(row) ?? 0n)) return;
    this.known.delete(row);
    this.known.set(row, limit);
    if (this.known.size > MAX_KNOWN) {
      for (const old of takeFrom(this.known, MAX_KNOWN / 10))
        [this.unchecked, this.used].forEach((rows) => rows.delete(old));
    }
    if (isOwn) return;
    this.unchecked.add(row);
    this.schedule(0);
  }

  /** Notes that a row's block is being drawn from. `onChecked` is called once, when that has been dealt with. */
  use(row: string, onChecked?: () => void): void {
    this.used.set(row, onChecked);
    if (this.cancel === undefined) this.schedule(this.dueAt - this.clock.monotonicMs());
  }

  checkAll(): void {
    for (const row of this.known.keys()) this.unchecked.add(row);
    this.schedule(0);
  }

  /** Raises the row to `limit` if it is below, and says so in the log. */
  async check(row: string, limit: bigint, deadline: Deadline): Promise<void> {
    const floor = limit < MAX_ID ? limit : MAX_ID;
    const high = await this.ledger.raise(row, floor, deadline);
    if (high < floor) this.reportLoss(row, floor);
  }

  /** For a row that has just been raised. Others may be behind too. */
  reportLoss(row: string, floor: bigint): void {
    const at = this.clock.monotonicMs();
    if (at < this.reportedAt + INTERVAL_MS) return;
    this.reportedAt = at;
    this.ledger.monitor.log.warn(
      `The ledger was behind the numbers in use, as after a restore or a change of ledger. Its row ${row} was raised ` +
        `to ${floor}, and so is any other that this process knows.`,
    );
    this.checkAll();
    this.onLoss();
  }

  /** Checks every row once more: after this, nobody may know its numbers. */
  async finish(): Promise<void> {
    this.close();
    if (this.ledger.lastError) return;
    const { retryPolicy } = this.ledger;
    const end = retryPolicy.deadline();
    const rows = new Set([...this.known.keys()].reverse());
    while (rows.size > 0 && timeLeftMs(end) > 0) {
      if (!(await this.checkRows(takeFrom(rows, MAX_UNCHECKED), retryPolicy.deadline(LAST_CHECK_MS)))) return;
    }
  }

  close(): void {
    this.state = 'closed';
    this.cancel?.();
  }

  private schedule(delayMs: number): void {
    if (this.state !== 'resting') return;
    this.cancel?.();
    this.cancel = this.clock.later(Math.max(0, delayMs), () => void this.checkSome());
  }

  private async checkSome(): Promise<void> {
    this.state = 'checking';
    const rows = takeFrom(this.unchecked, MAX_UNCHECKED);
    const at = this.clock.monotonicMs();
    const isDue = at >= this.dueAt - 1;
    if (isDue) rows.push(...takeFrom(this.used, MAX_USED, (row) => this.used.get(row)?.()));
    const passed = await this.checkRows(rows, this.ledger.retryPolicy.deadline());
    // A ledger that is slow or busy is left to the callers for most of the time.
    const restMs = passed ? REST_FACTOR * (this.clock.monotonicMs() - at) : 0;
    if (isDue) this.dueAt = at + Math.max(INTERVAL_MS, restMs);
    if (!passed) for (const row of rows) this.unchecked.add(row);
    if (this.state !== 'checking') return;
    [this.state, this.cancel] = ['resting', undefined];
    if (this.unchecked.size > 0) this.schedule(passed ? 0 : INTERVAL_MS);
    else if (this.used.size > 0) this.schedule(this.dueAt - this.clock.monotonicMs());
  }

  /** Resolves to whether the ledger answered. It logs its own failures, and a damaged row fails its own counter. */
  private async checkRows(rows: string[], deadline: Deadline): Promise<boolean> {
    const checks = [...new Set(rows)].map((row) => this.check(row, this.known.get(row) ?? 0n, deadline));
    return (await Promise.allSettled(checks)).every(
      (check) =>
        check.status === 'fulfilled' || (check.reason instanceof IdGenError && check.reason.facts.row),
    );
  }
}

/** Removes the oldest keys, and returns them. */
function takeFrom(
  rows: Set<string> | Map<string, unknown>,
  count: number,
  before?: (row: string) => void,
): string[] {
  const taken: string[] = [];
  for (const row of rows.keys()) {
    before?.(row);
    rows.delete(row);
    if (taken.push(row) === count) break;
  }
  return taken;
}
