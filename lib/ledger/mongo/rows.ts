// The ledger's documents, `{ _id: name, high: Decimal128, format: 1 }`, and the commands that read and raise them.
// Numbers travel as text, so none passes through a double, and no class of the driver is needed.
import type { mongo } from 'mongoose';
import { IdGenError } from '../../errors.js';
import type { LedgerPage, LedgerRow, Reservation } from '../ledger.js';
import { FORMAT_VERSION, parseCell, unusableRow } from '../rows.js';

export type Db = mongo.Db;
export type Session = mongo.ClientSession;

export interface MongoSettings {
  name: string;
  timeoutMs: number;
  disposable: boolean;
}

interface Stored {
  _id: string | typeof GUARD;
  format?: unknown;
  high?: unknown;
}

type Options = Pick<mongo.FindOptions, 'session' | 'maxTimeMS'>;

/**
 * MongoDB makes a dropped collection again at the next insert. A document with this key shows that it is still the
 * first one. It sorts before every name.
 */
const GUARD = 0;
const FORMAT = Number(FORMAT_VERSION);

/** A row as the text `format:high`. One without a `format` has the first. */
const CELL = {
  $concat: [
    { $convert: { input: '$format', to: 'string', onNull: '1', onError: '?' } },
    ':',
    { $cond: [{ $eq: [{ $type: '$high' }, 'decimal'] }, { $toString: '$high' }, ''] },
  ],
};
const IS_NEW = { $eq: [{ $size: { $objectToArray: '$$ROOT' } }, 1] };
const IS_USABLE = { $or: [IS_NEW, { $regexMatch: { input: CELL, regex: `^${FORMAT}:\\d+$` } }] };
/** In place of the client's defaults. */
export const FROM_PRIMARY = { readPreference: 'primary', raw: false } as const;

export class Rows {
  readonly #rows: mongo.Collection<Stored>;
  /** Holds a second guard, which outlives the ledger's collection. */
  readonly #secondGuard: mongo.Collection<Stored>;

  constructor(
    db: Db,
    readonly settings: MongoSettings,
  ) {
    // In a transaction, the driver uses that transaction's concerns in place of these.
    const durable = {
      ...FROM_PRIMARY,
      readConcern: { level: 'majority' },
      writeConcern: { w: 'majority', journal: true },
    } as const;
    this.#rows = db.collection(settings.name, durable);
    this.#secondGuard = db.collection(`${settings.name}_guard`, durable);
  }

  /** Whether both guards are there. Throws if only the second is, which is written last and so is read first. */
  async isGuarded(options: Options): Promise<boolean> {
    if (!(await this.#secondGuard.findOne({ _id: GUARD }, options))) return false;
    await this.read([], options);
    return true;
  }

  async guard(options: Options): Promise<void> {
    for (const collection of [this.#rows, this.#secondGuard])
      await collection.updateOne({ _id: GUARD }, { $set: { format: FORMAT } }, { ...options, upsert: true });
  }

  /** A write that matches nothing, but needs the rights and the primary that a real one does. */
  async rehearse(options: Options): Promise<void> {
    await this.#rows.updateOne({ _id: { $in: [] } }, { $set: { format: FORMAT } }, options);
  }

  /** The cells of those names that have a row. */
  async read(names: readonly string[], options: Options): Promise<Map<string, string | undefined>> {
    const found = await this.#find({ _id: { $in: [GUARD, ...names] } }, names.length, options);
    return new Map(found.map((row) => [String(row._id), cellOf(row)]));
  }

  async list(prefix: string, { after = '', limit }: LedgerPage, options: Options): Promise<LedgerRow[]> {
    const page = { _id: { ...startingWith(prefix), ...(after && { $gt: after }) }, high: { $gt: 0 } };
    const found = await this.#find({ $or: [{ _id: GUARD }, page] }, limit, options);
    return found.map((row) => ({ name: String(row._id), high: highIn(String(row._id), cellOf(row)) }));
  }

  /**
   * The step of `reserve`. It gives `undefined` for a missing row, unless it may `upsert`. A row that cannot be used is
   * left as it is. `wanted` is asked as the driver writes the command to its socket.
   */
  async raise(
    name: string,
    wanted: () => Reservation,
    options: Options & { upsert: boolean },
  ): Promise<bigint | undefined> {
    const decimal = (part: keyof Reservation): object => ({
      $toDecimal: { toBSON: () => String(wanted()[part]) },
    });
    const changes = {
      high: { $add: [{ $max: ['$high', decimal('floor')] }, decimal('size')] },
      format: FORMAT,
      // Only a write that changes a document locks it.
      ...(options.session && { turn: { $not: ['$turn'] } }),
    };
    const step = { $replaceWith: { $cond: [IS_USABLE, { $mergeObjects: ['$$ROOT', changes] }, '$$ROOT'] } };
    const row = await this.#rows.findOneAndUpdate({ _id: name }, [step], {
      ...options,
      ...FROM_PRIMARY,
      returnDocument: 'after',
    });
    return row ? highIn(name, cellOf(row)) : undefined;
  }

  async delete(prefix: string, options: Options): Promise<void> {
    await this.#rows.deleteMany({ _id: startingWith(prefix) }, options);
  }

  /** The filter must match the guard too. */
  async #find(filter: mongo.Filter<Stored>, limit: number, options: Options): Promise<Stored[]> {
    // One batch: a second command could land in another transaction.
    const size = { limit: limit + 1, batchSize: limit + 2 };
    const found = await this.#rows
      .find(filter, { ...options, ...FROM_PRIMARY, ...size, sort: { _id: 1 } })
      .toArray();
    const rows = found.filter(({ _id }) => typeof _id === 'string');
    if (rows.length < found.length || this.settings.disposable) return rows.slice(0, limit);
    const { name } = this.settings;
    throw new IdGenError(
      'STATE_MISMATCH',
      `The ledger's collection ${name} has been dropped or emptied. Restore it. If there is no backup, drop ` +
        `${name}_guard too, restart the apps, and raise each counter above its last number before they take calls. ` +
        'In tests, use mongoLedger(db, { disposable: true }).',
      { collection: name },
    );
  }
}

/** `CELL`, for a document that has arrived. No projection can do this: a write that the driver retries is answered without it. */
function cellOf({ format, high }: Stored): string {
  return `${format ?? FORMAT}:${Object(high)._bsontype === 'Decimal128' ? high : ''}`;
}

export function highIn(name: string, cell: string | undefined): bigint {
  const high = parseCell(cell);
  if (high === undefined) throw unusableRow(name, cell);
  return high;
}

/** The range ends where the prefix's last character is one higher. UTF-8 has none above U+10FFFF, and no surrogates. */
function startingWith(prefix: string): { $gte: string; $lt?: string } {
  const points = Array.from(
    prefix.replace(/\u{10ffff}+$/u, ''),
    (character) => character.codePointAt(0) ?? 0,
  );
  const last = points.pop();
  if (last === undefined) return { $gte: prefix };
  return { $gte: prefix, $lt: String.fromCodePoint(...points, last === 0xd7ff ? 0xe000 : last + 1) };
}
