// The operations follow Mongoose's API of Model, Query, Document and Connection, and its guide to populate.
import mongoose from 'mongoose';
import { GeneratedId } from 'nestjs-idgen';
import { withGeneratedIds } from 'nestjs-idgen/mongoose';
import { startMongo } from '../../scripts/servers/index.js';
import { differential, type Operation } from './differential.js';

class Item {
  @GeneratedId('item') _id: string;
}
class Cart {
  @GeneratedId('cart') _id: string;
}
class User {
  @GeneratedId('user') _id: string;
}
class Gift {
  @GeneratedId('topic') topic: string;
}

let mongo;
beforeAll(async () => void (mongo = await startMongo()), 180_000);

const upsert = true;
const after = { returnDocument: 'after' };
const cart = (key, n) => ({ _id: key('cart', n) });
const fresh = () => ({ name: 'new', items: [{ sku: 'a' }] });
const where =
  (filter) =>
  (db, { key }) =>
    db.Cart.find(filter(key)).sort('name');
const updating =
  (update, options?) =>
  (db, { key }) =>
    db.Cart.findOneAndUpdate(cart(key, 1), update(key), { ...after, ...options?.(key) });
const editing =
  (edit) =>
  async (db, { key }) => {
    const document = await db.Cart.findById(key('cart', 1));
    edit(document, key);
    return document.save();
  };

const OPERATIONS: Record<string, Operation<any>> = {
  findById: (db, { key }) => db.Cart.findById(key('cart', 1)),
  lean: (db, { key }) => db.Cart.findOne(cart(key, 1)).lean(),
  'select and id': async (db) => (await db.Cart.find().select('_id').sort('name')).map(({ id }) => id),
  exists: (db, { key }) => db.Cart.exists(cart(key, 2)),
  countDocuments: (db, { key }) => db.Cart.countDocuments({ user: key('user', 1) }),
  distinct: (db) => db.Cart.distinct('user'),
  $ne: where((key) => ({ _id: { $ne: key('cart', 1) } })),
  $in: where((key) => ({ _id: { $in: [key('cart', 1), key('cart', 3)] } })),
  '$nor and $nin': where((key) => ({ $nor: [{ _id: { $nin: [key('cart', 2)] } }] })),
  $all: where((key) => ({ viewers: { $all: [key('user', 1), key('user', 2)] } })),
  $elemMatch: where((key) => ({ items: { $elemMatch: { _id: key('item', 2) } } })),
  $expr: where((key) => ({ $expr: { $eq: ['$user', key('user', 1)] } })),
  'the query builder': (db, { key }) => db.Cart.where('items._id').equals(key('item', 1)).select('items.$'),
  'a cursor': async (db) => {
    const carts: unknown[] = [];
    for await (const one of db.Cart.find().sort('name').populate('user').cursor()) carts.push(one);
    return carts;
  },
  // Opaque text has an order of its own.
  'pages by key hold each document once': async (db) => {
    const names: string[] = [];
    for (let page = [{ _id: '' }]; page.length > 0;) {
      page = await db.Cart.find({ _id: { $gt: page.at(-1)!._id } })
        .sort('_id')
        .limit(2);
      names.push(...page.map(({ name }: any) => name));
    }
    return names.sort();
  },
  populate: (db) => db.Cart.find().sort('name').populate('user viewers'),
  'populate with a match': (db, { key }) =>
    db.Cart.findOne({ name: 'c1' })
      .populate({ path: 'viewers', match: { _id: key('user', 2) } })
      .lean(),
  'a populated virtual': (db) =>
    db.User.find()
      .sort('name')
      .populate({ path: 'carts', options: { sort: 'name' } }),
  depopulate: async (db) => (await db.Cart.findOne({ name: 'c1' }).populate('user')).depopulate('user'),
  'aggregate with $lookup and $group': (db, { key }) =>
    db.Cart.aggregate()
      .match({ user: key('user', 1) })
      .sort('name')
      .group({ _id: '$user', carts: { $push: '$_id' } })
      .lookup({ from: 'users', localField: '_id', foreignField: '_id', as: 'users' }),
  'hydrate and toObject': (db, { key }) => db.Cart.hydrate(cart(key, 1)).toObject({ virtuals: true }),
  create: (db) => db.Cart.create(fresh()),
  'create of several': (db) => db.Cart.create([fresh(), { name: 'other' }], { ordered: true }),
  'create with a document as its reference': async (db) =>
    db.Cart.create({ name: 'new', user: await db.User.create({ name: 'new' }) }),
  'create of a discriminator': (db) => db.Cart.create({ ...fresh(), __t: 'Gift' }),
  'validate, and then save': async (db) => {
    const document = new db.Cart(fresh());
    await document.validate();
    return [document._id, await document.save()];
  },
  insertMany: (db) => db.Cart.insertMany([fresh(), { name: 'other' }], { ordered: false }),
  'insertMany with its raw result': async (db) =>
    (await db.Cart.insertMany([fresh()], { rawResult: true })).insertedIds,
  'lean insertMany': (db) => db.Cart.insertMany([fresh()], { lean: true }),
  bulkSave: async (db) => (await db.Cart.bulkSave([new db.Cart(fresh())])).insertedIds,
  bulkWrite: async (db, { key }) =>
    (
      await db.Cart.bulkWrite([
        { updateOne: { filter: { name: 'new' }, update: fresh(), upsert } },
        { replaceOne: { filter: cart(key, 1), replacement: { ...cart(key, 1), name: 'c1', items: [{}] } } },
        { deleteOne: { filter: cart(key, 2) } },
      ])
    ).upsertedIds,
  'push and save': editing((document) => document.items.push({ sku: 'a' })),
  'create and addToSet': editing(({ items }) => items.addToSet(items.create({ sku: 'a' }))),
  'a subdocument by its ID': editing(({ items }, key) => items.id(key('item', 2)).set({ sku: 'a' })),
  pull: editing(({ items }, key) => items.pull(key('item', 1))),
  overwrite: editing((document) => document.overwrite(fresh())),
  $push: updating(() => ({ $push: { items: { $each: [{ sku: 'a' }], $position: 0 } } })),
  '$push with validators': updating(
    () => ({ $push: { items: { sku: 'a' } } }),
    () => ({ runValidators: true }),
  ),
  $pull: updating((key) => ({ $pull: { items: { _id: key('item', 1) }, viewers: key('user', 2) } })),
  arrayFilters: updating(
    () => ({ 'items.$[one].sku': 'a' }),
    (key) => ({ arrayFilters: [{ 'one._id': key('item', 2) }] }),
  ),
  updateMany: (db, { key }) => db.Cart.updateMany({ user: key('user', 1) }, { user: key('user', 2) }),
  upsert: (db) => db.Cart.updateOne({ name: 'new' }, fresh(), { upsert }),
  'upsert by ID': (db, { key }) => db.Cart.findByIdAndUpdate(key('cart', 9), fresh(), { upsert, ...after }),
  'upsert of a discriminator': (db) => db.Gift.findOneAndUpdate({ name: 'new' }, {}, { upsert, ...after }),
  findOneAndReplace: (db, { key }) =>
    db.Cart.findOneAndReplace(cart(key, 1), { ...cart(key, 1), ...fresh() }, after),
  findByIdAndDelete: (db, { key }) => db.Cart.findByIdAndDelete(key('cart', 2)),
  deleteMany: (db, { key }) => db.Cart.deleteMany({ viewers: key('user', 2) }),
};

