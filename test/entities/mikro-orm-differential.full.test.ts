// The operations follow MikroORM's manual: the entity manager, query conditions, collections, the query builder,
// cursors, virtual entities and serialising.
import { BigIntType, Collection, Cursor, raw, ref, rel, serialize, sql, wrap } from '@mikro-orm/core';
import { GeneratedId } from 'nestjs-idgen';
import { fillGeneratedIds, IdColumnType } from 'nestjs-idgen/mikro-orm';
import { differential, type Operation } from './differential.js';
import { decorators, isSix, useDatabase } from './mikro-orm.js';

const {
  Embeddable,
  Embedded,
  Entity,
  Filter,
  ManyToMany,
  ManyToOne,
  OneToMany,
  OneToOne,
  PrimaryKey,
  Property,
} = decorators;
const key = () => ({ type: new BigIntType('string'), autoincrement: false });

/** MikroORM keeps its metadata on the classes, so each ORM gets its own. */
function define() {
  @Entity({ tableName: 'person' })
  class User {
    @PrimaryKey(key()) @GeneratedId('user') id: string;
    @Property() name: string;
  }

  @Entity()
  class Profile {
    @OneToOne({ entity: () => User, primary: true }) user: any;
    @Property() motto: string;
  }

  @Entity()
  class Topic {
    @PrimaryKey(key()) @GeneratedId('topic') id: string;
    @ManyToMany(() => Cart, 'topics') carts: any = new Collection(this);
  }

  @Entity()
  @Filter({ name: 'of', cond: ({ user }) => ({ user }) })
  class Cart {
    @PrimaryKey(key()) @GeneratedId('cart') id: string;
    @Property({ unique: true }) sku: string;
    @Property({ default: 0 }) total: number;
    @ManyToOne(() => User, { nullable: true }) user: any;
    @OneToMany(() => Item, 'cart', { orphanRemoval: true, orderBy: { id: 1 } }) items: any = new Collection(
      this,
    );
    @ManyToMany(() => Topic) topics: any = new Collection(this);
  }

  @Entity()
  class Item {
    @PrimaryKey(key()) @GeneratedId('item') id: string;
    @ManyToOne(() => Cart, { ref: true, deleteRule: 'cascade' }) cart: any;
    @ManyToOne(() => User, { mapToPk: true, nullable: true }) packer: any;
  }

  @Entity()
  class Slot {
    @ManyToOne(() => Cart, { primary: true, deleteRule: 'cascade' }) cart: any;
    @PrimaryKey({ autoincrement: false }) position: number;
    @Property({ default: '' }) note: string;
  }

  @Entity()
  class Pick {
    @PrimaryKey({ autoincrement: false }) n: number;
    @ManyToOne(() => Slot, { deleteRule: 'cascade' }) slot: any;
  }

  @Embeddable()
  class Origin {
    @Property({ type: new IdColumnType('user') }) user: string;
  }

  /** It names a cart with no relation, once by its number and once by its text. */
  @Entity()
  class Visit {
    @PrimaryKey({ autoincrement: false }) n: number;
    @Property({ type: new IdColumnType('cart') }) cartId: string;
    @Property() path: string;
    @Embedded(() => Origin) origin: any;
  }

  @Entity({ expression: 'SELECT id AS cart_id, sku FROM cart' })
  class CartView {
    @Property({ type: new IdColumnType('cart') }) cartId: string;
    @Property() sku: string;
  }
  return { User, Profile, Topic, Cart, Item, Slot, Pick, Origin, Visit, CartView };
}

const TABLES = ['visit', 'pick', 'slot', 'item', 'cart_topics', 'cart', 'topic', 'profile', 'person'];

/** `c(1)` is the key of the first cart, and so on. `em` is a fresh fork for each operation. */
function helpers(orm, entities: ReturnType<typeof define>, { key, ids }) {
  const [c, i, t, u] = ['cart', 'item', 'topic', 'user'].map((tag) => (n: number) => key(tag, n));
  return { ...entities, orm, em: orm.em.fork(), ids, c, i, t, u };
}
type Db = ReturnType<typeof helpers>;

