// What compose.yaml runs, without the containers.
import pg from 'pg';
import {
  type DatabaseServer,
  type RedisServer,
  startPostgres,
  startRedis,
} from '../../scripts/servers/index.js';
import { until } from '../support/wait.js';
import { type App, buildApp, cleanUp, expectNoGap, ORDER_ID_KEYS, placeOrder } from './launch.js';

let redis: RedisServer;
let postgres: DatabaseServer;
let launch: Awaited<ReturnType<typeof buildApp>>;

beforeAll(async () => {
  [redis, postgres, launch] = await Promise.all([startRedis(), startPostgres(), buildApp()]);
});

afterAll(async () => {
  await cleanUp();
  await Promise.all([redis.stop(), postgres.stop()]);
});

it('repeats no ID and skips no invoice number across two copies, a lost Redis and a restart of all', async () => {
  // The table of an earlier release, which both copies will want to migrate.
  const client = new pg.Client(postgres.url);
  await client.connect();
  await client
    .query(
      `
    CREATE TABLE sample_orders (id bigint PRIMARY KEY, invoice text NOT NULL UNIQUE, item text NOT NULL, quantity integer NOT NULL);
    INSERT INTO sample_orders VALUES (7, 'INV-20270102-000001', 'old tea', 1)`,
    )
    .finally(() => client.end());
  const start = () => launch({ REDIS_URL: redis.url, DATABASE_URL: postgres.url, ORDER_ID_KEYS }).ready();
  const orders: any[] = [];
  // The table's keys refuse a repeat, and the order would get a 500.
  const placeMany = async (apps: App[]) =>
    orders.push(
      ...(await Promise.all(Array.from({ length: 40 }, (_, i) => placeOrder(apps[i % apps.length])))),
    );

  const apps = await Promise.all([start(), start()]);
  const [old] = (await apps[0].http.get('/orders').expect(200)).body;
  expect(old).toMatchObject({ item: 'old tea', invoice: 'INV-20270102-000001', draft: false });
  await apps[0].http.post(`/orders/${old.id}/finalize`).expect(200, old);
  await placeMany(apps);

  // Both copies get the same draft at once, and then both are asked to make it final.
  const onBoth = (call: (http: App['http']) => PromiseLike<{ body: any }>) =>
    Promise.all([...apps, ...apps, ...apps].map(async ({ http }) => (await call(http)).body));
  const drafts = await onBoth((http) =>
    http.post('/orders').set('Idempotency-Key', 'k').send({ item: 'tea', draft: true }).expect(201),
  );
  expect(drafts).toEqual(Array(6).fill(drafts[0]));
  const finals = await onBoth((http) => http.post(`/orders/${drafts[0].id}/finalize`).expect(200));
  expect(finals).toEqual(Array(6).fill(finals[0]));
  orders.push(finals[0]);
  await apps[1].http.get(`/orders/${orders[0].id}`).expect(200, orders[0]);

  await redis.kill();
  const { body } = await apps[0].http.post('/orders').send({ item: 'tea' }).expect(503);
  expect(body.message).not.toContain(redis.host);
  await apps[0].http.get('/health').expect(503);
  await apps[0].http.post('/ids/snowflake').expect(201);

  await redis.restart();
  for (const { http } of apps) await until('it is healthy', () => http.get('/health').expect(200));
  await placeMany(apps);

  for (const app of apps) expect((await app.signalGroup('SIGINT')).code).toBe(0);
  await redis.restart();
  const later = await start();
  await placeMany([later]);
  await later.http.get(`/orders/${orders[0].id}`).expect(200, orders[0]);

  expect(new Set(orders.map(({ id }) => id)).size).toBe(121);
  expectNoGap(orders);
});

it('does not start on a lasting database without a key of its own', async () => {
  const { code, output } = await launch({ REDIS_URL: redis.url, DATABASE_URL: postgres.url }).ended;
  expect({ code, output }).toEqual({ code: 1, output: expect.stringContaining('ORDER_ID_KEYS is not set') });
});
