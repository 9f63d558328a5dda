import pg from 'pg';
import type { Server } from '../../scripts/servers/index.js';
import { startPglite } from '../../scripts/servers/pglite.js';

let server: Server;
let pool: pg.Pool;

beforeAll(async () => {
  server = await startPglite();
  pool = new pg.Pool({ connectionString: server.url });
  await pool.query('CREATE TABLE kept (n integer PRIMARY KEY)');
});

afterAll(async () => {
  await pool.end();
  await server.stop();
});

it('keeps concurrent statements and transactions apart, through errors and rollbacks', async () => {
  async function work(n: number) {
    const client = await pool.connect();
    await client.query('BEGIN');
    await client.query('INSERT INTO kept VALUES ($1)', [n]);
    if (n % 4 === 1) await expect(client.query('SELECT 1 / $1::int', [0])).rejects.toThrow('by zero');
    await client.query(n % 2 ? 'ROLLBACK' : 'COMMIT');
    client.release();
    const text = 'x'.repeat(n * 1000);
    expect((await pool.query(`SELECT length($1) + ${n} AS sum`, [text])).rows).toEqual([{ sum: n * 1001 }]);
  }
  const all = Array.from({ length: 100 }, (_, n) => n);
  await Promise.all(all.map(work));
  const { rows } = await pool.query('SELECT n FROM kept ORDER BY n');
  expect(rows.map(({ n }) => n)).toEqual(all.filter((n) => n % 2 === 0));
});

it('rolls back the transaction of a connection that ends', async () => {
  const client = await pool.connect();
  await client.query('BEGIN; INSERT INTO kept VALUES (-1)');
  client.release(true);
  expect((await pool.query('SELECT n FROM kept WHERE n < 0')).rows).toEqual([]);
});
