import { jest } from '@jest/globals';
import { getConnectionToken, MongooseModule } from '@nestjs/mongoose';
import mongoose from 'mongoose';
import { GeneratedId, IdGenModule, type IdGenService } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { mongoLedger } from 'nestjs-idgen/mongo';
import { withGeneratedIds } from 'nestjs-idgen/mongoose';
import { startMongo } from '../../scripts/servers/index.js';
import { billOptions, draftIds, itKeepsDrafts, quoteOptions } from './drafts.js';
import { boot } from './support.js';

class Line {
  @GeneratedId('line', { scope: (line) => line.shop }) number: number;
}
class Book {
  @GeneratedId('line', { scope: (book) => book.shop }) page: number;
}
class Invoice {
  @GeneratedId() _id: string;
  @GeneratedId('invoice', { scope: (invoice) => invoice.shop }) number: number;
}

const UNDO = new Error('Roll back.');
const upTo = (length: number) => Array.from({ length }, (_, i) => i + 1);
const conflict = () => new mongoose.mongo.MongoServerError({ errorLabels: ['TransientTransactionError'] });

let server, app, ids: IdGenService, connection: mongoose.Connection, Invoices: mongoose.Model<any>;
beforeAll(async () => {
  server = await startMongo({ replicaSet: true });
  const gapless = { strategy: 'counter', gapless: true } as const;
  ({ app, ids } = await boot(
    MongooseModule.forRoot(server.url),
    IdGenModule.forRootAsync({
      inject: [getConnectionToken()],
      useFactory: ({ db }: mongoose.Connection) => ({
        store: memoryStore(),
        ledger: mongoLedger(db),
        generators: { invoice: gapless, line: gapless },
      }),
    }),
  ));
  connection = app.get(getConnectionToken());
  const schema = new mongoose.Schema({
    _id: String,
    number: { type: Number, required: true, immutable: true },
    shop: String,
    total: { type: Number, min: 0 },
    note: {},
    lines: [new mongoose.Schema({ number: { type: Number, required: true }, shop: String })],
    cover: new mongoose.Schema({ number: Number }, { _id: false }),
  });
  Invoices = connection.model(
    'Invoice',
    withGeneratedIds(schema, Invoice, ids, { lines: Line, cover: Line }),
  );
  await Invoices.init();
}, 180_000);
afterAll(async () => {
  await app?.close();
  await server.stop();
});

let shop: string;
let shops = 0;
beforeEach(() => void (shop = `shop${++shops}`));
afterEach(() => {
  jest.restoreAllMocks();
  useStorage(false);
});

/** Gives the options of a write. Before Mongoose 8.4, which brought the setting, they must name the session. */
function useStorage(isOn: boolean) {
  const exists = !/^8\.[0-3]\./.test(mongoose.version);
  if (exists) mongoose.set('transactionAsyncLocalStorage', isOn);
  return (session: unknown) => (exists && isOn ? {} : { session });
}

const stored = async () => (await Invoices.find({ shop }).sort('number').lean()).map(({ number }) => number);
const inSession = (work) => connection.getClient().withSession((session) => session.withTransaction(work));

/** Each makes its object once, and gives the function that writes it. */
const writes: Record<string, (row: any) => [any, (options: any, session: any) => Promise<any>]> = {
  save: (row, made = new Invoices(row)) => [made, (options) => made.save(options)],
  create: (row, made = new Invoices(row)) => [made, (options) => Invoices.create([made], options)],
  insertMany: (row, made = new Invoices(row)) => [made, (options) => Invoices.insertMany([made], options)],
  'the collection': (row) => [row, (_, session) => Invoices.collection.insertMany([row], { session })],
  bulkSave: (row, made = new Invoices(row)) => [made, (options) => Invoices.bulkSave([made], options)],
};

