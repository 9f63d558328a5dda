import { randomInt } from 'node:crypto';
import { Once, singleFlight } from '../plumbing/once.js';
import { quote } from '../errors.js';
import type { LedgerClient } from './client.js';

/** A first name has 15 digits. */
const newName = (): string => String(10 ** 14 + randomInt(2 ** 47));

/** Begins the name that a copy gives itself. */
const ADDED = 'copy-';

/**
 * Tells this ledger from any other, by a random name that the first app gave it. A copy of the table has the same name.
 * Apps that boot together can each give it one, so a name is this ledger's if the ledger has a row for it.
 */
export class LedgerIdentity {
  /** The name that this process goes by, once `open` has resolved. */
  name = '';
  private readonly known = new Set<string>();
  private readonly naming = new Once(() => this.learn());
  private readonly placing = new Once(() =>
    this.ledger.call(
      this.ledger.retryPolicy.deadline(),
      async () => (await this.ledger.ledger.place?.()) ?? '',
    ),
  );

  constructor(private readonly ledger: LedgerClient) {}

  open(): Promise<string> {
    return this.naming.run();
  }

  /** The server, database and table that hold the ledger, or `''` if it does not tell. */
  place(): Promise<string> {
    return this.placing.run();
  }

  /** Gives the ledger one more name, which no earlier copy of it has. Tags that move together share it. */
  readonly addName = singleFlight(async () => {
    const name = ADDED + newName();
    await this.ledger.raise(this.rowOf(name), 1n);
    return name;
  });

  /** A row that only this ledger holds. */
  rowOf(name = this.name): string {
    return this.ledger.row('name', name);
  }

  /** False if the ledger has lost this process's name. Never rejects. */
  async isStored(): Promise<boolean> {
    const { ledger } = this;
    if (ledger.ledger.disposable) return true;
    const deadline = ledger.retryPolicy.deadline(ledger.retryPolicy.timeoutMs / 2);
    return ledger.reserveOnce(this.rowOf(), { floor: 0n, size: 0n }, 0, deadline).then(Boolean, () => true);
  }

  /** Whether a move has added this name here. The ledger that was copied lacks it, and a replica has it. */
  async hasAdded(name: string): Promise<boolean> {
    return name.startsWith(ADDED) && this.has(name);
  }

  async has(name: string): Promise<boolean> {
    if (this.known.has(name)) return true;
    const row = this.rowOf(name);
    // The name may be younger than the boot's reading.
    const found = (await this.ledger.recall(row)) > 0n || (await this.ledger.read(row)) > 0n;
    if (found) this.known.add(name);
    return found;
  }

  private async learn(): Promise<string> {
    const { ledger } = this;
    const stored = (await ledger.recall(ledger.row('name'))) || (await ledger.read(ledger.row('name')));
    const name = stored ? String(stored) : newName();
    if (!stored) await this.reportIfNew();
    // The name's own row comes first, so that whoever reads the name finds it.
    if (!stored || !(await this.has(name))) await ledger.raise(this.rowOf(name), 1n);
    if (!stored) await ledger.raise(ledger.row('name'), BigInt(name));
    this.known.add(name);
    return (this.name = name);
  }

  /** A namespace that is misspelt, or a database that was made again, begins every counter anew. */
  private async reportIfNew(): Promise<void> {
    const { ledger } = this;
    const own = JSON.stringify([ledger.namespace]).slice(0, -1);
    const [any] = await ledger.list('[', { limit: 1 });
    if (!any) return ledger.monitor.log.log('The ledger is empty, so every counter begins at its start.');
    if ((await ledger.list(own, { limit: 1 })).length > 0) return;
    ledger.monitor.log.warn(
      `The namespace ${quote(ledger.namespace)} is new to a ledger that ${quote(JSON.parse(any.name)[0])} uses, so its ` +
        'counters begin at their start. If this app has issued numbers under another namespace, go back to that one.',
    );
  }
}
