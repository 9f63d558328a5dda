import { jest } from '@jest/globals';
import { GeneratedId } from 'nestjs-idgen';
import { fillGeneratedIds } from 'nestjs-idgen/typeorm';
import * as orm from 'typeorm';
import * as transactional from 'typeorm-transactional';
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

it('leaves alone a DataSource that was not given to it', async () => {
  const db = await new DataSource(options).initialize();
  await db.manager.insert(Item, { id: 'mine', sku: 'a' });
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
  }
  const daily = { strategy: 'serial', pattern: '{yyyyMMdd}-{seq}', timeZone: 'Etc/GMT+12' };
  const dated = await memoryIds({ daily });
  const db = await connect(dated, { ...options, entities: [Receipt] });
  await db.manager.save(Receipt, { day: new Date(2027, 3, 1) });
  await dated.close();
  expect(await db.manager.find(Receipt)).toEqual([{ id: '20270401-1', day: '2027-04-01' }]);
});
