// The operations follow TypeORM's manual: find options, the repository, the query builders, relations and views.
import { instanceToPlain } from 'class-transformer';
import { GeneratedId } from 'nestjs-idgen';
import { idTransformer } from 'nestjs-idgen/typeorm';
import * as orm from 'typeorm';
import { differential, type Operation } from './differential.js';
import { connect, useServers } from './typeorm-databases.js';

const { Column, Entity, In, ManyToOne, Not, PrimaryColumn } = orm;
const urlOf = useServers();

@Entity('person')
class User {
  @PrimaryColumn('bigint') @GeneratedId('user') id: string;
  @Column() name: string;
  @ManyToOne(() => User, { nullable: true, onDelete: 'SET NULL' }) boss: any;
  @orm.OneToMany(() => Cart, (cart) => cart.user) carts: Promise<any[]>;
  @orm.OneToOne(() => Profile, (profile) => profile.user) profile: any;
}

@Entity()
class Profile {
  @PrimaryColumn('bigint') userId: string;
  @orm.OneToOne(() => User, (user) => user.profile, { onDelete: 'CASCADE' }) @orm.JoinColumn() user: any;
  @orm.RelationId('user') ownerId: string;
  @Column() motto: string;
}

@Entity()
class Topic {
  @PrimaryColumn('bigint') @GeneratedId('topic') id: string;
  @orm.ManyToMany(() => Cart, (cart) => cart.topics) carts: any;
}

@Entity()
class Cart {
  @PrimaryColumn('bigint') @GeneratedId('cart') id: string;
  @Column({ unique: true }) sku: string;
  @Column({ default: 0 }) total: number;
  @orm.DeleteDateColumn({ select: false }) deleted: Date;
  @ManyToOne(() => User, (user) => user.carts, { cascade: ['insert'] }) user: any;
  @orm.RelationId('user') ownerId: string;
  @orm.OneToMany(() => Item, (item) => item.cart, { cascade: true }) items: any;
  @orm.RelationId('items') itemIds: string[];
  @orm.ManyToMany(() => Topic, (topic) => topic.carts, { cascade: ['insert'] }) @orm.JoinTable() topics: any;
}

@Entity()
class Item {
  @PrimaryColumn('bigint') @GeneratedId('item') id: string;
  @Column('bigint', { nullable: true }) cartId: string;
  @ManyToOne(() => Cart, (cart) => cart.items, { onDelete: 'CASCADE', orphanedRowAction: 'delete' })
  cart: any;
}

@Entity()
class Slot {
  @PrimaryColumn('bigint') cartId: string;
  @PrimaryColumn() position: number;
  @ManyToOne(() => Cart, { onDelete: 'CASCADE', eager: true }) cart: any;
}

class Origin {
  @Column('bigint', { transformer: idTransformer('user') }) user: string;
}

/** It names a cart with no relation, once by its number and once by its text. */
@Entity()
class Visit {
  @PrimaryColumn() n: number;
  @Column('bigint', { transformer: idTransformer('cart') }) cartId: string;
  @Column() path: string;
  @Column(() => Origin) origin: Origin;
}

@orm.ViewEntity({
  expression: (db) => db.createQueryBuilder(Cart, 'c').select('c.id', 'id').addSelect('c.sku', 'sku'),
})
class CartView {
  @orm.ViewColumn({ transformer: idTransformer('cart') }) id: string;
  @orm.ViewColumn() sku: string;
}

const entities = [User, Profile, Topic, Cart, Item, Slot, Visit, CartView];
const TABLES = ['visit', 'slot', 'item', 'cart_topics_topic', 'cart', 'topic', 'profile', 'person'];

/** `c(1)` is the key of the first cart, and so on. */
function helpers(db: orm.DataSource, { key, ids }) {
  const [c, i, t, u] = ['cart', 'item', 'topic', 'user'].map((tag) => (n: number) => key(tag, n));
  const [carts, items, users] = [Cart, Item, User].map((entity) => db.getRepository<any>(entity));
  const select = () => carts.createQueryBuilder('c').orderBy('c.id');
  const where = (sql: string, parameters?: object) => select().where(sql, parameters).getMany();
  const relation = (name: string) => db.createQueryBuilder().relation(Cart, name);
  return { db, m: db.manager as any, ids, c, i, t, u, carts, items, users, select, where, relation };
}
type Db = ReturnType<typeof helpers>;

