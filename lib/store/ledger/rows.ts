import type { Deadline } from '../../plumbing/deadline.js';
import type { LedgerClient } from '../../ledger/client.js';

/** The rows that the ledger has as a host. docs/production.md lists them. */
export class Rows {
  constructor(readonly client: LedgerClient) {}

  deadline(): Deadline {
    return this.client.retryPolicy.deadline();
  }

  nameOf(what: string): string {
    return this.client.row('host', what);
  }

  reserve(what: string, floor: bigint, size: number, deadline: Deadline): Promise<bigint> {
    return this.client.reserve(this.nameOf(what), { floor, size: BigInt(size) }, deadline, size);
  }

  /** For a row that stays below 2^53. Resolves to its value. */
  async raise(what: string, floor: number, deadline = this.deadline()): Promise<number> {
    return Number(await this.reserve(what, BigInt(floor), 0, deadline));
  }

  read(what: string): Promise<number> {
    return this.raise(what, 0);
  }
}
