import { setTimeout } from 'node:timers/promises';
import { Global, Inject, Module } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { getDataSourceToken, TypeOrmModule } from '@nestjs/typeorm';
import { Redis } from 'ioredis';
import { GeneratedId, IdGenModule, IdGenService } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import { fillGeneratedIds } from 'nestjs-idgen/typeorm';
import { DataSource, Entity, ManyToOne, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';
import { PGliteDriver } from 'typeorm-pglite';
import { startRedis } from '../../scripts/servers/index.js';
import { boot, failure, ID, idGenModule, times } from './support.js';
import { entities, Label, Order, Plain } from './typeorm-entities.js';
import { writePaths } from './typeorm-paths.js';

// All DataSources here share one embedded database, which closes with the first pool that ends.
const { driver: Driver } = new PGliteDriver() as any;
class Pool extends Driver.Pool {
  end(done) {
    done();
  }
}
const options = { type: 'postgres', driver: { Pool }, entities, installExtensions: false } as const;
const newLabel = async (db: DataSource) => (await db.manager.save(new Label())).id;

let redis, main;
beforeAll(async () => {
  redis = await startRedis();
  main = await boot(
    TypeOrmModule.forRoot({ ...options, name: 'main', synchronize: true }),
    idGenModule({ redis: redis.url, ledger: 'redis' }),
  );
});
afterAll(async () => {
  await main.app.close();
  await Promise.all([redis.stop(), new Promise((done) => new Driver.Pool().end(done))]);
});
const mainDb = (): DataSource => main.app.get(getDataSourceToken('main'));

describe('write paths', () => writePaths(mainDb));

it.each(['save', 'insert'])('makes a few Redis calls to %s 1,000 entities', async (method) => {
  const client = new Redis(redis.url);
  await newLabel(mainDb());
  await client.config('RESETSTAT');
  const labels = times(1000, () => new Label());
  await mainDb().manager[method](Label, labels);
  const stats = await client.info('commandstats');
  client.disconnect();
  expect(new Set(labels.map(({ id }) => id)).size).toBe(1000);
  const calls = [...stats.matchAll(/cmdstat_eval\w*:calls=(\d+)/g)].reduce(
    (sum, [, n]) => sum + Number(n),
    0,
  );
  expect(calls).toBeGreaterThan(0);
  expect(calls).toBeLessThanOrEqual(4);
});

it('reports stored IDs when an unchanged row is skipped', async () => {
  const orders = mainDb().getRepository(Order);
  const old = await orders.save({ sku: 'same', note: 'x' } as Order);
  const rows: any[] = ['same', 'fresh'].map((sku) => ({ sku, note: 'x' }));
  await orders.upsert(rows, { conflictPaths: ['sku'], skipUpdateIfNoValuesChanged: true });
  expect(rows.map(({ id }) => id)).toEqual([old.id, (await orders.findOneByOrFail({ sku: 'fresh' })).id]);
});

it('runs an insert inside a CTE once its rows are assigned', async () => {
  const row = await main.ids.assign({ sku: 'in a CTE' }, Order);
  const insert = mainDb().createQueryBuilder().insert().into(Order, ['sku']).values(row).returning('id');
  const select = mainDb().createQueryBuilder().addCommonTableExpression(insert, 'made').select('id::text');
  expect(await select.from('made', 'm').getRawMany()).toEqual([{ id: row.id }]);
  expect(await mainDb().manager.findBy(Order, row)).toHaveLength(1);
});

describe('wiring', () => {
  const apps: any[] = [];
  const start = async (...imports) => apps[apps.push(await boot(...imports)) - 1];
  const providing = (...providers) => ({ module: class {}, providers });
  afterEach(() => Promise.all(apps.splice(0).map(({ app }) => app.close())));

  it('covers default, named and hand-made DataSources', async () => {
    const { app } = await start(
      idGenModule(),
      TypeOrmModule.forRoot(options),
      TypeOrmModule.forRootAsync({ name: 'other', useFactory: () => ({ ...options, name: 'other' }) }),
      providing({ provide: 'own', useFactory: () => new DataSource(options).initialize() }),
      // It is no DataSource, though it answers like one.
      providing({
        provide: 'proxy',
        useValue: new Proxy(
          {},
          { get: (_, key) => (key === '@instanceof' ? Symbol.for('DataSource') : undefined) },
        ),
      }),
    );
    for (const token of [DataSource, getDataSourceToken('other'), 'own']) {
      expect(await newLabel(app.get(token))).toEqual(ID);
    }
  });

  it.each([true, false])('is ready for factories and hooks that run first (global: %s)', async (isGlobal) => {
    @Global()
    @Module({ providers: [{ provide: 'seed', inject: [DataSource], useFactory: newLabel }] })
    class Early {
      id: string;
      constructor(@Inject(DataSource) readonly db: DataSource) {}
      async onModuleInit() {
        this.id = await newLabel(this.db);
      }
    }
    const slow = idGenModule({ redis: redis.url, namespace: `early-${isGlobal}`, generators: {}, isGlobal });
    const { app } = await start(Early, TypeOrmModule.forRoot(options), slow);
    expect([app.get('seed'), app.get(Early).id]).toEqual([ID, ID]);
  });

  it('shows text to a factory that reads before the service is made', async () => {
    @Entity('label')
    class Shown {
      @PrimaryColumn('bigint') @GeneratedId('shown') id: string;
    }
    const id = await newLabel(mainDb());
    const read = (db: DataSource) => db.manager.findOneBy(Shown, { id });
    const store = memoryStore();
    const late = () => setTimeout(200, { store, generators: { shown: { prefix: 'l_' } } });
    const { app } = await start(
      IdGenModule.forRootAsync({ useFactory: late }),
      TypeOrmModule.forRoot({ ...options, entities: [Shown] }),
      providing({ provide: 'read', inject: [DataSource], useFactory: read }),
    );
    expect(app.get('read').id).toBe(`l_${id}`);
  });

  it("lets the factory of the module's options read, unless that hides a prefix", async () => {
    @Entity('label')
    class Setting {
      @PrimaryColumn('bigint') @GeneratedId('setting') id: string;
    }
    const id = await newLabel(mainDb());
    const read: unknown[] = [];
    const startWith = (setting: object) =>
      start(
        TypeOrmModule.forRoot({ ...options, entities: [Setting] }),
        IdGenModule.forRootAsync({
          inject: [DataSource],
          useFactory: async (db: DataSource) => {
            read.push(
              await db.manager.findOneBy(Setting, { id }),
              await db.manager.findOneBy(Setting, { id }),
            );
            return { store: memoryStore(), generators: { setting } };
          },
        }),
      );
    // Side by side, because each waits two seconds for the options.
    const [, refused] = await Promise.all([
      startWith({}),
      startWith({ prefix: 's_' }).catch((error) => error),
    ]);
    expect(read).toEqual(times(4, () => ({ id })));
    expect(refused).toMatchObject(
      failure('INVALID_OPTIONS', /Setting.id: it was read before IdGenModule had its options/),
    );
  });

  it('fails a write that waits for a service which cannot be made, and a condition that cannot wait', async () => {
    @Entity('label')
    class Shown {
      @PrimaryColumn('bigint') @GeneratedId('shown') id: string;
    }
    const db = await new DataSource({ ...options, entities: [Shown, Plain] }).initialize();
    let early, unmarked;
    async function useFactory() {
      await setTimeout(1);
      // A read of another table has nothing to wait for.
      unmarked = await Promise.race([
        db.manager.findBy(Plain, { id: -1 }),
        setTimeout(1900, 'waited', { ref: false }),
      ]);
      const toSql = async () => db.createQueryBuilder(Shown, 's').where({ id: 's_1' }).getSql();
      early = Promise.allSettled([toSql(), db.manager.insert(Shown, {})]);
      throw new Error('no options');
    }
    const started = start(
      providing({ provide: 'db', useValue: db }),
      IdGenModule.forRootAsync({ useFactory } as any),
    );
    await expect(started).rejects.toThrow('no options');
    expect(unmarked).toEqual([]);
    expect(await early).toMatchObject([
      { reason: { code: 'NOT_READY' } },
      { reason: { message: 'no options' } },
    ]);
  });

  it("fills from a test's stand-in for the service", async () => {
    const app = await Test.createTestingModule({ imports: [idGenModule(), TypeOrmModule.forRoot(options)] })
      .overrideProvider(IdGenService)
      .useValue({ nextMany: async () => ['7'] })
      .compile();
    apps.push({ app: await app.init() });
    expect(await newLabel(app.get(DataSource))).toBe('7');
  });

  it('works in a testing module that is never initialised', async () => {
    const app = await Test.createTestingModule({
      imports: [idGenModule(), TypeOrmModule.forRoot(options)],
    }).compile();
    apps.push({ app });
    expect(await newLabel(app.get(DataSource))).toEqual(ID);
  });

  it('survives a late and a second initialisation', async () => {
    const { app } = await start(
      idGenModule(),
      TypeOrmModule.forRoot({ ...options, manualInitialization: true }),
    );
    const db = app.get(DataSource);
    expect(await newLabel(await db.initialize())).toEqual(ID);
    await db.destroy();
    expect(await newLabel(await db.initialize())).toEqual(ID);
  });

  it('hands a shared DataSource on to the next app', async () => {
    const db = await new DataSource(options).initialize();
    const { app } = await boot(idGenModule(), providing({ provide: 'db', useValue: db }));
    await app.close();
    await start(
      idGenModule({ layout: 'twitter', generators: {} }),
      providing({ provide: 'db', useValue: db }),
    );
    expect(apps[0].ids.parseId(await newLabel(db)).timestamp).toBeGreaterThan(Date.now() - 600_000);
    expect(db.subscribers).toHaveLength(1);
  });

  it('covers a DataSource outside Nest on request', async () => {
    const db = await fillGeneratedIds(new DataSource(options), main.ids).initialize();
    expect(await newLabel(db)).toEqual(ID);
    expect(() => fillGeneratedIds(db.manager as any, main.ids)).toThrow(/takes a DataSource/);
  });

  @Entity()
  class Twice {
    @PrimaryGeneratedColumn() @GeneratedId() id: string;
  }
  @Entity()
  class Branch {
    @PrimaryColumn('bigint') @GeneratedId() id: bigint;
    @ManyToOne(() => Branch) parent: any;
  }
  it.each([
    [Twice, /Twice.id: TypeORM generates this column/],
    [Branch, /Branch.id: .*Type it as a string/],
  ])('stops the boot for %p', async (entity, message) => {
    const db = await new DataSource({ ...options, entities: [entity] }).initialize();
    const app = await Test.createTestingModule({
      imports: [idGenModule(), providing({ provide: 'db', useValue: db })],
    }).compile();
    await expect(app.init()).rejects.toMatchObject(failure('INVALID_OPTIONS', message));
  });
});