describe.each(Object.keys(writes))('%s', (name) => {
  it.each(['withTransaction', 'connection.transaction', 'transactionAsyncLocalStorage'])(
    'keeps no number from a try that %s aborted',
    async (way) => {
      const optionsOf = useStorage(way === 'transactionAsyncLocalStorage');
      const transact = way === 'withTransaction' ? inSession : (work) => connection.transaction(work);
      const [invoice, write] = writes[name]({ shop, lines: [{ shop }, { shop }] });
      const numbers = () => [invoice.number, ...invoice.lines.map(({ number }) => number)];
      const seen: unknown[] = [];
      await transact(async (session) => {
        seen.push(numbers());
        // Another request takes the number that the first try gave back.
        if (seen.length > 1) await inSession((session) => Invoices.create([{ shop }], { session }));
        await write(optionsOf(session), session);
        seen.push(numbers());
        if (seen.length === 2) throw conflict();
      });
      const none = [undefined, undefined, undefined];
      expect(seen).toEqual([none, [1, 1, 2], none, [2, 1, 2]]);
      expect(await stored()).toEqual([1, 2]);
      expect(await Invoices.findById(invoice._id).lean()).toMatchObject({
        number: 2,
        lines: [{ number: 1 }, { number: 2 }],
      });
      expect(invoice.modifiedPaths?.() ?? []).toEqual([]);
    },
  );
});

it('numbers plain rows in their order, and gives back documents that have the numbers', async () => {
  const made = await inSession(async (session) => {
    const rows = () => [{ shop }, { shop, number: 90 }, { shop }];
    await Invoices.bulkWrite([{ insertOne: { document: { shop } } }], { session });
    await Invoices.insertMany([{ shop }], { session, lean: true });
    return [
      ...(await Invoices.insertMany(rows(), { session })),
      ...(await Invoices.create(rows(), { session, ordered: true })),
    ];
  });
  expect(made.map(({ number }) => number)).toEqual([3, 90, 4, 5, 90, 6]);
  expect(await stored()).toEqual([1, 2, 3, 4, 5, 6, 90, 90]);
});

it('takes no document for another, where bulkWrite is given documents with no key', async () => {
  const invoices = [new Invoices({ shop }), new Invoices({ shop: `${shop}b` })];
  const operations = invoices.map((document) => ({ insertOne: { document } }));
  await inSession((session) => Invoices.bulkWrite(operations, { session, skipValidation: true }));
  for (const { shop } of invoices) expect(await ids.peek('invoice', { scope: shop })).toBe('2');
});

it("numbers a field of a nested object by that object's scope, and takes it back at a rollback", async () => {
  const schema = new mongoose.Schema({ shop: String, book: { page: Number, shop: String } });
  const Entries = connection.model('Entry', withGeneratedIds(schema, class {}, ids, { book: Book }));
  await Entries.init();
  const entry = new Entries({ shop: 'another', book: { shop } });
  const undone = inSession((session) => entry.save({ session }).then(() => Promise.reject(UNDO)));
  await expect(undone).rejects.toBe(UNDO);
  expect(entry.book!.page).toBe(undefined);
  await inSession((session) => entry.save({ session }));
  expect(await ids.peek('line', { scope: shop })).toBe('2');
  for (const one of [entry.toObject(), await Entries.findOne().lean()])
    expect(one.book).toEqual({ page: 1, shop });
});

it('keeps 1 to n for requests that run at once, of which every fourth rolls back', async () => {
  const optionsOf = useStorage(true);
  const invoices = upTo(12).map(() => new Invoices({ shop }));
  await Promise.all(
    invoices.map((invoice, at) =>
      connection
        .transaction((session) =>
          invoice.save(optionsOf(session)).then(() => at % 4 === 0 && Promise.reject(UNDO)),
        )
        .catch((error) => expect(error).toBe(UNDO)),
    ),
  );
  expect(await stored()).toEqual(upTo(9));
  for (const { _id, number } of invoices) expect((await Invoices.findById(_id))?.number).toBe(number);
});

it('takes no number for a document that is only validated, or is not valid', async () => {
  await inSession(async (session) => {
    const draft = new Invoices({ shop });
    draft.$session(session);
    await draft.validate();
    await expect(new Invoices({ shop, total: -1 }).save({ session })).rejects.toThrow(/minimum/);
    await Invoices.insertMany([{ shop, total: -1 }, { shop }], { session, ordered: false });
  });
  expect(await stored()).toEqual([1]);
  expect(await ids.peek('invoice', { scope: shop })).toBe('2');
});

