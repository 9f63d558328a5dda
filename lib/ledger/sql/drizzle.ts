// Drizzle's `tx` does not say that it has ended. It goes on sending statements to the connection that it had, which a
// pool may have lent to another transaction. So from the first gapless call on, Drizzle's transactions are followed.
import { IdGenError } from '../../errors.js';

type Work = (transaction: Transaction) => unknown;

interface Transaction {
  /** 0 for a transaction, and more for a savepoint in one. */
  nestedIndex?: number;
  session: { client?: { connection?: object } };
  execute(query?: { queryChunks?: { value?: unknown }[] }): unknown;
}

const watchedClasses = new WeakSet<object>();
const ended = new WeakSet<Transaction>();
/** The transactions that were seen to begin. A savepoint has the transaction around it. */
const begun = new WeakMap<Transaction, { outer?: Transaction }>();
/** The connections on which a transaction was seen to begin or to end. No older one can be open there. */
const renewed = new WeakSet<object>();
/** For each other connection, the older transactions that were taken to be open. */
const assumedOpen = new WeakMap<object, Set<Transaction>>();

export function isDrizzleOpen(given: object): boolean {
  const transaction = given as Transaction;
  const prototype: Transaction = Object.getPrototypeOf(transaction);
  if (!watchedClasses.has(prototype)) {
    watchedClasses.add(prototype);
    watchCallbacks(Object.getPrototypeOf(transaction.session), false);
    watchCallbacks(prototype, true);
    watchStatements(prototype);
  }
  if (ended.has(transaction)) return false;
  const start = begun.get(transaction);
  if (start) return !start.outer || isDrizzleOpen(start.outer);
  const connection = connectionOf(transaction);
  if (renewed.has(connection)) return false;
  assumedOpen.set(connection, (assumedOpen.get(connection) ?? new Set<Transaction>()).add(transaction));
  return true;
}

/** A transaction is open while its callback runs. */
function watchCallbacks(prototype: object, isNested: boolean): void {
  const original: (work: Work, ...rest: unknown[]) => unknown = Reflect.get(prototype, 'transaction');
  Reflect.set(prototype, 'transaction', function (this: Transaction, work: Work, ...rest: unknown[]) {
    const followed: Work = async (transaction) => {
      begun.set(transaction, { outer: isNested ? this : undefined });
      try {
        return await work(transaction);
      } finally {
        ended.add(transaction);
      }
    };
    return original.call(this, followed, ...rest);
  });
}

/**
 * A transaction that began before the first gapless call shows only its end, as a statement. If another one commits
 * in its place, it had ended already, and its number would be a gap. That commit fails, and Drizzle rolls back.
 */
function watchStatements(prototype: Transaction): void {
  const { execute } = prototype;
  prototype.execute = function (this: Transaction, ...args) {
    const sql = String(args[0]?.queryChunks?.[0]?.value);
    const connection = connectionOf(this);
    const assumed = assumedOpen.get(connection);
    if (this.nestedIndex && new RegExp(`^(release|rollback to) savepoint sp${this.nestedIndex}$`).test(sql)) {
      ended.add(this);
      assumed?.delete(this);
    } else if (/^(begin|start transaction\b.*|commit|rollback)$/.test(sql)) {
      renewed.add(connection);
      assumedOpen.delete(connection);
      if (sql === 'commit' && [...(assumed ?? [])].some((other) => other !== this)) throw drawnInAnother();
    }
    return execute.apply(this, args);
  };
}

/** mysql2 wraps a connection anew each time that it lends it. */
function connectionOf({ session }: Transaction): object {
  return session.client?.connection ?? session.client ?? session;
}

function drawnInAnother(): IdGenError {
  return new IdGenError(
    'INVALID_ARGUMENT',
    'A Drizzle transaction that had ended drew a gapless number in this one, so this commit would leave a gap. ' +
      'Await each call inside its transaction.',
  );
}
