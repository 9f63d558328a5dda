// Redis fails, or the database loses commits, and the high-water mark carries a counter over it.
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { times } from '../contract/stores.js';
import { atEnd, boot, redisServer, refusal } from '../redis/server.js';
import { stopTime } from '../support/deadlines.js';
import { sleep, until } from '../support/wait.js';
import { hang, logged, rowOf, site, testLedger } from './support.js';

const counter = { strategy: 'counter' };
const daily = { strategy: 'serial', pattern: '{yyyyMMdd}-{seq}', timeZone: 'UTC' };
const generators = { t: counter, d: daily };
const MARKS = 'idgen:marks:["t",""]';
const upTo = (count: number) => times(count, (at) => String(at + 1));
const numberOf = (id: string) => id.split('-')[1];
const untilMarked = ({ admin }: any, scope: string, mark: string) =>
  until('the mark is there', async () => (await admin.hget(MARKS, `"${scope}"`)) === mark);

/** Makes a call, which then waits in the ledger until `end`. */
async function heldCall({ ids }: any, ledger: ReturnType<typeof testLedger>) {
  const { over, end } = hang();
  let isHeld = false;
  ledger.before = () => ((isHeld = true), over);
  const call = ids.next('t');
  await until('the call is held', () => isHeld);
  return { call, end };
}

describe('no gap', () => {
  it('through restarts and flushes of Redis', async () => {
    const { deploy, redis, flush } = await site({ generators });
    const [{ ids }, all] = [await deploy(), []];
    for (const fault of [redis.restart, flush, redis.restart, flush]) {
      for (let call = 0; call < 3; call++) all.push(await ids.next('t'));
      await fault();
    }
    expect(all).toEqual(upTo(12));
  });

  it('when Redis stalls for over a second, and another app then passes the call', async () => {
    const { deploy, ledger, redis } = await site({ generators, timeoutMs: 30_000 });
    const slowLedger = testLedger(ledger.rows);
    const [slow, other] = [await deploy({ ledger: slowLedger }), await deploy()];
    for (const { ids } of [slow, other]) await ids.next('t');
    redis.pause();
    slowLedger.delayMs = 200;
    const call = slow.ids.next('t');
    await sleep(1200).finally(redis.resume);
    await until('it has reserved', () => ledger.rows.get(rowOf('t')) === 3n);
    expect([await other.ids.next('t'), await call]).toEqual(['4', '3']);
  });

  it('when a mark comes too late for the ledger to answer before the deadline', async () => {
    const { deploy, ledger, redis } = await site({ generators, timeoutMs: 2500 });
    const proxy = await TcpProxy.start(redis.port);
    atEnd(() => proxy.stop());
    const { ids } = await deploy({ redis: proxy.route(redis.url) });
    await ids.next('t');
    const time = stopTime();
    const first = await heldCall({ ids }, ledger);
    const late = ids.next('t').catch(({ code }) => code);
    // The second call waits 2 s for the first, and then 0.3 s for its mark.
    time.pass(2000);
    proxy.onRequest = () => (time.pass(300), (proxy.onRequest = undefined));
    first.end();
    expect(await first.call).toBe('2');
    time.resume();
    expect(await late).toBe('TIMEOUT');
    expect(await ids.next('t')).toBe('3');
  });

  it('when a bulk call is too late to get all of its own', async () => {
    const { deploy, ledger } = await site({ generators, timeoutMs: 2500 });
    const { ids } = await deploy();
    await ids.next('t');
    const time = stopTime();
    const first = await heldCall({ ids }, ledger);
    const bulk = ids.nextMany('t', 30).catch(({ code }) => code);
    time.pass(1000);
    const single = ids.next('t');
    time.pass(1320);
    first.end();
    expect(await first.call).toBe('2');
    time.resume();
    expect([await bulk, await single]).toEqual([expect.any(String), '3']);
  });

  it('when a call has spent part of its time on pinning a series, and the rest on Redis', async () => {
    const { deploy, ledger, redis } = await site({ generators, timeoutMs: 2000 });
    const proxy = await TcpProxy.start(redis.port);
    atEnd(() => proxy.stop());
    const { ids } = await deploy({ redis: proxy.route(redis.url) });
    const call = (scope: string) => ids.next('d', { scope, series: { pattern: 'A-{seq}' } });
    await call('other');
    const pinning = hang();
    ledger.before = () => pinning.over;
    const letThrough = proxy.hold();
    const late = call('a').catch(({ code }) => code);
    await sleep(1500).then(pinning.end);
    await sleep(600).then(letThrough);
    expect(await late).toMatch(/UNAVAILABLE|TIMEOUT/);
    await until('Redis is back', async () => (await ids.health()).hosts[0].up);
    expect(await call('a')).toBe('A-1');
  });

  it("between calls that give today's date and calls that give none", async () => {
    const { ids } = await (await site({ generators })).deploy();
    const date = new Date();
    const calls = times(6, (at) => ids.next('d', { scope: 'a', ...(at % 2 && { date }) }));
    expect((await Promise.all(calls)).map(numberOf)).toEqual(upTo(6));
  });

  it('in a past period whose key has expired', async () => {
    const { deploy, redis } = await site({ generators });
    const date = '2020-02-02';
    const first = await deploy();
    await first.ids.nextMany('d', 3, { date });
    await first.close();
    const key = 'idgen:marks:["d","20200202"]';
    expect((await redis.admin.pttl(key)) / 86_400_000).toBeCloseTo(36);
    await redis.admin.del(key);
    expect(await (await deploy()).ids.next('d', { date })).toBe('20200202-4');
  });
});

