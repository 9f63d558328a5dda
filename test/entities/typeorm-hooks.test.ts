import { performance } from 'node:perf_hooks';
import { jest } from '@jest/globals';
import { GeneratedId } from 'nestjs-idgen';
import { fillGeneratedIds, idTransformer } from 'nestjs-idgen/typeorm';
import * as orm from 'typeorm';
import * as transactional from 'typeorm-transactional';
import { attach } from '../../lib/integrations/typeorm/attach.js';
import { setAlarm } from '../../lib/plumbing/deadline.js';
import { boot, failure, ID, idGenModule } from './support.js';
import { connect, memoryIds } from './typeorm-databases.js';
import { Plain } from './typeorm-entities.js';

const { Column, DataSource, Entity, InsertQueryBuilder, PrimaryColumn } = orm;

@Entity()
class Item {
  @PrimaryColumn() @GeneratedId() id: string;
  @Column({ unique: true }) sku: string;
  @Column({ nullable: true }) @GeneratedId('ticket') ticket: string;
}

const options = { type: 'sqljs', entities: [Item], synchronize: true } as const;
const broken = (finding: RegExp) => failure('INVALID_OPTIONS', finding);
const originalExecute = InsertQueryBuilder.prototype.execute;

let ids;
beforeAll(async () => (ids = await memoryIds()));
afterAll(() => ids.close());
afterEach(() => jest.restoreAllMocks());

async function expectStoredKeys(db: orm.DataSource) {
  const { id, ticket } = await db.manager.save(Item, { sku: 'a' } as Item);
  const row = { sku: 'a' };
  await db.manager.upsert(Item, row, ['sku']);
  expect([row, await db.manager.find(Item)]).toEqual([{ id, ticket, sku: 'a' }, [row]]);
}

// These two come first: the hooks stay on TypeORM's classes once an entity has needed them.
it('patches nothing in an app that marks no entity', async () => {
  const db = await new DataSource({ ...options, entities: [Plain] }).initialize();
  const parts = [db, db.driver, db.subscribers, InsertQueryBuilder.prototype, orm.QueryBuilder.prototype];
  const before = parts.map((part) => Reflect.ownKeys(part));
  const { app } = await boot(idGenModule(), {
    module: class {},
    providers: [{ provide: 'db', useValue: db }],
  });
  await app.close();
  expect(parts.map((part) => Reflect.ownKeys(part))).toEqual(before);
  expect(InsertQueryBuilder.prototype.execute).toBe(originalExecute);
});

it('stops the boot when the insert builder keeps its state elsewhere', async () => {
  jest.spyOn(InsertQueryBuilder.prototype, 'orUpdate').mockReturnThis();
  await expect(connect(ids, options)).rejects.toMatchObject(broken(/has another insert builder/));
});

it.each(['before', 'after'])('keeps stored keys with typeorm-transactional added %s', async (name) => {
  transactional.initializeTransactionalContext({
    storageDriver: transactional.StorageDriver.ASYNC_LOCAL_STORAGE,
  });
  const dataSource = await new DataSource(options).initialize();
  if (name === 'after') fillGeneratedIds(dataSource, ids);
  transactional.addTransactionalDataSource({ name, dataSource });
  if (name === 'before') fillGeneratedIds(dataSource, ids);
  await transactional.runInTransaction(() => expectStoredKeys(dataSource), { connectionName: name });
});

it('works under a library that wraps execute', async () => {
  const db = await connect(ids, options);
  const { execute } = InsertQueryBuilder.prototype;
  jest.spyOn(InsertQueryBuilder.prototype, 'execute').mockImplementation(async function (this: any) {
    await Promise.resolve();
    return execute.call(this);
  });
  await expectStoredKeys(db);
});

it.each([true, false])('writes nothing once its hook is replaced (listeners: %s)', async (listeners) => {
  const db = await connect(ids, options);
  jest.spyOn(InsertQueryBuilder.prototype, 'execute').mockImplementation(originalExecute);
  const saved = db.manager.save(Item, { id: 'mine', sku: 'a' }, { listeners });
  await expect(saved).rejects.toMatchObject(broken(/execute replaced by another library/));
  expect(await db.manager.count(Item)).toBe(0);
});

