import { IdGenError } from '../../errors.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import type { LedgerPage, LedgerRow, NamedReservation } from '../ledger.js';
import { checkReservation } from '../rows.js';
import { isDenied, type LedgerCollection } from './collection.js';
import type { Session } from './rows.js';
import { transactionOf } from './transaction.js';

const NOTHING = { floor: 0n, size: 0n };
const ILLEGAL_OPERATION = 20;

/** One transaction of a session. The session itself goes on to others, as at each retry of `withTransaction`. */
class Joined {
  /** The proof's row, once it has been found in this transaction. It shows that the session reaches this ledger. */
  proof: string | undefined = undefined;
  /** MongoDB takes one command of a transaction at a time. */
  last: Promise<unknown> = Promise.resolve();

  constructor(
    readonly session: Session,
    private readonly transaction: object,
  ) {}

  get isOpen(): boolean {
    return transactionOf(this.session) === this.transaction && this.session.inTransaction();
  }
}

/** Raises rows inside a session's transaction. */
export class Gapless {
  readonly #joined = new WeakMap<object, Joined>();

  constructor(private readonly collection: LedgerCollection) {}

  /** The session knows its transaction, so this asks the server nothing. */
  join(given: unknown): Joined {
    if (given instanceof Joined) return given;
    const session = Object(given) as Session;
    if (typeof session.inTransaction !== 'function' || !session.inTransaction()) throw notInTransaction();
    if (!this.collection.isSameClient(Reflect.get(session, 'client')))
      throw this.#elsewhere("its session is another MongoClient's. Start it on the ledger's connection");
    const transaction = transactionOf(session);
    return getOrAdd(this.#joined, transaction, () => new Joined(session, transaction));
  }

  async reserve(given: unknown, reservations: readonly NamedReservation[], proof: string): Promise<bigint[]> {
    const joined = this.join(given);
    const { session } = joined;
    const { rows } = this.collection;
    for (const reservation of reservations) checkReservation(reservation.name, reservation);
    return this.#inLine(joined, async () => {
      // A collection that was made again has lost the proof.
      if (joined.proof !== proof && !rows.settings.disposable) {
        if (!(await rows.read([proof], { session })).has(proof))
          throw this.#elsewhere(
            'the collection holds another ledger, or was set up after the transaction began',
          );
        joined.proof = proof;
      }
      const highs: bigint[] = [];
      for (const reservation of reservations) {
        // The driver sends a command later, in whatever transaction the session has by then. If that is no longer this
        // one, the command asks for no numbers.
        const wanted = (): typeof NOTHING => (joined.isOpen ? reservation : NOTHING);
        if (joined.isOpen)
          highs.push((await rows.raise(reservation.name, wanted, { session, upsert: true })) as bigint);
      }
      return highs;
    });
  }

  async list(given: unknown, prefix: string, page: LedgerPage): Promise<LedgerRow[]> {
    const joined = this.join(given);
    return this.#inLine(joined, () => this.collection.rows.list(prefix, page, { session: joined.session }));
  }

  #inLine<T>(joined: Joined, work: () => Promise<T>): Promise<T> {
    const run = async (): Promise<T> => {
      await this.collection.open();
      if (!joined.isOpen) throw notInTransaction();
      const result = await work().catch(this.#explain);
      if (!joined.isOpen) throw notInTransaction();
      return result;
    };
    return (joined.last = joined.last.then(run, run));
  }

  /** Other errors stay as the driver made them, so that `withTransaction` knows which to retry. */
  readonly #explain = (error: unknown): never => {
    const { code, originalError } = Object(error) as { code?: number; originalError?: { code?: number } };
    if ((originalError?.code ?? code) === ILLEGAL_OPERATION)
      throw new IdGenError(
        'INVALID_OPTIONS',
        'Gapless numbers need transactions: run MongoDB as a replica set.',
      );
    throw isDenied(error) ? this.collection.explain(error) : error;
  };

  #elsewhere(reason: string): IdGenError {
    const { name } = this.collection.rows.settings;
    const message = `The transaction does not reach the ledger ${name}: ${reason}.`;
    return new IdGenError('STATE_MISMATCH', message, { collection: name });
  }
}

function notInTransaction(): IdGenError {
  return new IdGenError(
    'INVALID_ARGUMENT',
    'A gapless number needs a ClientSession whose transaction is open. Call it inside withTransaction, and await it there.',
  );
}
