import { IdGenError, quote } from '../../errors.js';
import type { LedgerPage, LedgerRow } from '../ledger.js';
import type { Statements } from './dialect.js';
import { fromHex, highOf, splitRow, takeBatch, toHex } from './rows.js';
import type { Session } from './session.js';

interface Read {
  nameHex: string;
  cell: Promise<string | undefined>;
  resolve(cell: string | undefined): void;
  reject(error: unknown): void;
}

/** Reads committed rows, with no lock. Waiting reads share a statement. */
export class Reader {
  /** By name, oldest first. A read leaves before it is sent, so nobody gets an answer older than the question. */
  readonly #queue = new Map<string, Read>();
  #isDraining = false;

  constructor(
    private readonly session: Session,
    private readonly sql: Statements,
  ) {}

  /** The row's mark, or undefined if there is no row. */
  async read(nameHex: string): Promise<bigint | undefined> {
    const cell = await (this.#queue.get(nameHex) ?? this.#enqueue(nameHex)).cell;
    return cell === undefined ? undefined : highOf(nameHex, cell);
  }

  /** `run` is given for a list in a caller's transaction. */
  async list(prefix: string, { after, limit }: LedgerPage, run = this.#run): Promise<LedgerRow[]> {
    if (!Number.isSafeInteger(limit) || limit < 0) {
      throw new IdGenError('INVALID_ARGUMENT', `limit must be a whole number from 0, not ${quote(limit)}.`);
    }
    const { bytes, select } = this.sql;
    // A row at 0 is as good as none.
    const conditions = [this.#startsWith(prefix), 'high > 0'];
    if (after !== undefined) conditions.push(`name > ${bytes(toHex(after))}`);
    const rows = await run(select(conditions.join(' AND '), limit));
    return rows
      .map(splitRow)
      .map(([nameHex, cell]) => ({ name: fromHex(nameHex), high: highOf(nameHex, cell) }));
  }

  /** The first names with this prefix, in hex, whatever their rows hold. */
  async names(prefix: string, limit: number): Promise<string[]> {
    return (await this.#run(this.sql.select(this.#startsWith(prefix), limit))).map((row) => splitRow(row)[0]);
  }

  readonly #run = (select: string): Promise<string[]> => this.session.run(this.sql.beginRead + select);

  /** UTF-8 has no byte FF. */
  #startsWith(prefix: string): string {
    return `name >= ${this.sql.bytes(toHex(prefix))} AND name < ${this.sql.bytes(`${toHex(prefix)}ff`)}`;
  }

  #enqueue(nameHex: string): Read {
    let settle: Pick<Read, 'resolve' | 'reject'> = { resolve() {}, reject() {} };
    const cell = new Promise<string | undefined>((resolve, reject) => (settle = { resolve, reject }));
    const read = { nameHex, cell, ...settle };
    this.#queue.set(nameHex, read);
    if (!this.#isDraining) {
      this.#isDraining = true;
      queueMicrotask(() => void this.#drain());
    }
    return read;
  }

  async #drain(): Promise<void> {
    while (this.#queue.size > 0) {
      const batch = takeBatch(this.#queue);
      const names = batch.map(({ nameHex }) => this.sql.bytes(nameHex));
      try {
        const rows = await this.#run(this.sql.select(`name IN (${names.join()})`, batch.length));
        const cells = new Map(rows.map(splitRow));
        for (const { nameHex, resolve } of batch) resolve(cells.get(nameHex));
      } catch (error) {
        for (const { reject } of [...batch, ...this.#queue.values()]) reject(error);
        this.#queue.clear();
      }
    }
    this.#isDraining = false;
  }
}