const orderBy = { id: 'asc' };
const populate = ['user', 'items', 'topics'];
const UNPLACED = /ids\.decode/;

const asSubquery = (builder) => (isSix ? builder.getKnexQuery() : builder);

const operators: Record<string, (c: (n: number) => string) => unknown> = {
  'a value': (c) => c(2),
  'a list': (c) => [c(1), c(3)],
  $eq: (c) => ({ $eq: c(2) }),
  $ne: (c) => ({ $ne: c(2) }),
  $in: (c) => ({ $in: [c(1), c(3)] }),
  $nin: (c) => ({ $nin: [c(1), c(3)] }),
  'a range': (c) => ({ $gt: c(1), $lte: c(3) }),
  'not null': () => ({ $ne: null }),
};

/** Every page, forwards and then backwards. A cursor is left out, since it holds the key's text. */
async function pages(em, entity, options) {
  const read = (more) => {
    const all = { ...options, ...more };
    return isSix ? em.fork().findByCursor(entity, {}, all) : em.fork().findByCursor(entity, all);
  };
  const found = [await read({ first: 2 })];
  while (found.at(-1).hasNextPage && found.length < 5)
    found.push(await read({ first: 2, after: found.at(-1).endCursor }));
  found.push(await read({ last: 1, before: found.at(-1) }));
  return found.map(({ items, totalCount }) => [items, totalCount]);
}

