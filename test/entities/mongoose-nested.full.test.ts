import { jest } from '@jest/globals';
import { Prop, Schema, SchemaFactory } from '@nestjs/mongoose';
import mongoose from 'mongoose';
import { GeneratedId } from 'nestjs-idgen';
import { withGeneratedIds } from 'nestjs-idgen/mongoose';
import { startMongo } from '../../scripts/servers/index.js';
import { boot, failure, generators, ID, idGenModule, times } from './support.js';

@Schema({ _id: false })
class Tax {
  @Prop() @GeneratedId() taxId: string;
  @Prop() rate: number;
}

@Schema({ _id: false })
class Line {
  @Prop() @GeneratedId() lineId: string;
  @Prop() sku: string;
  @Prop({ type: [Tax], default: undefined }) taxes: Tax[];
}
const LineSchema = SchemaFactory.createForClass(Line);

@Schema()
class Address {
  @Prop() @GeneratedId() code: string;
  @Prop() city: string;
}

@Schema({ discriminatorKey: 'kind', versionKey: false })
class Order {
  @Prop() @GeneratedId() _id: string;
  @Prop({ type: [LineSchema], default: undefined }) lines: Line[];
  @Prop({ type: Map, of: LineSchema }) extras: Map<string, Line>;
  @Prop() address: Address;
}
const OrderSchema = SchemaFactory.createForClass(Order);

@Schema()
class Rush {
  @Prop() @GeneratedId() rushId: string;
}

@Schema()
class Bill {
  @Prop() @GeneratedId('invoice', { scope: (bill) => bill.branch }) invoice: string;
  @Prop({ uppercase: true, default: 'HQ', get: (branch) => `${branch}!` }) branch: string;
}
const billSchema = () => SchemaFactory.createForClass(Bill);

let mongo, app, ids, connection: mongoose.Connection, Orders, Rushes;
let models = 0;
const modelOf = (schema): any => connection.model(`Model${models++}`, schema);
const rowsOf = (model) => model.collection.find().toArray();
function orderModels(nested?) {
  const base = modelOf(withGeneratedIds(OrderSchema, Order, ids, nested));
  delete connection.models.Rush;
  return [base, base.discriminator('Rush', SchemaFactory.createForClass(Rush))];
}

beforeAll(async () => {
  mongo = await startMongo();
  connection = await mongoose.createConnection(mongo.url, { autoCreate: false }).asPromise();
}, 180_000);
afterAll(async () => {
  await connection?.close();
  await mongo.stop();
});
beforeEach(async () => {
  ({ app, ids } = await boot(idGenModule({ generators: { ...generators, short: { encoding: 'base62' } } })));
  connection.deleteModel(/./);
  [Orders, Rushes] = orderModels({
    lines: Line,
    'lines.taxes': Tax,
    extras: Line,
    'extras.taxes': Tax,
    Rush,
  });
});
afterEach(() => {
  jest.restoreAllMocks();
  return app.close();
});

const upsert = true;
const inserts: Record<string, (model, row) => any> = {
  create: (model, row) => model.create(row),
  'save without middleware': (model, row) => new model(row).save({ middleware: false }),
  insertMany: (model, row) => model.insertMany([row]),
  bulkSave: (model, row) => model.bulkSave([new model(row)]),
  bulkWrite: (model, document) => model.bulkWrite([{ insertOne: { document } }], { skipValidation: true }),
  upsert: (model, row) => model.updateOne({}, row, { upsert }),
  'upsert without middleware': (model, row) => model.findOneAndUpdate({}, row, { upsert, middleware: false }),
  'bulk upsert': (model, $set) => model.bulkWrite([{ updateOne: { filter: {}, update: { $set }, upsert } }]),
};
const uncast: typeof inserts = {
  'lean insertMany': (model, row) => model.insertMany([row], { lean: true }),
  'the collection': (model, row) => model.collection.insertOne(row),
};
const line = () => ({ sku: 'a', taxes: [{ rate: 1 }] });
const LINE = { lineId: ID, sku: 'a', taxes: [{ taxId: ID, rate: 1 }] };

