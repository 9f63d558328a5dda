import { randomUUID } from 'node:crypto';
import { startRedis, type RedisServer } from '../../scripts/servers/index.js';
import { admin } from '../support/topologies/nodes.js';
import { sleep, until } from '../support/wait.js';
import { cleanUp, expectNoGap, launch, WHOLE } from './launch.js';

const CUSTOMERS = 4;
const ORDERS_BETWEEN_FAULTS = 10;
const OUTAGE_MS = 300;

let redis: RedisServer;
beforeAll(async () => void (redis = await startRedis()));
afterAll(() => cleanUp().then(() => redis.stop()));

it('numbers orders 1 to n while Redis is restarted and flushed', async () => {
  const { http } = await launch({ REDIS_URL: redis.url }).ready();
  const placed: { id: string; invoice: string }[] = [];
  const otherStatuses: number[] = [];
  let isOpen = true;

  async function keepOrdering() {
    while (isOpen) {
      const key = randomUUID();
      const send = () => http.post('/orders').set('Idempotency-Key', key).send({ item: 'tea' });
      let reply = await send();
      while (reply.status === 503) reply = await send();
      if (reply.status === 201) placed.push(reply.body);
      else otherStatuses.push(reply.status);
    }
  }

  async function untilMoreOrders() {
    const goal = placed.length + ORDERS_BETWEEN_FAULTS;
    await until('more orders are placed', () => placed.length >= goal);
  }

  const flush = () => admin(redis, 'FLUSHALL');
  const save = () => admin(redis, 'SAVE');
  const restart = () =>
    redis
      .kill()
      .then(() => sleep(OUTAGE_MS))
      .then(redis.restart);

  const customers = Array.from({ length: CUSTOMERS }, keepOrdering);
  try {
    // Redis comes back empty at first, and from an old snapshot after `save`.
    for (const step of [restart, flush, restart, flush, save, restart, flush, restart]) {
      await untilMoreOrders();
      await step();
    }
    await untilMoreOrders();
  } finally {
    isOpen = false;
    await Promise.all(customers);
  }

  const stored = [];
  for (let query = {}, page; (page = (await http.get('/orders').query(query).expect(200)).body).length > 0;) {
    stored.push(...page);
    query = { before: page.at(-1).id };
  }
  const invoices = stored.map(({ invoice }) => invoice).sort();
  expect(otherStatuses).toEqual([]);
  expect(invoices).toEqual(placed.map(({ invoice }) => invoice).sort());
  expect(invoices[0]).toMatch(/-00001$/);
  expectNoGap(stored);
  await http.get('/companies/shop/audit').expect(200, WHOLE);
});
