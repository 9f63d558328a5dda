import { BigIntType, Collection, raw } from '@mikro-orm/core';
import { GeneratedId } from 'nestjs-idgen';
import { fillGeneratedIds } from 'nestjs-idgen/mikro-orm';
import { startRedis } from '../../scripts/servers/index.js';
import { clear, decorators, useDatabase } from './mikro-orm.js';
import { boot, failure, ID, idGenModule, times } from './support.js';

const { Entity, ManyToMany, ManyToOne, OneToMany, PrimaryKey, Property } = decorators;

@Entity({ abstract: true })
abstract class Keyed {
  @PrimaryKey({ type: new BigIntType('string'), autoincrement: false }) @GeneratedId('order') id: string;
}

@Entity()
class Label extends Keyed {}

@Entity({ tableName: 'orders' })
class Order extends Keyed {
  @Property({ unique: true }) sku: string;
  @Property({ nullable: true }) note: string;
  @Property({ nullable: true }) @GeneratedId('ticket') ticket: string;
  @OneToMany(() => Line, 'order') lines: any = new Collection(this);
  @ManyToMany(() => Label) labels: any = new Collection(this);
}

@Entity()
class Line {
  @PrimaryKey({ autoincrement: false }) @GeneratedId() id: bigint;
  @ManyToOne(() => Order) order: any;
}

@Entity()
class Badge extends Keyed {
  @Property() @GeneratedId('ticket') ticket: string;
}

let redis, app, ids, orm, em;
beforeAll(async () => {
  redis = await startRedis();
  ({ app, ids } = await boot(idGenModule({ redis: redis.url, ledger: 'redis' })));
}, 180_000);
afterAll(async () => {
  await app?.close();
  await redis.stop();
});