describe.each(Object.entries({ ...inserts, ...uncast }))('%s', (name, write) => {
  it('fills subdocuments, maps and nested objects', async () => {
    await write(Orders, { lines: [line(), line()], extras: { gift: line() }, address: { city: 'x' } });
    expect(await rowsOf(Orders)).toMatchObject([
      { _id: ID, lines: [LINE, LINE], extras: { gift: LINE }, address: { code: ID } },
    ]);
  });

  it('fills the fields of a discriminator', async () => {
    await write(Rushes, { lines: [line()], ...(name in uncast && { kind: 'Rush' }) });
    expect(await rowsOf(Orders)).toEqual([{ _id: ID, kind: 'Rush', rushId: ID, lines: [LINE] }]);
  });

  it('refuses a subdocument or a discriminator whose class was not named', async () => {
    const [Bare, BareRush] = orderModels();
    await expect(write(Bare, { lines: [{ sku: 'a' }] })).rejects.toThrow(/\{ 'lines': Line \}/);
    await expect(write(BareRush, { kind: 'Rush', address: {} })).rejects.toThrow(/\{ 'Rush': Rush \}/);
    expect(await rowsOf(Bare)).toEqual([]);
  });
});

it.each<[object, object]>([
  [{ $push: { lines: line() } }, { lines: [LINE, LINE] }],
  [{ $push: { lines: { $each: [line(), line()] } } }, { lines: [LINE, LINE, LINE] }],
  [{ $addToSet: { lines: line() } }, { lines: [LINE, LINE] }],
  [{ 'lines.1': line() }, { lines: [LINE, LINE] }],
  [{ $set: { 'lines.$[].taxes': [{ rate: 2 }] } }, { lines: [{ taxes: [{ taxId: ID, rate: 2 }] }] }],
  [
    { $set: { 'extras.gift': line(), address: { city: 'x' } } },
    { extras: { gift: LINE }, address: { code: ID } },
  ],
])('fills the subdocuments of the update %j', async (update, expected) => {
  for (const write of [
    () => Orders.updateOne({}, update),
    () => Orders.bulkWrite([{ updateMany: { filter: {}, update } }]),
  ]) {
    await Orders.deleteMany({});
    await Orders.create({ lines: [line()] });
    await write();
    expect(await rowsOf(Orders)).toMatchObject([expected]);
    expect(JSON.stringify(update)).not.toMatch(/lineId|taxId|code/);
  }
});

it('gives each of many concurrent pushes of one object its own ID', async () => {
  await Orders.create({});
  const update = { $push: { lines: line() } };
  await Promise.all(times(20, () => Orders.collection.updateOne({}, update)));
  expect(new Set((await rowsOf(Orders))[0].lines.map(({ lineId }) => lineId)).size).toBe(20);
});

it('fills an object that the dotted keys of an upsert make, on insert only', async () => {
  await Orders.updateOne({}, { 'address.city': 'x' }, { upsert });
  const [first] = await rowsOf(Orders);
  await Orders.updateOne({}, { 'address.city': 'x' }, { upsert });
  expect([first, await rowsOf(Orders)]).toEqual([{ _id: ID, address: { city: 'x', code: ID } }, [first]]);
});

it('fills the subdocuments of a replacement', async () => {
  await Orders.replaceOne({ _id: 'mine' }, { lines: [line()] }, { upsert });
  expect(await rowsOf(Orders)).toEqual([{ _id: 'mine', lines: [LINE] }]);
  const replacement = { lines: [line()] };
  await Orders.collection.replaceOne({}, replacement);
  expect([await rowsOf(Orders), replacement]).toEqual([
    [{ _id: 'mine', lines: [LINE] }],
    { lines: [line()] },
  ]);
});

it("keeps the driver's own values in an update that it copies", async () => {
  const values = { owner: new mongoose.Types.ObjectId(), total: mongoose.Types.Decimal128.fromString('1.5') };
  await Orders.collection.updateOne({}, { $set: values }, { upsert });
  expect(await rowsOf(Orders)).toEqual([{ _id: ID, ...values }]);
});

it("takes no position in an upsert's key for a new subdocument", async () => {
  const { lines } = await Orders.create({ lines: [line()] });
  await Orders.updateOne({}, { 'lines.$[].sku': 'b' }, { upsert });
  expect((await rowsOf(Orders))[0].lines).toMatchObject([{ sku: 'b', lineId: lines[0].lineId }]);
});