it('stores no NULL when rows are no longer announced', async () => {
  const db = await connect(ids, options);
  const broadcasters = Object.getPrototypeOf(db.createQueryRunner().broadcaster);
  jest.spyOn(broadcasters, 'broadcastBeforeInsertEvent').mockImplementation(() => {});
  const inserted = db.manager.insert(Item, { id: 'mine', sku: 'a' });
  await expect(inserted).rejects.toMatchObject(broken(/Item.ticket is still empty/));
});

it('fails when an insert makes its statement in another way, or an operator keeps its value elsewhere', async () => {
  const db = await connect(ids, options);
  const moved = Object.assign(Object.create(orm.In(['a'])), { values: ['a'] });
  await expect(db.manager.findBy(Item, { id: moved })).rejects.toMatchObject(broken(/other find operators/));
  const statement = ["INSERT INTO item VALUES ('mine', 'a', NULL)", []] as [string, unknown[]];
  jest.spyOn(InsertQueryBuilder.prototype, 'getQueryAndParameters').mockReturnValue(statement);
  await expect(db.manager.insert(Item, { sku: 'a' })).rejects.toMatchObject(broken(/in another way/));
});

it('fails when the rows of an upsert come back under other names', async () => {
  const db = await connect(ids, options);
  jest.spyOn(orm.SelectQueryBuilder.prototype, 'getRawMany').mockResolvedValueOnce([{ lookupIndex: 0 }]);
  const upserted = db.manager.upsert(Item, { sku: 'a' }, ['sku']);
  await expect(upserted).rejects.toMatchObject(broken(/answers to no upserted row/));
});

it('waits 30 s for a service that is never made', async () => {
  const db = await new DataSource(options).initialize();
  let release, outcome;
  attach(db, { now: () => undefined, made: new Promise((resolve) => (release = resolve)) });
  const start = Math.ceil(performance.now());
  const clock = jest.spyOn(performance, 'now').mockReturnValue(start);
  db.manager.insert(Item, { sku: 'a' }).catch((error) => (outcome = error));
  const outcomes: unknown[] = [];
  for (const ms of [0, 29_999, 30_000]) {
    clock.mockReturnValue(start + ms);
    // An alarm that is overdue has all others looked at.
    await new Promise<void>((ring) => setAlarm(0, ring));
    await new Promise(setImmediate);
    outcomes.push(outcome?.code);
  }
  release();
  expect(outcomes).toEqual([undefined, undefined, 'NOT_READY']);
});

it('leaves alone a DataSource that was not given to it', async () => {
  const db = await new DataSource(options).initialize();
  await db.manager.save(Item, { id: 'mine', sku: 'a' });
  expect(await db.manager.find(Item)).toEqual([{ id: 'mine', sku: 'a', ticket: null }]);
});

it('fills the rows of a migration', async () => {
  class Seed1700000000000 {
    async up(runner: orm.QueryRunner) {
      await runner.query('CREATE TABLE item (id text, sku text, ticket text)');
      await runner.manager.insert(Item, { sku: 'a' });
    }
  }
  const db = await connect(ids, {
    ...options,
    synchronize: false,
    migrationsRun: true,
    migrations: [Seed1700000000000],
  });
  expect(await db.manager.find(Item)).toMatchObject([{ id: ID }]);
});

it('refuses inserts that it cannot fill', async () => {
  const db = await connect(ids, options);
  const insert = () => db.createQueryBuilder().insert().into(Item, ['id', 'sku']);
  const inCte = (row) =>
    db
      .createQueryBuilder(Item, 'i')
      .addCommonTableExpression(insert().values(row), 'made')
      .getQueryAndParameters();
  expect(() => inCte({ sku: 'a' })).toThrow(/Item.id: an insert inside a CTE/);
  // With no `values`, as after `valuesFromSelect`, which TypeORM 0.3 lacks.
  await expect(insert().execute()).rejects.toThrow(/Item.ticket: an insert from a SELECT/);
});

it("refuses TypeORM 0.3's onConflict() where it may overwrite an ID", async () => {
  const insert = (await connect(ids, options)).createQueryBuilder().insert().into(Item).values({ sku: 'a' });
  // As that method does.
  Object.assign(insert.expressionMap, { onConflict: '(sku) DO UPDATE SET ticket = excluded.ticket' });
  await expect(insert.execute()).rejects.toThrow(/may overwrite it/);
});

