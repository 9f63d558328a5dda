// Gapless numbers, and those of `when` fields, are drawn as a write is sent, after validation and all hooks. A write that
// MongoDB refuses ends its transaction, so from there on a number cannot be committed without its document.
import { type ClientSession, Document, type Model, type mongo } from 'mongoose';
import { fetchIds } from '../../entities/fill.js';
import { refusal } from '../../entities/generated-id.decorator.js';
import { UnstoredNumbers } from '../../entities/unstored.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { replace, sessionOf, setStored } from './internals.js';
import { type Found, type Marks, valueOf } from './marks.js';
import { join, type Shape } from './shape.js';

/** The gapless fields that one inserted object lacks. */
export interface Insert {
  sent: object;
  refs: Found[];
}

const watched = new WeakMap<ClientSession, Transactions>();

/** Follows a session's transactions, one after the other. The driver has no event for their end. */
export class Transactions {
  readonly unstored = new UnstoredNumbers();
  /** For each model, the documents that it is saving, by key: the collection is given only a plain copy of each. */
  readonly documents = new Map<Marks, Map<string, Document[]>>();
  private readonly writes = new Set<Promise<unknown>>();

  constructor(private readonly session: ClientSession) {
    replace(session, 'abortTransaction', (run, args) => this.end(() => this.abort(() => run(...args))));
    replace(session, 'commitTransaction', (run, args) => this.end(() => this.commit(() => run(...args))));
    replace(session, 'startTransaction', (run, args) => {
      run(...args);
      // What has not been rolled back by now was committed, or may have been.
      this.unstored.committed();
    });
  }

  static of(session: ClientSession): Transactions {
    if (!watched.has(session)) watched.set(session, new Transactions(session));
    return watched.get(session) as Transactions;
  }

  /** The transaction's end waits for this write. */
  track(write: Promise<unknown>): Promise<unknown> {
    const writing = write.finally(() => this.writes.delete(writing));
    this.writes.add(writing);
    return writing;
  }

  /** Waits for the writes first. The driver would send a late one outside the transaction, with a number that has gone back. */
  private async end(run: () => Promise<unknown>): Promise<unknown> {
    while (this.writes.size > 0) await Promise.allSettled(this.writes);
    this.documents.clear();
    return run();
  }

  private async abort(run: () => unknown): Promise<unknown> {
    // The driver refuses to abort after a commit, even one whose result is unknown.
    if (this.session.inTransaction()) this.unstored.rolledBack();
    return run();
  }

  private async commit(run: () => unknown): Promise<unknown> {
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
export function expectWrite(marks: Marks, document: Document): void {
  const model = document.constructor as Model<unknown>;
  const session = model.modelName ? sessionOf(document, model) : undefined;
  if (!session?.inTransaction()) return;
  const byKey = getOrAdd(Transactions.of(session).documents, marks, () => new Map<string, Document[]>());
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
  const transactions = Transactions.of(session);
  const { unstored, documents } = transactions;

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
  return transactions.track(write());
}

/** Sets a number that is being stored. No setter runs, `immutable` does not stop it, and the path is not marked as modified. */
export function store({ object, field, shape }: Found, id: unknown): void {
  if (object instanceof Document) setStored(object, join(shape.inner, field.property), id);
  else if (!Reflect.set(object, field.property, id)) throw refusal(field, 'the object is frozen.');
}