describe('the shape of a schema', () => {
  const orders = (paths, nested, entityClass: any = Order) =>
    modelOf(
      withGeneratedIds(
        new mongoose.Schema({ _id: String, ...paths }, { discriminatorKey: 'kind', versionKey: false }),
        entityClass,
        ids,
        nested,
      ),
    );
  const part = (paths) => new mongoose.Schema(paths, { _id: false });

  it('fills a nested object only if it is stored, and does not take it for a discriminator', async () => {
    const Places = orders({ place: { code: String, kind: String } }, { place: Address, Fast: Rush });
    Places.discriminator('Fast', new mongoose.Schema({ rushId: String }));
    await Places.create([{}, { place: { kind: 'Fast' } }], { ordered: true });
    expect(await rowsOf(Places)).toEqual([{ _id: ID }, { _id: ID, place: { kind: 'Fast', code: ID } }]);
  });

  it('fills a discriminator whose value is an ObjectId, under a class with no marked field', async () => {
    const value = new mongoose.Types.ObjectId();
    const Bare = orders({ kind: mongoose.Schema.Types.ObjectId }, { Fast: Rush }, class {});
    Bare.discriminator('Fast', new mongoose.Schema({ rushId: String }), { value });
    await Bare.collection.insertOne({ kind: new mongoose.Types.ObjectId(String(value)) });
    expect(await rowsOf(Bare)).toMatchObject([{ rushId: ID }]);
  });

  it("fills, or asks for, the class of a discriminator's own subdocuments", async () => {
    const paths = { parts: [LineSchema], spare: LineSchema };
    const Fast = orders({}, { parts: Line }).discriminator('Fast', new mongoose.Schema(paths));
    await Fast.create({});
    await Fast.updateOne({}, { $push: { parts: { sku: 'a' } } });
    expect(await rowsOf(Fast)).toMatchObject([{ parts: [{ lineId: ID }] }]);
    await expect(Fast.create({ spare: { sku: 'a' } })).rejects.toThrow("{ 'spare': Line }");
  });

  it('fills the subdocuments that an embedded schema has named itself', async () => {
    const Wrapped = orders({ lines: [withGeneratedIds(LineSchema, Line, ids, { taxes: Tax })] }, {});
    await Wrapped.collection.insertOne({ lines: [line()] });
    expect(await rowsOf(Wrapped)).toEqual([{ _id: ID, lines: [LINE] }]);
  });

  it('takes a schema that holds itself', async () => {
    const tree = part({ name: String });
    tree.add({ children: [tree] });
    const Trees = orders({ tree }, {});
    expect((await Trees.create({ tree: { children: [{}] } }))._id).toEqual(ID);
  });

  it('leaves a Mixed path, and subdocuments that only look like a marked class', async () => {
    class Pair {
      @GeneratedId() left: string;
      @GeneratedId() right: string;
    }
    withGeneratedIds(billSchema(), Bill, ids);
    const paths = {
      address: Object,
      summary: part({ invoice: String }),
      wider: part({ invoice: String, branch: String, colour: String }),
      half: part({ left: String }),
    };
    const row = {
      address: { city: 'x' },
      summary: { invoice: '' },
      wider: { colour: 'x' },
      half: { left: '' },
    };
    const Others = orders(paths, {});
    await Others.create(row);
    expect(await rowsOf(Others)).toEqual([{ _id: ID, ...row }]);
    await expect(
      orders({ pair: part({ left: String, right: String }) }, {}).create({ pair: {} }),
    ).rejects.toThrow(Pair.name);
  });

  it('refuses when in a subdocument', () => {
    class Late {
      @GeneratedId('order', { when: () => true }) late: string;
    }
    expect(() => orders({ part: part({ late: String }) }, { part: Late })).toThrow(
      /field of the top document/,
    );
  });
});

it('gives a saved document the IDs that its row has, old subdocuments included', async () => {
  await connection
    .db!.collection<any>(Orders.collection.name)
    .insertOne({ _id: 'old', lines: [{ sku: 'a' }] });
  const order = await Orders.findOne();
  await order.save();
  expect(await rowsOf(Orders)).toEqual([{ _id: 'old', lines: [{ sku: 'a' }] }]);
  order.lines.unshift(line());
  await order.save();
  expect(await rowsOf(Orders)).toEqual([order.toObject()]);
  expect(order.lines.map(({ lineId }) => lineId)).toEqual([ID, ID]);
});

