import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eq, gt, inArray, relations, sql } from 'drizzle-orm';
import * as mysqlCore from 'drizzle-orm/mysql-core';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable } from 'drizzle-orm/pg-core';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { DataTypes, Sequelize } from 'sequelize';
import { findProgram, startMariaDb, startPostgres } from '../../scripts/servers/index.js';
import { COMMAND_TIMEOUT_MS, root, shell } from '../package/workspace.js';
import { idColumn, ordersTable } from './recipes/drizzle.js';
import { fillIds } from './recipes/sequelize.js';
import { boot, generators, ID, idGenModule } from './support.js';

let postgres, mariadb, pool: pg.Pool, app, ids;
beforeAll(async () => {
  [postgres, mariadb] = await Promise.all([startPostgres(), startMariaDb()]);
  pool = new pg.Pool({ connectionString: postgres.url });
  await pool.query(`
    CREATE TABLE orders (id bigint PRIMARY KEY, sku text NOT NULL UNIQUE, note text);
    CREATE TABLE lines (id bigint PRIMARY KEY, "orderId" bigint NOT NULL REFERENCES orders)`);
  const opaque = { prefix: 'ord_', encoding: 'opaque', keys: ['k'.repeat(32)] };
  const tags = { ...generators, event: { ...generators.event, ...opaque }, order: opaque };
  ({ app, ids } = await boot(idGenModule({ generators: tags })));
}, 180_000);
afterAll(async () => {
  await Promise.all([app.close(), pool.end()]);
  await Promise.all([postgres.stop(), mariadb.stop()]);
});
beforeEach(() => pool.query('TRUNCATE orders, lines'));

const BIG = 9007199254740993n;
const ROUNDED = /has lost digits/;
const stored = async (table = 'orders') =>
  (await pool.query(`SELECT id FROM ${table}`)).rows.map(({ id }) => id);

type Writes = Record<string, (row: any) => PromiseLike<unknown>>;

/** `shown` gives a stored number as the ORM's rows hold it. */
function writePaths(inserts: Writes, upserts: Writes, shown = (number: string) => number) {
  it.each(Object.entries({ ...inserts, ...upserts }))('%s fills the ID', async (_, write) => {
    await write({ sku: 'a' });
    expect(await stored()).toEqual([ID]);
  });

  it.each(Object.entries({ ...inserts, ...upserts }))('%s keeps a given ID', async (_, write) => {
    await write({ sku: 'a', id: shown('9223372036854775807') });
    expect(await stored()).toEqual(['9223372036854775807']);
  });

  it.each(Object.entries(upserts))('a repeated %s keeps the ID, and gives it back', async (_, write) => {
    await write({ sku: 'a' });
    const first = await stored();
    const [order]: any[] = [await write({ sku: 'a', note: 'again' })].flat();
    expect([await stored(), [String(order.id)]]).toEqual([first, first.map(shown)]);
  });
}

describe('Drizzle', () => {
  const text = (number) => ids.encode(number, 'event');
  let db, orders, lines;
  beforeAll(() => {
    orders = ordersTable(ids);
    lines = pgTable('lines', { id: idColumn(ids, 'line').primaryKey(), orderId: idColumn(ids, 'event') });
    const ofOrders = relations(orders, ({ many }) => ({ lines: many(lines) }));
    const ofLines = relations(lines, ({ one }) => ({
      order: one(orders, { fields: [lines.orderId], references: [orders.id] }),
    }));
    db = drizzle({ client: pool, schema: { orders, lines, ofOrders, ofLines } });
  });
  const onConflict = () => ({ target: orders.sku, set: { note: 'again' } });

  writePaths(
    { insert: (row) => db.insert(orders).values([row]) },
    { upsert: (row) => db.insert(orders).values(row).onConflictDoUpdate(onConflict()).returning() },
    text,
  );

  it("finds rows by the tag's text, and by nothing else", async () => {
    const rows = await db
      .insert(orders)
      .values([...'abc'].map((sku) => ({ sku })))
      .returning();
    const find = (where) => db.select().from(orders).where(where).orderBy(orders.id);
    expect(rows.map(({ id }) => id)).toEqual((await stored()).map(text));
    expect(await find(gt(orders.id, rows[0].id))).toEqual(rows.slice(1));
    expect(await find(inArray(orders.id, [rows[2].id]))).toEqual([rows[2]]);
    const [number] = await stored();
    await expect(async () => find(eq(orders.id, number))).rejects.toMatchObject({ code: 'INVALID_ID' });
  });

  it('loads related keys exactly, or fails', async () => {
    await db.insert(orders).values({ id: text(BIG), sku: 'a' });
    await db.insert(lines).values({ id: '1', orderId: text(BIG) });
    const load = (lines) => db.query.orders.findFirst({ with: { lines } });
    await expect(load(true)).rejects.toThrow(ROUNDED);
    const extras = (line) => ({ orderId: sql`${line.orderId}::text`.as('orderId') });
    expect((await load({ columns: { id: true }, extras })).lines).toEqual([{ id: '1', orderId: `${BIG}` }]);
    expect(
      await db
        .select({ id: lines.orderId })
        .from(lines)
        .innerJoin(orders, sql`true`),
    ).toEqual([{ id: text(BIG) }]);
  });

  it('loads keys from MariaDB exactly, or fails', async () => {
    const id = mysqlCore.customType((idColumn(ids, 'event') as any).config.customTypeParams)();
    const keys = mysqlCore.mysqlTable('drizzle_keys', { id });
    const [plain, exact] = [{}, { supportBigNumbers: true }].map((options) =>
      drizzleMysql({ client: mysql.createPool({ uri: mariadb.url, ...options }) }),
    );
    try {
      await plain.execute('CREATE TABLE drizzle_keys (id bigint)');
      await plain.insert(keys).values({ id: text(BIG) });
      await expect(plain.select().from(keys)).rejects.toThrow(ROUNDED);
      expect(await exact.select().from(keys)).toEqual([{ id: text(BIG) }]);
    } finally {
      await Promise.all([plain.$client.end(), exact.$client.end()]);
    }
  });
});

