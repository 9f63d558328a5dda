import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { type App, cleanUp, expectNoGap, launch, ORDER_ID_KEYS, placeOrder, WHOLE } from './launch.js';

let app: App;

beforeAll(async () => {
  app = await launch({ ORDER_ID_KEYS }).ready();
});
afterAll(cleanUp);

it('prints a curl line that stores an order with an ID and an invoice number', async () => {
  const env = { PATH: process.env.PATH };
  const { stdout } = await promisify(exec)(/curl .*/.exec(app.output)![0], { env });
  const order = JSON.parse(stdout);
  expect(order).toEqual({
    id: expect.stringMatching(/^ord_\w{26}$/),
    code: expect.stringMatching(/^\w{4}-\w{4}$/),
    invoice: expect.stringMatching(/^INV-\d{4}-00001$/),
    draft: false,
    companyId: 'shop',
    item: 'tea',
    quantity: 2,
  });
  await app.http.get(`/orders/${order.id}`).expect(200, order);
});

const make = async (strategy: string) => (await app.http.post(`/ids/${strategy}`).expect(201)).body.id;

it('gives a timestamp ID its own time', async () => {
  const id = await make('timestamp');
  const { body } = await app.http.get(`/ids/${id}`).expect(200);
  expect(body.strategy).toBe('timestamp');
  expect(body.date.replace(/\D/g, '').slice(2)).toBe(id.slice(0, 15));
});

it.each([
  ['counter', "a counter's number"],
  ['segment', "a counter's number"],
  ['serial', 'a serial number'],
  ['code', 'a short code'],
  ['uuid', 'a UUID'],
])('makes up no time for a %s ID', async (strategy, reason) => {
  expect((await app.http.get(`/ids/${await make(strategy)}`).expect(400)).body.message).toContain(reason);
});

it('reads an ordered ID whose digits also spell a date of 2014 as an ordered ID', async () => {
  const { body } = await app.http.get('/ids/1401021256114270285').expect(200);
  expect(body).toMatchObject({ strategy: 'ordered', date: expect.stringMatching(/^2025-/) });
});

it.each(['ordered', 'snowflake'])('decodes an ID from %s', async (strategy) => {
  const id = await make(strategy);
  const { timestamp, shard, sequence } = (await app.http.get(`/ids/${id}`).expect(200)).body;
  expect(Math.abs(timestamp - Date.now())).toBeLessThan(60_000);
  const elapsed = BigInt(timestamp - Date.UTC(2015, 0));
  expect(String((elapsed << 22n) + (BigInt(shard) << 10n) + BigInt(sequence))).toBe(id);
});

it('pages orders by their IDs, newest first', async () => {
  const placed = [];
  while (placed.length < 55) placed.unshift(await placeOrder(app));
  const first = (await app.http.get('/orders').expect(200)).body;
  const second = (await app.http.get(`/orders?before=${first.at(-1).id}`).expect(200)).body;
  expect(first).toHaveLength(50);
  expect([...first, ...second].slice(0, 55)).toEqual(placed);
});

it('numbers concurrent orders with no gap, and uses no number for a refused one', async () => {
  const first = await placeOrder(app);
  await app.http.post('/orders').send({ item: ' ' }).expect(400);
  expectNoGap([first, ...(await Promise.all(Array.from({ length: 40 }, () => placeOrder(app))))]);
});

it("shows nothing of an order's ID", async () => {
  await app.http.get(`/ids/${(await placeOrder(app)).id}`).expect(400, /opaque/);
});

it('stores text as text', async () => {
  const item = `'); DROP TABLE sample_orders; -- <b>茶🍵`;
  const { id } = (
    await app.http
      .post('/orders')
      .send({ item: ` ${item}\n` })
      .expect(201)
  ).body;
  expect((await app.http.get(`/orders/${id}`)).body.item).toBe(item);
});

