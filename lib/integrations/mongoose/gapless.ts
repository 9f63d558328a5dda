// Gapless fields and those with `when` are "late": they are numbered as a write is sent, after validation and all hooks.
// A write that MongoDB refuses ends its transaction, so from there on a number cannot be committed without its document.
import { type ClientSession, Document, type Model, type mongo } from 'mongoose';
import { fetchIds } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { UnstoredNumbers } from '../../entities/unstored.js';
import { transactionOf } from '../../ledger/mongo/transaction.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { replace, sessionOf, setStored } from './internals.js';
import { type Found, type Marks, valueOf } from './marks.js';
import { join, type Shape } from './shape.js';

/** The late fields that one inserted object lacks. */
export interface Insert {
  sent: object;
  refs: Found[];
}

const watched = new WeakSet<ClientSession>();
const transactions = new WeakMap<object, Transaction>();

/** One transaction of a session: its numbers, and the documents that show them. */
export class Transaction {
  readonly unstored = new UnstoredNumbers();
  /** For each model, the documents that it is saving, by key: the collection is given only a plain copy of each. */
  readonly documents = new Map<Marks, Map<string, Document[]>>();
  private readonly writes = new Set<Promise<unknown>>();

  private constructor(private readonly session: ClientSession) {}

  /** The session's latest transaction. The driver has no event for its end, so the session's two ways to end are replaced. */
  static of(session: ClientSession): Transaction {
    if (!watched.has(session)) {
      watched.add(session);
      replace(session, 'abortTransaction', (run, args) => Transaction.of(session).abort(() => run(...args)));
      replace(session, 'commitTransaction', (run, args) =>
        Transaction.of(session).commit(() => run(...args)),
      );
    }
    return getOrAdd(transactions, transactionOf(session), () => new Transaction(session));
  }

  /** The transaction's end waits for this write, or the driver would send it afterwards, with a number that has gone back. */
  track(write: Promise<unknown>): Promise<unknown> {
    const writing = write.finally(() => this.writes.delete(writing));
    this.writes.add(writing);
    return writing;
  }

  private async abort(run: () => unknown): Promise<unknown> {
    while (this.writes.size > 0) await Promise.allSettled(this.writes);
    // The driver refuses to abort after a commit, even one whose result is unknown.
    if (this.session.inTransaction()) this.unstored.rolledBack();
    return run();
  }

  private async commit(run: () => unknown): Promise<unknown> {
    while (this.writes.size > 0) await Promise.allSettled(this.writes);
    try {
      this.unstored.checkCommit();
    } catch (error) {
      await this.session.abortTransaction();
      // `withTransaction` asks every error of a commit for its labels.
      throw Object.assign(error as Error, { hasErrorLabel: () => false });
    }
    try {
      return await run();
    } catch (error) {
      const isUndone = (error as Partial<mongo.MongoError>).hasErrorLabel?.('TransientTransactionError');
      if (isUndone) this.unstored.rolledBack();
      throw error;
    }
  }
}

/** Notes a document that may get a number as it is sent, so that it shows the one that is stored. */
export function expectWrite(marks: Marks, document: Document, given?: ClientSession): void {
  const model = document.constructor as Model<unknown>;
  const session = model.modelName ? (given ?? sessionOf(document, model)) : undefined;
  if (!session?.inTransaction()) return;
  const byKey = getOrAdd(Transaction.of(session).documents, marks, () => new Map<string, Document[]>());
  getOrAdd(byKey, String(document._id), () => []).push(document);
}

/** Runs `prepare`, numbers the inserts and sends them, all in the transaction that the session has now. */
export function insertNumbered(
  { marks, root }: { marks: Marks; root: Shape },
  inserts: Insert[],
  session: ClientSession | undefined,
  prepare: () => Promise<void> | undefined,
  send: () => unknown,
): Promise<unknown> {
  const [{ field }] = inserts.flatMap(({ refs }) => refs) as [Found];
  const noTransaction = (): Error =>
    refusal(
      field,
      `${field.when ? 'it has when' : 'its tag is gapless'}, so the write needs a session whose transaction is open.`,
    );
  if (!session?.inTransaction()) throw noTransaction();
  const transaction = Transaction.of(session);
  const { unstored, documents } = transaction;

  const pairs = inserts.flatMap(({ sent, refs }) => {
    const noted = documents.get(marks)?.get(String(Reflect.get(sent, '_id'))) ?? [];
    // `bulkWrite` sends the document itself, or a copy that is a document too.
    const document = noted.findLast((one) => one !== sent) ?? noted[0];
    const own = document ? marks.lateIn(document, root) : refs;
    if (own.length !== refs.length)
      throw refusal(field, 'a subdocument with nothing but a gapless number is not stored. Give it a value.');
    // Only `connection.transaction` does this by itself. Without it, a second try would be an update of nothing.
    if (document) unstored.onRollback(() => (document.isNew = true));
    return refs.map((copy, at) => ({ ...(own[at] as Found), copy }));
  });

  const write = async (): Promise<unknown> => {
    await prepare();
    const drawn = await fetchIds(marks.source, pairs, { transaction: session, unstored });
    if (!session.inTransaction()) throw noTransaction();
    for (const [pair, id] of drawn) {
      for (const ref of [pair, pair.copy]) {
        store(ref, id);
        unstored.onRollback(() => valueOf(ref) === id && store(ref, undefined));
      }
    }
    const result = await send();
    unstored.stored(drawn.map(([{ field }, id]) => ({ field, object: { [field.property]: id } })));
    return result;
  };
  return transaction.track(write());
}

/** Sets a number that is being stored. No setter runs, `immutable` does not stop it, and the path is not marked as modified. */
export function store({ object, field, shape }: Found, id: unknown): void {
  if (object instanceof Document) setStored(object, join(shape.inner, field.property), id);
  else if (!Reflect.set(object, field.property, id)) throw refusal(field, 'the object is frozen.');
}
