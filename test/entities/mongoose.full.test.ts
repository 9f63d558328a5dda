import { jest } from '@jest/globals';
import { getModelToken, MongooseModule, Prop, Schema, SchemaFactory } from '@nestjs/mongoose';
import mongoose from 'mongoose';
import { GeneratedId, IdGenService } from 'nestjs-idgen';
import { withGeneratedIds } from 'nestjs-idgen/mongoose';
import { startMongo, startRedis } from '../../scripts/servers/index.js';
import { boot, failure, ID, idGenModule, times } from './support.js';

@Schema()
class Line {
  @Prop() @GeneratedId() _id: bigint;
}

@Schema({ timestamps: true })
class Order {
  @Prop() @GeneratedId('order') _id: string;
  @Prop({ required: true }) @GeneratedId('invoice', { scope: (order) => order.branch }) invoice: string;
  @Prop() branch: string;
  @Prop({ unique: true }) sku: string;
  @Prop() note: string;
}
const OrderSchema = SchemaFactory.createForClass(Order);

function orderSchema(ids: IdGenService) {
  const lines = [withGeneratedIds(SchemaFactory.createForClass(Line), Line, ids)];
  return withGeneratedIds(OrderSchema, Order, ids).add({ lines } as any);
}

let mongo, redis, app, ids: IdGenService, Orders: mongoose.Model<any>;
beforeAll(async () => {
  [mongo, redis] = await Promise.all([startMongo(), startRedis()]);
  ({ app, ids } = await boot(
    idGenModule({ redis: redis.url, ledger: 'redis' }),
    MongooseModule.forRoot(mongo.url),
    MongooseModule.forFeatureAsync([{ name: Order.name, inject: [IdGenService], useFactory: orderSchema }]),
  ));
  Orders = app.get(getModelToken(Order.name));
  await Orders.init();
}, 180_000);
afterAll(async () => {
  await app?.close();
  await Promise.all([mongo.stop(), redis.stop()]);
});
beforeEach(() => Orders.deleteMany({}));
afterEach(() => jest.restoreAllMocks());

const upsert = true;
const sku = 'a';
const branch = 'b';
const FILLED = { _id: ID, invoice: expect.stringMatching(/^INV-b-\d+$/) };
const stored = () => Orders.collection.find({}, { projection: { invoice: 1 } }).toArray();

const upserts: Record<string, (row: object) => any> = {
  updateOne: (row) => Orders.updateOne({ sku }, row, { upsert }),
  updateMany: (row) => Orders.updateMany({ sku }, { $set: row }, { upsert }),
  findOneAndUpdate: (row) => Orders.findOneAndUpdate({ sku }, { $setOnInsert: row }, { upsert }),
  'bulkWrite updateOne': (update) => Orders.bulkWrite([{ updateOne: { filter: { sku }, update, upsert } }]),
  'bulkWrite updateMany': ($set) =>
    Orders.bulkWrite([{ updateMany: { filter: { sku }, update: { $set }, upsert } }]),
};
const inserts: Record<string, (row: object) => any> = {
  create: (row) => Orders.create(row),
  save: (row) => new Orders(row).save(),
  'save without validation': (row) => new Orders(row).save({ validateBeforeSave: false }),
  insertMany: (row) => Orders.insertMany([row]),
  'lean insertMany': (row) => Orders.insertMany([row], { lean: true }),
  bulkSave: (row) => Orders.bulkSave([new Orders(row)]),
  'bulkWrite insertOne': (document) =>
    Orders.bulkWrite([{ insertOne: { document } }], { skipValidation: true }),
};

describe.each(Object.entries({ ...inserts, ...upserts }))('%s', (_, write) => {
  it('fills the IDs', async () => {
    await write({ sku, branch });
    expect(await stored()).toEqual([FILLED]);
  });

  it('keeps given IDs', async () => {
    await write({ sku, _id: 'mine', invoice: 'too' });
    expect(await stored()).toEqual([{ _id: 'mine', invoice: 'too' }]);
  });
});

