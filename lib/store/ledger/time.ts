import type { Clock } from '../../batching/clock.js';
import { IdGenError } from '../../errors.js';
import { correctOffset } from '../offset.js';
import type { Rows } from './rows.js';

const MAX_LEAP_MS = 86_400_000;
/** An app's clock that is further ahead than this is checked against the other apps'. */
const MAX_STEP_MS = 10_000;
const BEAT_MS = 1000;
const REFRESH_MS = 60_000;

/** The calls that need the ledger report its failures. */
const ignore = (): void => undefined;

/**
 * The time of IDs from the ledger. A row never goes back, so a time in the future would stay in every app's IDs.
 * The database's own clock is used where the ledger tells it. Else each app writes its time once a second, and one
 * whose clock is far ahead of that takes the time of the others.
 */
export class LedgerTime {
  /** From the monotonic clock to the time. */
  private offsetMs: number | undefined = undefined;
  private synced = { at: -Infinity, wallMs: 0 };
  private syncing: Promise<void> | undefined = undefined;

  constructor(
    private readonly rows: Rows,
    private readonly clock: Clock,
  ) {}

  /** Renews an old reading meanwhile. It waits only if the clock was set, or the machine suspended. */
  async refresh(): Promise<void> {
    const ageMs = this.clock.monotonicMs() - this.synced.at;
    if (Math.abs(this.clock.wallMs() - this.synced.wallMs - ageMs) > BEAT_MS) await this.sync();
    else if (ageMs > REFRESH_MS) this.sync().catch(ignore);
  }

  nowMs(): number {
    return Math.floor(
      this.offsetMs === undefined ? this.clock.wallMs() : this.clock.monotonicMs() + this.offsetMs,
    );
  }

  /** Writes nothing. */
  sync(): Promise<void> {
    return (this.syncing ??= (this.rows.client.ledger.now ? this.askDatabase() : this.checkOwnClock())
      .then(() => void (this.synced = { at: this.clock.monotonicMs(), wallMs: this.clock.wallMs() }))
      .finally(() => (this.syncing = undefined)));
  }

  /** Shows the other apps this one's time, until shutdown. */
  async beat(): Promise<void> {
    const { ledger, retryPolicy } = this.rows.client;
    while (!ledger.now && !retryPolicy.closed) {
      await this.refresh()
        .then(() => this.rows.raise('clock', this.nowMs()))
        .catch(ignore);
      await this.clock.sleep(BEAT_MS);
    }
  }

  private async askDatabase(): Promise<void> {
    const { clock } = this;
    const { client } = this.rows;
    const sentAt = clock.monotonicMs();
    const timeMs = Number(
      await client.call(client.retryPolicy.deadline(), async () => client.ledger.now?.()),
    );
    if (!(timeMs > 0))
      throw new IdGenError('STATE_MISMATCH', "The ledger's now() must give Unix milliseconds.");
    if (timeMs - Math.max(this.nowMs(), clock.wallMs()) <= MAX_LEAP_MS) {
      const offsetMs = this.offsetMs ?? clock.wallMs() - clock.monotonicMs();
      this.offsetMs = correctOffset(offsetMs, timeMs, sentAt, clock.monotonicMs());
      return;
    }
    const problem =
      `The ledger's clock says ${new Date(timeMs).toISOString()}, which is over a day ahead of this process's, ` +
      'and is not believed. Set the wrong one right.';
    if (this.offsetMs === undefined) throw new IdGenError('CLOCK_SKEW', problem);
    client.monitor.warnOnce('ledger clock', problem);
  }

  private async checkOwnClock(): Promise<void> {
    const { clock, rows } = this;
    const isBooting = this.offsetMs === undefined;
    const writtenMs = await rows.read('clock');
    const wallOffsetMs = clock.wallMs() - clock.monotonicMs();
    const aheadMs = clock.wallMs() - (isBooting ? writtenMs || clock.wallMs() : this.nowMs());
    if (aheadMs > MAX_STEP_MS) {
      // Either this clock is wrong, or no app has run for a while. Another app that runs will move the row.
      await clock.sleep(1.5 * BEAT_MS);
      const othersMs = await rows.read('clock');
      const othersDiffer = othersMs > writtenMs && clock.wallMs() - othersMs > MAX_STEP_MS;
      if (othersDiffer || (!isBooting && aheadMs > MAX_LEAP_MS)) {
        this.offsetMs ??= othersMs - clock.monotonicMs();
        const seconds = Math.round(aheadMs / 1000);
        return rows.client.monitor.warnOnce(
          'own clock',
          `This process's clock is ${seconds} s ahead, and IDs do not follow it. Set it right.`,
        );
      }
    }
    this.offsetMs = wallOffsetMs;
  }
}
