// One failure must not spread.
import { setImmediate } from 'node:timers';
import { IdGenError } from '../../lib/index.js';
import { memoryStore } from '../../lib/memory/index.js';
import { times } from '../contract/stores.js';
import { boot, refusal } from '../redis/server.js';
import { stopTime } from '../support/deadlines.js';
import { sleep, until } from '../support/wait.js';
import { hang, logged, never, site, testLedger } from './support.js';

const generators = { t: { strategy: 'counter' } };
const fail = (error: Error) => () => Promise.reject(error);

it.each([
  ['has lost its login', fail(new IdGenError('AUTH_FAILED', 'wrong password'))],
  ['cannot reach its database', fail(new Error('no route'))],
  ['has a read-only database', (_: string, { size }: any) => size > 0n && fail(new Error('read-only'))()],
  ['has a database that hangs', never],
])('serves the healthy apps while one %s', async (_, before) => {
  const { deploy, ledger } = await site({ generators, timeoutMs: 3000 });
  const sickLedger = testLedger(ledger.rows);
  const [healthy, sick] = [await deploy(), await deploy({ ledger: sickLedger, timeoutMs: 1000 })];
  sickLedger.before = before;
  for (const scope of ['a', 'b', 'c']) {
    const calling = setInterval(() => sick.ids.next('t', { scope }).catch(() => undefined), 2);
    await sleep(50);
    await expect(
      healthy.ids.nextMany('t', 25, { scope }).finally(() => clearInterval(calling)),
    ).resolves.toHaveLength(25);
  }
  expect(logged(sick.logs, 'The ledger is back')).toBe(0);
});

it('serves a counter in use ahead of a flood of new scopes', async () => {
  const { deploy, ledger } = await site({ generators, timeoutMs: 30_000 });
  const [{ ids }, { over, end }] = [await deploy(), hang()];
  await ids.nextMany('t', 100);
  ledger.before = (name) => /"\d+",""]$/.test(name) && over;
  const cold = Promise.all(times(5000, (scope) => ids.next('t', { scope })));
  await sleep(100);
  expect(await ids.next('t')).toBe('101');
  end();
  await cold;
});

it.each([{ last: '12x' }, { limit: '' }, { period: 'x' }, { format: 'x y' }])(
  'refuses a counter in Redis whose key holds %j, and no other that shares its script call',
  async (damage) => {
    const { deploy, redis } = await site({ generators, ledger: 'redis' });
    const { ids } = await deploy();
    const round = () =>
      Promise.all(['a', 'b', 'c'].map((scope) => ids.next('t', { scope }).catch((error) => error)));
    await round();
    await redis.admin.hset('idgen:counter:["t","b",""]', damage);
    expect(await round()).toEqual(['2', refusal('STATE_MISMATCH', /something other than a counter/), '2']);
    expect((await ids.health()).hosts[0].up).toBe(true);
    await redis.admin.del('idgen:counter:["t","b",""]');
    expect(await round()).toEqual(['3', '10002', '3']);
  },
);

it('waits out a database that is away for 2.5 s, and says so in its health and its log', async () => {
  const { deploy, ledger } = await site({ generators, timeoutMs: 10_000 });
  const { ids, logs } = await deploy();
  ledger.before = fail(new Error('no route'));
  const call = ids.next('t');
  expect((await ids.health()).ledger).toMatchObject({ up: false });
  await sleep(2500);
  ledger.before = () => undefined;
  expect(await call).toBe('1');
  expect((await ids.health()).ledger).toMatchObject({ up: true });
  expect([logged(logs, 'no route'), logged(logs, 'The ledger is back')]).toEqual([1, 1]);
});

it.each(['uuid', 'segment', 'counter'])(
  'lets the event loop turn while it makes a million %s IDs',
  async (strategy) => {
    const { ids } = await boot({ store: memoryStore(), default: { strategy }, timeoutMs: 50_000 });
    let [turns, done] = [0, false];
    const turn = () => done || (turns++, setImmediate(turn));
    turn();
    await ids.nextMany(undefined, 1_000_000).finally(() => (done = true));
    expect(turns).toBeGreaterThanOrEqual(7);
  },
);

it('serves other tags during a bulk call, and keeps its own tag in call order', async () => {
  const { ids } = await (await site({ timeoutMs: 50_000 })).deploy();
  const [before, bulk, after] = [ids.next('a'), ids.nextMany('a', 500_000), ids.next('a')];
  await before;
  expect(await Promise.race([ids.next('b').then(() => 'small'), bulk.then(() => 'bulk')])).toBe('small');
  const all = [await before, ...(await bulk), await after, await ids.next('a')];
  expect(all.filter((id, at) => at > 0 && id <= all[at - 1])).toEqual([]);
});

it.each([{}, { ledger: 'redis' }])('asks for many scopes in one script call (%j)', async (options) => {
  const { deploy, redis } = await site({ generators, ...options });
  const { ids } = await deploy();
  const round = () => Promise.all(times(128, (scope) => ids.next('t', { scope })));
  await round().then(() => sleep(20));
  await redis.admin.config('RESETSTAT');
  expect(new Set(await round())).toEqual(new Set(['2']));
  expect(await sleep(20).then(() => redis.admin.info('commandstats'))).toMatch(/cmdstat_evalsha:calls=[23],/);
});

it('reads the marks of a flood a part at a time, so that none ages in a queue', async () => {
  const { deploy, ledger, redis } = await site({ generators, timeoutMs: 30_000 });
  const [{ ids }, { over, end }] = [await deploy(), hang()];
  await ids.next('t');
  let waiting = 0;
  ledger.before = () => (waiting++, over);
  const flood = Promise.all(times(6400, (scope) => ids.next('t', { scope })));
  await until('the first have come', () => waiting > 1000).then(() => redis.admin.ping());
  await sleep(200);
  expect(waiting).toBeLessThan(3200);
  end();
  expect(new Set(await flood)).toEqual(new Set(['1']));
});

it('drops a queued request that could not end in time, where the ledger alone serves', async () => {
  const ledger = testLedger();
  const { ids } = await boot({ ledger, generators, timeoutMs: 4000 });
  await ids.next('t');
  const [time, { over, end }] = [stopTime(), hang()];
  let waiting = 0;
  ledger.before = () => (waiting++, over);
  const ends = Promise.allSettled(times(2100, (scope) => ids.next('t', { scope })));
  await until('the first have come', () => waiting > 1000);
  time.pass(2400);
  end();
  time.resume();
  expect((await ends).at(-1)?.status).toBe('rejected');
  expect(await ids.next('t', { scope: 2099 })).toBe('1');
});