describe('a ledger that loses commits', () => {
  it.each([
    ['t', {}],
    ['t', { scope: 'a' }],
    ['t', { scope: '\ud800 "\n' }],
    ['d', {}],
    ['d', { date: '2020-02-02' }],
  ])('repeats nothing of %s %j for a new app, and skips nothing', async (tag, call) => {
    const { deploy, ledger } = await site({ generators });
    const app = await deploy();
    await app.ids.next(tag, call);
    const restore = ledger.backUp();
    await app.ids.nextMany(tag, 9, call);
    await app.close();
    restore();
    const { ids, logs } = await deploy();
    expect([await ids.peek(tag, call), await ids.next(tag, call)].map((id) => id.slice(-2))).toEqual([
      '11',
      '11',
    ]);
    expect(logged(logs, 'The ledger was behind')).toBe(1);
  });

  it('keeps a raise', async () => {
    const { deploy, ledger } = await site({ generators });
    const [a, b] = [await deploy(), await deploy()];
    const restore = ledger.backUp();
    await a.ids.raise('t', 500);
    await a.close();
    restore();
    expect(await b.ids.next('t')).toBe('501');
  });

  it.each([true, false])('is raised by the app that knows, with no mark (Redis: %s)', async (hasRedis) => {
    const { deploy, ledger, redis, flush } = await site({ generators });
    const { ids } = await (hasRedis ? deploy() : boot({ ledger, generators }));
    const restore = ledger.backUp();
    await ids.nextMany('t', 5);
    if (hasRedis) await untilMarked(redis, '', '5');
    await flush();
    restore();
    expect(await ids.next('t')).toBe('6');
  });

  /** `slow` has read the mark when its statement is held. Meanwhile the other app issues, and the database fails over. */
  async function heldAcrossFailover(holdMs: number, outcome: () => unknown) {
    const { deploy, ledger } = await site({ generators });
    const slowLedger = testLedger(ledger.rows);
    const [slow, other, held] = [await deploy({ ledger: slowLedger }), await deploy(), hang()];
    await slow.ids.next('t');
    const restore = ledger.backUp();
    let isHeld = false;
    slowLedger.before = () => !isHeld && ((isHeld = true), held.over.then(outcome));
    const call = slow.ids.next('t');
    await until('the statement is held', () => isHeld);
    expect(await other.ids.nextMany('t', 3)).toEqual(['2', '3', '4']);
    await sleep(holdMs);
    restore();
    held.end();
    return call;
  }

  it('reads the mark again for a retry', async () => {
    expect(await heldAcrossFailover(30, () => Promise.reject(new Error('connection lost')))).toBe('5');
  });

  it('counts a try as lost that a proxy has held for over a second, while the mark reached its numbers', async () => {
    expect(await heldAcrossFailover(1100, () => undefined)).toBe('5');
  });

  it('keeps the numbers of a slow try that nobody has passed', async () => {
    const { deploy, ledger } = await site({ generators });
    const { ids } = await deploy();
    await ids.next('t');
    ledger.delayMs = 1100;
    expect(await ids.next('t')).toBe('2');
  });

  it('finds the mark on any host', async () => {
    const [{ deploy, ledger, redis, flush }, second] = [await site({ generators }), await redisServer()];
    const hosts = { redis: [redis.url, second.url] };
    const app = await deploy(hosts);
    const restore = ledger.backUp();
    await app.ids.nextMany('t', 5);
    await app.close();
    await flush();
    restore();
    expect(await (await deploy(hosts)).ids.next('t')).toBe('6');
  });

  it.each(['+info', '-info'])('works under the documented ACL, with %s', async (rule) => {
    const { deploy, ledger, redis } = await site({ generators });
    const least = '~idgen:* +evalsha +eval +time +hmget +hget +hset +pexpire'.split(' ');
    await redis.admin.acl('SETUSER', 'ids', 'on', '>secret', ...least, rule);
    const asUser = { redis: redis.url.replace('//', '//ids:secret@') };
    const app = await deploy(asUser);
    const restore = ledger.backUp();
    await app.ids.nextMany('d', 5);
    await app.close();
    restore();
    expect(numberOf(await (await deploy(asUser)).ids.next('d'))).toBe('6');
  });

  it('has its pattern bound again', async () => {
    const { deploy, ledger } = await site({ generators: { t: { ...counter, prefix: 'A1' } } });
    const { ids } = await deploy();
    const restore = ledger.backUp();
    await ids.next('t');
    restore();
    await until('it is bound', () =>
      ids.next('t').then(() => [...ledger.rows.keys()].join().includes('"pin"')),
    );
    await expect(deploy({ generators: { t: { ...counter, prefix: 'A' } } })).rejects.toThrow(/could repeat/);
  });
});

