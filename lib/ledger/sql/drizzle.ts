// Drizzle's `tx` does not say that it has ended. It goes on sending statements to the connection that it had, which a
// pool may have lent to another transaction. So from the first gapless call on, Drizzle's transactions are followed.
// The callback of a new transaction is wrapped, on any driver. That is too late for the older ones, which the app had
// asked for by then. Those show only in their BEGIN, COMMIT and ROLLBACK, which Drizzle itself sends on pg and mysql2.
// postgres.js sends its own, and from version 4 refuses an ended transaction by itself.
import { IdGenError } from '../../errors.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';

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
/** The connections on which a transaction was seen to begin or to end. One that began unseen cannot be open there. */
const renewed = new WeakSet<object>();
/** For each other connection, the transactions that began unseen, and were taken to be open. */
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
  getOrAdd(assumedOpen, connection, () => new Set<Transaction>()).add(transaction);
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

function watchStatements(prototype: Transaction): void {
  const { execute } = prototype;
  prototype.execute = function (this: Transaction, ...args) {
    noteStatement(this, String(args[0]?.queryChunks?.[0]?.value));
    return execute.apply(this, args);
  };
}

function noteStatement(transaction: Transaction, sql: string): void {
  const { nestedIndex } = transaction;
  const connection = connectionOf(transaction);
  const assumed = assumedOpen.get(connection);
  if (nestedIndex && new RegExp(`^(release|rollback to) savepoint sp${nestedIndex}$`).test(sql)) {
    ended.add(transaction);
    assumed?.delete(transaction);
    return;
  }
  // An older transaction begins this late if it has waited for the pool.
  if (/^(begin$|start transaction\b)/.test(sql)) begun.set(transaction, {});
  else if (sql === 'commit' || sql === 'rollback') ended.add(transaction);
  else return;
  renewed.add(connection);
  assumedOpen.delete(connection);
  // One that was taken to be open had ended, and drew its number in this one. Drizzle answers the error with a rollback.
  if (sql === 'commit' && [...(assumed ?? [])].some((other) => other !== transaction)) throw drawnInAnother();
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
