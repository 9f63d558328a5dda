// The operations follow Prisma's manual, from "Prisma Client > Queries" to "Client extensions".
import { instanceToPlain } from 'class-transformer';
import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { generatedIds } from 'nestjs-idgen/prisma';
import { startMariaDb, startMysql, startPostgres } from '../../scripts/servers/index.js';
import { differential, type Operation } from './differential.js';
import { usePrismaApp } from './prisma.js';

const app = usePrismaApp(7, ['postgresql', 'mysql', 'sqlite']);

const TABLES = {
  User: '"id" bigint PRIMARY KEY, "name" varchar(20) UNIQUE, "bossId" bigint',
  Profile: '"userId" bigint PRIMARY KEY, "data" jsonb',
  Cart: '"id" bigint PRIMARY KEY, "name" varchar(20) UNIQUE, "userId" bigint, "lastItemId" bigint',
  Item: '"id" bigint PRIMARY KEY, "sku" varchar(20), "cartId" bigint',
  Topic: '"id" bigint PRIMARY KEY, "name" varchar(20) UNIQUE',
  _ItemToTopic: '"A" bigint, "B" bigint, PRIMARY KEY ("A", "B")',
  Vote: '"userId" bigint, "itemId" bigint, PRIMARY KEY ("userId", "itemId")',
  Reply: '"text" varchar(20) PRIMARY KEY, "itemId" bigint, "userId" bigint',
};
const own = (tag) => ({ tag, as: 'bigint' }) as const;
const MODELS = {
  User: { id: own('user') },
  Cart: { id: own('cart'), lastItemId: { ...own('item'), fill: false } },
  Item: { id: own('item') },
  Topic: { id: own('topic') },
  CartItem: { cartId: { ...own('cart'), fill: false } },
};

const orderBy = { id: 'asc' };
const items = { orderBy };
const keyed = (key, tag, n) => ({ id: key(tag, n) });
const vote = (key, user, item) => ({
  userId_itemId: { userId: key('user', user), itemId: key('item', item) },
});
const itemsWhere =
  (where) =>
  (db, { key }) =>
    db.item.findMany({ where: where(key, db), orderBy });

/** `idOf` gives the last row's key as the next page's cursor gets it. */
const pages = (idOf) => async (db) => {
  const all = [await db.item.findMany({ take: 2, orderBy })];
  while (all.at(-1).length > 0 && all.length < 9)
    all.push(await db.item.findMany({ take: 2, skip: 1, cursor: { id: idOf(all.at(-1).at(-1)) }, orderBy }));
  return all;
};

const relatedTo =
  (action, input) =>
  (db, { key }) =>
    db.item.update({
      where: keyed(key, 'item', 1),
      data: { topics: { [action]: input(key) } },
      include: { topics: items },
    });