describe('plain and opaque keys', () =>
  differential<any>(
    {
      async open({ name, ids }) {
        const connection = await mongoose.createConnection(mongo.url, { dbName: name }).asPromise();
        const _id = { type: String, required: true };
        const user = { type: String, ref: 'User' };
        const items = [new mongoose.Schema({ _id: String, sku: String })];
        const carts = new mongoose.Schema({ _id, name: String, user, viewers: [user], items });
        const users = new mongoose.Schema({ _id, name: String }, { toJSON: { virtuals: true } });
        users.virtual('carts', { ref: 'Cart', localField: '_id', foreignField: 'user' });
        const Carts = connection.model('Cart', withGeneratedIds(carts, Cart, ids, { items: Item, Gift }));
        return {
          Cart: Carts,
          Gift: Carts.discriminator('Gift', new mongoose.Schema({ topic: String })),
          User: connection.model('User', withGeneratedIds(users, User, ids)),
        };
      },
      async seed(db, { key }) {
        await Promise.all([db.Cart.deleteMany({}), db.User.deleteMany({})]);
        await db.User.insertMany([1, 2].map((n) => ({ _id: key('user', n), name: `u${n}` })));
        const items = [1, 2].map((n) => ({ _id: key('item', n), sku: `s${n}` }));
        const first = { items, viewers: [key('user', 1), key('user', 2)] };
        await db.Cart.insertMany(
          [1, 2, 3].map((n) => ({
            ...cart(key, n),
            name: `c${n}`,
            user: key('user', 1),
            ...(n === 1 && first),
          })),
        );
      },
      async dump(db) {
        const carts = await db.Cart.find().sort('name').lean();
        // A key that both sides leave out would pass for equal.
        const keys = carts.flatMap(({ _id, items, __t, topic }) => [
          _id,
          __t ? topic : _id,
          ...items.map(({ _id }) => _id),
        ]);
        expect(keys.filter((key) => typeof key !== 'string')).toEqual([]);
        return [carts, await db.User.find().sort('name').lean()];
      },
      close: (db) => db.Cart.db.close(),
    },
    OPERATIONS,
  ));

afterAll(() => mongo.stop());
