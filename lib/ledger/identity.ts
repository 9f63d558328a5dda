import { randomInt } from 'node:crypto';
import type { Deadline } from '../batching/retrier.js';
import type { LedgerClient } from './client.js';

/** Every name has 15 digits. */
const [LOWEST_NAME, NAMES] = [10 ** 14, 2 ** 47];

/**
 * Tells this ledger from any other, by a random name that the first app gave it. A copy of the table has the same name.
 * Apps that boot together can each give it one, so a name is this ledger's if the ledger has a row for it.
 */
export class LedgerIdentity {
  /** The names that are known to be this ledger's. The first is the one that this process gives to Redis. */
  readonly names: string[] = [];
  private opening: Promise<string> | undefined = undefined;

  constructor(private readonly ledger: LedgerClient) {}

  /** Resolves to the first name. */
  open(deadline: Deadline): Promise<string> {
    return (this.opening ??= this.learn(deadline).catch((error: unknown) => {
      this.opening = undefined;
      throw error;
    }));
  }

  /** A row that only this ledger holds. */
  rowOf(name: string): string {
    return this.ledger.row('name', name);
  }

  async has(name: string, deadline: Deadline): Promise<boolean> {
    if (this.names.includes(name)) return true;
    const found = (await this.ledger.read(this.rowOf(name), deadline)) > 0n;
    if (found && !this.names.includes(name)) this.names.push(name);
    return found;
  }

  /** Writes the names again if the ledger has lost them. Resolves to whether it had. */
  async restore(deadline: Deadline): Promise<boolean> {
    const held = await Promise.all(this.names.map((name) => this.write(name, deadline)));
    return held.includes(false);
  }

  private async learn(deadline: Deadline): Promise<string> {
    const stored = await this.ledger.read(this.ledger.row('name'), deadline);
    const name = String(stored || LOWEST_NAME + randomInt(NAMES));
    await this.write(name, deadline);
    this.names.unshift(name);
    return name;
  }

  /** Resolves to whether the name's row was there. That row comes first, so that whoever reads the name finds it. */
  private async write(name: string, deadline: Deadline): Promise<boolean> {
    if ((await this.ledger.raise(this.rowOf(name), 1n, deadline)) > 0n) return true;
    await this.ledger.raise(this.ledger.row('name'), BigInt(name), deadline);
    return false;
  }
}
