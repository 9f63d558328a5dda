// Redis and the ledger disagree.
import { AsyncLocalStorage } from 'node:async_hooks';
import { times } from '../contract/stores.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { atEnd, refusal } from '../redis/server.js';
import { until } from '../support/wait.js';
import { logged, rowOf, site, testLedger } from './support.js';

const counter = { strategy: 'counter' };
const generators = { t: counter };
const ANOTHER_LEDGER = refusal('STATE_MISMATCH', /another ledger/);

describe("from ledger: 'redis' to a real one", () => {
  it.each([
    ['counter', { generators }],
    ['segment', { generators: { t: { strategy: 'segment' } } }],
    ['undeclared segment', { default: { strategy: 'segment' } }],
    ['serial', { generators: { t: { strategy: 'serial', pattern: '{yyyy}{seq:9}', timeZone: 'UTC' } } }],
  ])('a %s goes on above the old numbers, also after a flush', async (_, options) => {
    const { deploy, flush } = await site(options);
    const all = [];
    for (const [ledger, count] of [
      [{ ledger: 'redis' }, 5],
      [{}, 50],
      [{}, 1],
    ] as const) {
      if (count === 1) await flush();
      const app = await deploy(ledger);
      all.push(...(await app.ids.nextMany('t', count)).map(BigInt));
      await app.close();
    }
    expect(all.filter((id, at) => at > 0 && id <= all[at - 1])).toEqual([]);
  });

  it('leaves no gap, and lets the old apps use up what the ledger backs', async () => {
    const { deploy } = await site({ generators });
    const old = await deploy({ ledger: 'redis' });
    await old.ids.nextMany('t', 5);
    const { ids } = await deploy();
    expect([await ids.next('t'), await old.ids.next('t')]).toEqual(['6', '7']);
    await expect(old.ids.nextMany('t', 500)).rejects.toEqual(ANOTHER_LEDGER);
    await expect(old.ids.next('t', { scope: 'new' })).rejects.toEqual(ANOTHER_LEDGER);
  });

  it('asks again when the reply with the old numbers is lost', async () => {
    const { deploy, redis } = await site({ generators: { t: { strategy: 'segment' } } });
    const old = await (await deploy({ ledger: 'redis' })).ids.nextNumber('t');
    const proxy = await TcpProxy.start(redis.port);
    atEnd(() => proxy.stop());
    let losses = 0;
    proxy.losesReply = (reply) => reply.includes('empty') && losses++ < 2;
    expect(await (await deploy({ redis: proxy.route(redis.url) })).ids.nextNumber('t')).toBeGreaterThan(old);
  });

  it('skips ahead where Redis may have lost the last of the old numbers', async () => {
    const { deploy, redis } = await site({ generators });
    const old = await deploy({ ledger: 'redis' });
    await old.ids.next('t');
    await redis.admin.save();
    await old.ids.nextMany('t', 20);
    await old.close();
    await redis.restart();
    expect(await (await deploy()).ids.nextNumber('t')).toBeGreaterThan(21);
  });
});

it.each([{ generators }, { default: counter }])(
  "refuses ledger: 'redis' beside an app with a ledger (%j)",
  async (options) => {
    const { deploy } = await site(options);
    const { ids } = await deploy();
    await expect(deploy({ ledger: 'redis' })).rejects.toEqual(ANOTHER_LEDGER);
    expect(await ids.next('t')).toBe('1');
  },
);

describe('two services with a ledger each', () => {
  it.each(['counter', 'segment'])(
    'cannot share a %s, unless one ledger is a copy of the other',
    async (strategy) => {
      const { deploy, ledger } = await site({ generators: { t: { strategy } } });
      const first = await (await deploy()).ids.nextNumber('t');
      await expect(deploy({ ledger: testLedger() })).rejects.toEqual(ANOTHER_LEDGER);
      const copy = await deploy({ ledger: testLedger(new Map(ledger.rows)) });
      expect(await copy.ids.nextNumber('t')).toBeGreaterThan(first);
    },
  );

  it.each(['counter', 'segment'])('keep working with different tags of a default %s', async (strategy) => {
    const { deploy } = await site({ default: { strategy } });
    const [a, b] = [await deploy(), await deploy({ ledger: testLedger() })];
    expect([await a.ids.next('a'), await b.ids.next('b')]).toEqual(['1', '1']);
    await expect(b.ids.next('a')).rejects.toEqual(ANOTHER_LEDGER);
  });

  it("never draw from each other's block, even when Redis has lost the binding", async () => {
    const { deploy, redis } = await site({ generators });
    await (await deploy()).ids.next('t');
    await redis.admin.hdel('idgen:clock', 'pin:ledger:t');
    await expect((await deploy({ ledger: testLedger() })).ids.next('t')).rejects.toEqual(ANOTHER_LEDGER);
  });

  it('become one when the row that the refusal names is added', async () => {
    const { deploy } = await site({ generators });
    await (await deploy()).ids.nextMany('t', 7);
    const ledger = testLedger();
    const { message } = await deploy({ ledger }).catch((error) => error);
    ledger.rows.set(/add the row (\S+) with high 1/.exec(message)![1], 1n);
    const app = await deploy({ ledger });
    expect(await app.ids.next('t')).toBe('8');
    await app.close();
    expect(ledger.rows.get(rowOf('t'))).toBe(100n);
  });
});

