import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { type App, cleanUp, launch, placeOrder } from './launch.js';

let app: App;

beforeAll(async () => {
  app = await launch().ready();
}, 180_000);
afterAll(cleanUp);

it('prints a curl line that stores an order with an ID and an invoice number', async () => {
  const env = { PATH: process.env.PATH };
  const { stdout } = await promisify(exec)(/curl .*/.exec(app.output)![0], { env });
  const order = JSON.parse(stdout);
  expect(order).toEqual({
    id: expect.stringMatching(/^\d{19}$/),
    invoice: expect.stringMatching(/^INV-\d{8}-\d{6}$/),
    item: 'tea',
    quantity: 2,
  });
  await app.http.get(`/orders/${order.id}`).expect(200, order);
});

it("decodes an order's ID", async () => {
  const { id } = await placeOrder(app);
  const { timestamp, shard, sequence } = (await app.http.get(`/ids/${id}`).expect(200)).body;
  expect(Math.abs(timestamp - Date.now())).toBeLessThan(60_000);
  const elapsed = BigInt(timestamp - Date.UTC(2015, 0));
  expect(String((elapsed << 22n) + (BigInt(shard) << 10n) + BigInt(sequence))).toBe(id);
});

it('pages concurrent orders by their IDs, newest first', async () => {
  const placed = await Promise.all(Array.from({ length: 55 }, () => placeOrder(app)));
  const first = (await app.http.get('/orders').expect(200)).body;
  const second = (await app.http.get(`/orders?before=${first.at(-1).id}`).expect(200)).body;
  expect(first).toHaveLength(50);
  expect([...first, ...second].slice(0, 55)).toEqual(placed.sort((a, b) => b.id.localeCompare(a.id)));
});

it('stores text as text', async () => {
  const item = `'); DROP TABLE sample_orders; -- <b>茶🍵`;
  const { id } = (await app.http.post('/orders').send({ item }).expect(201)).body;
  expect((await app.http.get(`/orders/${id}`)).body.item).toBe(item);
});

it.each([
  undefined,
  {},
  [],
  [{ item: 'tea' }],
  { item: '' },
  { item: 7 },
  { item: 'a\0b' },
  { item: 'x'.repeat(201) },
  { item: 'tea', quantity: 0 },
  { item: 'tea', quantity: null },
  { item: 'tea', quantity: '1.5' },
  { item: 'tea', quantity: 2 ** 31 },
  { item: 'tea', id: '1' },
])('refuses wrong order %#', (body) => app.http.post('/orders').send(body).expect(400));

it('answers 400 to what is no ID, and 404 to an ID with no order', async () => {
  for (const path of ['/orders/abc', '/orders/9223372036854775808', '/orders?before=x', '/ids/1.5']) {
    await app.http.get(path).expect(400);
  }
  await app.http.post('/ids/invoice').expect(400);
  await app.http.get('/orders/9223372036854775807').expect(404);
});

it('reports its health', async () => {
  expect((await app.http.get('/health').expect(200)).body.info).toMatchObject({
    ids: { status: 'up', hostsUp: 1, coverMs: expect.any(Number) },
    database: { status: 'up' },
  });
});

it('describes IDs as strings', async () => {
  const { paths, components } = (await app.http.get('/docs-json').expect(200)).body;
  expect(paths['/orders/{id}'].get.parameters).toMatchObject([{ name: 'id', schema: { type: 'string' } }]);
  for (const name of ['Order', 'NewId', 'DecodedId']) {
    expect(components.schemas[name].properties.id.type).toBe('string');
  }
});
