import type { Clock } from '../plumbing/clock.js';
import type { LedgerClient } from '../ledger/client.js';
import { MAX_LEAP_MS, ServerClock, SharedClock, type TimeSource } from '../plumbing/shared-clock.js';
import { MAX_SKEW_MS } from './stream.js';

const BEAT_MS = 1000;

/** The database's own clock where the ledger tells it, and else that of the apps. */
export function ledgerClock(
  client: LedgerClient,
  clock: Clock,
  witnesses?: TimeSource['witnesses'],
): ServerClock | AppsClock {
  if (!client.ledger.now) return new AppsClock(client, clock);
  return new ServerClock({ name: 'The ledger', read: () => client.now(), witnesses }, clock, client.monitor);
}

/**
 * A ledger's row never goes back, so a time in the future would stay in every app's IDs. So each app writes its time
 * once a second, and one whose clock is far ahead of that takes the time of the others.
 */
export class AppsClock extends SharedClock {
  constructor(
    private readonly ledger: LedgerClient,
    clock: Clock,
  ) {
    super(clock);
  }

  /** Shows the other apps this one's time, until shutdown. The calls that need the ledger report its failures. */
  async beat(): Promise<void> {
    const write = async (): Promise<void> => {
      if (!this.isSynced()) await this.sync();
      await this.ledger.raise(this.ledger.row('host', 'clock'), BigInt(this.nowMs()));
    };
    while (!this.ledger.retryPolicy.closed) {
      await write().catch(() => undefined);
      await this.clock.sleep(BEAT_MS);
    }
  }

  protected override async measure(): Promise<void> {
    const { clock, ledger } = this;
    const readRow = async (): Promise<number> => Number(await ledger.read(ledger.row('host', 'clock')));
    const isBooting = this.offsetMs === undefined;
    const writtenMs = await readRow();
    const wallOffsetMs = clock.wallMs() - clock.monotonicMs();
    const aheadMs = clock.wallMs() - (isBooting ? writtenMs || clock.wallMs() : this.nowMs());
    if (aheadMs > MAX_SKEW_MS) {
      // Either this clock is wrong, or no app has run for a while. Another app that runs will move the row.
      await clock.sleep(1.5 * BEAT_MS);
      const othersMs = await readRow();
      const othersDiffer = othersMs > writtenMs && clock.wallMs() - othersMs > MAX_SKEW_MS;
      if (othersDiffer || (!isBooting && aheadMs > MAX_LEAP_MS)) {
        this.offsetMs ??= othersMs - clock.monotonicMs();
        const seconds = Math.round(aheadMs / 1000);
        return ledger.monitor.warnOnce(
          'own clock',
          `This process's clock is ${seconds} s ahead, and IDs do not follow it. Set it right.`,
        );
      }
    }
    this.offsetMs = wallOffsetMs;
  }
}