it('takes the number back when the commit is what fails', async () => {
  const invoice = new Invoices({ shop });
  const before: unknown[] = [];
  await inSession(async (session) => {
    before.push(invoice.number);
    await invoice.save({ session });
    // The server alone ends the transaction, as when it has run for too long.
    if (before.length === 1) await connection.db!.admin().command({ abortTransaction: 1 }, { session });
  });
  expect([before, invoice.number, await stored()]).toEqual([[undefined, undefined], 1, [1]]);
});

it('leaves the number when the result of the commit is unknown', async () => {
  const invoice = new Invoices({ shop });
  await connection.getClient().withSession(async (session) => {
    const commit = session.commitTransaction.bind(session);
    const lost = new mongoose.mongo.MongoServerError({ errorLabels: ['UnknownTransactionCommitResult'] });
    session.commitTransaction = () => commit().then(() => Promise.reject(lost));
    session.startTransaction();
    await invoice.save({ session });
    await expect(session.commitTransaction()).rejects.toBe(lost);
    await expect(session.abortTransaction()).rejects.toThrow(/after calling commitTransaction/);
  });
  expect([invoice.number, await stored()]).toEqual([1, [1]]);
});

it("leaves a committed number when the session's next transaction rolls back", async () => {
  const [first, second] = [new Invoices({ shop }), new Invoices({ shop })];
  await connection.getClient().withSession(async (session) => {
    await session.withTransaction(() => first.save({ session }));
    const undone = session.withTransaction(() => second.save({ session }).then(() => Promise.reject(UNDO)));
    await expect(undone).rejects.toBe(UNDO);
  });
  expect([first.number, second.number]).toEqual([1, undefined]);
});

it('refuses to commit a number whose document the driver could not send', async () => {
  const note: any = {};
  note.self = note;
  const commit = inSession((session) =>
    expect(Invoices.collection.insertOne({ shop, note }, { session })).rejects.toThrow(/circular/i),
  );
  await expect(commit).rejects.toThrow(/would leave a gap/);
  await connection.getClient().withSession(async (session) => {
    session.startTransaction();
    await expect(
      Invoices.collection.insertOne(Object.freeze({ _id: 'x', shop }), { session }),
    ).rejects.toThrow(/frozen/);
    await expect(session.commitTransaction()).rejects.toThrow(/would leave a gap/);
    expect(session.inTransaction()).toBe(false);
  });
  expect(await ids.peek('invoice', { scope: shop })).toBe('1');
});

it('stores nothing when the transaction is rolled back between the number and the insert', async () => {
  const { insertOne } = mongoose.mongo.Collection.prototype;
  let fail: (error: Error) => void, saving: Promise<unknown>;
  jest.spyOn(mongoose.mongo.Collection.prototype, 'insertOne').mockImplementationOnce(async function (
    ...args
  ) {
    fail(UNDO);
    await new Promise((resolve) => setTimeout(resolve, 200));
    return insertOne.apply(this, args);
  });
  const invoice = new Invoices({ shop });
  const session = await connection.startSession();
  const failing = session.withTransaction(() => {
    saving = invoice.save({ session });
    return new Promise((_, reject) => (fail = reject));
  });
  await expect(failing).rejects.toBe(UNDO);
  await Promise.allSettled([saving!]);
  await session.endSession();
  expect([invoice.number, await stored()]).toEqual([undefined, []]);
});

it('refuses a write that could not keep its number', async () => {
  await expect(Invoices.create({ shop })).rejects.toThrow(/needs a session whose transaction is open/);
  await inSession(async (session) => {
    const upsert = Invoices.updateOne({ shop }, { total: 1 }, { upsert: true, session });
    await expect(upsert).rejects.toThrow(/only an insert/);
    await expect(new Invoices({ shop, cover: {} }).save({ session })).rejects.toThrow(/Give it a value/);
    if (!connection.bulkWrite) return expect(mongoose.version).toMatch(/^8\.[0-8]\./);
    const insert = { model: 'Invoice', name: 'insertOne', document: { shop } } as const;
    await expect(connection.bulkWrite([insert], { session })).rejects.toThrow(/Use Invoice.bulkWrite/);
  });
  expect(await stored()).toEqual([]);
  class Keyed {
    @GeneratedId('invoice') _id: number;
  }
  expect(() => withGeneratedIds(new mongoose.Schema({ _id: Number }), Keyed, ids)).toThrow(
    /field of its own/,
  );
});