describe.each(['PostgreSQL', 'MariaDB'] as const)('%s', (database) => {
  const { open } = useDatabase(database);
  beforeAll(async () => void (orm = fillGeneratedIds(await open([Keyed, Label, Order, Line, Badge]), ids)));
  beforeEach(async () => {
    await clear(orm, 'line', 'orders_labels', 'orders', 'label', 'badge');
    em = orm.em.fork();
  });

  const FILLED = { id: ID, ticket: expect.stringMatching(/^\d+$/) };
  const keysOf = ({ id, ticket }) => ({ id, ticket });
  const stored = () => em.execute('SELECT CONCAT(id) AS id, ticket FROM orders ORDER BY sku');
  const entityOf = (row) => Object.assign(new Order(), row);
  const flush = async (manager, order) => {
    await manager.persist(order).flush();
    return order;
  };
  const bySku = { onConflictFields: ['sku'] };

  const upserts: Record<string, (row: any) => Promise<any>> = {
    upsert: (row) => em.upsert(Order, row, bySku),
    'upsert of an entity': (row) => em.upsert(Order, entityOf(row), bySku),
    'upsert that merges all': (row) => em.upsert(Order, row, { ...bySku, onConflictMergeFields: ['*'] }),
    'upsert that ignores': (row) => em.upsert(Order, row, { ...bySku, onConflictAction: 'ignore' }),
    upsertMany: async (row) => (await em.upsertMany(Order, [row], bySku))[0],
    'upsertMany of entities': async (row) => (await em.upsertMany(Order, [entityOf(row)], bySku))[0],
  };
  const inserts: Record<string, (row: any) => Promise<any>> = {
    'create and flush': (row) => flush(em, em.create(Order, row)),
    'flush in a transaction': (row) => em.transactional((inner) => flush(inner, entityOf(row))),
    'flush with a fresh event manager': (row) => flush(em.fork({ freshEventManager: true }), entityOf(row)),
    insert: async (row) => em.findOneOrFail(Order, await em.insert(Order, row)),
    insertMany: (row) => em.insertMany(Order, [row]).then(() => em.findOneOrFail(Order, { sku: row.sku })),
  };

  describe.each(Object.entries({ ...inserts, ...upserts }))('%s', (_, write) => {
    it('stores the IDs that it gives back', async () => {
      const order = keysOf(await write({ sku: 'a' }));
      expect([order, await stored()]).toEqual([FILLED, [order]]);
    });

    it('keeps given IDs', async () => {
      const given = { id: '9223372036854775807', ticket: 'mine' };
      expect([keysOf(await write({ sku: 'a', ...given })), await stored()]).toEqual([given, [given]]);
    });
  });

  describe.each(Object.entries(upserts))('a repeated %s', (_, write) => {
    it.each([{ note: 'x' }, {}, { id: '7', ticket: 'x', note: 'x' }, { id: '7', ticket: 'x' }])(
      'keeps the stored IDs, and gives them back for %j',
      async (change) => {
        const first = keysOf(await write({ sku: 'a' }));
        em.clear();
        expect([keysOf(await write({ sku: 'a', ...change })), await stored()]).toEqual([first, [first]]);
      },
    );
  });

  const conditional = database === 'PostgreSQL' ? [{ onConflictWhere: { note: 'other' } }] : [];
  const mixes = [{}, { onConflictAction: 'ignore' }, ...conditional];
  it.each(
    mixes.flatMap((options) => [
      [options, 'data'],
      [options, 'entities'],
    ]),
  )('gives each entity of a mixed upsertMany its own IDs with %j, from %s', async (options, kind) => {
    await em.insert(Order, { sku: 'a', note: 'old' });
    const rows = ['a', 'b', 'c'].map((sku) => ({ sku, note: 'new' }));
    const orders = await em.upsertMany(Order, kind === 'data' ? rows : rows.map(entityOf), options);
    await em.flush();
    expect(orders.map(keysOf)).toEqual(await stored());
    expect(orders.map(({ sku }) => sku)).toEqual(['a', 'b', 'c']);
  });

  it('fills cascades and pivot rows, also those added after persist', async () => {
    const order = entityOf({ sku: 'a' });
    em.persist(order);
    order.lines.add(new Line(), new Line());
    order.labels.add(new Label());
    await em.flush();
    const found = await em.fork().findOneOrFail(Order, order.id, { populate: ['lines', 'labels'] });
    expect(found.lines.getIdentifiers().sort()).toEqual(order.lines.getIdentifiers());
    expect(order.lines.map(({ id }) => typeof id)).toEqual(['bigint', 'bigint']);
    expect(found.labels.getIdentifiers()).toEqual([order.labels[0].id]);
  });

  it('makes a few Redis calls to flush 1,000 entities', async () => {
    await flush(em, new Label());
    const before = ids.stats().storeCalls;
    await flush(
      em,
      times(1000, () => new Label()),
    );
    expect(ids.stats().storeCalls - before).toBeLessThanOrEqual(4);
    expect(await em.count(Label)).toBe(1001);
  });

  it('leaves the IDs alone in an update', async () => {
    const order = await flush(em, entityOf({ sku: 'a' }));
    const first = await stored();
    await flush(em, Object.assign(order, { note: 'x' }));
    await em.nativeUpdate(Order, { sku: 'a' }, { note: 'y' });
    expect(await stored()).toEqual(first);
  });

  it('refuses to insert an entity until it has its IDs', async () => {
    const order = entityOf({ sku: 'a', id: '7' });
    await flush(em, new Label());
    await expect(em.insert(order)).rejects.toMatchObject(failure('INVALID_ARGUMENT', /ids.assign/));
    await em.insert(await ids.assign(order));
    expect(await stored()).toEqual([keysOf(order)]);
  });

  it.each(['upsert', 'upsertMany'])('refuses an %s with nothing to match on', async (method) => {
    await flush(em, new Label());
    await expect(em[method](Label, method === 'upsert' ? {} : [{}])).rejects.toMatchObject(
      failure('INVALID_ARGUMENT', /cannot find its row/),
    );
  });

  it('refuses an upsert whose conflict target is raw SQL', async () => {
    const upsert = em.upsert(Order, { id: '7', sku: 'a' }, { onConflictFields: raw('(sku)') });
    await expect(upsert).rejects.toMatchObject(failure('INVALID_ARGUMENT', /cannot find its row/));
  });

  it('refuses a query builder that would store no ID, or overwrite one', async () => {
    expect(() => em.qb(Order).insert({ sku: 'a', id: '7' })).toThrow(/Order.ticket: the query builder/);
    const [row] = await ids.assign([{ sku: 'a' }], Order);
    expect(() => em.qb(Order).insert(row).onConflict('sku').merge()).toThrow(/overwrite/);
    expect(() => em.qb(Order).insert(row).onConflict('sku').clone().merge([])).toThrow(/overwrite/);
    expect(() => em.qb(Order).clone().insert({ sku: 'a' })).toThrow(/id: the query builder/);
    await em.qb(Label).insert({ id: '7' }).onConflict('id').merge().execute();
    await em.qb(Order).insert(row).onConflict('sku').merge(['note']).execute();
    expect(await stored()).toEqual([FILLED]);
  });

  it('keeps a stored ID when an upsert has nothing else to set', async () => {
    await em.insert(Badge, { id: '7', ticket: 'first' });
    const badge = await em.upsert(Badge, { id: '7', ticket: 'second' });
    expect([badge.ticket, (await em.fork().findOne(Badge, '7')).ticket]).toEqual(['first', 'first']);
  });

  it('gives back the keys of insertMany', async () => {
    const keys = await em.insertMany(Order, [{ sku: 'a' }, { sku: 'b' }]);
    expect(keys).toEqual((await stored()).map(({ id }) => id));
  });

  it('gives concurrent writes in one transaction their own IDs', async () => {
    await em.transactional((inner) => Promise.all(times(3, (i) => inner.insert(Order, { sku: `s${i}` }))));
    await Promise.all(times(3, (i) => flush(em.fork(), entityOf({ sku: `t${i}` }))));
    expect(await stored()).toEqual(times(6, () => FILLED));
    expect(new Set((await stored()).map(({ ticket }) => ticket)).size).toBe(6);
  });

  it('gives concurrent upserts of one row the same IDs', async () => {
    const orders = await Promise.all(times(5, () => em.fork().upsert(Order, { sku: 'a', note: 'x' }, bySku)));
    const [row] = await stored();
    expect(orders.map(keysOf)).toEqual(times(5, () => row));
  });
});