const order = { id: 'ASC' } as const;
const graph = { user: true, items: true, topics: true };
const inOrder = { id: 'ASC', items: order, topics: order } as const;
const byId = (rows) => rows.toSorted((a, b) => a.sku.localeCompare(b.sku));
const none = () => {};
const UNPLACED = /ids\.decode/;

const operators: Record<string, (c: (n: number) => string) => unknown> = {
  'a value': (c) => c(2),
  Equal: (c) => orm.Equal(c(2)),
  Not: (c) => Not(c(2)),
  In: (c) => In([c(1), c(3)]),
  'an empty In': () => In([]),
  'Not In': (c) => Not(In([c(1), c(3)])),
  LessThan: (c) => orm.LessThan(c(2)),
  MoreThanOrEqual: (c) => orm.MoreThanOrEqual(c(2)),
  Between: (c) => orm.Between(c(2), c(3)),
  And: (c) => orm.And(orm.MoreThan(c(1)), Not(c(3))),
  Or: (c) => orm.Or(orm.Equal(c(1)), In([c(3)])),
  IsNull: () => orm.IsNull(),
  Raw: (c) => orm.Raw((column) => `${column} IN (:...keys)`, { keys: [c(1), c(2)] }),
};

const conditions = [
  'c.id = :a',
  'c.id != :a',
  'c.id > :a AND c.id <= :b',
  'c.id IN (:...list)',
  'c.id NOT IN (:a, :b)',
  'c.id BETWEEN :a AND :b',
  'c.id = :a AND :sku = c.sku',
  'c.sku > :sku OR (c.sku = :sku AND c.id > :a)',
  'c.user = :user',
  'c.user.id = :user',
  'c.id = :a OR LOWER(c.sku) = LOWER(:b)',
  'c.id IN (SELECT id FROM cart WHERE id > :a)',
];
const unplaced = [
  '(c.sku, c.id) > (:sku, :a)',
  '(c.id, c.sku) IN ((:a, :sku))',
  ':a = c.id',
  ':a IN (c.id, c.id + 1)',
  'COALESCE(c.id, 0) = :a',
  'c.id = COALESCE(:a, c.id)',
  'CASE c.id WHEN :a THEN 1 ELSE 0 END = 1',
  'c.id IN (SELECT x FROM (SELECT id AS x FROM cart) s WHERE s.x = :a)',
];
const written = (sql) => (h: Db) =>
  h.where(sql, { a: h.c(2), b: h.c(3), list: [h.c(1), h.c(4)], sku: 'b', user: h.u(1) });