it.each([
  undefined,
  {},
  [],
  [{ item: 'tea' }],
  { item: '' },
  { item: '   ' },
  { item: '\u00a0\u200b\u3164' },
  { item: 7 },
  { item: 'a\0b' },
  { item: 'x'.repeat(201) },
  { item: 'tea', quantity: 0 },
  { item: 'tea', quantity: null },
  { item: 'tea', quantity: '1.5' },
  { item: 'tea', quantity: 2 ** 31 },
  { item: 'tea', id: '1' },
  { item: 'tea', invoice: 'INV-1' },
  { item: 'tea', draft: 'no' },
  { item: 'tea', draft: null },
  { item: 'tea', companyId: null },
  { item: 'tea', companyId: 'a\0' },
])('refuses wrong order %#', (body) => app.http.post('/orders').send(body).expect(400));

it('answers 400 to what is no ID, and 404 to an ID with no order', async () => {
  for (const path of [
    '/orders/abc',
    '/orders/1588782941322871061',
    `/orders/ord_${'0'.repeat(26)}`,
    '/orders?before=x',
    '/ids/1.5',
  ]) {
    await app.http.get(path).expect(400);
  }
  await app.http.post('/ids/invoice').expect(400);
  const order = { prefix: 'ord_', encoding: 'opaque' as const, keys: [ORDER_ID_KEYS] };
  const ids = await createIdGen({ store: memoryStore(), generators: { order } });
  await app.http.get(`/orders/${ids.encode(42, 'order')}`).expect(404);
  await ids.close();
});

it('finds an order by its code as it is typed, and says that a changed ID or code is none', async () => {
  const order = await placeOrder(app);
  await app.http.get(`/orders/by-code/${order.code.toLowerCase().replace('-', '%20')}`).expect(200, order);
  const changed = (text: string) => text.slice(0, -2) + (text.at(-2) === '2' ? '3' : '2') + text.at(-1);
  await app.http.get(`/orders/by-code/${changed(order.code)}`).expect(400, /not an order code/);
  await app.http.get(`/orders/${changed(order.id)}`).expect(400, /not an order ID/);
  await app.http.get(`/orders?before=${changed(order.id)}`).expect(400, /not an order ID/);
  await app.http.post(`/orders/${changed(order.id)}/finalize`).expect(400, /not an order ID/);
});

const storeCompany = (id: string, series: object) => app.http.put(`/companies/${id}`).send(series);
const times = <T>(count: number, call: () => PromiseLike<T>) =>
  Promise.all(Array.from({ length: count }, call));

it('stores one order for a key, however often and at once it is sent', async () => {
  await storeCompany('keys', { pattern: 'K{seq}' }).expect(200);
  const send = (fields = {}, key = 'one') =>
    app.http
      .post('/orders')
      .set('Idempotency-Key', key)
      .send({ item: 'tea', companyId: 'keys', ...fields });
  const [{ body }, ...others] = await times(8, () => send().expect(201));
  expect(others.map((reply) => reply.body)).toEqual(Array(7).fill(body));
  await send().expect(201, body);
  await send({ quantity: 2 }).expect(422, /another order/);
  for (const key of ['', 'k'.repeat(201)]) await send({}, key).expect(400);
  expect([body.invoice, (await send({}, 'two')).body.invoice]).toEqual(['K1', 'K2']);
  expect((await send({ companyId: 'shop' }).expect(201)).body.id).not.toBe(body.id);
});

it('numbers a draft when it is made final, and only once', async () => {
  await storeCompany('drafts', { pattern: 'D{seq}' }).expect(200);
  const draft = await placeOrder(app, { companyId: 'drafts', draft: 'true' });
  expect(draft).toMatchObject({ draft: true, invoice: null });
  expect((await placeOrder(app, { companyId: 'drafts' })).invoice).toBe('D1');
  const final = { ...draft, draft: false, invoice: 'D2' };
  await times(4, () => app.http.post(`/orders/${draft.id}/finalize`).expect(200, final));
  await app.http.get(`/orders/${draft.id}`).expect(200, final);
  await app.http.get('/companies/drafts/audit').expect(200, WHOLE);
});