async function openSequelize(url: string, options = {}) {
  const sequelize = new Sequelize(url, { logging: false, define: { timestamps: false }, ...options });
  const id = () => ({ type: DataTypes.BIGINT, primaryKey: true, allowNull: false });
  const sku = { type: DataTypes.STRING, unique: true };
  const Order = sequelize.define('order', { id: id(), sku, note: DataTypes.TEXT });
  const Line = sequelize.define('line', { id: id() });
  Order.hasMany(Line);
  try {
    await fillIds(Order, 'order', ids);
    await fillIds(Line, 'line', ids);
  } catch (error) {
    await sequelize.close();
    throw error;
  }
  return { sequelize, Order, Line };
}

describe('Sequelize', () => {
  let sequelize, Order, Line;
  beforeAll(async () => void ({ sequelize, Order, Line } = await openSequelize(postgres.url)));
  afterAll(() => sequelize.close());

  writePaths(
    {
      create: (row) => Order.create(row),
      'create with a null key': (row) => Order.create({ id: null, ...row }),
      'create without validation': (row) => Order.create(row, { validate: false }),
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
    ['bulkCreate without hooks', () => Order.bulkCreate([{ sku: 'a' }], { hooks: false })],
  ])('%s fails', async (_, write) => {
    await expect(write()).rejects.toThrow(/null/);
  });

  it.each([{ ignoreDuplicates: true }, { updateOnDuplicate: ['note'], returning: false }])(
    'gives back no key that may not be stored, with %j',
    async (options) => {
      await Order.create({ sku: 'a' });
      const orders = await Order.bulkCreate([{ sku: 'a' }, { sku: 'b' }], options);
      expect([orders.map(({ id }) => id), await stored()]).toEqual([
        [undefined, undefined],
        [ID, ID],
      ]);
    },
  );
});

describe('Sequelize on MariaDB', () => {
  it('never overwrites a key', async () => {
    const { sequelize, Order } = await openSequelize(mariadb.url);
    try {
      await sequelize.sync();
      const id = (await Order.create({ sku: 'a' })).get('id');
      const again = { id: '2', sku: 'a', note: 'again' };
      await expect(Order.upsert(again)).rejects.toThrow(/overwrite/);
      await expect(Order.bulkCreate([again], { updateOnDuplicate: ['id'] })).rejects.toThrow(/overwrite/);
      const [order] = await Order.bulkCreate([again], { updateOnDuplicate: ['note'] });
      expect(order.get('id')).toBeUndefined();
      expect(await Order.findAll({ raw: true })).toEqual([{ ...again, id }]);
    } finally {
      await sequelize.close();
    }
  });

  it('refuses a driver that rounds', async () => {
    const dialectOptions = { supportBigNumbers: false };
    await expect(openSequelize(mariadb.url, { dialectOptions })).rejects.toThrow(/rounds/);
  });
});

it(
  'Prisma 8 fills nested rows and batches, and keeps given and stored IDs',
  async () => {
    await pool.query('CREATE DATABASE prisma');
    const url = postgres.url.replace(/postgres$/, 'prisma');
    const client = new pg.Pool({ connectionString: url });
    const folder = mkdtempSync(join(tmpdir(), 'idgen-prisma-'));
    try {
      await client.query(`
        CREATE TABLE orders (id bigint PRIMARY KEY, sku text UNIQUE);
        CREATE TABLE lines (id bigint PRIMARY KEY, parent bigint REFERENCES orders)`);
      cpSync(new URL('prisma8-app', import.meta.url), folder, { recursive: true });
      cpSync(new URL('recipes/prisma8.js', import.meta.url), join(folder, 'recipe.js'));
      const run = [await findProgram('node-lts'), 'main.js', url, join(root, 'dist/esm')];
      const output = await shell(
        folder,
        `npm install --ignore-scripts && ${run.map((part) => JSON.stringify(part)).join(' ')}`,
      );
      const { nested, many, upserted } = JSON.parse(output.trim().split('\n').at(-1)!);
      const rows = async (sql) => (await client.query(sql)).rows;
      expect([upserted, ...many]).toEqual(await rows('SELECT * FROM orders ORDER BY sku'));
      expect(nested.lines).toEqual(await rows('SELECT * FROM lines ORDER BY id'));
      expect([nested.id, ...many.map(({ id }) => id), nested.lines[1].id]).toEqual([
        upserted.id,
        ID,
        '5',
        ID,
      ]);
    } finally {
      await client.end();
      rmSync(folder, { recursive: true, force: true });
    }
  },
  COMMAND_TIMEOUT_MS,
);