it('takes apps that name a new ledger at the same time for one', async () => {
  const { deploy, ledger } = await site({ generators });
  ledger.delayMs = 20;
  const apps = await Promise.all(times(5, () => deploy()));
  expect([...ledger.rows.keys()].filter((name) => name.includes('"name",')).length).toBeGreaterThan(1);
  const all = await Promise.all(apps.flatMap(({ ids }) => [ids.next('t'), ids.next('t')]));
  expect(all.map(Number).sort((a, b) => a - b)).toEqual(times(10, (at) => at + 1));
});

describe('a ledger that is restored from a backup', () => {
  async function restored(strategy = 'counter') {
    const place = await site({ generators: { t: { strategy } } });
    const app = await place.deploy();
    const restore = place.ledger.backUp();
    await app.ids.nextMany('t', strategy === 'counter' ? 100 : 20_000);
    const last = Number((await app.ids.nextMany('t', 10))[9]);
    restore();
    place.ledger.rows.set(rowOf('t'), BigInt(last + 1));
    return { ...place, app, last };
  }

  it.each(['counter', 'segment'])('is raised while a %s is in use, with one log line', async (strategy) => {
    const { app, ledger, last } = await restored(strategy);
    await until(
      'the row is raised',
      async () => (await app.ids.next('t')) && ledger.rows.get(rowOf('t'))! > last + 200,
      4000,
    );
    expect(logged(app.logs, 'The ledger was behind')).toBe(1);
  });

  it('is raised at shutdown', async () => {
    const { app, deploy, flush, last } = await restored();
    await app.ids.nextMany('t', 20);
    await flush();
    await app.close();
    expect(await (await deploy()).ids.nextNumber('t')).toBeGreaterThan(last + 20);
  });

  it('is raised by a new app, which knows only what Redis holds', async () => {
    const { app, deploy, ledger } = await restored();
    await app.close();
    const high = ledger.rows.get(rowOf('t'));
    ledger.rows.set(rowOf('t'), 111n);
    const { ids, logs } = await deploy();
    expect(await ids.next('t')).toBe('111');
    await until('the row is raised', () => ledger.rows.get(rowOf('t')) === high, 4000);
    expect(logged(logs, 'The ledger was behind')).toBe(1);
  });

  it("is raised above a segment's ranges, although no app ran during the restore", async () => {
    const { deploy, ledger } = await site({ generators: { t: { strategy: 'segment' } } });
    await (await deploy()).close();
    const restore = ledger.backUp();
    const app = await deploy();
    const last = await app.ids.nextNumber('t');
    await app.close();
    restore();
    const { ids, logs } = await deploy();
    expect(await ids.nextNumber('t')).toBeGreaterThan(last);
    expect(logged(logs, 'The ledger was behind')).toBe(1);
  });

  it("is raised before Redis's next block, when both have lost their state", async () => {
    const { app, deploy, ledger, flush } = await restored();
    const others = await (await deploy()).ids.nextMany('t', 50, { as: 'number' });
    await flush();
    ledger.rows.set(rowOf('t'), 1n);
    expect(await app.ids.nextNumber('t')).toBeGreaterThan(others[49]);
  });

  it('gets its name and its settings back, when it has lost everything', async () => {
    const { deploy, ledger, flush } = await site({ generators: { t: { ...counter, prefix: 'A1' } } });
    const app = await deploy();
    await app.ids.next('t');
    ledger.rows.clear();
    await app.close();
    expect(await (await deploy()).ids.next('t')).toBe('A12');
    await flush();
    await expect(deploy({ generators: { t: { ...counter, prefix: 'A' } } })).rejects.toEqual(
      refusal('STATE_MISMATCH'),
    );
  });
});

it('checks a block that no ledger has vouched for before it draws from it', async () => {
  const { deploy, ledger, redis } = await site({ generators });
  const replid = /master_replid:(\w+)/.exec(await redis.admin.info())![1];
  const block = { format: 1, replid, period: '', last: 41, limit: 900, rule: '1+1', token: 'a', fetcher: '' };
  await redis.admin.hset('idgen:counter:["t","",""]', block);
  const { ids } = await deploy();
  expect([await ids.next('t'), ledger.rows.get(rowOf('t'))]).toEqual(['42', 900n]);
});

it('asks the ledger once for each block, and not for each call', async () => {
  const { deploy, ledger } = await site({ generators });
  const { ids } = await deploy();
  let calls = 0;
  ledger.before = () => calls++;
  for (let call = 0; call < 800; call++) await ids.next('t');
  expect(calls).toBeLessThan(20);
});

it('fetches the next block of a busy counter in advance, and leaves no gap if the app then closes', async () => {
  const { deploy, ledger, redis } = await site({ generators });
  const { ids, close } = await deploy();
  await ids.next('t');
  ledger.delayMs = 200;
  for (let call = 1; call < 90; call++) await ids.next('t');
  // The audit at shutdown ends at once, so that nothing but the block keeps the app open.
  ledger.delayMs = 0;
  await close();
  const { last, limit } = await redis.admin.hgetall('idgen:counter:["t","",""]');
  expect([last, BigInt(limit) > 100n, BigInt(limit)]).toEqual(['90', true, ledger.rows.get(rowOf('t'))]);
});

it("calls a ledger in no caller's context", async () => {
  const { deploy, ledger } = await site({ generators: { t: counter, s: { strategy: 'segment' } } });
  const [transaction, seen] = [new AsyncLocalStorage(), new Set()];
  ledger.before = () => seen.add(transaction.getStore());
  await transaction.run('of the boot', async () => {
    const { ids } = await deploy();
    await transaction.run('of a caller', () =>
      Promise.all([ids.next('t'), ids.nextMany('s', 30_000), ids.health()]),
    );
  });
  expect([...seen]).toEqual([undefined]);
});
