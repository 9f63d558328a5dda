import { jest } from '@jest/globals';
import { TypeOrmModule } from '@nestjs/typeorm';
import { GeneratedId } from 'nestjs-idgen';
import { sqlLedger } from 'nestjs-idgen/sql';
import { Column, DataSource, DeleteDateColumn, Entity, Index, PrimaryColumn } from 'typeorm';
import { startMariaDb, startPostgres, startRedis } from '../../scripts/servers/index.js';
import { boot, idGenModule, times } from './support.js';
import { entities, Order } from './typeorm-entities.js';
import { writePaths } from './typeorm-paths.js';

let postgres, mariadb, redis;
beforeAll(async () => {
  [postgres, mariadb, redis] = await Promise.all([startPostgres(), startMariaDb(), startRedis()]);
}, 180_000);
afterAll(() => Promise.all([postgres, mariadb, redis].map((server) => server?.stop())));

// As type `mysql`, TypeORM does without RETURNING, as it must on MySQL itself.
describe.each(['postgres', 'mariadb', 'mysql'] as const)('write paths with the %s driver', (type) => {
  let app;
  beforeAll(async () => {
    const { url } = type === 'postgres' ? postgres : mariadb;
    const options = { type, url, entities, dropSchema: true, synchronize: true, retryAttempts: 0 };
    ({ app } = await boot(idGenModule(), TypeOrmModule.forRoot(options)));
  });
  afterAll(() => app.close());

  writePaths(() => app.get(DataSource));

  if (type === 'postgres') return;
  it('finds stored IDs by the collation, also for a key that is given twice', async () => {
    const orders = app.get(DataSource).getRepository(Order);
    const rows: any[] = [{ sku: 'case' }, { sku: 'CASE' }, { sku: 'case' }];
    await orders.upsert(rows, ['sku']);
    const [{ id }] = await orders.find();
    expect(rows.map((row) => row.id)).toEqual([id, id, id]);
  });

  it("reports the IDs of a row that is newer than the transaction's snapshot", async () => {
    const db = app.get(DataSource);
    const row: any = { sku: 'a' };
    const { id } = await db.transaction(async (manager) => {
      await manager.count(Order);
      const stored = await db.manager.save(Order, { sku: 'a' });
      await manager.upsert(Order, row, ['sku']);
      return stored;
    });
    expect(row.id).toBe(id);
  });

  it('keeps the key when the conflict is on another column than the named one', async () => {
    const orders = app.get(DataSource).getRepository(Order);
    const { id } = await orders.save({ sku: 'a' });
    for (const named of [['id'], ['id', 'ticket']]) {
      const row: any = { sku: 'a', note: named.join() };
      await orders.upsert(row, named);
      expect(await orders.find()).toMatchObject([{ id, note: named.join() }]);
      expect(row.id).toBeUndefined();
    }
    await orders.createQueryBuilder().insert().values({ sku: 'a' }).orUpdate(['id'], ['id']).execute();
    expect(await orders.find()).toMatchObject([{ id }]);
  });
});

it('refuses to load an ID that the driver has rounded', async () => {
  const options = {
    url: mariadb.url,
    entities,
    synchronize: true,
    dropSchema: true,
    supportBigNumbers: false,
  };
  const { app } = await boot(idGenModule(), TypeOrmModule.forRoot({ type: 'mariadb', ...options }));
  const { manager } = app.get(DataSource);
  await manager.insert(Order, { sku: 'a' });
  const [loaded] = await Promise.allSettled([manager.find(Order)]);
  await app.close();
  expect(loaded).toMatchObject({ reason: { code: 'UNSAFE_NUMBER' } });
});

@Entity()
class Sale {
  @PrimaryColumn('bigint') @GeneratedId('range') id: string;
  @Column('int', { unique: true }) @GeneratedId('ticket') ticket: number;
  @Column({ unique: true }) @GeneratedId('invoice') invoice: string;
}

@Entity()
@Index(['email'], { unique: true, where: 'deleted IS NULL' })
class Member {
  @PrimaryColumn('bigint') @GeneratedId() id: string;
  @Column() email: string;
  @DeleteDateColumn() deleted: Date;
}

describe('with a SQL ledger in the same PostgreSQL', () => {
  const POOL_SIZE = 2;
  let round = 0;
  let app, db: DataSource;

  async function start() {
    const generators = {
      range: { strategy: 'segment' },
      ticket: { strategy: 'counter' },
      invoice: { strategy: 'serial', pattern: 'INV-{seq:4}', timeZone: 'UTC' },
    };
    const { url } = postgres;
    ({ app } = await boot(
      idGenModule({ redis: redis.url, namespace: `sales${round}`, ledger: sqlLedger(url), generators }),
      TypeOrmModule.forRoot({
        type: 'postgres',
        url,
        entities: [Sale, Member],
        synchronize: true,
        poolSize: POOL_SIZE,
      }),
    ));
    db = app.get(DataSource);
  }
  beforeEach(async () => {
    round++;
    await start();
    await db.manager.clear(Sale);
  });
  afterEach(() => app.close());

  it('issues numbers while every pooled connection is in a transaction', async () => {
    const runners = times(POOL_SIZE, () => db.createQueryRunner());
    await Promise.all(runners.map((runner) => runner.startTransaction()));
    expect((db.driver as any).master).toMatchObject({ totalCount: POOL_SIZE, idleCount: 0 });
    await Promise.all(runners.map(({ manager }) => manager.save(times(50, () => new Sale()))));
    await Promise.all(runners.map((runner) => runner.commitTransaction().then(() => runner.release())));
    const sales = await db.manager.find(Sale, { order: { ticket: 'ASC' } });
    expect(sales.map(({ ticket }) => ticket)).toEqual(times(100, (i) => i + 1));
    expect(
      sales
        .map(({ invoice }) => invoice)
        .sort()
        .at(-1),
    ).toBe('INV-0100');
  });

  it('never reissues the numbers of a rollback, even after Redis and the app forget them', async () => {
    const lost = new Sale();
    const undone = db.transaction(async (manager) => {
      await manager.save(lost);
      throw new Error('undo');
    });
    await expect(undone).rejects.toThrow('undo');
    expect([{ ...lost }, await db.manager.count(Sale)]).toEqual([
      { id: '1', ticket: 1, invoice: 'INV-0001' },
      0,
    ]);
    await app.close();
    await redis.restart();
    await start();
    const { id, ticket, invoice } = await db.manager.save(new Sale());
    expect(Math.min(Number(id), ticket, Number(invoice.slice(4)))).toBeGreaterThan(1);
  });

  it('finds the stored ID through a partial unique index', async () => {
    const members = db.getRepository(Member);
    const live = await members.save({ email: 'a' } as Member);
    await members.insert({ email: 'a', deleted: new Date() });
    const query = jest.spyOn(db.logger, 'logQuery');
    const row: any = { email: 'a' };
    await members.upsert(row, { conflictPaths: ['email'], indexPredicate: 'deleted IS NULL' });
    expect(row.id).toBe(live.id);
    // Without the predicate, the order of the rows would decide.
    expect(query.mock.lastCall![0]).toMatch(/^SELECT .*deleted IS NULL/);
  });
});