const operations: Record<string, Operation<Db>> = {
  ...Object.fromEntries(
    Object.entries(operators).map(([name, make]) => [
      `${name} on a key, a foreign key, a relation, a view and a column with no relation`,
      async ({ m, c, carts, items, select }: Db) => {
        const id = make(c);
        return [
          await carts.findAndCount({ where: { id }, order }),
          await select().where({ id }).getMany(),
          await items.find({ where: { cartId: id }, order }),
          await items.find({ where: { cart: { id } }, order }),
          await m.find(CartView, { where: { id }, order }),
          await m.find(Visit, { where: { cartId: id }, order: { n: 'ASC' } }),
          await m.find(Visit, { where: { path: id }, order: { n: 'ASC' } }).then((rows) => rows.length),
        ].slice(0, ['a value', 'Equal', 'In', 'Not', 'Raw'].includes(name) ? 7 : 6);
      },
    ]),
  ),
  ...Object.fromEntries(conditions.map((sql) => [`where ${sql}`, written(sql)])),
  ...Object.fromEntries(unplaced.map((sql) => [`where ${sql}`, { run: written(sql), refused: UNPLACED }])),
  'a key that is written into the SQL': {
    run: ({ c, where }) => where(`c.id = '${c(1)}'`),
    refused: UNPLACED,
  },
  'a keyset condition, written as the refusal says': {
    run: ({ ids, c, where }) =>
      where('(c.sku, c.id) > (:sku, :id)', { sku: 'b', id: ids.decode(c(2), 'cart') }),
  },
  'an operator on a relation': ({ c, u, carts, items }) =>
    Promise.all([
      carts.find({ where: { user: In([u(1)]) }, order }),
      items.find({ where: { cart: orm.Equal(c(1)) }, order }),
    ]),
  'a list of conditions': ({ c, t, carts }) =>
    carts.find({ where: [{ id: c(4) }, { topics: { id: t(1) } }], order }),
  'an embedded column': ({ m, u }) => m.findBy(Visit, { origin: { user: u(2) } }),
  ...Object.fromEntries(
    (['join', 'query'] as const).flatMap((relationLoadStrategy): [string, Operation<Db>][] => [
      [
        `a page of relations by ${relationLoadStrategy}`,
        ({ carts }) =>
          carts.findAndCount({ relations: graph, relationLoadStrategy, order, skip: 1, take: 2 }),
      ],
      [
        `inverse relations by ${relationLoadStrategy}`,
        async ({ m, t, users }) => [
          await users.find({ relations: { profile: true }, relationLoadStrategy, order }),
          await m.find(Topic, { where: { id: t(2) }, relations: { carts: true }, relationLoadStrategy }),
        ],
      ],
      [
        `a composite key with an eager relation by ${relationLoadStrategy}`,
        ({ m, c }) =>
          m.find(Slot, {
            where: { cartId: c(1) },
            relationLoadStrategy,
            order: { position: 'ASC' },
            take: 5,
          }),
      ],
    ]),
  ),
  'a relation to the same table': ({ users }) => users.find({ relations: { boss: true }, order }),
  'select of some columns': ({ carts }) =>
    carts.find({ select: { id: true, user: { id: true } }, relations: { user: true }, order }),
  loadRelationIds: ({ carts }) => carts.find({ loadRelationIds: true, order }),
  'loadRelationIds as objects': ({ carts }) =>
    carts.find({ loadRelationIds: { disableMixedMap: true }, order }),
  'a lazy relation': async ({ u, users }) => byId(await (await users.findOneByOrFail({ id: u(1) })).carts),
  'exists, count and sum': ({ c, carts }) =>
    Promise.all([
      carts.existsBy({ id: c(1) }),
      carts.existsBy({ id: c(9) }),
      carts.countBy({ id: Not(c(1)) }),
      carts.sum('total', { id: c(2) }),
    ]),
  'getId and preload': async ({ c, carts }) => {
    const cart = await carts.preload({ id: c(1), total: 7 });
    return [cart, carts.getId(cart)];
  },
  serialisation: async ({ carts }) => instanceToPlain(await carts.find({ relations: graph, order: inOrder })),

  whereInIds: async ({ m, c, select }) => [
    await select()
      .whereInIds([c(1), c(3)])
      .getMany(),
    await m
      .createQueryBuilder(Slot, 's')
      .whereInIds([{ cartId: c(1), position: 2 }])
      .getMany(),
  ],
  Brackets: ({ c, select }) =>
    select()
      .where(new orm.Brackets((q) => q.where('c.id = :a', { a: c(1) }).orWhere({ id: c(2) })))
      .andWhere(new orm.NotBrackets((q) => q.where('c.id = :b', { b: c(2) })))
      .getManyAndCount(),
  'a join with a condition, and a page': ({ i, select }) =>
    select()
      .innerJoinAndSelect('c.items', 'i', 'i.id > :i', { i: i(1) })
      .skip(1)
      .take(1)
      .getManyAndCount(),
  'a join that is mapped': ({ c, select }) =>
    select()
      .leftJoinAndMapOne('c.visit', Visit, 'v', 'v.cartId = c.id AND v.cartId = :c', { c: c(2) })
      .getMany(),
  'a subquery': ({ i, select }) =>
    select()
      .where(
        (q) => `c.id IN ${q.subQuery().select('i.cartId').from(Item, 'i').where('i.id = :i').getQuery()}`,
      )
      .setParameter('i', i(3))
      .getMany(),
  whereExists: ({ i, items, select }) =>
    select()
      .whereExists(items.createQueryBuilder('i').where('i.cartId = c.id AND i.id = :i', { i: i(3) }))
      .getMany(),
  'a condition on a text column of a table with no entity': ({ db, c }) =>
    db
      .createQueryBuilder()
      .select('n')
      .from('(SELECT n, path AS id FROM visit)', 'cart_log')
      .where('id = :id', { id: c(1) })
      .getRawMany(),
  'a common table expression': ({ i, items, select }) =>
    select()
      .addCommonTableExpression(
        items
          .createQueryBuilder('i')
          .select('i.cartId', 'x')
          .where('i.id = :i', { i: i(3) }),
        'mine',
      )
      .where('c.id IN (SELECT x FROM mine)')
      .getMany(),
  loadRelationIdAndMap: ({ select }) => select().loadRelationIdAndMap('c.topicIds', 'c.topics').getMany(),
  'group by and having': {
    run: ({ c, items }) =>
      items
        .createQueryBuilder('i')
        .select('i.cartId', 'cart')
        .groupBy('i.cartId')
        .having('i.cartId = :c', { c: c(1) })
        .getRawMany(),
    raw: true,
  },
  getRawAndEntities: {
    run: ({ c, select }) =>
      select()
        .where({ id: c(1) })
        .getRawAndEntities(),
    raw: true,
  },

  'save of a new graph': async ({ t, carts }) =>
    carts.save({ sku: 'n', user: { name: 'new' }, items: [{}, {}], topics: [{ id: t(1) }, {}] }),
  'save in chunks, with no listeners': ({ carts }) =>
    carts.save([{ sku: 'n', items: [{}] }, { sku: 'o' }], { chunk: 1, listeners: false }),
  'save of a changed graph': async ({ c, i, t, u, carts }) => {
    const cart = await carts.findOne({ where: { id: c(1) }, relations: graph });
    return carts.save(
      Object.assign(cart, {
        user: { id: u(2) },
        items: [{ id: i(2) }, { id: i(3) }, {}],
        topics: [{ id: t(2) }],
      }),
    );
  },
  'save with bare keys for relations': ({ u, carts, c }) =>
    carts
      .save([
        { sku: 'n', user: u(2) },
        { id: c(1), user: u(2) },
      ])
      .then(none),
  'save of an unchanged entity': async ({ db, carts }) => {
    const [loaded, updated] = [await carts.find({ relations: graph }), [] as unknown[]];
    db.subscribers.push({ beforeUpdate: ({ entity }) => void updated.push(entity) });
    await carts.save(loaded).finally(() => db.subscribers.pop());
    return updated;
  },
  'save of composite and shared keys': async ({ m, c, u }) => [
    await m.save(Slot, [
      { cartId: c(1), position: 1 },
      { cartId: c(2), position: 1 },
    ]),
    await m.save(Profile, [
      { userId: u(1), motto: 'new' },
      { userId: u(2), motto: 'first' },
    ]),
    await m.save(Visit, { n: 1, cartId: c(4) }),
  ],
  insert: async ({ m, c, items }) => [
    (await items.insert([{ cartId: c(4) }, { cart: { id: c(3) } }])).identifiers,
    (await m.insert(Slot, { cartId: c(4), position: 1 })).identifiers,
  ],
  upsert: async ({ m, c, u, carts }) => [
    (
      await carts.upsert(
        [
          { id: c(1), sku: 'z', user: { id: u(2) } },
          { id: c(9), sku: 'y' },
        ],
        ['id'],
      )
    ).identifiers,
    (
      await carts.upsert(
        [
          { sku: 'b', total: 9 },
          { sku: 'n', total: 9 },
        ],
        ['sku'],
      )
    ).identifiers,
    (await m.upsert(Profile, { userId: u(1), motto: 'new' }, ['userId'])).identifiers,
  ],
  'update by key, keys and conditions': async ({ c, i, u, carts, items }) => {
    await carts.update(c(1), { user: { id: u(2) } });
    await carts.update([c(2), c(3)], { total: 50 });
    await carts.update({ user: { id: u(2) } }, { total: 60 });
    await items.update({ id: In([i(1)]) }, { cartId: c(4) });
    await items.update(i(2), { cart: c(3) });
    await carts.increment({ id: c(4) }, 'total', 5);
  },
  'delete by key, keys and conditions': async ({ m, c, i, carts, items }) => {
    await items.delete(i(1));
    await carts.delete([c(3), c(4)]);
    await items.delete({ cartId: c(2) });
    await m.delete(Slot, { cartId: c(1), position: 1 });
  },
  remove: async ({ c, carts }) => void (await carts.remove(await carts.findBy({ id: In([c(1), c(2)]) }))),
  'soft delete and restore': async ({ c, carts }) => {
    await carts.softDelete([c(1), c(2)]);
    await carts.restore(c(2));
    const removed = await carts.softRemove({ id: c(4) });
    return [removed.id, await carts.find({ order })];
  },
  'the update and delete builders': async ({ db, c, i }) => {
    const update = db.createQueryBuilder().update(Item);
    await update
      .set({ cartId: () => ':c' })
      .where('id = :i', { i: i(1), c: c(4) })
      .execute();
    await db
      .createQueryBuilder()
      .delete()
      .from(Item)
      .where('cartId = :c', { c: c(2) })
      .execute();
  },
  'a condition that names a column by its table': ({ db, i }) =>
    db
      .createQueryBuilder()
      .delete()
      .from(Item)
      .where('item.id = :i', { i: i(1) })
      .execute()
      .then(none),
  'a parameter in the values of an insert': {
    run: ({ c, items }) =>
      items
        .createQueryBuilder()
        .insert()
        .values({ cartId: () => ':c' })
        .setParameter('c', c(1))
        .execute(),
    refused: UNPLACED,
  },
  'save with an empty key': ({ carts }) => carts.save({ id: '', sku: 'n' }),
  'the relation builder': async ({ c, i, t, u, relation }) => {
    await relation('topics')
      .of(c(4))
      .add([t(1), t(2)]);
    await relation('topics')
      .of({ id: c(1) })
      .remove(t(1));
    await relation('items').of(c(4)).add(i(1));
    await relation('items').of(c(1)).remove(i(2));
    await relation('user')
      .of([c(1), c(4)])
      .set(u(2));
    return [await relation('items').of(c(4)).loadMany(), await relation('user').of(c(4)).loadOne()];
  },
};

