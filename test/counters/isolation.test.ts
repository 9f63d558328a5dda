// One failure must not spread.
import { setImmediate } from 'node:timers';
import { IdGenError } from '../../lib/index.js';
import { memoryStore } from '../../lib/store/memory/index.js';
import { times } from '../contract/stores.js';
import { boot, refusal } from '../redis/server.js';
import { sleep } from '../support/wait.js';
import { logged, never, site, testLedger } from './support.js';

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

it('takes over from an app that renews its claim to fetch for ever', async () => {
  const { deploy, redis } = await site({ generators, timeoutMs: 3000 });
  const { ids } = await deploy();
  await ids.nextMany('t', 100);
  const renew = () =>
    redis.admin.hset('idgen:counter:["t","",""]', { fetcher: 'other', fetchedAt: Date.now() });
  await renew();
  const renewing = setInterval(renew, 100);
  await expect(ids.next('t').finally(() => clearInterval(renewing))).resolves.toBe('101');
});

/** A wait that lasts until it is ended. */
function hang() {
  let end = () => undefined as void;
  return { over: new Promise<void>((resolve) => (end = resolve)), end };
}

it('serves a counter that has numbers in Redis while the ledger hangs under new scopes', async () => {
  const { deploy, ledger } = await site({ generators, timeoutMs: 30_000 });
  const [first, second, { over, end }] = [await deploy(), await deploy(), hang()];
  await first.ids.next('t');
  ledger.before = () => over;
  const cold = Promise.all(times(5000, (scope) => second.ids.next('t', { scope })));
  await sleep(100);
  expect([await second.ids.next('t'), await second.ids.next('t')]).toEqual(['2', '3']);
  end();
  await cold;
});

it('refills a counter in use ahead of a flood of new scopes', async () => {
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

it('starts each scope at 1 after its first calls ran out of time, and sends no reservation for one that has', async () => {
  const { deploy, ledger } = await site({ generators, timeoutMs: 2500 });
  const { ids } = await deploy();
  const reserved = new Set();
  ledger.before = (name) => reserved.add(name);
  ledger.delayMs = 1500;
  const draw = (scope: number) => ids.next('t', { scope }).catch(() => undefined);
  const firsts = await Promise.all(times(7000, draw));
  await sleep(1500);
  expect(firsts).toContain(undefined);
  expect(reserved.size).toBeLessThan(7000);
  ledger.delayMs = 0;
  for (const [scope, first] of firsts.entries()) firsts[scope] = first ?? (await draw(scope));
  expect(new Set(firsts)).toEqual(new Set(['1']));
});

it.each([{ last: '12x' }, { limit: '' }, { period: 'x' }, { format: 'x y' }, { ledger: 'a b' }])(
  'refuses a counter whose key holds %j, and no other that shares its script call',
  async (damage) => {
    const { deploy, redis } = await site({ generators });
    const { ids } = await deploy();
    const round = () =>
      Promise.all(['a', 'b', 'c'].map((scope) => ids.next('t', { scope }).catch((error) => error)));
    await round();
    await redis.admin.hset('idgen:counter:["t","b",""]', damage);
    expect(await round()).toEqual(['2', refusal('STATE_MISMATCH', /something other than a counter/), '2']);
    expect((await ids.health()).hosts[0].up).toBe(true);
    await redis.admin.del('idgen:counter:["t","b",""]');
    expect(await round()).toEqual(['3', '101', '3']);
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

it('asks for many scopes in one script call', async () => {
  const { deploy, redis } = await site({ generators });
  const { ids } = await deploy();
  const round = () => Promise.all(times(128, (scope) => ids.next('t', { scope })));
  await round();
  await redis.admin.config('RESETSTAT');
  expect(new Set(await round())).toEqual(new Set(['2']));
  expect(await redis.admin.info('commandstats')).toContain('cmdstat_evalsha:calls=2,');
});

it('sends a flood of new scopes to Redis a part at a time', async () => {
  const { ids } = await (await site({ generators, timeoutMs: 30_000 })).deploy();
  const before = ids.stats().storeCalls;
  const flood = Promise.all(times(6400, (scope) => ids.next('t', { scope })));
  await new Promise((resolve) => ids.observe(resolve));
  expect(ids.stats().storeCalls - before).toBeLessThan(6400 / 64 / 2);
  await flood;
});

it('drops a queued request that could not end in time, where the ledger alone serves', async () => {
  const ledger = testLedger();
  const { ids } = await boot({ ledger, generators, timeoutMs: 4000 });
  ledger.delayMs = 2400;
  const ends = await Promise.allSettled(times(2100, (scope) => ids.next('t', { scope })));
  ledger.delayMs = 0;
  expect(ends.at(-1)?.status).toBe('rejected');
  expect(await ids.next('t', { scope: 2099 })).toBe('1');
});
