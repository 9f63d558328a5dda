// Columns that store a number or a UUID, and show their tag's text.
import { GeneratedId } from 'nestjs-idgen';
import * as orm from 'typeorm';
import { connect, memoryIds, useServers } from './typeorm-databases.js';

const { Column, Entity, Equal, In, Not, PrimaryColumn } = orm;
const urlOf = useServers();

@Entity()
class Customer {
  @PrimaryColumn('uuid') @GeneratedId('customer') id: string;
}

@Entity()
class Topic {
  @PrimaryColumn('bigint') @GeneratedId('topic') id: string;
}

@Entity()
class Cart {
  @PrimaryColumn('bigint') @GeneratedId('cart') id: string;
  @Column({ nullable: true }) @GeneratedId('cart') reference: string;
  @Column({ unique: true }) sku: string;
  @orm.UpdateDateColumn() updated: Date;
  @orm.ManyToOne(() => Customer, { cascade: ['insert'] }) customer: any;
  @orm.OneToMany(() => Item, (item) => item.cart, { cascade: ['insert'] }) items: any;
  @orm.ManyToMany(() => Topic, { cascade: ['insert'] }) @orm.JoinTable() topics: any;
  @orm.RelationId('topics') topicIds: string[];
}

@Entity()
class Item {
  @PrimaryColumn('bigint') @GeneratedId('item') id: string;
  @Column('bigint', { nullable: true }) cartId: string;
  @orm.ManyToOne(() => Cart, (cart) => cart.items) cart: any;
}

const OLD_KEY = 'the key that was in use before that one';
const generators = {
  cart: { prefix: 'cart_', encoding: 'opaque', keys: ['a key of at least thirty-two characters', OLD_KEY] },
  item: { prefix: 'item_' },
  // Its numbers have 13 digits, as its texts do.
  topic: { strategy: 'counter', encoding: 'base32', start: 1e12 },
  customer: { strategy: 'uuid', prefix: 'user_', encoding: 'typeid' },
};
const relations = { customer: true, items: true, topics: true };
const idsOf = (rows) => rows.map(({ id }) => id).sort();
const graphOf = (cart) => [cart.id, cart.customer.id, idsOf(cart.items), idsOf(cart.topics)];