const dump = async ({ db }: Db) => {
  const tables: unknown[] = [];
  for (const name of TABLES) {
    const rows = await db.query(`SELECT * FROM ${name} ORDER BY 1${name === 'topic' ? '' : ', 2'}`);
    tables.push(rows.map((row) => ({ ...row, deleted: Boolean(row.deleted) })));
  }
  return tables;
};

async function seed({ db, c, i, t, u }: Db) {
  await db.transaction(async (m: any) => {
    for (const name of TABLES) await m.query(`DELETE FROM ${name}`);
    await m.insert(User, [
      { id: u(1), name: 'one' },
      { id: u(2), name: 'two', boss: { id: u(1) } },
    ]);
    await m.insert(Profile, { userId: u(1), motto: 'old' });
    await m.insert(Topic, [{ id: t(1) }, { id: t(2) }]);
    await m.insert(
      Cart,
      [...'abcd'].map((sku, at) => ({ id: c(at + 1), sku, total: at, user: { id: u(at < 2 ? 1 : 2) } })),
    );
    await m.insert(
      Item,
      [1, 1, 2, 3].map((cart, at) => ({ id: i(at + 1), cartId: c(cart) })),
    );
    await m.insert(
      Slot,
      [1, 2].map((position) => ({ cartId: c(1), position })),
    );
    await m.insert(
      Visit,
      [1, 2].map((n) => ({ n, cartId: c(n), path: c(n), origin: { user: u(n) } })),
    );
    await m.insert(
      'cart_topics_topic',
      [
        [1, 1],
        [1, 2],
        [2, 1],
      ].map(([cart, topic]) => ({ cartId: c(cart), topicId: t(topic) })),
    );
  });
}

describe.each(['postgres', 'mariadb', 'sqljs'])('on %s', (type) => {
  async function open(side) {
    if (type === 'sqljs') return helpers(await connect(side.ids, { type, entities }), side);
    const admin = await new orm.DataSource({ type, url: urlOf(type) } as any).initialize();
    await admin.query(`CREATE DATABASE ${side.name}`).finally(() => admin.destroy());
    const url = String(new URL(side.name, urlOf(type)));
    return helpers(await connect(side.ids, { type, url, entities }), side);
  }
  differential({ open, seed, dump, close: ({ db }) => db.destroy() }, operations);
});