it.each([[['sku', 'ticket']], [['ticket']]])(
  "keeps a stored ID under TypeORM 0.3's orUpdate({ columns: %j })",
  async (columns) => {
    const db = await connect(ids, options);
    const stored = await db.manager.save(Item, { sku: 'a' } as Item);
    const row = { sku: 'a' };
    const insert = db
      .createQueryBuilder()
      .insert()
      .into(Item)
      .values(row)
      .setParameters({ sku: 'a', ticket: 'other' });
    // As that method does.
    Object.assign(insert.expressionMap, { onUpdate: { conflict: ['sku'], columns } });
    await insert.execute();
    expect([row, ...(await db.manager.find(Item))]).toEqual([stored, stored]);
  },
);

it('lets scope call methods, also those that read private fields', async () => {
  @Entity()
  class Letter {
    #office = 'north';
    @PrimaryColumn() @GeneratedId('invoice', { scope: (letter) => letter.office() + letter.desk }) id: string;
    @Column({ transformer: { to: (room) => room.trim(), from: (room) => room } }) room: string = ' 7 ';
    office() {
      return this.#office;
    }
    get desk() {
      return `.${this.room}.`;
    }
  }
  const db = await connect(ids, { ...options, entities: [Letter] });
  expect((await db.manager.save(new Letter())).id).toBe('INV-north.7.-001');
});

it("takes an ID's text for text, though it is all digits", async () => {
  @Entity()
  class Parcel {
    @PrimaryColumn('bigint') @GeneratedId('parcel') id: string;
  }
  const own = await memoryIds({ parcel: { encoding: 'base32' } });
  const db = await connect(own, { ...options, entities: [Parcel] });
  await db.manager.insert(Parcel, { id: '1234567890123' });
  expect(await db.query('SELECT CAST(id AS text) AS id FROM parcel')).toEqual([
    { id: own.decode('1234567890123', 'parcel') },
  ]);
  await own.close();
});

it('numbers a row by the day that its date column stores, in any zone', async () => {
  @Entity()
  class Receipt {
    @PrimaryColumn() @GeneratedId('daily', { date: (receipt) => receipt.day }) id: string;
    @Column('date') day: Date;
    @Column() @GeneratedId('daily', { date: (receipt) => receipt.time }) byTime: string;
    @Column() time: Date;
    @Column() @GeneratedId('daily', { date: () => new Date('2027-06-01T00:00Z') }) byOther: string;
  }
  const daily = { strategy: 'serial', pattern: '{yyyyMMdd}-{seq}', timeZone: 'Etc/GMT+12' };
  const time = new Date('2027-05-01T00:00Z');
  const dated = await memoryIds({ daily });
  const db = await connect(dated, { ...options, entities: [Receipt] });
  await db.manager.save(Receipt, { day: new Date(2027, 3, 1), time });
  await dated.close();
  expect(await db.manager.find(Receipt)).toEqual([
    { id: '20270401-1', day: '2027-04-01', byTime: '20270430-1', time, byOther: '20270531-1' },
  ]);
});

