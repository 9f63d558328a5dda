import { z } from 'zod';
import { IdGenError, quote } from '../../errors.js';
import { fields, flag, read, tidied, whole } from '../../options/values.js';
import type { Ledger } from '../ledger.js';
import { LedgerCollection } from './collection.js';
import { Gapless } from './gapless.js';
import type { Db } from './rows.js';

/** The driver's `Db`, of any copy or version of the driver. */
export interface MongoDb {
  readonly databaseName: string;
}

export interface MongoLedgerOptions {
  /** Default: `idgen_ledger`. */
  collection?: string;
  /** The longest wait for the database, or for a row that a transaction holds. Default: 3000. */
  timeoutMs?: number | string;
  /** For tests: makes the collection again whenever it is missing, so counters can start again. Default: false. */
  disposable?: boolean | string;
}

/** A ledger that has every optional method but `close`: the connection is the app's. */
export type MongoLedger = Required<Omit<Ledger, 'close'>>;

const OPTIONS = fields({
  collection: tidied(
    z
      .string('must be a name of up to 120 characters, with no $ and not under "system."')
      .regex(/^(?!system\.)[^$\0]{1,120}$/)
      .optional(),
  ),
  timeoutMs: whole(1, 3_600_000),
  disposable: flag,
});

/** A ledger in MongoDB. Mongoose's `connection.db` is `undefined` until it has connected, and is refused until then. */
export function mongoLedger(db: MongoDb | undefined, options?: MongoLedgerOptions): MongoLedger {
  if (typeof Reflect.get(Object(db), 'command') !== 'function') {
    throw new IdGenError(
      'INVALID_OPTIONS',
      `mongoLedger takes the driver's Db, not ${typeof db === 'string' ? 'text' : quote(db)}. ` +
        "Pass client.db(), or Mongoose's connection.db once it has connected.",
    );
  }
  const given = read(OPTIONS, options ?? {}, 'mongoLedger');
  const { collection: name = 'idgen_ledger', timeoutMs = 3000, disposable = false } = given;
  // Held in a closure, so that logging the ledger shows no password.
  const collection = new LedgerCollection(db as Db, { name, timeoutMs, disposable });
  const gapless = new Gapless(collection);
  return {
    open: () => collection.open(),
    now: () => collection.now(),
    place: () => collection.place(),
    check: () => collection.check(),
    disposable,
    reserve: (name, reservation) => collection.reserve(name, reservation),
    reserveIn: (transaction, reservations, proof) => gapless.reserve(transaction, reservations, proof),
    join: async (transaction) => gapless.join(transaction),
    list: (prefix, page) => collection.list(prefix, page),
    listIn: (transaction, prefix, page) => gapless.list(transaction, prefix, page),
    delete: (prefix) => collection.delete(prefix),
  };
}