it('keeps the ID of a subdocument that was loaded without it', async () => {
  const { lines } = await Orders.create({ lines: [line()] });
  const order = await Orders.findOne().select('lines.sku');
  order.lines[0].sku = 'b';
  await order.save();
  expect((await rowsOf(Orders))[0].lines).toMatchObject([{ sku: 'b', lineId: lines[0].lineId }]);
});

it('fills in another database and another collection', async () => {
  const others = [
    connection.useDb('other').model('Order', Orders.schema),
    connection.model(Orders.modelName, undefined, 'other'),
  ];
  for (const model of others) {
    await model.updateOne({}, { address: { city: 'x' } }, { upsert });
    expect(await rowsOf(model)).toMatchObject([{ _id: ID }]);
  }
});

it('fills after the model has moved to another connection, in a Mongoose that can move it', async () => {
  Orders.useConnection?.(connection.useDb('moved'));
  await Orders.updateOne({}, { address: { city: 'x' } }, { upsert });
  expect(await rowsOf(Orders)).toMatchObject([{ _id: ID }]);
});

it("takes through a connection's bulkWrite, where Mongoose has it, only what gets its IDs", async () => {
  if (!connection.bulkWrite) return expect(mongoose.version).toMatch(/^8\.[0-8]\./);
  const write = (model, name, operation, options?) =>
    connection.bulkWrite([{ model, name, ...operation }], options);
  const filter = {};
  for (const refused of [
    () => write(Orders, 'updateOne', { filter, update: { $set: {} }, upsert }),
    () => write(Rushes, 'updateOne', { filter: { _id: 'mine' }, update: { $set: {} }, upsert }),
    () => write(Orders.modelName, 'updateMany', { filter, update: { lines: [line()] } }),
    () => write(Orders, 'updateOne', { filter, update: { $push: { lines: line() } } }),
    () => write(Orders, 'insertOne', { document: {} }, { skipValidation: true }),
  ]) {
    await expect(refused()).rejects.toMatchObject(failure('INVALID_ARGUMENT', /Use \w+\.bulkWrite/));
  }
  await write(Orders, 'insertOne', { document: { lines: [line()] } });
  await write(Orders, 'updateOne', { filter, update: { 'lines.0.sku': 'b' } });
  expect(await rowsOf(Orders)).toMatchObject([{ _id: ID, lines: [{ ...LINE, sku: 'b' }] }]);

  const { bulkWrite } = connection;
  orderModels();
  expect(connection.bulkWrite).toBe(bulkWrite);
  const Plain = modelOf(new mongoose.Schema({ name: String }));
  await write(Plain, 'updateOne', { filter, update: { name: 'a' }, upsert });
  expect(await rowsOf(Plain)).toMatchObject([{ name: 'a' }]);
});

it('fills each model of a shared collection by its own class', async () => {
  const Bills = connection.model('Bill', withGeneratedIds(billSchema(), Bill, ids), Orders.collection.name);
  await Bills.updateOne({}, {}, { upsert });
  expect(await rowsOf(Orders)).toEqual([
    { _id: expect.any(Object), __v: 0, branch: 'HQ', invoice: 'INV-HQ-001' },
  ]);
});