it.each(Object.entries(upserts))('a repeated %s keeps the stored IDs', async (_, write) => {
  await write({ branch });
  const first = await stored();
  await write({ branch, note: 'again' });
  await write({ _id: 'other', invoice: 'other' });
  expect(await stored()).toEqual(first);
});

it.each([
  { _id: 'mine', invoice: 'too' },
  { _id: { $eq: 'mine' }, invoice: { $in: ['too'] } },
  { $and: [{ _id: 'mine' }, { $or: [{ invoice: ['too'] }] }] },
])('keeps the IDs of the filter %j', async (filter) => {
  await Orders.updateOne(filter, { note: 'x' }, { upsert });
  expect(await stored()).toEqual([{ _id: 'mine', invoice: 'too' }]);
});

it.each([{ invoice: { $in: ['x', 'y'] } }, { $or: [{ invoice: 'x' }, { invoice: 'y' }] }])(
  'fills a field for which the filter %j gives a choice',
  async (filter) => {
    await Orders.updateOne(filter, { branch }, { upsert });
    expect(await stored()).toEqual([FILLED]);
  },
);

it('keeps an ID that is set while another is on its way', async () => {
  const order = new Orders({ branch });
  const nextMany = ids.nextMany.bind(ids);
  jest
    .spyOn(ids, 'nextMany')
    .mockImplementation((...args) => (order.set({ _id: 'mine' }), nextMany(...args)));
  await order.save();
  expect(await stored()).toEqual([{ ...FILLED, _id: 'mine' }]);
});

it('fills a field that the filter only tests, in the scope that the filter gives', async () => {
  await Orders.updateOne({ branch, invoice: { $exists: false } }, { $inc: { __v: 1 } }, { upsert });
  expect(await stored()).toEqual([FILLED]);
});

it('gives each operation its own IDs, and leaves a shared update as it was', async () => {
  const update = { $set: { branch } };
  await Orders.bulkWrite(times(3, (i) => ({ updateOne: { filter: { sku: `s${i}` }, update, upsert } })));
  expect(await stored()).toEqual([FILLED, FILLED, FILLED]);
  // Mongoose makes no copy here.
  await Orders.collection.updateOne({ sku: 'direct' }, update, { upsert });
  const operation = { filter: { sku: 'bulk' }, update, upsert };
  await Orders.collection.bulkWrite([{ updateOne: operation }]);
  expect([Object.keys(update), Object.keys(operation.update)]).toEqual([['$set'], ['$set']]);
});

it('leaves a plain object fit to be inserted again', async () => {
  const document = { branch };
  for (const insert of [
    () => Orders.insertMany([document]),
    () => Orders.bulkWrite([{ insertOne: { document } }]),
  ]) {
    await insert();
    expect([await stored(), document]).toEqual([[FILLED], { branch }]);
    await Orders.deleteMany({});
  }
});

it('draws nothing for a stored document, even one loaded without its IDs', async () => {
  await Orders.create({ sku, branch });
  const first = await stored();
  const nextMany = jest.spyOn(ids, 'nextMany');
  await (await Orders.findOne().select('note branch')).set({ note: 'x' }).save();
  await Orders.updateOne({ sku }, { note: 'y' });
  expect(nextMany).not.toHaveBeenCalled();
  expect(await stored()).toEqual(first);
});

it('fills subdocuments, as bigints', async () => {
  const order = await Orders.create({ branch, lines: [{}] });
  order.lines.push({});
  await order.save();
  const keys = (await Orders.findOne()).lines.map(({ _id }) => _id);
  expect(keys).toEqual(order.lines.map(({ _id }) => _id));
  expect(keys.map(String)).toEqual([ID, ID]);
});