const operations: Record<string, Operation<Db>> = {
  ...Object.fromEntries(
    Object.entries(operators).flatMap(([name, make]): [string, Operation<Db>][] => [
      [
        `${name} on a key, a relation, a view and a column with no relation`,
        async ({ em, c, Cart, Item, Visit, CartView }) => [
          await em.findAndCount(Cart, { id: make(c) }, { orderBy }),
          await em.find(Item, { cart: make(c) }, { orderBy }),
          await em.find(Item, { cart: { id: make(c), sku: { $ne: '' } } }, { orderBy }),
          await em.find(CartView, { cartId: make(c) }, { orderBy: { sku: 1 } }),
          await em.find(Visit, { cartId: make(c) }, { orderBy: { n: 1 } }),
        ],
      ],
      [
        `${name} in the query builder`,
        async ({ em, c, Cart, Item }) => [
          await em
            .qb(Cart)
            .select('*')
            .where({ id: make(c) })
            .orderBy(orderBy)
            .getResultAndCount(),
          await em
            .qb(Item)
            .select('*')
            .where({ cart: make(c) })
            .orderBy(orderBy)
            .getResult(),
          await em
            .qb(Item, 'i')
            .select('i.*')
            .join('i.cart', 'c')
            .where({ 'c.id': make(c) })
            .orderBy(orderBy)
            .getResult(),
        ],
      ],
    ]),
  ),
  'find by keys': async ({ em, c, Cart }) => [
    await em.findOne(Cart, c(1)),
    await em.find(Cart, [c(2), c(3)], { orderBy }),
    await em.findOne(Cart, c(9)),
  ],
  '$and, $or and $not': ({ em, c, u, Cart }) =>
    em.find(Cart, { $or: [{ id: c(5) }, { $and: [{ user: u(1) }, { $not: { id: c(1) } }] }] }, { orderBy }),
  'conditions on collections': async ({ em, c, i, t, Cart, Topic }) => [
    await em.find(Cart, { topics: t(1) }, { orderBy }),
    await em.find(Cart, { items: { $in: [i(3)] } }, { orderBy }),
    await em.find(Topic, { carts: [c(2)] }, { orderBy }),
  ],
  ...Object.fromEntries(
    ['$some', '$none', '$every'].map((operator) => [
      operator,
      async ({ em, i, t, Cart }: Db) => [
        await em.find(Cart, { items: { [operator]: { id: i(3) } } }, { orderBy }),
        await em.find(Cart, { topics: { [operator]: { id: { $in: [t(1)] } } } }, { orderBy }),
      ],
    ]),
  ),
  'a filter': ({ em, u, Cart }) => em.find(Cart, {}, { filters: { of: { user: u(1) } }, orderBy }),
  'an embedded column': ({ em, u, Visit }) => em.find(Visit, { origin: { user: u(2) } }),
  'a text column that holds a key': ({ em, c, Visit }) => em.find(Visit, { path: c(2) }),
  'a relation that is mapped to its key': ({ em, u, Item }) => em.find(Item, { packer: u(2) }, { orderBy }),
  ...Object.fromEntries(
    ['joined', 'select-in'].flatMap((strategy): [string, Operation<Db>][] => [
      [
        `a page of ${strategy} relations`,
        ({ em, Cart }) => em.findAndCount(Cart, {}, { populate, strategy, orderBy, offset: 1, limit: 2 }),
      ],
      [
        `${strategy} references`,
        ({ em, Cart }) => em.find(Cart, {}, { populate: ['items:ref', 'topics:ref'], strategy, orderBy }),
      ],
      [
        `${strategy} relations with populateWhere`,
        ({ em, i, Cart }) =>
          em.find(
            Cart,
            {},
            { populate: ['items'], populateWhere: { items: { id: i(2) } }, strategy, orderBy },
          ),
      ],
      [
        `${strategy} inverse relations`,
        ({ em, t, Topic }) => em.findOne(Topic, t(2), { populate: ['carts.user'], strategy }),
      ],
      [
        `${strategy} composite and shared keys`,
        async ({ em, c, u, Pick, Profile }) => [
          await em.find(Pick, { slot: [c(1), 2] }, { populate: ['slot.cart'], strategy }),
          await em.findOne(Profile, u(1), { populate: ['user'], strategy }),
        ],
      ],
    ]),
  ),
  'find by a composite key': async ({ em, c, Slot, Pick }) => [
    await em.fork().findOne(Slot, [c(1), 2]),
    await em.fork().findOne(Slot, { cart: c(1), position: 1 }),
    await em.fork().find(Pick, { slot: { cart: c(1), position: 2 } }),
    await em.fork().find(Pick, { slot: { $in: [[c(1), 2]] } }),
  ],
  'partial loading': ({ em, Cart }) => em.find(Cart, {}, { fields: ['sku', 'items.cart'], orderBy }),
  'the identity map': async ({ em, c, i, Cart, Item }) => {
    const [reference, item] = [em.getReference(Cart, c(1)), await em.findOne(Item, i(1))];
    return [
      reference === (await em.findOne(Cart, c(1))),
      item.cart.unwrap() === reference,
      await em.refresh(reference),
    ];
  },
  'references and collections that load later': async ({ em, i, t, Item }) => {
    const cart = await (await em.findOne(Item, i(1))).cart.load();
    return [
      await cart.items.loadCount(),
      await cart.topics.loadCount(),
      await cart.items.matching({ where: { id: i(2) } }),
      await cart.topics.matching({ where: { id: t(2) } }),
      (await cart.topics.load()).getIdentifiers(),
      await em.populate(cart, ['user', 'items']),
    ];
  },
  'the result cache': async ({ em, c, Cart }) => {
    const read = async () => [
      await em.fork().find(Cart, { id: c(1) }, { populate, cache: 1000 }),
      await em.fork().find(Cart, { id: c(2) }, { populate, cache: 1000 }),
      await em.fork().count(Cart, { id: c(2) }, { cache: 1000 }),
      await em
        .fork()
        .qb(Cart)
        .select('*')
        .where({ id: c(3) })
        .cache(1000)
        .getResult(),
    ];
    return [await read(), await read()];
  },
  'the dataloader': async ({ em, t, Cart, Item }) => {
    const [carts, items] = [
      await em.fork().find(Cart, {}, { orderBy }),
      await em.fork().find(Item, {}, { orderBy }),
    ];
    return Promise.all([
      ...items.map(({ cart }) => cart.load({ dataloader: true })),
      ...carts.map(({ items }) => items.loadItems({ dataloader: true })),
      ...carts.map(({ topics }) => topics.loadItems({ dataloader: true, where: { id: t(1) } })),
    ]);
  },
  serialising: async ({ em, c, Cart }) => {
    const cart = await em.findOne(Cart, c(1), { populate });
    return [wrap(cart).toObject(), wrap(cart).toPOJO(), serialize(cart, { forceObject: true })];
  },
  'cursors by key': ({ em, Cart }) => pages(em, Cart, { orderBy }),
  'cursors by a column and the key, descending': ({ em, Cart }) =>
    pages(em, Cart, { orderBy: { total: 'desc', id: 'desc' } }),
  'cursors by a relation': ({ em, Item }) => pages(em, Item, { orderBy: { cart: 'asc', id: 'asc' } }),
  "cursors by a relation's key": ({ em, Item }) =>
    pages(em, Item, { orderBy: { cart: { id: 'asc' }, id: 'asc' }, populate: ['cart'] }),
  'a cursor that holds a bare number': {
    run: ({ em, ids, c, Cart }) =>
      em.find(Cart, {}, { orderBy, first: 2, after: Cursor.encode([ids.decode(c(2), 'cart')]) }),
    refused: /not an ID|is not/,
  },
  'a bare number, when its entity is loaded': {
    run: async ({ em, ids, c, Cart }) => [
      await em.findOne(Cart, c(2)),
      await em.findOne(Cart, ids.decode(c(2), 'cart')),
    ],
    refused: /not an ID|is not/,
  },
  'a cursor that is given as an object': ({ em, c, Cart }) =>
    em.find(Cart, {}, { orderBy, first: 2, after: { id: c(2) } }),

  'joinAndSelect with a condition': ({ em, i, Cart }) =>
    em
      .qb(Cart, 'c')
      .select('*')
      .joinAndSelect('c.items', 'i', { 'i.id': { $gt: i(1) } })
      .leftJoinAndSelect('c.user', 'u')
      .orderBy(orderBy)
      .getResult(),
  'a join through a pivot table': ({ em, t, Cart }) =>
    em
      .qb(Cart, 'c')
      .select('*')
      .joinAndSelect('c.topics', 't')
      .where({ 't.id': t(1) })
      .orderBy(orderBy)
      .limit(1)
      .getResult(),
  'a subquery': ({ em, i, Cart, Item }) =>
    em
      .qb(Cart)
      .select('*')
      .where({
        id: {
          $in: asSubquery(
            em
              .qb(Item)
              .select('cart')
              .where({ id: i(3) }),
          ),
        },
      })
      .getResult(),
  'execute of the query builder': {
    run: ({ em, c, Item }) =>
      em
        .qb(Item)
        .select('*')
        .where({ cart: c(2) })
        .execute(),
    raw: true,
  },
  'em.map of a raw row': async ({ em, Item }) =>
    (await em.execute('SELECT * FROM item ORDER BY id')).map((row) => em.map(Item, row)),
  'em.merge of plain data': ({ em, c, i, Item }) =>
    em.merge(Item, { id: i(1), cart: c(1) }, { convertCustomTypes: false }),
  'a condition in SQL': {
    run: ({ em, c, Cart }) =>
      em
        .qb(Cart, 'c')
        .select('*')
        .where('c.id > ?', [c(2)])
        .getResult(),
    refused: UNPLACED,
  },
  'raw SQL on a text column of a table with no entity': ({ em, c }) =>
    em.execute('SELECT n FROM (SELECT n, path AS id FROM visit) cart_log WHERE id = ?', [c(1)]),
  'a raw fragment as a key': {
    run: ({ em, c, Cart }) => em.find(Cart, { [raw('coalesce(id, 0)')]: c(2) }),
    refused: UNPLACED,
  },
  'a raw fragment as a value': {
    run: ({ em, c, Cart }) => em.find(Cart, { id: { $gt: sql`${c(2)}` } }),
    refused: UNPLACED,
  },
  'a condition in SQL, written as the refusal says': ({ em, ids, c, Cart }) =>
    em
      .qb(Cart, 'c')
      .select('*')
      .where('c.id = ?', [ids.decode(c(2), 'cart')])
      .getResult(),

  'create and flush': async ({ em, t, Cart }) => {
    const cart = em.create(Cart, { sku: 'n', user: { name: 'new' }, items: [{}, {}], topics: [t(1), {}] });
    await em.flush();
    return cart;
  },
  'assign and flush': async ({ em, c, i, t, u, Cart }) => {
    const [first, second] = await em.find(Cart, [c(1), c(2)], { populate, orderBy });
    em.assign(first, { user: u(2), items: [i(2), {}], topics: [t(2)] });
    em.assign(second, { user: { id: u(1), name: 'renamed' }, total: 9 });
    await em.flush();
    return [first, second];
  },
  'a flush with nothing changed': async ({ em, Cart, Slot, Pick, Visit, Profile, Item }) => {
    await em.find(Cart, {}, { populate });
    await em.qb(Item).select('*').getResult();
    for (const entity of [Slot, Pick, Visit, Profile]) await em.find(entity, {});
    em.getUnitOfWork().computeChangeSets();
    return em.getUnitOfWork().getChangeSets().length;
  },
  'a batch of updates': async ({ em, c, u, Cart, Item, Slot, Visit }) => {
    for (const item of await em.find(Item, {}))
      Object.assign(item, { cart: ref(em.getReference(Cart, c(4))), packer: u(1) });
    for (const slot of await em.find(Slot, {})) slot.note = 'seen';
    for (const visit of await em.find(Visit, {})) visit.cartId = c(3);
    await em.flush();
  },
  'new composite and shared keys': async ({ em, c, u, Cart, User, Slot, Pick, Profile }) => {
    const made = [
      em.create(Pick, { n: 5, slot: em.create(Slot, { cart: em.create(Cart, { sku: 'n' }), position: 1 }) }),
      em.create(Pick, { n: 6, slot: [c(1), 1] }),
      em.create(Profile, { user: rel(User, u(2)), motto: 'first' }),
    ];
    await em.flush();
    return made;
  },
  'changes to collections that are not loaded': async ({ em, c, t, Cart, Topic }) => {
    const [first, last] = await em.find(Cart, [c(1), c(4)], { orderBy });
    last.topics.add(em.getReference(Topic, t(2)));
    first.topics.removeAll();
    await em.flush();
  },
  remove: async ({ em, c, i, Cart, Item, Slot }) => {
    em.remove([em.getReference(Item, i(4)), em.getReference(Cart, c(4)), em.getReference(Slot, [c(1), 1])]);
    await em.remove(await em.findOne(Cart, c(2), { populate })).flush();
  },
  'insert and insertMany': async ({ em, c, i, t, Cart, Item }) => [
    await em.insert(Item, { cart: c(4) }),
    await em.insert(Cart, { id: c(9), sku: 'n', topics: [t(1)] }),
    await em.insertMany(Item, [{ cart: c(4) }, { id: i(9), cart: c(9) }]),
  ],
  'insert of an entity, which gives the stored key': {
    run: ({ em, c, i, Item }) => em.insert(em.create(Item, { id: i(8), cart: c(4) }, { persist: false })),
    raw: true,
  },
  'nativeUpdate and nativeDelete': async ({ em, c, i, u, Cart, Item, Slot }) => [
    await em.nativeUpdate(Cart, c(1), { user: u(2) }),
    await em.nativeUpdate(Item, { cart: [c(2), c(3)] }, { cart: c(4) }),
    await em.nativeDelete(Item, i(1)),
    await em.nativeDelete(Slot, { cart: c(1), position: 1 }),
  ],
  'nativeUpdate of a pivot table': ({ em, c, t, Cart }) =>
    em.nativeUpdate(Cart, c(2), { total: 7, topics: [t(2)] }),
  'insert with a composite relation': ({ em, c, Pick }) => em.insert(Pick, { n: 2, slot: [c(1), 1] }),
  'insertMany with a composite relation': ({ em, c, Pick }) =>
    em.insertMany(Pick, [{ n: 2, slot: [c(1), 1] }]),
  'nativeUpdate of a composite relation': ({ em, c, Pick }) =>
    em.nativeUpdate(Pick, { slot: [c(1), 2] }, { slot: [c(1), 1] }),
  'count and nativeDelete by a composite relation': async ({ em, c, Pick }) => [
    await em.count(Pick, { slot: [c(1), 2] }),
    await em.nativeDelete(Pick, { slot: [c(1), 2] }),
  ],
  'upsert with a composite relation': ({ em, c, Pick }) => em.upsert(Pick, { n: 1, slot: [c(1), 1] }),
  'upsertMany with a composite relation': ({ em, c, Pick }) =>
    em.upsertMany(Pick, [{ n: 1, slot: [c(1), 1] }]),
  'the insert, update and delete builders': async ({ em, c, i, Item }) => {
    await em
      .qb(Item)
      .insert([
        { id: i(8), cart: c(4) },
        { id: i(9), cart: c(4) },
      ])
      .execute();
    await em
      .qb(Item)
      .update({ cart: c(3) })
      .where({ id: i(1) })
      .execute();
    await em
      .qb(Item)
      .delete()
      .where({ cart: c(2) })
      .execute();
  },
  upsert: async ({ em, c, u, Cart, Slot }) => [
    await em.fork().upsert(Cart, { id: c(1), sku: 'z', user: u(2) }),
    await em.fork().upsert(Cart, { sku: 'b', total: 9 }),
    await em.fork().upsert(Cart, { sku: 'c' }, { onConflictAction: 'ignore' }),
    await em.fork().upsert(Slot, { cart: c(1), position: 1, note: 'new' }),
  ],
  upsertMany: async ({ em, c, u, Cart, Slot }) => [
    await em.fork().upsertMany(Cart, [
      { id: c(1), sku: 'z', user: u(2) },
      { id: c(9), sku: 'y', user: u(1) },
    ]),
    await em.fork().upsertMany(Cart, [
      { sku: 'b', total: 9 },
      { sku: 'n', total: 9 },
    ]),
    await em.fork().upsertMany(
      Slot,
      [1, 3].map((position) => ({ cart: c(1), position })),
    ),
  ],
};