const OPERATIONS: Record<string, Operation<any>> = {
  findUnique: (db, { key }) => db.cart.findUnique({ where: keyed(key, 'cart', 1) }),
  'findUnique calls that Prisma batches': (db, { key }) =>
    Promise.all([2, 9, 1].map((n) => db.cart.findUnique({ where: keyed(key, 'cart', n) }))),
  findUniqueOrThrow: (db, { key }) =>
    db.cart.findUniqueOrThrow({ where: { ...keyed(key, 'cart', 1), name: 'c1' } }),
  findFirst: (db) => db.item.findFirst({ orderBy: { id: 'desc' } }),
  'a decoded key, as a bigint': (db, { key, ids }) =>
    db.cart.findFirst({ where: { id: BigInt(ids.decode(key('cart', 2), 'cart')) } }),
  ...Object.fromEntries(
    [String, Number].flatMap((type) =>
      Object.entries({
        key: (db, id) => db.cart.findUnique({ where: { id } }),
        filter: (db, id) => db.item.findMany({ where: { cartId: { in: [id] } } }),
        connection: (db, id, side) =>
          db.item.update({ where: { id: side.key('item', 5) }, data: { cart: { connect: { id } } } }),
      }).map(([name, query]) => [
        `the bare number in a ${name}, as a ${type.name}`,
        {
          run: (db, side) => query(db, type(side.ids.decode(side.key('cart', 1), 'cart')), side),
          refused: /as a bigint/,
        },
      ]),
    ),
  ),
  'a count of keys in having': (db) =>
    db.item.groupBy({ by: ['cartId'], having: { cartId: { _count: { gt: 2 } } } }),
  ...Object.fromEntries(
    ['equals', 'not', 'lt', 'lte', 'gt', 'gte'].map((name) => [
      name,
      itemsWhere((key) => ({ id: { [name]: key('item', 3) } })),
    ]),
  ),
  in: itemsWhere((key) => ({ id: { in: [key('item', 1), key('item', 4)] } })),
  'not around notIn': itemsWhere((key) => ({ cartId: { not: { notIn: [key('cart', 2)] } } })),
  'AND, OR and NOT': itemsWhere((key) => ({
    OR: [keyed(key, 'item', 5), { AND: [{ cartId: key('cart', 1) }], NOT: keyed(key, 'item', 1) }],
  })),
  'a field reference': itemsWhere((_, db) => ({ id: { gt: db.item.fields.cartId } })),
  'Prisma.skip in a filter': itemsWhere(() => ({ id: app.Prisma.skip, cartId: { gt: app.Prisma.skip } })),
  'a filter on one related row': itemsWhere((key) => ({ cart: { user: { is: keyed(key, 'user', 1) } } })),
  isNot: itemsWhere((key) => ({ cart: { isNot: keyed(key, 'cart', 1) } })),
  ...Object.fromEntries(
    ['some', 'every', 'none'].map((name) => [
      name,
      itemsWhere((key) => ({ topics: { [name]: keyed(key, 'topic', 1) } })),
    ]),
  ),
  'a null key': (db) => db.user.findMany({ where: { bossId: null } }),
  'orderBy with nulls, and by a relation': (db) =>
    db.item.findMany({ orderBy: [{ cart: { userId: { sort: 'desc', nulls: 'last' } } }, { id: 'desc' }] }),
  distinct: (db) => db.item.findMany({ distinct: ['cartId'], orderBy }),
  'pages by offset': (db) => db.item.findMany({ skip: 1, take: 2, orderBy }),
  "pages by a row's key": pages(({ id }) => id),
  'pages by the key that a client sends back': pages((row) => JSON.parse(JSON.stringify(row)).id),
  'a page backwards': (db, { key }) => db.item.findMany({ take: -2, cursor: keyed(key, 'item', 4), orderBy }),
  select: (db) => db.item.findMany({ select: { cartId: true, cart: { select: { id: true } } }, orderBy }),
  omit: (db) => db.item.findMany({ omit: { id: true }, orderBy }),
  'include with a filter and a cursor': (db, { key }) =>
    db.cart.findMany({
      include: {
        user: { include: { boss: true } },
        items: { where: { id: { not: key('item', 3) } }, cursor: keyed(key, 'item', 2), orderBy },
      },
      orderBy,
    }),
  'a count of related rows': (db, { key }) =>
    db.cart.findMany({
      include: { _count: { select: { items: { where: keyed(key, 'item', 1) } } } },
      orderBy,
    }),
  'many to many': (db) => db.topic.findMany({ include: { items }, orderBy }),
  'a relation to itself': (db) => db.user.findMany({ include: { staff: items }, orderBy }),
  'a shared key, and JSON with an id in it': (db, { key }) =>
    db.profile.create({
      data: { userId: key('user', 2), data: { id: 'a', userId: 'b' } },
      include: { user: true },
    }),
  'the fluent API': (db, { key }) =>
    db.item
      .findUnique({ where: keyed(key, 'item', 1) })
      .cart()
      .items({ where: { id: { gt: key('item', 1) } }, orderBy }),
  'a compound key': (db, { key }) =>
    db.vote.findUnique({ where: vote(key, 1, 2), include: { replies: true } }),
  'a compound cursor': (db, { key }) =>
    db.vote.findMany({ cursor: vote(key, 1, 2), orderBy: { itemId: 'asc' } }),
  'a compound foreign key': (db, { key }) =>
    db.reply.create({ data: { text: 'new', vote: { connect: vote(key, 1, 1) } } }),
  'a view': (db, { key }) =>
    db.cartItem.findMany({ where: { cartId: key('cart', 1) }, orderBy: { sku: 'asc' } }),
  'an ID column with no relation': (db, { key }) =>
    db.cart.findMany({ where: { lastItemId: key('item', 3) } }),
  count: (db, { key }) =>
    db.item.count({ where: { cartId: key('cart', 1) }, select: { id: true, _all: true } }),
  aggregate: (db) => db.item.aggregate({ _min: { id: true }, _max: { cartId: true }, _count: { id: true } }),
  'groupBy with having': (db, { key }) =>
    db.item.groupBy({
      by: ['cartId'],
      _max: { id: true },
      having: { id: { _max: { gt: key('item', 3) }, _count: { gt: 1 } } },
      orderBy: { cartId: 'asc' },
    }),
  create: (db, { key }) => db.cart.create({ data: { name: 'new', userId: key('user', 2) } }),
  'create with a given key': (db, { key }) =>
    db.cart.create({ data: { ...keyed(key, 'cart', 9), name: 'new' } }),
  'create with an empty key': (db) => db.cart.create({ data: { id: '', name: 'new' } }),
  'create with Prisma.skip': (db) =>
    db.cart.create({ data: { id: app.Prisma.skip, name: 'new', items: { create: app.Prisma.skip } } }),
  'nested creates': (db, { key }) =>
    db.cart.create({
      data: {
        name: 'new',
        user: { connectOrCreate: { where: keyed(key, 'user', 9), create: { name: 'new' } } },
        items: {
          create: { sku: 'a', topics: { create: { name: 'new' } } },
          createMany: { data: [{ sku: 'b' }] },
        },
      },
      include: { items, user: true },
    }),
  createMany: (db, { key }) =>
    db.item.createMany({ data: [1, 2].map((n) => ({ sku: 'a', cartId: key('cart', n) })) }),
  'a copy of a row, stored again': async (db) => {
    const row = JSON.parse(JSON.stringify(await db.item.findFirst({ orderBy })));
    return db.item.create({ data: { ...row, id: app.Prisma.skip } });
  },
  update: (db, { key }) =>
    db.item.update({ where: keyed(key, 'item', 1), data: { cartId: { set: key('cart', 2) } } }),
  updateMany: (db, { key }) =>
    db.item.updateMany({ where: { cartId: key('cart', 2) }, data: { cartId: key('cart', 1) } }),
  ...Object.fromEntries(
    [1, 9].map((n) => [
      `upsert of ${n === 1 ? 'a stored' : 'a new'} row`,
      (db, { key }) =>
        db.cart.upsert({
          where: keyed(key, 'cart', n),
          create: { name: 'new' },
          update: { userId: key('user', 2) },
        }),
    ]),
  ),
  connect: relatedTo('connect', (key) => keyed(key, 'topic', 2)),
  disconnect: relatedTo('disconnect', (key) => [keyed(key, 'topic', 1)]),
  set: relatedTo('set', (key) => [keyed(key, 'topic', 2)]),
  'a nested update': relatedTo('update', (key) => ({ where: keyed(key, 'topic', 1), data: { name: 'new' } })),
  'a nested updateMany': relatedTo('updateMany', (key) => ({
    where: keyed(key, 'topic', 1),
    data: { name: 'new' },
  })),
  'a nested upsert': relatedTo('upsert', (key) => ({
    where: keyed(key, 'topic', 9),
    create: { name: 'new' },
    update: {},
  })),
  'a nested deleteMany': relatedTo('deleteMany', (key) => keyed(key, 'topic', 1)),
  delete: (db, { key }) => db.item.delete({ where: keyed(key, 'item', 5) }),
  deleteMany: (db, { key }) => db.item.deleteMany({ where: { id: { gt: key('item', 3) } } }),
  'a batch transaction': (db, { key }) =>
    db.$transaction([
      db.topic.create({ data: { name: 'new' } }),
      db.cart.findUnique({ where: keyed(key, 'cart', 1) }),
    ]),
  'an interactive transaction': (db) =>
    db.$transaction(async (tx) => {
      const { id } = await tx.cart.create({ data: { name: 'new' } });
      return tx.item.create({ data: { sku: 'a', cartId: id } });
    }),
  'a computed field': (db) =>
    db
      .$extends({ result: { item: { kind: { needs: { id: true }, compute: ({ id }) => typeof id } } } })
      .item.findMany({ select: { kind: true, cartId: true }, orderBy }),
  'an earlier extension that adds a filter': (db, { key }) => {
    const findMany = ({ args, query }) => query({ ...args, where: { cartId: key('cart', 2) } });
    return db.bare
      .$extends({ query: { item: { findMany } } })
      .$extends(db.extension)
      .item.findMany({ orderBy });
  },
  'class-transformer': async (db) =>
    instanceToPlain({ page: await db.cart.findMany({ include: { items }, orderBy }) }),
  'raw SQL': { raw: true, run: (db) => db.sql('SELECT * FROM "Item" ORDER BY 1') },
  "another tag's key": {
    refused: /cart_/,
    run: (db, { key }) => db.cart.findUnique({ where: keyed(key, 'item', 1) }),
  },
};