describe.each(['postgres', 'mariadb', 'mysql'])('with the %s driver', (type) => {
  let ids, db: orm.DataSource, carts: orm.Repository<Cart>, items: orm.Repository<Item>, a, b;

  beforeAll(async () => {
    ids = await memoryIds(generators);
    db = await connect(ids, { type, url: urlOf(type), entities: [Customer, Topic, Cart, Item] });
    [carts, items] = [db.getRepository(Cart), db.getRepository(Item)];
  });
  beforeEach(async () => {
    for (const entity of [Item, Cart]) await db.createQueryBuilder().delete().from(entity).execute();
    [a, b] = await carts.save(
      ['a', 'b'].map((sku) => ({ sku, customer: {}, items: [{}, {}], topics: [{}, {}] })),
    );
  });
  afterAll(() => Promise.all([db.destroy(), ids.close()]));

  it('stores numbers in keys and foreign keys, and text in a text column', async () => {
    expect([a.id, a.items[0].id, a.customer.id].join()).toMatch(/^cart_\w{26},item_\d{19},user_\w{26}$/);
    const [row] = await db.query("SELECT * FROM cart WHERE sku = 'a'");
    const id = ids.decode(a.id, 'cart');
    expect(row).toMatchObject({
      id,
      reference: a.reference,
      customerId: ids.decode(a.customer.id, 'customer'),
    });
    expect(await db.query('SELECT * FROM item')).toContainEqual({ id: a.items[0].id.slice(5), cartId: id });
  });

  it.each(['join', 'query'] as const)(
    'shows the text in relations loaded by %s',
    async (relationLoadStrategy) => {
      const found = await carts.find({ relations, relationLoadStrategy, order: { sku: 'ASC' }, take: 5 });
      expect(found.map(graphOf)).toEqual([a, b].map(graphOf));
      expect([found[0].items[0].cartId, found[0].topicIds.sort()]).toEqual([a.id, idsOf(a.topics)]);
      const item = await items.findOne({
        where: { id: a.items[0].id },
        relations: { cart: true },
        relationLoadStrategy,
      });
      expect(item!.cart.id).toBe(a.id);
    },
  );

  it('finds by text, with each operator, and leaves the operator as it was', async () => {
    const operators = [a.id, Equal(a.id), In([a.id]), Not(b.id), Not(In([b.id])), orm.LessThan(b.id)];
    operators.push(
      orm.Between(a.id, a.id),
      orm.And(Not(b.id), Not(orm.IsNull())),
      orm.Or(Equal(a.id), orm.IsNull()),
    );
    operators.push(orm.Raw((column) => `${column} = :id`, { id: a.id }));
    operators.push(orm.Raw(ids.decode(a.id, 'cart')));
    if (type === 'postgres') operators.push(orm.Any([a.id]));
    for (const id of operators) {
      const before = JSON.stringify(id);
      expect(idsOf(await carts.findBy({ id }))).toEqual([a.id]);
      expect(idsOf(await carts.findBy([Object.assign(new Cart(), { id })]))).toEqual([a.id]);
      expect(idsOf(await carts.createQueryBuilder().where({ id }).getMany())).toEqual([a.id]);
      expect(idsOf(await items.findBy({ cartId: id }))).toEqual(idsOf(a.items));
      expect(idsOf(await items.findBy({ cart: { id } }))).toEqual(idsOf(a.items));
      expect(
        idsOf(
          await items
            .createQueryBuilder()
            .where([{ cart: { id } }])
            .getMany(),
        ),
      ).toEqual(idsOf(a.items));
      expect(JSON.stringify(id)).toBe(before);
    }
    expect(idsOf(await carts.findBy({ customer: In([a.customer.id]) }))).toEqual([a.id]);
    expect(idsOf(await carts.findBy({ topics: { id: a.topics[0].id } }))).toEqual([a.id]);
  });

  it('tells neighbours apart', async () => {
    const [first, second] = idsOf(a.items);
    expect(idsOf(await items.findBy({ id: In([first, 'item_1']) }))).toEqual([first]);
    expect(idsOf(await items.findBy({ id: orm.Between(second, second) }))).toEqual([second]);
  });

  it('converts the parameters of written conditions', async () => {
    const select = () => carts.createQueryBuilder('c');
    const inner = select()
      .subQuery()
      .select('i.cartId')
      .from(Item, 'i')
      .where('i.id IN (:...items)')
      .getQuery();
    const queries = [
      select().where('c.id = :id OR c.reference = :id', { id: b.reference }),
      select().innerJoin('c.items', 'i', 'i.id = :id', { id: b.items[0].id }).take(1),
      select().where(`c.id IN ${inner}`, { items: idsOf(b.items) }),
    ];
    for (const query of queries) expect(idsOf(await query.getMany())).toEqual([b.id]);
    const condition = 'EXISTS (SELECT 1 FROM customer WHERE id = :customer) AND id = :id';
    await items
      .createQueryBuilder()
      .delete()
      .where(condition, { customer: a.customer.id, id: b.items[0].id })
      .execute();
    expect(await items.count()).toBe(3);
  });

  it('saves again, upserts, updates and removes', async () => {
    a.items.splice(0, 1, {});
    a.topics.splice(0, 1, b.topics[0]);
    await carts.save(Object.assign(a, { sku: 'c', customer: b.customer }));
    expect(graphOf(await carts.findOne({ where: { sku: 'c' }, relations }))).toEqual(graphOf(a));
    const row: any = { sku: 'c' };
    expect([(await carts.upsert(row, ['sku'])).identifiers, row.id]).toEqual([[{ id: a.id }], a.id]);
    await items.update({ cartId: b.id }, { cartId: a.id });
    await carts.remove(b);
    expect([idsOf(await carts.find()), await items.countBy({ cartId: a.id })]).toEqual([[a.id], 4]);
  });

  it('takes the text of an older key for the same row', async () => {
    const old = await memoryIds({ cart: { ...generators.cart, keys: [OLD_KEY] } });
    const id = old.encode(ids.decode(a.id, 'cart'), 'cart');
    await old.close();
    await carts.save({ id, sku: 'c' });
    expect(await carts.findBy({ id })).toMatchObject([{ id: a.id, sku: 'c' }]);
  });

  it('upserts a row that has only its key', async () => {
    const topic = { id: a.topics[0].id };
    expect((await db.manager.upsert(Topic, topic, ['id'])).identifiers).toEqual([{ id: a.topics[0].id }]);
  });

  if (type === 'postgres') {
    it('shows the text in what RETURNING gives', async () => {
      const item: any = { cartId: a.id };
      const { identifiers } = await items.createQueryBuilder().insert().values(item).returning('*').execute();
      await items.createQueryBuilder().update({ cartId: b.id }).whereEntity(item).returning('*').execute();
      expect(item).toMatchObject({ id: identifiers[0].id, cartId: b.id });
    });
  }

  it("serves the builder's relations", async () => {
    const relation = (name) => db.createQueryBuilder().relation(Cart, name).of(a.id);
    await relation('topics').addAndRemove(b.topics[0].id, a.topics[0].id);
    await relation('items').addAndRemove(b.items[0].id, a.items[0].id);
    await relation('customer').set(b.customer.id);
    expect(idsOf(await relation('topics').loadMany())).toEqual(idsOf([a.topics[1], b.topics[0]]));
    expect(idsOf(await relation('items').loadMany())).toEqual(idsOf([a.items[1], b.items[0]]));
    expect((await relation('customer').loadOne()).id).toBe(b.customer.id);
    const ended = await db.transaction(async (manager) =>
      manager.createQueryBuilder().relation(Cart, 'items'),
    );
    expect(await ended.of(a.id).loadMany()).toHaveLength(2);
  });

  it('refuses text of another tag, and the bare number of an opaque ID', async () => {
    const number = ids.decode(a.id, 'cart');
    for (const id of [a.items[0].id, 'cart_x', number, In([number])]) {
      await expect(carts.findBy({ id })).rejects.toMatchObject({ code: 'INVALID_ID' });
    }
    expect(idsOf(await carts.findBy({ id: BigInt(number) as any }))).toEqual([a.id]);
  });

  it('refuses the bare number of an opaque ID in a written condition, and takes a bigint', async () => {
    const number = ids.decode(a.id, 'cart');
    const select = () => carts.createQueryBuilder('c');
    const queries = [
      (id) => select().where('c.id = :id', { id }).getMany(),
      (id) =>
        select()
          .where('c.id IN (:...c_id)', { c_id: [id] })
          .getMany(),
      (id) => select().innerJoin('c.items', 'i', 'i.cartId = :cartId0', { cartId0: id }).take(1).getMany(),
      (id) => carts.findBy({ id: orm.Raw((column) => `${column} = :id`, { id }) }),
      (id) =>
        select()
          .loadRelationIdAndMap('c.found', 'c.items', 'i', (query) =>
            query.andWhere('i.cartId = :id', { id }),
          )
          .getMany()
          .then((rows) => rows.filter((row: any) => row.found.length > 0)),
    ];
    for (const query of queries) {
      for (const id of [number, 7]) await expect(query(id)).rejects.toThrow(/as a bigint/);
      for (const id of [a.id, BigInt(number)]) expect(idsOf(await query(id))).toEqual([a.id]);
    }
    const removed = carts.createQueryBuilder().delete().where('id = :number', { number }).execute();
    await expect(removed).rejects.toMatchObject({ code: 'INVALID_ID' });
  });
});

it("refuses a tree's key", async () => {
  @Entity()
  @orm.Tree('closure-table')
  class Folder {
    @PrimaryColumn('bigint') @GeneratedId('item') id: string;
    @orm.TreeParent() parent: any;
    @orm.TreeChildren() children: any;
  }
  const ids = await memoryIds(generators);
  await expect(connect(ids, { type: 'sqljs', entities: [Folder] })).rejects.toThrow(
    /cannot convert a tree's key/,
  );
  await ids.close();
});