it('asks once for the keys of many documents, and fails only a document that is wrong', async () => {
  const schema = new mongoose.Schema({ _id: BigInt, sku: { type: String, required: true } });
  const Lines = Orders.db.model('Line', withGeneratedIds(schema, Line, ids));
  const nextMany = jest.spyOn(ids, 'nextMany');
  const lines = await Lines.insertMany([{ sku }, {}, { sku }], { ordered: false });
  expect(nextMany.mock.calls.map(([, count]) => count)).toEqual([3]);
  expect([lines.length, lines[0]._id! < lines[1]._id!]).toEqual([2, true]);
  const results = await Promise.allSettled([Orders.create({}), Orders.create({ branch })]);
  expect(results.map(({ status }) => status)).toEqual(['rejected', 'fulfilled']);
});

it('makes a few Redis calls for 1,000 documents', async () => {
  await Orders.create({ branch });
  const before = ids.stats().storeCalls;
  await Orders.insertMany(times(1000, (i) => ({ sku: `s${i}`, branch })));
  expect(await Orders.countDocuments()).toBe(1001);
  expect(ids.stats().storeCalls - before).toBeLessThanOrEqual(10);
});

it.each<[string, () => any]>([
  ['replaceOne', () => Orders.replaceOne({ sku }, { sku, invoice: 'x' }, { upsert })],
  ['findOneAndReplace', () => Orders.findOneAndReplace({ _id: 'x' }, { sku })],
  ['bulkWrite replaceOne', () => Orders.bulkWrite([{ replaceOne: { filter: {}, replacement: {}, upsert } }])],
  ['a pipeline', () => Orders.updateOne({ sku }, [{ $set: { branch } }], { upsert, updatePipeline: true })],
  ['an upsert with no scope', () => Orders.updateOne({ sku }, { note: 'x' }, { upsert })],
])('refuses %s that would store a document without its IDs', async (_, write) => {
  await expect(write()).rejects.toMatchObject(failure('INVALID_ARGUMENT', /Cannot fill Order\./));
  expect(await stored()).toEqual([]);
});

it('gives a stored document no other IDs when its replacement is validated', async () => {
  await Orders.create({ sku, branch });
  const [before, filter, replacement] = [await stored(), { sku }, { sku, branch }];
  for (const write of [
    () => Orders.replaceOne(filter, replacement, { runValidators: true }),
    () => Orders.findOneAndReplace(filter, replacement, { runValidators: true }),
    () => Orders.bulkWrite([{ replaceOne: { filter, replacement } }]),
    () => Orders.bulkWrite([{ replaceOne: { filter, replacement } }], { middleware: false }),
    () => Orders.collection.replaceOne(filter, replacement),
  ])
    await expect(write()).rejects.toThrow(/a replacement must hold its value/);
  expect(await stored()).toEqual(before);
});

it('lets a replacement through that has its IDs', async () => {
  await Orders.replaceOne({ _id: 'mine' }, { invoice: 'too' }, { upsert });
  expect(await stored()).toEqual([{ _id: 'mine', invoice: 'too' }]);
});

it('leaves the given schema without hooks', async () => {
  const Bare = Orders.db.model('Bare', OrderSchema);
  await expect(new Bare({ branch }).validate()).rejects.toThrow(/invoice.*required/);
});

class LateKey {
  @GeneratedId('order', { when: () => true }) _id: string;
}

it.each([
  [{ _id: String }, LateKey, /with when, .* not its _id/],
  [{ invoice: String }, Order, /Order._id: the schema stores it as ObjectId/],
  [{ _id: String }, Order, /Order.invoice: the schema has no such path/],
  [{ _id: Number }, Line, /Line._id: the schema stores it as Number/],
  [{}, Date, /a class with a @GeneratedId\(\) field, not Date/],
])('refuses a schema that does not fit its class (%#)', (definition, entityClass, message) => {
  expect(() => withGeneratedIds(new mongoose.Schema(definition), entityClass, ids)).toThrow(message);
});

it('refuses a name in place of a nested class', () => {
  expect(() => withGeneratedIds(OrderSchema, Order, ids, { lines: 'Line' as any })).toThrow(/not "Line"/);
});