describe('columns', () => {
  const generators = {
    plain: { strategy: 'counter' },
    shown: { strategy: 'counter', prefix: 's_' },
    user: { strategy: 'uuid', prefix: 'user_', encoding: 'typeid' },
    digits: { strategy: 'serial', pattern: '9{seq:3}', timeZone: 'UTC' },
  };
  let own;
  beforeEach(async () => (own = await memoryIds(generators)));
  afterEach(() => own.close());

  function rowWith(...decorators: PropertyDecorator[]) {
    @Entity('row')
    class Row {
      @orm.PrimaryGeneratedColumn() n: number;
    }
    for (const decorate of decorators) decorate(Row.prototype, 'value');
    return { ...options, entities: [Row] };
  }
  const negated = { to: (text) => -text.slice(2), from: (value: number) => `s_${-value.toFixed()}` };
  const hundredfold = { to: (value) => Number(value) * 100, from: (value) => value / 100 };

  it.each<[string, PropertyDecorator[], unknown, unknown]>([
    ['a pattern of digits', [Column('int'), GeneratedId('digits')], '9001', 9001],
    ['a number in a double', [Column('double'), GeneratedId('plain', { as: 'number' })], 1, 1],
    ['a number of a tag with a prefix', [Column('int'), GeneratedId('shown', { as: 'number' })], 1, 1],
    ['a text with a prefix', [Column('int'), GeneratedId('shown')], 's_1', 1],
    ["the app's own form", [Column('int', { transformer: hundredfold }), GeneratedId('plain')], 1, 100],
    [
      "the app's own number for a text",
      [Column('int', { transformer: negated }), GeneratedId('shown')],
      's_1',
      -1,
    ],
  ])('store %s', async (_, decorators, shown, stored) => {
    const db = await connect(own, rowWith(...decorators));
    await db.manager.insert('row', {});
    expect(await db.manager.findBy('row', { value: shown })).toEqual([{ n: 1, value: shown }]);
    expect(await db.query('SELECT value FROM row')).toEqual([{ value: stored }]);
  });

  it.each<[RegExp, PropertyDecorator[]]>([
    [/cannot hold its IDs/, [Column('double'), GeneratedId('plain')]],
    [/cannot hold its IDs/, [Column('float'), GeneratedId('plain', { as: 'number' })]],
    [/cannot hold its IDs/, [Column('uuid'), GeneratedId('digits')]],
    [/leaves it out of inserts/, [Column('int', { insert: false }), GeneratedId('plain')]],
    [/the only transformer/, [Column('int', { transformer: [idTransformer('shown'), hundredfold] })]],
  ])('are refused with %p, and their DataSource is closed', async (message, decorators) => {
    const db = fillGeneratedIds(new DataSource(rowWith(...decorators)), own);
    await expect(db.initialize()).rejects.toThrow(message);
    expect(db.isInitialized).toBe(false);
  });

  it("leave a key to the app's transformer, and the columns that refer to it", async () => {
    const transformer = {
      to: (text) => text && BigInt(text.slice(2)) + 100n,
      from: (value) => value && `s_${Number(value) - 100}`,
    };
    @Entity()
    class Node {
      @PrimaryColumn('int', { transformer }) @GeneratedId('shown') id: string;
      @Column('int', { nullable: true }) parentId: number;
      @orm.ManyToOne(() => Node) parent: any;
    }
    const db = await connect(own, { ...options, entities: [Node] });
    expect(await db.manager.save(Node, {}, { listeners: false })).toMatchObject({ id: 's_1' });
    await db.manager.insert(Node, { parentId: 101 });
    expect(await db.manager.findBy(Node, { id: 's_2' })).toEqual([{ id: 's_2', parentId: 101 }]);
    const insert = db.createQueryBuilder().insert().into(Node).values({ id: 's_3' });
    expect(insert.getQueryAndParameters()[1]).toEqual([103n]);
  });

  it("show a UUID's text in a view", async () => {
    const uuid = '01890a5d-ac96-774b-bcce-b302099a8057';
    @orm.ViewEntity({ expression: `SELECT '${uuid}' AS id` })
    class Users {
      @orm.ViewColumn({ transformer: idTransformer('user') }) id: string;
    }
    const db = await connect(own, { ...options, entities: [Users] });
    expect(await db.manager.find(Users)).toEqual([{ id: own.encode(uuid, 'user') }]);
  });

  it('convert with idTransformer once they have the service, though no entity has a mark', async () => {
    const db = await new DataSource(
      rowWith(Column('int', { transformer: idTransformer('shown') })),
    ).initialize();
    await expect(db.manager.insert('row', { value: 's_7' })).rejects.toMatchObject({ code: 'NOT_READY' });
    await fillGeneratedIds(db, own).manager.insert('row', { value: 's_7' });
    // Only an opaque ID hides its number.
    expect(await db.manager.findBy('row', { value: '7' })).toEqual([{ n: 1, value: 's_7' }]);
    for (const tag of ['', undefined]) expect(() => idTransformer(tag as any)).toThrow(/takes the tag/);
  });
});