describe('a segment whose range the ledger has lost', () => {
  const segment = { generators: { t: { strategy: 'segment' } } };

  it('tells the ledger again while it is in use, with no Redis', async () => {
    const ledger = testLedger();
    const { ids, logs } = await boot({ ledger, ...segment });
    ledger.rows.delete(rowOf('t'));
    await until('the row is raised', () => ids.nextSync('t') && ledger.rows.get(rowOf('t')) === 10_000n);
    expect(logged(logs, 'The ledger was behind')).toBe(1);
  });

  it('tells it at shutdown', async () => {
    const ledger = testLedger();
    const app = await boot({ ledger, ...segment });
    ledger.rows.delete(rowOf('t'));
    await app.close();
    expect(ledger.rows.get(rowOf('t'))).toBe(10_000n);
  });

  it('is known to Redis, although no app ran during the restore', async () => {
    const { deploy, ledger } = await site(segment);
    await (await deploy()).close();
    ledger.rows.delete(rowOf('t'));
    expect(await (await deploy()).ids.next('t')).toBe('10001');
  });
});

describe('while Redis is down', () => {
  it('a counter fails, blames Redis, and takes no number', async () => {
    const { deploy, redis } = await site({ generators, timeoutMs: 1500 });
    const { ids } = await deploy();
    await ids.next('t');
    await redis.kill();
    await expect(ids.next('t')).rejects.toEqual(refusal('STORE_UNAVAILABLE'));
    expect((await ids.health()).ledger).toMatchObject({ up: true });
    await redis.restart();
    expect(await ids.next('t')).toBe('2');
  });

  it.each([
    { fallback: 'ledger' },
    { allowRepeatsAfterFailover: true },
    { generators: { t: { strategy: 'segment' } } },
  ])('it goes on with %j, says so once, and sends its mark when Redis is back', async (options) => {
    const { deploy, redis, ledger } = await site({ generators, ...options });
    const { ids, logs } = await deploy();
    await redis.kill();
    expect([...(await ids.nextMany('t', 20_000)), await ids.next('t')]).toEqual(upTo(20_001));
    expect(logged(logs, 'without their high-water marks')).toBe(1);
    await redis.restart();
    const high = () => String(ledger.rows.get(rowOf('t')));
    await until('the mark is there', async () => (await redis.admin.hget(MARKS, '""')) === high());
  });
});

it('waits at shutdown for a mark on its way', async () => {
  const { deploy, redis } = await site({ generators });
  const proxy = await TcpProxy.start(redis.port);
  atEnd(() => proxy.stop());
  const app = await deploy({ redis: proxy.route(redis.url) });
  proxy.latencyMs = 100;
  await app.ids.nextMany('t', 5);
  await app.close();
  expect(await redis.admin.hget(MARKS, '""')).toBe('5');
});

it('refuses a counter whose mark is damaged, and no other that shares its script call', async () => {
  const { deploy, redis } = await site({ generators });
  const { ids } = await deploy();
  const round = () =>
    Promise.all([...'abc'].map((scope) => ids.next('t', { scope }).catch((error) => error)));
  await round();
  await untilMarked(redis, 'b', '1');
  await redis.admin.hset(MARKS, '"b"', '12x');
  expect(await round()).toEqual(['2', refusal('STATE_MISMATCH', /Delete that key/), '2']);
  await redis.admin.del(MARKS);
  expect(await round()).toEqual(['3', '2', '3']);
});

it('keeps its marks in format 3, and leaves a later format alone', async () => {
  const { deploy, redis } = await site({ generators });
  await redis.admin.hset(MARKS, { format: 3, '"a"': '9007199254740993' });
  const { ids } = await deploy();
  expect(await ids.next('t', { scope: 'a' })).toBe('9007199254740994');
  await untilMarked(redis, 'a', '9007199254740994');
  await redis.admin.hset(MARKS, { format: 4 });
  await expect(ids.next('t')).rejects.toEqual(refusal('STATE_MISMATCH', /later release/));
  expect(await redis.admin.hgetall(MARKS)).toEqual({ format: '4', '"a"': '9007199254740994' });
});

it('sends its last mark again at shutdown, if a silent connection has swallowed it', async () => {
  const { deploy, ledger, redis } = await site({ generators, timeoutMs: 1500 });
  const proxy = await TcpProxy.start(redis.port);
  atEnd(() => proxy.stop());
  const app = await deploy({ redis: proxy.route(redis.url) });
  await app.ids.next('t');
  ledger.before = (name) => name === rowOf('t') && proxy.silence();
  expect(await app.ids.next('t')).toBe('2');
  await app.close();
  expect(await redis.admin.hget(MARKS, '""')).toBe('2');
});
