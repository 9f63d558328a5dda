import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { IdGenError } from '../errors.js';
import type { LedgerClient } from './client.js';

/** With a leading 1, which keeps leading zeros, seven bytes stay below 2^63. */
const PART_BYTES = 7;

/**
 * Texts kept in the ledger, which holds only numbers. They are added, and never changed.
 * One row counts the notes. Each note is deflated, and has a row for each seven bytes, and one, written last, that
 * counts those.
 */
export class LedgerNotes {
  constructor(private readonly ledger: LedgerClient) {}

  async read(): Promise<string[]> {
    const notes = await this.readEach(async (note) => {
      const parts = await this.readEach((part) => this.ledger.read(this.row(note, part)), note);
      return Buffer.from(parts.map((part) => part.toString(16).slice(1)).join(''), 'hex');
    });
    // A note is empty while it is being written, and for ever if its writer died.
    return notes.filter(({ length }) => length > 0).map(inflate);
  }

  async add(text: string): Promise<void> {
    const write = (row: string, floor: bigint): Promise<bigint> =>
      this.ledger.reserve(row, { floor, size: 0n });
    const note = Number(await this.ledger.reserve(this.row(), { floor: 0n, size: 1n }));
    const parts =
      deflateRawSync(text)
        .toString('hex')
        .match(new RegExp(`.{1,${2 * PART_BYTES}}`, 'g')) ?? [];
    await Promise.all(parts.map((hex, at) => write(this.row(note, at + 1), BigInt(`0x1${hex}`))));
    await write(this.row(note), BigInt(parts.length));
  }

  /** Reads a row that counts, and then items 1 to that count. */
  private async readEach<T>(read: (item: number) => Promise<T>, ...path: number[]): Promise<T[]> {
    const length = Number(await this.ledger.read(this.row(...path)));
    return Promise.all(Array.from({ length }, (_, at) => read(at + 1)));
  }

  private row(...path: number[]): string {
    return this.ledger.row('notes', ...path);
  }
}

function inflate(note: Buffer): string {
  try {
    return inflateRawSync(note).toString();
  } catch {
    const message =
      'The ledger\'s rows with "notes" in their names are damaged. Restore them, or delete them all.';
    throw new IdGenError('STATE_MISMATCH', message);
  }
}
