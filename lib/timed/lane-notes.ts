import { TIMEOUT, withTimeout } from '../plumbing/deadline.js';
import type { LedgerClient } from '../ledger/client.js';

/** Timed IDs do not need the ledger, so they wait for it no longer than this. */
const READ_MS = 1000;

/**
 * The ledger notes the lane that each host number has had last. An empty Redis takes the other one, so its IDs cannot
 * meet those of the server before it, which may still be serving. A row only grows: the lane is its lowest bit.
 */
export class LaneNotes {
  constructor(private readonly ledger: LedgerClient) {}

  /** Never rejects. */
  async lastOf(host: number): Promise<number | undefined> {
    const high = await withTimeout(READ_MS, this.read(host), () => TIMEOUT).catch(() => 0n);
    return high > 0n ? Number(high % 2n) : undefined;
  }

  /** Does not wait. If it fails, the next app that boots makes the note. */
  note(host: number, lane: number): void {
    const write = async (): Promise<void> => {
      const high = await this.read(host);
      if (high > 0n && Number(high % 2n) === lane) return;
      await this.ledger.reserve(this.rowOf(host), {
        floor: high > 0n ? high + 1n : BigInt(2 - lane),
        size: 0n,
      });
    };
    write().catch(() => undefined);
  }

  private async read(host: number): Promise<bigint> {
    await this.ledger.open();
    return this.ledger.recall(this.rowOf(host));
  }

  private rowOf(host: number): string {
    return this.ledger.row('host', 'lane', host);
  }
}