describe('drafts', () => {
  class Draft {
    @GeneratedId('bill', billOptions) number: any;
    @GeneratedId('quote', quoteOptions) quote: any;
  }
  let own, Drafts: mongoose.Model<any>;
  beforeAll(async () => {
    own = await draftIds(mongoLedger(connection.db));
    const schema = new mongoose.Schema({
      ...Object.fromEntries(['number', 'quote', 'branch', 'offer', 'pattern'].map((name) => [name, String])),
      status: { type: String, default: 'draft' },
      total: { type: Number, default: 1 },
      note: { type: String, unique: true, sparse: true },
    });
    Drafts = connection.model('Draft', withGeneratedIds(schema, Draft, own));
    await Drafts.init();
  });
  afterAll(() => own.close());
  const transaction = (run) => connection.transaction(run);
  const add = (data) => transaction((session) => new Drafts(data).save({ session }));
  const load = ({ _id }, session?) => Drafts.findById(_id, null, { session });
  const update = ({ _id }, data, session) =>
    Drafts.findByIdAndUpdate(_id, data, { session, returnDocument: 'after' }).exec();
  itKeepsDrafts({ add, load, update, transaction });

  it('shows the number on each saved copy, however little of it is loaded, until a rollback', async () => {
    const { _id } = await Drafts.create({ branch: 'saved' });
    const draft = await Drafts.findById(_id).lean();
    const copies = await Promise.all([1, 2, 3].map(() => Drafts.findById(_id, 'status __v')));
    const [undone, ...others] = copies.map((copy) => copy.set({ status: 'final' }));
    const failed = transaction(async (session) => {
      throw new Error((await undone.save({ session })).number);
    });
    await expect(failed).rejects.toThrow('saved-001');
    await Promise.all(others.map((copy) => transaction((session) => copy.save({ session }))));
    expect(copies.map(({ number }) => number)).toEqual([undefined, 'saved-001', 'saved-001']);
    await transaction((session) => update({ _id }, { $unset: { number: 1 } }, session));
    const stored = await Drafts.findById(_id).lean();
    expect(stored).toEqual({ ...draft, status: 'final', number: 'saved-001' });
  });

  it('updates the document that it has numbered, where a filter matches several', async () => {
    const filter = { branch: { $in: ['first', 'second'] } };
    for (const branch of filter.branch.$in) await Drafts.create({ branch });
    await transaction((session) =>
      Drafts.updateOne(filter, { status: 'final' }, { session, hint: { $natural: -1 } }),
    );
    const finals = await Drafts.find({ ...filter, status: 'final' }).lean();
    expect(finals.map(({ branch, number }) => number.replace(branch, ''))).toEqual(['-001']);
  });

  it('numbers the document that the sort and the collation choose, or none', async () => {
    for (const total of [1, 2]) await Drafts.create({ branch: 'sorted', total });
    const options = {
      sort: { total: -1 },
      collation: { locale: 'en', strength: 2 },
      returnDocument: 'after',
    } as const;
    const finalise = (branch) =>
      transaction((session) =>
        Drafts.findOneAndUpdate({ branch }, { status: 'final' }, { ...options, session }).exec(),
      );
    expect(await finalise('SORTED')).toMatchObject({ total: 2, number: 'sorted-001' });
    expect(await finalise('nowhere')).toBe(null);
  });

  it('refuses to commit a number whose update has missed its document', async () => {
    const { _id } = await Drafts.create({ branch: 'missed' });
    const filter = { _id, total: 1 };
    const nextMany = own.nextMany.bind(own);
    const missed = transaction((session) => {
      jest.spyOn(own, 'nextMany').mockImplementationOnce(async (...args) => {
        await connection.db!.collection('drafts').updateOne({ _id }, { $set: { total: 2 } }, { session });
        return nextMany(...args);
      });
      return Drafts.updateOne(filter, { status: 'final' }, { session }).exec();
    });
    await expect(missed).rejects.toThrow(/would leave a gap/);
  });

  it('stores nothing of an insert that begins while its transaction is being rolled back', async () => {
    await connection.getClient().withSession(async (session) => {
      session.startTransaction();
      await Drafts.findOne({}, null, { session });
      const aborted = session.abortTransaction();
      jest.spyOn(own, 'nextMany').mockImplementationOnce(() => aborted.then(() => ['Q1']));
      const late = Drafts.collection.insertOne({ branch: 'late', offer: 'yes' }, { session });
      await expect(late).rejects.toThrow(/transaction is open/);
    });
    expect(await Drafts.countDocuments({ branch: 'late' })).toBe(0);
  });

  it("shows when the class's getters, populated paths, and what an update unsets", async () => {
    class Offer {
      @GeneratedId('quote', {
        scope: (offer) => offer.draft?.branch ?? 'none',
        when: (offer) => offer.isSent,
      })
      code: string;
      holds: string[];
      get isSent() {
        return this.holds === null || this.holds.length === 0;
      }
    }
    const draft = { type: mongoose.Schema.Types.ObjectId, ref: 'Draft' };
    const schema = new mongoose.Schema({ code: String, holds: [String], draft });
    const Offers = connection.model('Offer', withGeneratedIds(schema, Offer, own));
    const row = { holds: ['price'], draft: await Drafts.create({ branch: 'populated' }) };
    const [saved, updated] = await Offers.create([row, { holds: row.holds }]);
    await transaction((session) => saved.set({ holds: [] }).save({ session }));
    const change = (update) =>
      transaction((session) => Offers.collection.updateOne({ _id: updated._id }, update, { session }));
    await expect(change({ $set: { 'holds.$[]': 'date' } })).rejects.toThrow(/holds, which MongoDB works out/);
    await change({ $unset: { holds: 1 }, $set: { '__proto__.draft': { branch: 'unstored' } } });
    const codes = (await Offers.find().sort('code').lean()).map(({ code }) => code);
    expect(codes).toEqual(['Qnone-001', 'Qpopulated-001']);
  });

  it('refuses what it cannot fill, and lets other fields be updated', async () => {
    const { _id } = await Drafts.create({ branch: 'many' });
    const [filter, final] = [{ _id }, { $set: { status: 'final' } }];
    for (const write of [
      (session) => Drafts.updateMany(filter, final, { session }),
      (session) => Drafts.updateOne(filter, final, { session, upsert: true }),
      (session) => Drafts.collection.updateOne(filter, [final], { session }),
      (session) => Drafts.bulkWrite([{ updateOne: { filter, update: final } }], { session }),
    ])
      await expect(transaction(write)).rejects.toThrow(/could make a draft final. Use save/);
    for (const change of [
      [{ $unset: 'number' }],
      [{ $project: { note: 1 } }],
      { $rename: { note: 'number' } },
    ])
      await expect(Drafts.collection.updateMany(filter, change)).rejects.toThrow(/change a number/);
    await Drafts.updateMany(filter, { $setOnInsert: { status: 'final' } });
    await expect(Drafts.replaceOne(filter, { branch: 'many' })).rejects.toThrow(/change a number/);
    await expect(Drafts.updateOne(filter, final)).rejects.toThrow(/transaction is open/);
    const idle = connection
      .getClient()
      .withSession((session) => Drafts.updateOne(filter, final, { session }).exec());
    await expect(idle).rejects.toThrow(/must lock its document/);
    const moved = transaction((session) => update(filter, { $max: { number: 'z' } }, session));
    await expect(moved).rejects.toThrow(/never changes/);
    const sum = transaction((session) => update(filter, { ...final, $inc: { total: 1 } }, session));
    await expect(sum).rejects.toThrow(/total, which MongoDB works out/);
    await Drafts.updateMany(filter, { note: 'free' });
    expect((await load(filter)).toObject()).toMatchObject({ note: 'free', status: 'draft' });
  });
});
