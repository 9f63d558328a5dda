import { cpSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { drizzle } from 'drizzle-orm/node-postgres';
import type { IdGenService } from 'nestjs-idgen';
import pg from 'pg';
import { DataTypes, Sequelize } from 'sequelize';
import { startPostgres } from '../../scripts/servers/index.js';
import { COMMAND_TIMEOUT_MS, root, shell } from '../package/workspace.js';
import { ordersTable } from './recipes/drizzle.js';
import { fillIds } from './recipes/sequelize.js';
import { boot, ID, idGenModule } from './support.js';

let postgres, pool: pg.Pool, app, ids: IdGenService;
beforeAll(async () => {
  postgres = await startPostgres();
  pool = new pg.Pool({ connectionString: postgres.url });
  await pool.query(`
    CREATE TABLE orders (id bigint PRIMARY KEY, sku text NOT NULL UNIQUE, note text);
    CREATE TABLE lines (id bigint PRIMARY KEY, "orderId" bigint NOT NULL REFERENCES orders)`);
  ({ app, ids } = await boot(idGenModule()));
}, 180_000);
afterAll(async () => {
  await Promise.all([app.close(), pool.end()]);
  await postgres.stop();
});
beforeEach(() => pool.query('TRUNCATE orders, lines'));

const stored = async (table = 'orders') =>
  (await pool.query(`SELECT id FROM ${table}`)).rows.map(({ id }) => id);

type Writes = Record<string, (row: any) => PromiseLike<unknown>>;

function writePaths(inserts: Writes, upserts: Writes) {
  it.each(Object.entries({ ...inserts, ...upserts }))('%s fills the ID', async (_, write) => {
    await write({ sku: 'a' });
    expect(await stored()).toEqual([ID]);
  });

  it.each(Object.entries({ ...inserts, ...upserts }))('%s keeps a given ID', async (_, write) => {
    await write({ sku: 'a', id: 9223372036854775807n });
    expect(await stored()).toEqual(['9223372036854775807']);
  });

  it.each(Object.entries(upserts))('a repeated %s keeps the ID, and gives it back', async (_, write) => {
    await write({ sku: 'a' });
    const first = await stored();
    const [order]: any[] = [await write({ sku: 'a', note: 'again' })].flat();
    expect([await stored(), [String(order.id)]]).toEqual([first, first]);
  });
}

describe('Drizzle', () => {
  let db, orders;
  beforeAll(() => {
    db = drizzle({ client: pool });
    orders = ordersTable(ids);
  });
  const onConflict = () => ({ target: orders.sku, set: { note: 'again' } });

  writePaths(
    { insert: (row) => db.insert(orders).values([row]) },
    { upsert: (row) => db.insert(orders).values(row).onConflictDoUpdate(onConflict()).returning() },
  );
});

describe('Sequelize', () => {
  let sequelize, Order, Line;
  beforeAll(() => {
    sequelize = new Sequelize(postgres.url, { logging: false, define: { timestamps: false } });
    const id = () => ({ type: DataTypes.BIGINT, primaryKey: true, allowNull: false });
    const sku = { type: DataTypes.TEXT, unique: true };
    Order = sequelize.define('order', { id: id(), sku, note: DataTypes.TEXT });
    Line = sequelize.define('line', { id: id() });
    Order.hasMany(Line);
    fillIds(Order, 'order', ids);
    fillIds(Line, 'line', ids);
  });
  afterAll(() => sequelize.close());

  writePaths(
    {
      create: (row) => Order.create(row),
      save: (row) => Order.build(row).save(),
      bulkCreate: (row) => Order.bulkCreate([row]),
    },
    {
      findOrCreate: (row) => Order.findOrCreate({ where: { sku: row.sku }, defaults: row }),
      updateOnDuplicate: (row) =>
        Order.bulkCreate([row], { updateOnDuplicate: ['note'], conflictAttributes: ['sku'] }),
    },
  );

  it('fills included rows', async () => {
    await Order.create({ sku: 'a', lines: [{}, {}] }, { include: [Line] });
    expect(await stored('lines')).toEqual([ID, ID]);
  });

  it('keeps the ID in an update', async () => {
    const order = await Order.create({ sku: 'a' });
    await order.update({ note: 'x' });
    await Order.update({ note: 'y' }, { where: { sku: 'a' } });
    expect(await stored()).toEqual([order.id]);
  });

  it('upserts on the key only', async () => {
    await Order.upsert({ id: '1', sku: 'a' });
    await expect(Order.upsert({ id: '2', sku: 'a' }, { conflictFields: ['sku'] })).rejects.toThrow(
      /overwrite/,
    );
    await expect(Order.upsert({ id: '2', sku: 'a' })).rejects.toThrow(/Validation/);
    expect(await stored()).toEqual(['1']);
  });

  it.each<[string, () => any]>([
    ['upsert', () => Order.upsert({ sku: 'a' })],
    ['create without validation', () => Order.create({ sku: 'a' }, { validate: false })],
    ['bulkCreate without hooks', () => Order.bulkCreate([{ sku: 'a' }], { hooks: false })],
  ])('%s fails', async (_, write) => {
    await expect(write()).rejects.toThrow(/null/);
  });
});

describe('Prisma', () => {
  let folder: string, prisma;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), 'idgen-prisma-'));
    cpSync(new URL('prisma-app', import.meta.url), folder, { recursive: true });
    cpSync(new URL('recipes/prisma.ts', import.meta.url), join(folder, 'recipe.ts'));
    const paths = { 'nestjs-idgen': [join(root, 'dist/esm/index.d.ts')] };
    const compilerOptions = { module: 'nodenext', strict: true, skipLibCheck: true, rootDir: '.', paths };
    writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['client.ts'] }));
    // Generating a client needs no engine. Naming one stops the command from downloading it all the same.
    const offline = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
    const tsc = JSON.stringify(join(root, 'node_modules/typescript/bin/tsc'));
    await shell(folder, `npm install --ignore-scripts && npx prisma generate && node ${tsc}`, offline);
    prisma = (await import(join(folder, 'client.js'))).connect(postgres.url, ids);
  }, COMMAND_TIMEOUT_MS);
  afterAll(async () => {
    await prisma?.$disconnect();
    rmSync(folder, { recursive: true, force: true });
  });

  writePaths(
    {
      create: (data) => prisma.order.create({ data }),
      createMany: (row) => prisma.order.createMany({ data: [row] }),
      createManyAndReturn: (data) => prisma.order.createManyAndReturn({ data }),
      'a transaction': (data) => prisma.$transaction((tx) => tx.order.create({ data })),
      'a batch transaction': (data) => prisma.$transaction([prisma.order.create({ data })]),
    },
    { upsert: (create) => prisma.order.upsert({ where: { sku: 'a' }, create, update: { note: 'again' } }) },
  );

  it('fails a nested create unless it is given an ID', async () => {
    const create = (line) => prisma.order.create({ data: { sku: 'a', lines: { create: line } } });
    await expect(create({})).rejects.toThrow(/Null constraint/i);
    await create({ id: await ids.nextBigInt('line') });
    expect(await stored('lines')).toEqual([ID]);
  });
});