describe('writes', () => {
  @Entity()
  class Card {
    @PrimaryColumn() @GeneratedId('plain') id: string;
    @Column({ nullable: true, unique: true }) sku: string;
    @Column({ default: 'a' }) desk: string;
    @Column() @GeneratedId('plain', { scope: (card) => card.desk }) place: string;
  }
  @Entity()
  class Bill {
    @orm.PrimaryGeneratedColumn() n: number;
    @Column() @GeneratedId('bill') number: string;
    @Column({ nullable: true, unique: true }) sku: string;
    @orm.ManyToOne(() => Bill) earlier: any;
    @orm.ManyToOne(() => Bill, { cascade: ['update'] }) later: any;
    @orm.ManyToOne(() => Bill, { cascade: ['insert'] }) copy: any;
  }
  let own, db: orm.DataSource;
  beforeEach(async () => {
    own = await memoryIds({ plain: { strategy: 'counter' }, bill: { strategy: 'counter', gapless: true } });
    db = await connect(own, { ...options, entities: [Card, Bill] });
  });
  afterEach(() => Promise.all([db.destroy(), own.close()]));
  const insert = (entity) => db.createQueryBuilder().insert().into<any>(entity);

  it('take an empty list', async () => {
    expect((await insert(Card).values([]).execute()).identifiers).toEqual([]);
  });

  it('keep a given ID on a row that is skipped', async () => {
    const rows: any[] = [{ sku: 'a' }, { sku: 'a', id: 'mine' }];
    await insert(Card).values(rows).orIgnore().execute();
    expect(rows).toMatchObject([{ id: '1' }, { id: 'mine', place: undefined }]);
  });

  it.each([null, undefined, () => "'a'"])(
    'find an upserted row by its key where its sku is %p',
    async (sku) => {
      const row: any = { sku, desk: 'b' };
      await insert(Card).values(row).orUpdate(['desk'], ['sku']).execute();
      expect(row).toMatchObject({ id: '1', place: '1' });
    },
  );

  it('take SQL for a key, also where the row may be skipped', async () => {
    await insert(Card)
      .values({ id: () => "'made'", place: () => "'here'" })
      .updateEntity(false)
      .orIgnore()
      .execute();
    expect(await db.manager.find(Card)).toMatchObject([{ id: 'made', place: 'here' }]);
  });

  it("keep stored IDs in CockroachDB's UPSERT, which names no columns", async () => {
    await db.manager.insert(Card, {});
    await insert(Card)
      .values({ id: '1', desk: 'b' })
      .orUpdate([], undefined, { upsertType: 'primary-key' })
      .execute();
    expect(await db.query('SELECT id, desk, place FROM card')).toEqual([{ id: '1', desk: 'b', place: '1' }]);
  });

  it('forget the columns that an earlier insert of the object listed', async () => {
    const row: any = { desk: 'b' };
    await insert(Card).into(Card, ['sku']).values(row).execute();
    await db.manager.insert(Card, Object.assign(row, { id: null, place: null, desk: 'b' }));
    expect(await db.manager.find(Card)).toMatchObject(['a', 'b'].map((desk) => ({ desk, place: '1' })));
  });

  it('commit no gap from a nested transaction or a skipped row, or once the subscribers were emptied', async () => {
    await db.manager.insert(Bill, { sku: 'a' });
    const swallow = (manager: orm.EntityManager) => manager.insert(Bill, { sku: 'a' }).catch(() => {});
    let hasEnded = false;
    const nested = db.transaction((outer) => outer.transaction(swallow).then(() => (hasEnded = true)));
    await expect(nested).rejects.toThrow(/would leave a gap/);
    expect(hasEnded).toBe(true);
    const skipped = db.transaction(async (manager) => {
      const row = { sku: 'a' };
      await manager.insert(Bill, row).catch(() => {});
      await manager.createQueryBuilder().insert().into(Bill).values(row).orIgnore().execute();
    });
    await expect(skipped).rejects.toThrow(/would leave a gap/);
    db.subscribers.length = 0;
    await expect(db.transaction(swallow)).rejects.toThrow(/would leave a gap/);
  });

  it("show a save's data to its listeners, and to no later write", async () => {
    const seen: unknown[] = [];
    db.subscribers.push({ beforeInsert: ({ queryRunner }) => void seen.push(queryRunner.data.user) });
    await db.transaction(async (manager) => {
      await manager.save(Bill, [{}, {}], { chunk: 1, data: { user: 7 } });
      await manager.save(Bill, {});
    });
    expect(seen).toEqual([7, 7, undefined]);
  });

  it('number only the rows that a save in chunks inserts, and again after it failed', async () => {
    const { n } = await db.manager.save(Bill, { sku: 'a' });
    const rows: any[] = [{ sku: 'a' }, { earlier: { n, copy: {} }, later: {} }];
    const save = (more = {}) => db.manager.save(Bill, rows, { chunk: 1, ...more });
    await expect(save({ transaction: false })).rejects.toThrow(/has no transaction/);
    await expect(save()).rejects.toThrow(/UNIQUE/);
    const beforeInsert = jest.fn<() => void>();
    db.subscribers.push({ beforeInsert });
    await db.manager.save(Bill, Object.assign(rows[0], { sku: 'b' }));
    expect(beforeInsert).toHaveBeenCalledTimes(1);
    // The memory store gives no number back.
    expect(rows[0].number).toBe('4');
  });
});