it("previews a company's series, keeps its count through an edit, and refuses one that could repeat", async () => {
  const series = {
    pattern: 'A/{FY:2}/{seq:3}',
    timeZone: 'Asia/Kolkata',
    fiscalYearStart: '04-01',
    start: 50,
  };
  const { next } = (await app.http.get('/companies/chai/preview').query(series).expect(200)).body;
  expect(next).toMatch(/^A\/\d\d\/050$/);
  await app.http.post('/orders').send({ item: 'tea', companyId: 'chai' }).expect(404);
  await storeCompany('chai', series).expect(200, { id: 'chai', series });
  expect((await placeOrder(app, { companyId: 'chai' })).invoice).toBe(next);

  for (const [wrong, field, message] of [
    [{ pattern: `${next.slice(0, 5)}{seq:3}` }, 'pattern', 'could repeat'],
    [{ pattern: 'INVOICE/{yyyy}/{seq:5}' }, 'pattern', 'the limit is 16'],
    [{ pattern: 'B\0{seq}' }, 'pattern', 'invisible'],
    [{ ...series, timeZone: 'IST' }, 'timeZone', 'short name'],
    [{ pattern: 'B{seq}', start: {} }, 'start', 'whole number'],
  ] as const) {
    const { body } = await storeCompany('chai', wrong).expect(422);
    expect(body).toMatchObject({ field, message: expect.stringContaining(message) });
  }
  for (const wrong of [[], {}, { pattern: 'B{seq}', zone: 'UTC' }])
    await storeCompany('chai', wrong).expect(400);
  await app.http.get('/companies/chai').expect(200, { id: 'chai', series });

  await storeCompany('chai', { ...series, pattern: 'B/{FY:2}/{seq:3}' }).expect(200);
  expect((await placeOrder(app, { companyId: 'chai' })).invoice).toMatch(/^B\/\d\d\/051$/);
  await app.http.get('/companies/chai/audit').expect(200, WHOLE);
});

it('refuses an order whose number has outgrown 16 characters, until the series is changed', async () => {
  await storeCompany('long', { pattern: 'FIFTEEN-LETTERS{seq}', start: 9 }).expect(200);
  await placeOrder(app, { companyId: 'long' });
  await app.http.post('/orders').send({ item: 'tea', companyId: 'long' }).expect(422, /16/);
  await storeCompany('long', { pattern: 'FIFTEEN-LETTERS{seq}', start: 9 }).expect(422, /16/);
  await storeCompany('long', { pattern: 'L{seq}', start: 9 }).expect(200);
  expect((await placeOrder(app, { companyId: 'long' })).invoice).toBe('L10');
});

it('reports its health', async () => {
  expect((await app.http.get('/health').expect(200)).body.info).toMatchObject({
    ids: { status: 'up', hostsUp: 1, coverMs: expect.any(Number) },
    database: { status: 'up' },
  });
});

it('documents the errors of each route', async () => {
  const { paths } = (await app.http.get('/docs-json').expect(200)).body;
  const statuses = (path: string, method: string) => Object.keys(paths[path][method].responses).join();
  expect(statuses('/orders', 'post')).toBe('201,400,404,422,503');
  expect(statuses('/companies/{company}', 'put')).toBe('200,400,422,503');
  expect(statuses('/orders', 'get')).toBe('200,400,503');
  expect(statuses('/orders/{id}', 'get')).toBe('200,400,404,503');
  expect(statuses('/ids/{strategy}', 'post')).toBe('201,400,503');
  expect(statuses('/ids/{id}', 'get')).toBe('200,400');
});

it('describes IDs as strings', async () => {
  const { paths, components } = (await app.http.get('/docs-json').expect(200)).body;
  expect(paths['/orders/{id}'].get.parameters).toMatchObject([{ name: 'id', schema: { type: 'string' } }]);
  for (const name of ['Order', 'NewId', 'DecodedId']) {
    expect(components.schemas[name].properties.id.type).toBe('string');
  }
});
