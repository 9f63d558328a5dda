// A tag changes its ledger, or two ledgers meet in one Redis.
import { AsyncLocalStorage } from 'node:async_hooks';
import { memoryStore } from '../../lib/memory/index.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { atEnd, redisServer, refusal } from '../redis/server.js';
import { sleep, until } from '../support/wait.js';
import { ANOTHER_LEDGER, logged, rowOf, site, testLedger } from './support.js';

const counter = { strategy: 'counter' };
const generators = { t: counter };
const gapless = { generators: { t: { ...counter, gapless: true } } };
const transaction = {};
const ENDLESS = String(10n ** 19n);

describe("from ledger: 'redis' to a real one", () => {
  it.each([
    ['counter', { generators }],
    ['undeclared counter', { default: counter }],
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

  it.each([{ generators }, gapless])(
    'leaves no gap, and closes each counter to the old apps, also one that they never used (%#)',
    async (options) => {
      const { deploy } = await site({ generators });
      const old = await deploy({ ledger: 'redis' });
      await old.ids.nextMany('t', 5);
      const { ids } = await deploy(options);
      expect([await old.ids.next('t'), await ids.next('t', { transaction })]).toEqual(['6', '7']);
      expect(await ids.next('t', { scope: 'new', transaction })).toBe('1');
      await expect(old.ids.next('t')).rejects.toEqual(ANOTHER_LEDGER);
      await expect(old.ids.next('t', { scope: 'new' })).rejects.toEqual(ANOTHER_LEDGER);
    },
  );

  it('asks again when the reply with the old numbers is lost', async () => {
    const { deploy, redis } = await site({ generators: { t: { strategy: 'segment' } } });
    await (await deploy({ ledger: 'redis' })).ids.next('t');
    await redis.admin.hdel('idgen:clock', 'pin:counted:t', 'pin:born');
    const proxy = await TcpProxy.start(redis.port);
    atEnd(() => proxy.stop());
    let losses = 0;
    proxy.losesReply = (reply) => reply.includes('\r\n10000\r\n') && losses++ < 2;
    expect(await (await deploy({ redis: proxy.route(redis.url) })).ids.next('t')).toBe('10001');
    expect(losses).toBeGreaterThan(2);
  });

  it('skips ahead where Redis may have lost the last of the old numbers', async () => {
    const { deploy, redis } = await site({ generators });
    const old = await deploy({ ledger: 'redis' });
    await old.ids.next('t');
    await redis.admin.save();
    await old.ids.nextMany('t', 20);
    await old.close();
    await redis.restart();
    expect(await (await deploy()).ids.next('t')).toBe('10002');
  });

  it.each([{ generators, fallback: 'ledger' }, gapless])(
    'refuses a counter that it has not taken over while Redis is down, and serves the others (%#)',
    async (options) => {
      const { deploy, redis } = await site({ generators, timeoutMs: 600 });
      const old = await deploy({ ledger: 'redis' });
      for (const scope of 'ab') await old.ids.next('t', { scope });
      await (await deploy(options)).ids.next('t', { scope: 'a', transaction });
      const { ids } = await deploy({ ...options, timeoutMs: 1500 });
      await redis.kill();
      expect(await ids.next('t', { scope: 'a', transaction })).toBe('3');
      await expect(ids.next('t', { scope: 'b', transaction })).rejects.toEqual(refusal('STORE_UNAVAILABLE'));
    },
  );

  describe('with a scope that has been idle since an earlier release, which left no sign for its tag', () => {
    async function idleScope() {
      const place = await site({ generators });
      await (await place.deploy({ ledger: undefined, generators: {} })).close();
      const replid = /master_replid:(\w+)/.exec(await place.redis.admin.info())![1];
      await place.redis.admin.hdel('idgen:clock', 'pin:born');
      const state = { format: 1, replid, period: '', last: 41, limit: ENDLESS, rule: '1+1' };
      await place.redis.admin.hset('idgen:counter:["t","idle",""]', state);
      return place;
    }

    it.each([{}, gapless])('goes on above it (%#)', async (options) => {
      const { deploy } = await idleScope();
      expect(await (await deploy(options)).ids.next('t', { scope: 'idle', transaction })).toBe('42');
    });

    it('also after Redis has lost its clock key alone', async () => {
      const { deploy, redis } = await idleScope();
      await (await deploy()).close();
      await redis.admin.del('idgen:clock');
      expect(await (await deploy()).ids.next('t', { scope: 'idle' })).toBe('42');
    });

    it('also when Redis is away at its first call', async () => {
      const { deploy, redis } = await idleScope();
      const { ids } = await deploy({ timeoutMs: 3000 });
      redis.pause();
      setTimeout(() => redis.resume(), 1500);
      expect(await ids.next('t', { scope: 'idle' })).toBe('42');
    });
  });
});

it.each([{ generators }, { default: counter }])(
  "refuses ledger: 'redis' beside an app with a ledger (%j)",
  async (options) => {
    const { deploy } = await site(options);
    const { ids } = await deploy();
    expect(await ids.next('t')).toBe('1');
    await expect(deploy({ ledger: 'redis' }).then(({ ids }) => ids.next('t'))).rejects.toEqual(
      ANOTHER_LEDGER,
    );
    expect(await ids.next('t')).toBe('2');
  },
);

it("refuses ledger: 'redis' even the unused tags of a default that counts in a ledger, also after a flush", async () => {
  const { deploy, flush, redis } = await site({ default: counter });
  const early = await deploy({ ledger: 'redis' });
  const { ids } = await deploy();
  await expect(early.ids.next('new')).rejects.toEqual(ANOTHER_LEDGER);
  await early.close();
  await expect(deploy({ ledger: 'redis' })).rejects.toEqual(ANOTHER_LEDGER);
  await flush();
  await until('the app has put it back', () =>
    ids.health().then(() => redis.admin.hexists('idgen:clock', 'pin:ledger')),
  );
  await expect(deploy({ ledger: 'redis' })).rejects.toEqual(ANOTHER_LEDGER);
});

it('does not ask a silent Redis about the new scope of a gapless tag that has always had its ledger', async () => {
  const { deploy, redis } = await site({ timeoutMs: 3_600_000 });
  // The app had no counter at first.
  await (await deploy()).close();
  const { ids } = await deploy(gapless);
  redis.pause();
  atEnd(() => redis.resume());
  expect(await ids.next('t', { scope: 'new', transaction })).toBe('1');
});

describe('two services with a ledger each', () => {
  it.each(['counter', 'segment'])(
    'cannot share a %s, unless one ledger is a copy of the other',
    async (strategy) => {
      const { deploy, ledger } = await site({ generators: { t: { strategy } } });
      const copy = testLedger();
      const { ids } = await deploy();
      for (const [name, high] of ledger.rows) copy.rows.set(name, high);
      const first = await ids.nextNumber('t');
      await expect(deploy({ ledger: testLedger() })).rejects.toEqual(ANOTHER_LEDGER);
      expect(await (await deploy({ ledger: copy })).ids.nextNumber('t')).toBeGreaterThan(first);
    },
  );

  it.each(['counter', 'segment'])('keep working with different tags of a default %s', async (strategy) => {
    const { deploy } = await site({ default: { strategy } });
    const [a, b] = [await deploy(), await deploy({ ledger: testLedger() })];
    expect([await a.ids.next('a'), await b.ids.next('b')]).toEqual(['1', '1']);
    await expect(b.ids.next('a')).rejects.toEqual(ANOTHER_LEDGER);
  });

  it.each(['counter', 'segment'])('cannot both call a default %s with no tag', async (strategy) => {
    const { deploy } = await site({ default: { strategy } });
    const [a, b] = [await deploy(), await deploy({ ledger: testLedger() })];
    expect(await a.ids.next()).toBe('1');
    await expect(b.ids.next()).rejects.toEqual(ANOTHER_LEDGER);
    if (strategy === 'segment') expect(() => b.ids.nextSync()).toThrow(/counts in another ledger/);
    expect((await b.ids.health()).ledger!.up).toBe(true);
  });

  it('do not both go on after a flush that let the second boot, and health says so', async () => {
    const { deploy, flush } = await site({ generators });
    const first = await deploy();
    await flush();
    const second = await deploy({ ledger: testLedger() });
    await until('the first app has noticed', async () => !(await first.ids.health()).ledger!.up);
    await expect(first.ids.next('t')).rejects.toEqual(ANOTHER_LEDGER);
    expect(await second.ids.next('t')).toBe('1');
  });

  it.each([
    ['segment', { default: { strategy: 'segment' } }],
    ['counter with the fallback', { default: counter, fallback: 'ledger' }],
    ['gapless counter', { default: { ...counter, gapless: true } }],
  ])('stay refused while Redis is away: a %s', async (_, options) => {
    const { deploy, redis } = await site({ ...options, timeoutMs: 900 });
    const a = await deploy({ fallback: undefined });
    const b = await deploy({ ledger: testLedger() });
    expect(await a.ids.next('t', { transaction })).toBe('1');
    await expect(b.ids.next('t', { transaction })).rejects.toEqual(ANOTHER_LEDGER);
    await redis.stop();
    await expect(b.ids.next('t', { transaction })).rejects.toEqual(ANOTHER_LEDGER);
  });

  it('are told to take a keyPrefix each, and that works', async () => {
    const { deploy, redis } = await site({ generators });
    const worker = (keyPrefix?: string) =>
      deploy({ ledger: testLedger(), redis: { host: redis.host, port: redis.port, keyPrefix } });
    await worker();
    const { message } = await worker().catch((error) => error);
    expect([/keyPrefix/.test(message), /namespace|new tag/.test(message)]).toEqual([true, false]);
    for (const keyPrefix of ['a:', 'b:']) expect(await (await worker(keyPrefix)).ids.next('t')).toBe('1');
  });
});

it('logs a namespace that is new to a ledger in use, and only that', async () => {
  const { deploy } = await site({ generators });
  const counts = [];
  for (const namespace of ['shop', 'shop', 'shpo', 'shpo']) {
    counts.push(logged((await deploy({ namespace })).logs, 'is new to a ledger that "shop" uses'));
  }
  expect(counts).toEqual([0, 0, 1, 0]);
});

it("goes on above a block of an earlier release, and leaves it to that release's apps", async () => {
  const { deploy, redis } = await site({ generators });
  await (await deploy({ ledger: undefined, generators: {} })).close();
  await redis.admin.hdel('idgen:clock', 'pin:born');
  const key = 'idgen:counter:["t","",""]';
  const block = { format: '1', replid: 'a', period: '', last: '41', limit: '900', rule: '1+1', token: 'a' };
  await redis.admin.hset(key, block);
  const { ids } = await deploy();
  expect([await ids.next('t'), await redis.admin.hgetall(key)]).toEqual(['901', block]);
});

it('reserves exactly what the calls that wait ask for, in one step', async () => {
  const { deploy, ledger } = await site({ generators });
  const { ids } = await deploy();
  await ids.next('t');
  const sizes: bigint[] = [];
  ledger.before = (_, { size }) => sizes.push(size);
  await Promise.all([ids.next('t'), ids.nextMany('t', 7), ids.next('t')]);
  await sleep(50);
  expect([sizes, ledger.rows.get(rowOf('t'))]).toEqual([[9n], 10n]);
});

it('refuses the answer of a ledger that ignores the floor', async () => {
  const { deploy, ledger } = await site({ generators });
  const reserve = (name: string, { floor, size }: any) =>
    ledger.reserve(name, { floor: name === rowOf('t') ? 0n : floor, size });
  const { ids } = await deploy({ ledger: { ...ledger, reserve } });
  await expect(ids.next('t', { atLeast: 50 })).rejects.toEqual(
    refusal('STATE_MISMATCH', /max\(high, floor\)/),
  );
});

it('ends a counter whose next step would pass 2^63 - 1', async () => {
  const { ids } = await (await site({ generators: { t: { ...counter, step: 10 } } })).deploy();
  await ids.raise('t', 2n ** 63n - 3n);
  for (const call of [() => ids.peek('t'), () => ids.next('t')])
    await expect(call()).rejects.toEqual(refusal('COUNTER_EXHAUSTED'));
});

it('needs a ledger that can list its rows', async () => {
  const { deploy } = await site({ generators });
  await expect(deploy({ ledger: { reserve: memoryStore().ledger.reserve } })).rejects.toEqual(
    refusal('INVALID_OPTIONS', /no method list/),
  );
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

describe("ledger: 'redis'", () => {
  it.each(['flush', 'old snapshot'])('skips a gap above what the caller knows, after a %s', async (fault) => {
    const { deploy, redis, flush } = await site({
      generators: { t: { ...counter, step: 2 } },
      ledger: 'redis',
    });
    const [first, second] = [await deploy(), await deploy()];
    await first.ids.next('t');
    await redis.admin.save();
    expect(await second.ids.nextMany('t', 2)).toEqual(['3', '5']);
    await (fault === 'flush' ? flush() : redis.restart());
    expect(await first.ids.next('t')).toBe('20003');
  });

  it('skips a gap above what the caller knows, after an old copy of its key is put back in place', async () => {
    const { deploy, redis } = await site({ generators, ledger: 'redis' });
    const [first, second, key] = [await deploy(), await deploy(), 'idgen:counter:["t","",""]'];
    await first.ids.next('t');
    await redis.admin.copy(key, 'backup');
    expect([await first.ids.next('t'), await second.ids.next('t')]).toEqual(['2', '3']);
    await redis.admin.rename('backup', key);
    expect(await first.ids.next('t')).toBe('10003');
  });

  it('goes on above a block that an earlier release reserved in a database', async () => {
    const { deploy, redis } = await site({ generators, ledger: 'redis' });
    const block = { format: 1, replid: 'a', period: '', last: 41, limit: 90_000, rule: '1+1' };
    await redis.admin.hset('idgen:counter:["t","",""]', block);
    expect(await (await deploy()).ids.next('t')).toBe('100001');
  });

  it('lives on the first host alone', async () => {
    const [{ deploy, redis }, second] = [await site({ generators, ledger: 'redis' }), await redisServer()];
    const { ids } = await deploy({ redis: [redis.url, second.url], timeoutMs: 1500 });
    await ids.next('t');
    await redis.kill();
    await expect(ids.next('t')).rejects.toEqual(refusal('STORE_UNAVAILABLE'));
  });
});
