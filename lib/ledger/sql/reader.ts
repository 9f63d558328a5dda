import { IdGenError, quote } from '../../errors.js';
import { Gatherer } from '../../plumbing/gather.js';
import type { LedgerPage, LedgerRow } from '../ledger.js';
import type { Statements } from './dialect.js';
import { BATCH_HEX_LENGTH, fromHex, highOf, splitRow, toHex, weightOf } from './rows.js';
import type { Session } from './session.js';

/** Reads committed rows, with no lock. Waiting reads share a statement. */
export class Reader {
  readonly #reads = new Gatherer<string, string | undefined>(
    (take) => this.#readAll(take),
    BATCH_HEX_LENGTH,
    weightOf,
  );

  constructor(
    private readonly session: Session,
    private readonly sql: Statements,
  ) {}

  /** The row's `high`, or undefined if there is no row. */
  async read(nameHex: string): Promise<bigint | undefined> {
    const cell = await this.#reads.add(nameHex);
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

  /** No read joins a statement that has been sent, so nobody gets an answer older than the question. */
  async #readAll(take: () => readonly string[]): Promise<(string | undefined)[]> {
    const { beginRead, bytes, select } = this.sql;
    const rows = await this.session.run(() => {
      const names = [...new Set(take())].map(bytes);
      return beginRead + select(`name IN (${names.join()})`, names.length);
    });
    const cells = new Map(rows.map(splitRow));
    return take().map((nameHex) => cells.get(nameHex));
  }
}
