import { jest } from '@jest/globals';
import pg from 'pg';
import { type DatabaseServer, startPostgres } from '../../scripts/servers/index.js';
import { useRedis } from '../support/use-redis.js';
import { until } from '../support/wait.js';
import { type App, cleanUp, expectNoGap, launch, ORDER_ID_KEYS, placeOrder } from './launch.js';

jest.setTimeout(180_000);

const redis = useRedis();
let postgres: DatabaseServer;
let app: App;

beforeAll(async () => {
  postgres = await startPostgres();
  app = await launch({ REDIS_URL: redis.server.url, DATABASE_URL: postgres.url, ORDER_ID_KEYS }).ready();
});
afterEach(() => until('it is healthy', () => app.http.get('/health').expect(200)));
afterAll(() => cleanUp().then(() => postgres.stop()));

async function connect() {
  const client = new pg.Client(postgres.url).on('error', () => undefined);
  await client.connect();
  return client;
}

/** The body of a 503, which names no server. */
async function refusal(request: PromiseLike<{ status: number; text: string; body: any }>) {
  const { status, text, body } = await request;
  expect({ status, text }).toEqual({ status: 503, text: expect.not.stringMatching(/127\.0\.0\.1|ECONN/) });
  return body;
}

const order = () => app.http.post('/orders').send({ item: 'tea' });

it('answers 503 with a reason on every route while PostgreSQL is down', async () => {
  const { id } = await placeOrder(app);
  await postgres.kill();
  for (const request of [order, () => app.http.get('/orders'), () => app.http.get(`/orders/${id}`)]) {
    expect((await refusal(request())).message).toBe('The database does not answer. Try again shortly.');
  }
  expect((await refusal(app.http.get('/health'))).error.database.message).toBe(
    'The database does not answer.',
  );
  await postgres.restart();
});

it('says that PostgreSQL is read-only', async () => {
  const client = await connect();
  const setReadOnly = async (on: boolean) => {
    await client.query(`ALTER SYSTEM SET default_transaction_read_only = ${on}`);
    await client.query('SELECT pg_reload_conf()');
  };
  await setReadOnly(true);
  await until('it is read-only', () => app.http.get('/health').expect(503, /database is read-only/));
  await refusal(order());
  await app.http.get('/orders').expect(200);
  await setReadOnly(false);
  await client.end();
});

it('does not wait for ever for a database that is stuck', async () => {
  const client = await connect();
  await client.query('BEGIN; LOCK sample_orders');
  expect((await refusal(app.http.get('/orders'))).message).toContain('The database is slow');
  await client.end();
});

it.each([
  ['full', ['CONFIG', 'SET', 'maxmemory', '1'], ['CONFIG', 'SET', 'maxmemory', '0'], /memory/],
  [
    'read-only',
    ['CONFIG', 'SET', 'min-replicas-to-write', '1'],
    ['CONFIG', 'SET', 'min-replicas-to-write', '0'],
    /writes|replica/,
  ],
])('says that Redis is %s', async (_, [command, ...fault], [, ...repair], reason) => {
  await redis.client.call(command, ...fault);
  await refusal(order());
  const { error } = await refusal(app.http.get('/health'));
  await redis.client.call(command, ...repair);
  expect(JSON.stringify(error.ids)).toMatch(reason);
  expect(error.ids.message).not.toContain('No Redis host answers');
});

it('gives an invoice number back when the order is not stored', async () => {
  const client = await connect();
  const before = await placeOrder(app);
  await client.query(`ALTER TABLE sample_orders ADD CHECK (item <> 'coffee')`).finally(() => client.end());
  await app.http.post('/orders').send({ item: 'coffee' }).expect(500);
  expectNoGap([before, await placeOrder(app)]);
});
