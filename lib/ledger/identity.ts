import { randomInt } from 'node:crypto';
import { memoize } from '../batching/memoize.js';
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

  constructor(private readonly ledger: LedgerClient) {}

  /** Resolves to the first name. */
  readonly open = memoize(() => this.learn());

  /** A row that only this ledger holds. */
  rowOf(name: string): string {
    return this.ledger.row('name', name);
  }

  /** The row of the first name. */
  proof(): string {
    return this.rowOf(this.names[0] ?? '');
  }

  async has(name: string): Promise<boolean> {
    if (this.names.includes(name)) return true;
    const found = (await this.ledger.read(this.rowOf(name))) > 0n;
    if (found && !this.names.includes(name)) this.names.push(name);
    return found;
  }

  /** Writes the names again if the ledger has lost them. Resolves to whether it had. */
  async restore(): Promise<boolean> {
    const held = await Promise.all(this.names.map((name) => this.write(name)));
    return held.includes(false);
  }

  private async learn(): Promise<string> {
    const stored = await this.ledger.read(this.ledger.row('name'));
    const name = String(stored || LOWEST_NAME + randomInt(NAMES));
    await this.write(name);
    this.names.unshift(name);
    return name;
  }

  /** Resolves to whether the name's row was there. That row comes first, so that whoever reads the name finds it. */
  private async write(name: string): Promise<boolean> {
    if ((await this.ledger.raise(this.rowOf(name), 1n)) > 0n) return true;
    await this.ledger.raise(this.ledger.row('name'), BigInt(name));
    return false;
  }
}
