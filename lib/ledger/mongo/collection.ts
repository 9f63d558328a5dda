import { createHash } from 'node:crypto';
import type { mongo } from 'mongoose';
import { IdGenError, type IdGenErrorCode, reasonOf } from '../../errors.js';
import { withTimeout } from '../../plumbing/deadline.js';
import { Gatherer } from '../../plumbing/gather.js';
import { KeyedMutex } from '../../plumbing/mutex.js';
import { Once } from '../../plumbing/once.js';
import type { LedgerPage, LedgerRow, Reservation } from '../ledger.js';
import { checkReservation, merge, shareOut } from '../rows.js';
import { type Db, FROM_PRIMARY, highIn, Rows, type MongoSettings } from './rows.js';

const MAX_READS = 1000;
/** The server gives up first, so that a locked row can be told from a silent server. */
const SERVERS_SHARE = 0.7;
const UNAUTHORIZED = 13;
const AUTHENTICATION_FAILED = 18;
const MAX_TIME_EXPIRED = 50;

/** What the ledger does outside any transaction. */
export class LedgerCollection {
  readonly rows: Rows;
  readonly #db: Db;
  readonly #limit: { maxTimeMS: number };
  /** One write of a row is under way at a time. The reservations that come meanwhile share the next. */
  readonly #mutex = new KeyedMutex();
  readonly #writes = new Gatherer<Reservation, bigint>((take, name) =>
    this.#mutex.run(name, () => this.#writeAll(name, take())),
  );
  readonly #reads = new Gatherer<string, string | undefined>(async (take) => {
    const names = take();
    const cells = await this.#run(() => this.rows.read(names, this.#limit));
    return names.map((name) => cells.get(name));
  }, MAX_READS);
  readonly #opening = new Once(() =>
    this.#run(async () => {
      const { isGuarded } = await this.#inspect();
      if (!isGuarded && !this.rows.settings.disposable) await this.rows.guard(this.#limit);
    }),
  );

  constructor(db: Db, settings: MongoSettings) {
    this.#db = db;
    this.#limit = { maxTimeMS: Math.ceil(settings.timeoutMs * SERVERS_SHARE) };
    this.rows = new Rows(db, settings);
  }

  open(): Promise<void> {
    return this.#opening.run();
  }

  check(): Promise<{ exists: boolean }> {
    return this.#run(async () => {
      const { exists } = await this.#inspect();
      await this.rows.rehearse(this.#limit);
      return { exists };
    });
  }

  async reserve(name: string, reservation: Reservation): Promise<bigint> {
    checkReservation(name, reservation);
    const { floor, size } = reservation;
    await this.open();
    if (size === 0n) {
      const cell = await this.#reads.add(name);
      const high = cell === undefined ? 0n : highIn(name, cell);
      if (high >= floor) return high;
    }
    return this.#writes.add({ floor, size }, name);
  }

  async list(prefix: string, page: LedgerPage): Promise<LedgerRow[]> {
    await this.open();
    return this.#run(() => this.rows.list(prefix, page, this.#limit));
  }

  async delete(prefix: string): Promise<void> {
    await this.open();
    await this.#run(() => this.rows.delete(prefix, this.#limit));
  }

  async now(): Promise<number> {
    return Number((await this.#hello()).localTime);
  }

  /** A replica set is known by its members, whichever is the primary. Any other server is known by its address. */
  async place(): Promise<string> {
    const { srvHost, hosts: addresses } = this.#db.client.options;
    const { setName, hosts = srvHost ? [srvHost] : addresses } = await this.#hello();
    const place = [setName, hosts.map(String).sort(), this.#db.databaseName, this.rows.settings.name];
    return createHash('sha256').update(JSON.stringify(place)).digest('hex').slice(0, 32);
  }

  isSameClient(client: unknown): boolean {
    return client === this.#db.client;
  }

  /** The driver's error is not kept: it can hold the client's settings. */
  explain(error: unknown): IdGenError {
    if (error instanceof IdGenError) return error;
    const { code, name } = Object(error) as Partial<mongo.MongoError>;
    const reason = reasonOf(error, [this.#db.client.options.credentials?.password ?? '']);
    if (code === AUTHENTICATION_FAILED) return this.#error('AUTH_FAILED', reason);
    if (isDenied(error))
      return this.#error('PERMISSION_DENIED', 'its user lacks a right. Grant it the role readWrite.');
    if (code === MAX_TIME_EXPIRED && name === 'MongoServerError') return this.#locked();
    return this.#error('LEDGER_UNAVAILABLE', reason);
  }

  async #writeAll(name: string, all: readonly Reservation[]): Promise<bigint[]> {
    return shareOut(await this.#run(() => this.#write(name, merge(all))), all);
  }

  /** A row is made only after a read has found the guard: in a dropped collection, every row is missing. */
  async #write(name: string, reservation: Reservation): Promise<bigint> {
    const raise = (upsert: boolean): Promise<bigint | undefined> =>
      this.rows.raise(name, () => reservation, { ...this.#limit, upsert });
    const high = await raise(false);
    if (high !== undefined) return high;
    await this.rows.read([], this.#limit);
    // Behind a transaction that has made the same row, MongoDB waits past `maxTimeMS`.
    return (await withTimeout(this.#limit.maxTimeMS, raise(true), () => this.#locked())) as bigint;
  }

  async #inspect(): Promise<{ exists: boolean; isGuarded: boolean }> {
    const { name } = this.rows.settings;
    const [[found], isGuarded] = await Promise.all([
      this.#db.listCollections({ name }, { ...this.#limit, ...FROM_PRIMARY, nameOnly: false }).toArray(),
      this.rows.isGuarded(this.#limit),
    ]);
    const { collation, capped, expireAfterSeconds } = found?.options ?? {};
    if (found && (found.type !== 'collection' || collation || capped || expireAfterSeconds)) {
      const reason =
        'it must be a plain collection, with no collation, cap or expiry. Copy its rows into one.';
      throw this.#error('STATE_MISMATCH', reason);
    }
    return { exists: found !== undefined, isGuarded };
  }

  #hello(): Promise<{ localTime?: Date; setName?: string; hosts?: unknown[] }> {
    return this.#run(() => this.#db.command({ hello: 1 }, FROM_PRIMARY));
  }

  /** The driver alone would wait 30 s for a server, and without end for an answer. */
  async #run<T>(work: () => Promise<T>): Promise<T> {
    const { timeoutMs } = this.rows.settings;
    try {
      return await withTimeout(timeoutMs, work(), () => new Error(`it gave no answer in ${timeoutMs} ms.`));
    } catch (error) {
      throw this.explain(error);
    }
  }

  #locked(): IdGenError {
    return this.#error('LEDGER_UNAVAILABLE', 'a row stayed locked by a transaction.', true);
  }

  #error(code: IdGenErrorCode, reason: string, locked?: true): IdGenError {
    const collection = `${this.#db.databaseName}.${this.rows.settings.name}`;
    return new IdGenError(code, `The ledger ${collection} in MongoDB cannot be used: ${reason}`, {
      collection,
      ...(locked && { locked }),
    });
  }
}

export function isDenied(error: unknown): boolean {
  return Reflect.get(Object(error), 'code') === UNAUTHORIZED;
}
