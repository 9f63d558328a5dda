import pg from 'pg';
import { type DatabaseServer, startPostgres } from '../../scripts/servers/index.js';
import { useRedis } from '../support/use-redis.js';
import { until } from '../support/wait.js';
import { type App, cleanUp, expectNoGap, launch, ORDER_ID_KEYS, placeOrder, WHOLE } from './launch.js';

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

const countOrders = async (item: string) =>
  (await app.http.get('/orders').expect(200)).body.filter((order: any) => order.item === item).length;

it('blames only Redis while it is down, goes on with what needs no Redis, and stores no refused order', async () => {
  const send = (item: string) => app.http.post('/orders').set('Idempotency-Key', item).send({ item });
  const [stored, draft] = [(await send('stored')).body, await placeOrder(app, { draft: true })];
  await redis.server.kill();
  // More than the database's pool has connections.
  const waiting = Array.from({ length: 25 }, () =>
    refusal(app.http.post('/orders').send({ item: 'refused' })),
  );
  try {
    const { error, info } = await refusal(app.http.get('/health'));
    expect(error).toEqual({ ids: expect.objectContaining({ message: 'No Redis host answers.' }) });
    expect(info.database.status).toBe('up');
    await app.http.get(`/orders/${stored.id}`).expect(200, stored);
    await send('stored').expect(201, stored);
    await app.http.post(`/orders/${draft.id}/finalize`).expect(200);
    await app.http.get('/companies/shop/audit').expect(200, WHOLE);
    for (const { message } of await Promise.all(waiting))
      expect(message).toBe('Redis is unavailable. Try again shortly.');
  } finally {
    await Promise.allSettled(waiting);
    await redis.server.restart();
  }
  await until('it is healthy', () => app.http.get('/health').expect(200));
  await placeOrder(app, { item: 'refused' });
  expect(await countOrders('refused')).toBe(1);
});

it('stores each order once while its connections are cut under it', async () => {
  await app.http.put('/companies/cut').send({ pattern: 'C{seq}' }).expect(200);
  const statuses = new Set<number>();
  const invoices: string[] = [];
  async function customer(name: number) {
    for (let count = 0; count < 10;) {
      const { status, body } = await app.http
        .post('/orders')
        .set('Idempotency-Key', `${name} ${count}`)
        .send({ item: 'tea', companyId: 'cut' });
      statuses.add(status);
      if (status !== 503) invoices[name * 10 + count++] = body.invoice;
    }
  }
  const client = await connect();
  const customers = Promise.all(Array.from({ length: 8 }, (_, name) => customer(name)));
  for (let goal = 5; goal < 60; goal += 10) {
    await until('more orders are placed', () => invoices.filter(Boolean).length >= goal || statuses.has(500));
    await client.query(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
      WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()`);
  }
  await customers.finally(() => client.end());
  expect(statuses).toEqual(new Set([201, 503]));
  expect(new Set(invoices)).toEqual(new Set(Array.from({ length: 80 }, (_, at) => `C${at + 1}`)));
  await app.http.get('/companies/cut/audit').expect(200, WHOLE);
});

it('says that Redis has come back asking for a password', async () => {
  await redis.client.config('SET', 'requirepass', 'hunter2');
  await redis.client.client('KILL', 'TYPE', 'normal');
  try {
    for (const reply of [order(), app.http.post('/ids/ordered'), app.http.post('/ids/counter')].map(refusal))
      expect((await reply).message).toMatch(/^Redis asks for a password/);
    expect((await refusal(app.http.get('/health'))).error.ids.message).toMatch(/Redis.*login/);
  } finally {
    await redis.client.config('SET', 'requirepass', '');
  }
});

it('answers 503 while the database is stuck, and stores none of those orders later', async () => {
  const client = await connect();
  await client.query('BEGIN; LOCK sample_orders');
  const requests = Array.from({ length: 15 }, () => app.http.post('/orders').send({ item: 'stuck' }));
  const replies = await Promise.all([app.http.get('/orders'), ...requests].map(refusal)).finally(() =>
    client.end(),
  );
  for (const { message } of replies) expect(message).toMatch(/^The database /);
  await placeOrder(app, { item: 'stuck' });
  expect(await countOrders('stuck')).toBe(1);
  await app.http.get('/companies/shop/audit').expect(200, WHOLE);
});

it('makes no second order where the first was committed after its 503', async () => {
  const client = await connect();
  await client.query(`
    CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON sample_orders INITIALLY DEFERRED
      FOR EACH ROW WHEN (NEW.item = 'late') EXECUTE FUNCTION hold()`);
  await client.query('SELECT pg_advisory_lock(1)');
  const send = () => app.http.post('/orders').set('Idempotency-Key', 'late').send({ item: 'late' });
  await refusal(send()).finally(() => client.end());
  await send().expect(201);
  expect(await countOrders('late')).toBe(1);
  await app.http.get('/companies/shop/audit').expect(200, WHOLE);
});

it.each([
  ['full', ['CONFIG', 'SET', 'maxmemory', '1'], ['CONFIG', 'SET', 'maxmemory', '0'], /memory/],
  [
    'read-only',
    ['CONFIG', 'SET', 'min-replicas-to-write', '1'],
    ['CONFIG', 'SET', 'min-replicas-to-write', '0'],
    /writes|replica/,
  ],
])('says that Redis is %s', async (state, [command, ...fault], [, ...repair], reason) => {
  await redis.client.call(command, ...fault);
  expect((await refusal(order())).message).toBe(`Redis is ${state}. Try again shortly.`);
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

it('audits more orders than one query reads, and finds one that was deleted or renumbered', async () => {
  await app.http.put('/companies/big').send({ pattern: 'B{seq}', start: 1500 }).expect(200);
  for (let count = 0; count < 3; count++) await placeOrder(app, { companyId: 'big' });
  const client = await connect();
  await client
    .query(
      `
    INSERT INTO sample_orders (id, invoice, item, quantity, company_id)
      SELECT n, 'B' || n, 'tea', 1, 'big' FROM generate_series(1, 1499) n WHERE n <> 990;
    UPDATE sample_orders SET invoice = 'X' WHERE invoice = 'B1501'`,
    )
    .finally(() => client.end());
  const missing = ['B990', 'B1501'].map((number) => ({ from: number, to: number }));
  await app.http.get('/companies/big/audit').expect(200, { missing, repeated: [], foreign: ['X'] });
});
