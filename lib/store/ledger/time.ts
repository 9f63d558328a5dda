import type { Clock } from '../../batching/clock.js';
import type { LedgerClient } from '../../ledger/client.js';
import { MAX_LEAP_MS, ServerClock, SharedClock, type TimeSource } from '../shared-clock.js';
import { Rows } from './rows.js';

/** An app's clock that is further ahead than this is checked against the other apps'. */
const MAX_STEP_MS = 10_000;
const BEAT_MS = 1000;

/** The database's own clock where the ledger tells it, and else that of the apps. */
export function ledgerClock(
  client: LedgerClient,
  clock: Clock,
  witnesses?: TimeSource['witnesses'],
): ServerClock | AppsClock {
  if (!client.ledger.now) return new AppsClock(new Rows(client), clock);
  return new ServerClock({ name: 'The ledger', read: () => client.now(), witnesses }, clock, client.monitor);
}

/**
 * A ledger's row never goes back, so a time in the future would stay in every app's IDs. So each app writes its time
 * once a second, and one whose clock is far ahead of that takes the time of the others.
 */
export class AppsClock extends SharedClock {
  constructor(
    private readonly rows: Rows,
    clock: Clock,
  ) {
    super(clock);
  }

  /** Shows the other apps this one's time, until shutdown. The calls that need the ledger report its failures. */
  async beat(): Promise<void> {
    const write = async (): Promise<void> => {
      if (!this.isSynced()) await this.sync();
      await this.rows.raise('clock', this.nowMs());
    };
    while (!this.rows.client.retryPolicy.closed) {
      await write().catch(() => undefined);
      await this.clock.sleep(BEAT_MS);
    }
  }

  protected override async measure(): Promise<void> {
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
