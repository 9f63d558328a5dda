import * as mikro from '@mikro-orm/postgresql';
import { GeneratedId, type IdGenService } from 'nestjs-idgen';
import { fillGeneratedIds } from 'nestjs-idgen/mikro-orm';
import { startPostgres, startRedis } from '../../scripts/servers/index.js';
import { boot, failure, ID, idGenModule, times } from './support.js';

const { BigIntType, Collection, Entity, MikroORM, PrimaryKey, Property } = mikro;

@Entity({ abstract: true })
abstract class Keyed {
  @PrimaryKey({ type: new BigIntType('string'), autoincrement: false }) @GeneratedId('order') id: string;
}

@Entity()
class Label extends Keyed {}

@Entity()
class Order extends Keyed {
  @Property({ unique: true }) sku: string;
  @Property({ nullable: true }) note: string;
  @Property({ nullable: true }) @GeneratedId('ticket') ticket: string;
  @mikro.OneToMany(() => Line, 'order') lines: any = new Collection(this);
  @mikro.ManyToMany(() => Label) labels: any = new Collection(this);
}

@Entity()
class Line {
  @PrimaryKey({ autoincrement: false }) @GeneratedId() id: bigint;
  @mikro.ManyToOne(() => Order) order: any;
}

let postgres, redis, app, ids: IdGenService, orm: mikro.MikroORM, em: any;
const open = (entities) => MikroORM.init({ entities, clientUrl: postgres.url });

beforeAll(async () => {
  [postgres, redis] = await Promise.all([startPostgres(), startRedis()]);
  ({ app, ids } = await boot(idGenModule({ redis: redis.url, ledger: 'redis' })));
  orm = fillGeneratedIds(await open([Keyed, Label, Order, Line]), ids);
  await orm.schema.createSchema();
}, 180_000);
afterAll(async () => {
  await Promise.all([orm?.close(), app?.close()]);
  await Promise.all([postgres.stop(), redis.stop()]);
});
beforeEach(async () => {
  await orm.schema.clearDatabase();
  em = orm.em.fork();
});

const FILLED = { id: ID, ticket: expect.stringMatching(/^\d+$/) };
const keysOf = ({ id, ticket }) => ({ id, ticket });
const stored = () => em.execute('SELECT id, ticket FROM "order" ORDER BY sku');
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

it.each([{}, { onConflictAction: 'ignore' }, { onConflictWhere: { note: 'other' } }])(
  'gives each entity of a mixed upsertMany its own IDs with %j',
  async (options) => {
    await em.insert(Order, { sku: 'a', note: 'old' });
    const rows = ['a', 'b', 'c'].map((sku) => ({ sku, note: 'new' }));
    const orders = await em.upsertMany(Order, rows, options);
    await em.flush();
    expect(orders.map(keysOf)).toEqual(await stored());
    expect(orders.map(({ sku }) => sku)).toEqual(['a', 'b', 'c']);
  },
);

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
  const upsert = em.upsert(Order, { sku: 'a' }, { onConflictFields: mikro.raw('(sku)') });
  await expect(upsert).rejects.toMatchObject(failure('INVALID_ARGUMENT', /cannot find its row/));
});

it('leaves the query builder to fail', async () => {
  await expect(em.qb(Order).insert({ sku: 'a', ticket: 'x' }).execute()).rejects.toThrow(/null value/);
});

it('refuses an auto-increment column', async () => {
  @Entity()
  class Serial {
    @PrimaryKey() @GeneratedId() id: bigint;
  }
  const other = await open([Serial]);
  await other.close();
  expect(() => fillGeneratedIds(other, ids)).toThrow(/Serial.id: .*autoincrement: false/);
});