async function dump({ orm }: Db) {
  const tables: unknown[] = [];
  for (const name of TABLES) {
    tables.push(
      await orm.em.fork().execute(`SELECT * FROM ${name} ORDER BY 1${name === 'topic' ? '' : ', 2'}`),
    );
  }
  return tables;
}

async function seed(db: Db) {
  const { orm, c, i, t, u, User, Profile, Topic, Cart, Item, Slot, Visit } = db;
  db.em = orm.em.fork();
  await orm.em.fork().transactional(async (em) => {
    for (const name of TABLES) await em.execute(`DELETE FROM ${name}`);
    await em.insertMany(User, [
      { id: u(1), name: 'one' },
      { id: u(2), name: 'two' },
    ]);
    await em.insert(Profile, { user: u(1), motto: 'old' });
    await em.insertMany(Topic, [{ id: t(1) }, { id: t(2) }]);
    const topics = [[t(1), t(2)], [t(1)], [], [], []];
    await em.insertMany(
      Cart,
      [...'abcde'].map((sku, at) => ({
        id: c(at + 1),
        sku,
        total: at >> 1,
        user: u(at < 2 ? 1 : 2),
        topics: topics[at],
      })),
    );
    await em.insertMany(
      Item,
      [1, 1, 2, 3].map((cart, at) => ({ id: i(at + 1), cart: c(cart), packer: u(at < 2 ? 1 : 2) })),
    );
    await em.insertMany(
      Slot,
      [1, 2].map((position) => ({ cart: c(1), position, note: '' })),
    );
    await em.execute('INSERT INTO pick VALUES (1, ?, 2)', [db.ids.decode(c(1), 'cart')]);
    await em.insertMany(
      Visit,
      [1, 2].map((n) => ({ n, cartId: c(n), path: c(n), origin_user: u(n) })),
    );
  });
}

describe.each(['PostgreSQL', 'MariaDB', 'SQLite'] as const)('on %s', (database) => {
  const { open } = useDatabase(database);
  async function openSide(side) {
    const entities = define();
    const orm = await open(Object.values(entities), database === 'SQLite' ? {} : { dbName: side.name });
    return helpers(fillGeneratedIds(orm, side.ids), entities, side);
  }
  differential({ open: openSide, seed, dump, close: ({ orm }) => orm.close(true) }, operations);
});