const RETURNING: typeof OPERATIONS = {
  createManyAndReturn: (db, { key }) =>
    db.item.createManyAndReturn({ data: [{ sku: 'a', cartId: key('cart', 1) }], include: { cart: true } }),
  updateManyAndReturn: (db, { key }) =>
    db.item.updateManyAndReturn({ where: keyed(key, 'item', 2), data: { sku: 'new' } }),
};

const JOINS: typeof OPERATIONS = Object.fromEntries(
  ['join', 'query'].map((relationLoadStrategy) => [
    `relations by ${relationLoadStrategy}`,
    (db) => db.cart.findMany({ relationLoadStrategy, include: { items, user: true }, orderBy }),
  ]),
);

describe.each([
  ['PostgreSQL', startPostgres, { ...RETURNING, ...JOINS }],
  ['MariaDB', startMariaDb, {}],
  ['MySQL', startMysql, JOINS],
  ['SQLite', undefined, RETURNING],
])('%s', (database, start, more) => {
  const isMysql = database.startsWith('M');
  let server;
  beforeAll(async () => void (server = await start?.()), 180_000);

  async function connect(name: string) {
    if (!server) {
      const { PrismaClient } = await app.load('sqlite/client.ts');
      const { PrismaLibSql } = await app.load('node_modules/@prisma/adapter-libsql/dist/index-node.js');
      return new PrismaClient({ adapter: new PrismaLibSql({ url: `file:${app.folder}/${name}.db` }) });
    }
    const open = app.connect[isMysql ? 'MariaDB' : database];
    const first = open(server.url);
    await first.$executeRawUnsafe(`CREATE DATABASE ${name}`).finally(() => first.$disconnect());
    return open(server.url.replace(/\w+$/, name));
  }

  differential<any>(
    {
      async open({ name, ids }) {
        const bare = await connect(name);
        const sql = (text) =>
          bare.$queryRawUnsafe(isMysql ? text.replaceAll('"', '`').replace('jsonb', 'json') : text);
        for (const [table, columns] of Object.entries(TABLES))
          await sql(`CREATE TABLE "${table}" (${columns})`);
        await sql('CREATE VIEW "CartItem" AS SELECT "cartId", "sku" FROM "Item"');
        const extension = generatedIds(ids, MODELS);
        return bare
          .$extends(extension)
          .$extends({ client: { sql, bare: { $extends: (more) => bare.$extends(more) }, extension } });
      },
      async seed({ sql }, { key, ids }) {
        const [user, cart, item, topic] = ['user', 'cart', 'item', 'topic'].map(
          (tag) => (n) => ids.decode(key(tag, n), tag),
        );
        const rows = {
          User: [`${user(1)}, 'u1', NULL`, `${user(2)}, 'u2', ${user(1)}`],
          Cart: [`${cart(1)}, 'c1', ${user(1)}, ${item(3)}`, `${cart(2)}, 'c2', NULL, NULL`],
          Item: [1, 2, 3, 4, 5].map((n) => `${item(n)}, 's${n}', ${cart(n < 4 ? 1 : 2)}`),
          Topic: [1, 2].map((n) => `${topic(n)}, 't${n}'`),
          _ItemToTopic: [`${item(1)}, ${topic(1)}`, `${item(2)}, ${topic(1)}`, `${item(2)}, ${topic(2)}`],
          Vote: [1, 2, 3].map((n) => `${user(1)}, ${item(n)}`),
          Reply: [`'r1', ${item(2)}, ${user(1)}`],
        };
        await Promise.all(
          Object.keys(TABLES).map(async (table) => {
            await sql(`DELETE FROM "${table}"`);
            if (rows[table]) await sql(`INSERT INTO "${table}" VALUES (${rows[table].join('), (')})`);
          }),
        );
      },
      dump: ({ sql }) =>
        Promise.all(Object.keys(TABLES).map((table) => sql(`SELECT * FROM "${table}" ORDER BY 1, 2`))),
      close: (db) => db.$disconnect(),
    },
    { ...OPERATIONS, ...more },
  );
  afterAll(() => server?.stop());

  if (database === 'SQLite') {
    it('finalises a draft, though there are no row locks', async () => {
      const [bare, ids] = [await connect('drafts'), await createIdGen({ store: memoryStore() })];
      await bare.$executeRawUnsafe(
        'CREATE TABLE sheets (id int, number text, done boolean, size, data, order_id)',
      );
      await bare.$executeRawUnsafe('INSERT INTO sheets VALUES (1, NULL, false, 5, NULL, NULL)');
      const { number } = await bare
        .$extends(generatedIds(ids, { Sheet: { number: { when: (sheet) => sheet.done } } }))
        .$transaction((tx) => tx.sheet.update({ where: { id: 1 }, data: { done: true } }))
        .finally(() => Promise.all([bare.$disconnect(), ids.close()]));
      expect(number).toMatch(/^\d{19}$/);
    });
  }
});