describe('scope', () => {
  const invoicesOf = async (model) => (await rowsOf(model)).map(({ invoice }) => invoice);

  it.each(Object.entries(inserts))('sees setters and no getters in %s', async (_, write) => {
    const [first, second] = times(2, () => modelOf(withGeneratedIds(billSchema(), Bill, ids)));
    await write(first, { branch: 'ber' });
    await write(second, { branch: 'BER' });
    expect([await invoicesOf(first), await invoicesOf(second)]).toEqual([['INV-BER-001'], ['INV-BER-002']]);
  });

  it('sees the defaults and the cast filter of an upsert', async () => {
    const Bills = modelOf(withGeneratedIds(billSchema(), Bill, ids));
    await Bills.updateOne({}, {}, { upsert });
    await Bills.updateOne({ branch: 'ber' }, {}, { upsert });
    expect(await invoicesOf(Bills)).toEqual(['INV-HQ-001', 'INV-BER-001']);
  });

  function move(this: any) {
    this.branch = 'muc';
  }

  it('sees what a hook sets after validation', async () => {
    const Bills = modelOf(withGeneratedIds(billSchema().pre('save', move), Bill, ids));
    expect((await Bills.create({ branch: 'ber' })).invoice).toBe('INV-MUC-001');
    expect(await invoicesOf(Bills)).toEqual(['INV-MUC-001']);
  });

  it('refuses a change by a hook that runs last', async () => {
    const Bills = modelOf(withGeneratedIds(billSchema(), Bill, ids).pre('save', move));
    await expect(Bills.create({ branch: 'ber' })).rejects.toMatchObject(
      failure('INVALID_ARGUMENT', /later hook/),
    );
    expect(await invoicesOf(Bills)).toEqual([]);
  });

  it('keeps the number of a stored document that moves', async () => {
    const Bills = modelOf(withGeneratedIds(billSchema(), Bill, ids));
    const bill = (await Bills.create({ branch: 'ber' })).set({ branch: 'muc' });
    await Bills.updateOne({ _id: bill._id }, { branch: 'ham' });
    await bill.save();
    expect(await invoicesOf(Bills)).toEqual(['INV-BER-001']);
  });

  it('keeps a number that is given after validation', async () => {
    const Bills = modelOf(withGeneratedIds(billSchema(), Bill, ids));
    const bill = new Bills({ branch: 'ber' });
    await bill.validate();
    await bill.set({ branch: 'muc', invoice: 'mine' }).save();
    expect(await invoicesOf(Bills)).toEqual(['mine']);
  });

  it('may be an ObjectId', async () => {
    const schema = new mongoose.Schema({ invoice: String, branch: mongoose.Schema.Types.ObjectId });
    const Bills = modelOf(withGeneratedIds(schema, Bill, ids));
    const branch = new mongoose.Types.ObjectId();
    await Bills.updateOne({ branch: String(branch) }, {}, { upsert });
    await Bills.create({ branch });
    expect(await invoicesOf(Bills)).toEqual([`INV-${branch}-001`, `INV-${branch}-002`]);
  });
});

it('keeps the order of keys that are stored as numbers and shown as text', async () => {
  class Link {
    @GeneratedId('short') _id: bigint;
  }
  const schema = new mongoose.Schema({ _id: { type: BigInt, transform: (id) => ids.encode(id, 'short') } });
  const Links = modelOf(withGeneratedIds(schema, Link, ids));
  const texts = (await Links.insertMany([{}, {}, {}])).map(({ _id }) => ids.encode(_id, 'short'));
  const later = await Links.find({ _id: { $gt: ids.decode(texts[0], 'short') } }).sort('_id');
  expect(JSON.parse(JSON.stringify(later)).map(({ _id }) => _id)).toEqual(texts.slice(1));
});

it('refuses a setter that changes the ID', async () => {
  const schema = new mongoose.Schema({ invoice: { type: String, lowercase: true }, branch: String });
  await expect(modelOf(withGeneratedIds(schema, Bill, ids)).create({ branch: 'a' })).rejects.toThrow(
    /setter/,
  );
});

it('refuses base62 under a collation that ignores case', () => {
  class Link {
    @GeneratedId('short') code: string;
  }
  const schema = new mongoose.Schema({ code: String }, { collation: { locale: 'en', strength: 2 } });
  expect(() => withGeneratedIds(schema, Link, ids)).toThrow(/differ by case/);
});

it('refuses a Mongoose that writes past the collection', () => {
  const schema = billSchema().static('find', () => ({}));
  expect(() => modelOf(withGeneratedIds(schema, Bill, ids))).toThrow(/does not write through/);
});

it('refuses a Mongoose that describes its subdocuments, or sets its values, in another way', () => {
  const wrap = () => withGeneratedIds(billSchema(), Bill, ids);
  const { prototype } = mongoose.Schema.Types.Subdocument;
  jest.spyOn(prototype, 'discriminator').mockReturnValueOnce({ schema: new mongoose.Schema({}) } as any);
  expect(wrap).toThrow(/does not describe its subdocuments/);
  const { $__setValue } = mongoose.Document.prototype as any;
  Reflect.deleteProperty(mongoose.Document.prototype, '$__setValue');
  try {
    expect(wrap).toThrow(/has no \$__setValue/);
  } finally {
    Object.assign(mongoose.Document.prototype, { $__setValue });
  }
});
