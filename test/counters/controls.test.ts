// peek, raise, counters, and the dates of a call.
import { together } from '../../lib/batching/together.js';
import { memoryStore } from '../../lib/memory/index.js';
import { code, onEachStore, times } from '../contract/stores.js';
import { boot, flakyLedger, redisServer, refusal } from '../redis/server.js';
import { site } from './support.js';

const YEAR = new Date().getUTCFullYear();
const generators = {
  n: { strategy: 'counter', prefix: 'n', start: 10, step: 5 },
  s: { strategy: 'segment' },
  i: { strategy: 'serial', pattern: '{yyyy-MM}/{seq}', reset: 'year', timeZone: 'UTC' },
  d: { strategy: 'serial', pattern: 'D{yyyyMMdd}/{seq}', timeZone: 'UTC' },
  g: { strategy: 'serial', pattern: 'G{yyyy}/{seq}', timeZone: 'UTC', gapless: true },
};
const transaction = {};

onEachStore((boot) => {
  it.each(Object.keys(generators))('peek shows the next ID of %s, and takes nothing', async (tag) => {
    const { ids } = await boot({ generators });
    for (const count of [1, 99, 1]) {
      const [shown, again] = [await ids.peek(tag), await ids.peek(tag)];
      expect([again, (await ids.nextMany(tag, count, { transaction }))[0]]).toEqual([shown, shown]);
    }
  });

  it.each([
    ['n', ['n55', 'n60', 'n5005']],
    ['g', [51, 52, 5001].map((number) => `G${YEAR}/${number}`)],
  ])('raise takes effect on %s in every process, and never lowers', async (tag, expected) => {
    const [a, b] = [await boot({ generators }), await boot({ generators })];
    const [scope, all] = ['x', []];
    await b.ids.next(tag, { scope, transaction });
    for (const used of [50, '50', 5000n]) {
      expect(await a.ids.raise(tag, used, { scope })).toEqual({ everywhere: true });
      all.push(await b.ids.next(tag, { scope, transaction }));
    }
    expect(all).toEqual(expected);
  });

  it("raise goes on from an old system's number, under ledger: 'redis' too", async () => {
    const { ids } = await boot({ generators: { d: generators.d }, ledger: 'redis' });
    await ids.raise('d', 123);
    expect([await ids.peek('d'), await ids.next('d')]).toEqual(
      times(2, () => expect.stringMatching(/\/124$/)),
    );
    await expect(ids.next('d', { date: '2020-01-01' })).rejects.toEqual(code('INVALID_ARGUMENT'));
    await expect(ids.counters('d')).rejects.toEqual(code('INVALID_OPTIONS'));
  });

  it("raise says that it cannot reach other processes' ranges of a segment", async () => {
    const [a, b] = [await boot({ generators }), await boot({ generators })];
    expect(await a.ids.raise('s', 500)).toEqual({ everywhere: false });
    expect(a.ids.nextSync('s')).toBe('501');
    await a.ids.raise('s', 90_000);
    expect([await a.ids.next('s'), await b.ids.next('s')]).toEqual(['90001', '10001']);
  });

  it('counters lists the scopes and periods of one tag, in pages', async () => {
    const { ids } = await boot({ generators: { ...generators, ii: generators.n } });
    await ids.nextMany('i', 3, { scope: 'a' });
    await ids.next('i', { scope: 'a', date: '2020-05-05' });
    await Promise.all([ids.next('i'), ids.next('ii'), ids.peek('i', { scope: 'unused' })]);
    const first = await ids.counters('i', { limit: '2' });
    expect([first.counters, await ids.counters('i', { after: first.after, limit: 2 })]).toEqual([
      [
        { scope: '', period: `${YEAR}`, next: '2' },
        { scope: 'a', period: '2020', next: '2' },
      ],
      { counters: [{ scope: 'a', period: `${YEAR}`, next: '4' }] },
    ]);
  });

  it('numbers a dated call in its own period, in one series with the calls that give no date', async () => {
    const { ids } = await boot({ generators });
    await ids.raise('i', 7, { date: '2020-01-01' });
    const dates = [
      '2020-12-31',
      `${YEAR}-01-01`,
      undefined,
      new Date('2020-03-01T00:30:00+01:00'),
      `${YEAR}-02-01`,
    ];
    const all = [];
    for (const date of dates) all.push(await ids.next('i', { date }));
    const month = new Date().toISOString().slice(0, 7);
    expect(all).toEqual(['2020-12/8', `${YEAR}-01/1`, `${month}/2`, '2020-02/9', `${YEAR}-02/3`]);
    const atNewYear = { date: '2020-12-31T20:00:00Z', timeZone: 'Asia/Tokyo' };
    expect([await ids.peek('i', atNewYear), await ids.next('i', atNewYear)]).toEqual([
      '2021-01/1',
      '2021-01/1',
    ]);
  });
});

it.each([
  ['peek', ['order'], 'WRONG_STRATEGY'],
  ['peek', ['n', { atLeast: 5 }], 'INVALID_ARGUMENT'],
  ['peek', ['s', { scope: 'a' }], 'WRONG_STRATEGY'],
  ['raise', ['n', -1], 'INVALID_ARGUMENT'],
  ['raise', ['n', 2 ** 60], 'INVALID_ARGUMENT'],
  ['raise', ['n', 1, { date: '2020-01-01' }], 'WRONG_STRATEGY'],
  ['counters', ['n', { limit: 0 }], 'INVALID_ARGUMENT'],
  ['counters', ['n', { date: '2027-01-01' }], 'INVALID_ARGUMENT'],
  ['next', ['i', { date: '01/02/2020' }], 'INVALID_ARGUMENT'],
  ['next', ['i', { timeZone: 'Mars/Base' }], 'INVALID_ARGUMENT'],
  ['next', ['g'], 'INVALID_ARGUMENT'],
  ['next', ['g', { transaction, atLeast: 5 }], 'INVALID_ARGUMENT'],
  ['nextSync', ['g'], 'WRONG_STRATEGY'],
])('refuses %s(%j)', async (method, args, expected) => {
  const { ids } = await boot({ store: memoryStore(), generators });
  await expect(async () => (ids as any)[method](...args)).rejects.toEqual(code(expected));
});

it('raise takes effect in every process while Redis is down', async () => {
  const { deploy, redis } = await site({ generators: { n: generators.n } });
  const [a, b] = [await deploy(), await deploy({ fallback: 'ledger' })];
  await b.ids.next('n');
  await redis.kill();
  await a.ids.raise('n', 100);
  expect(await b.ids.next('n')).toBe('n105');
});

describe('gapless', () => {
  it('needs a ledger that can join a transaction', async () => {
    const { deploy } = await site({ generators });
    for (const options of [{ ledger: flakyLedger() }, { ledger: 'redis' }]) {
      await expect(deploy(options)).rejects.toEqual(refusal('INVALID_OPTIONS', /cannot join a transaction/));
    }
  });

  it('draws all that is asked for together in one step, in the order of the rows, without Redis', async () => {
    const [redis, { ledger }, steps] = [await redisServer(), memoryStore(), [] as string[][]];
    const reserveIn = (...args: [any, any, any]) => {
      steps.push(args[1].map(({ name, size }: any) => `${JSON.parse(name)[2]} ${size}`));
      return ledger.reserveIn!(...args);
    };
    const { ids } = await boot({ redis: redis.url, ledger: { ...ledger, reserveIn }, generators });
    await redis.kill();
    const all = await Promise.all(
      together(() => [...'baba'].map((scope) => ids.nextMany('g', 2, { scope, transaction }))),
    );
    expect(
      all
        .flat()
        .map((id) => id.slice(-1))
        .join(''),
    ).toBe('12123434');
    expect(steps).toEqual([['a 4', 'b 4']]);
  });

  it('draws what is asked for together in the transaction of each call', async () => {
    const [{ ledger }, steps] = [memoryStore(), [] as string[]];
    const reserveIn = (...args: [any, any, any]) => {
      steps.push(`${args[0].name} ${args[1].map(({ name }: any) => JSON.parse(name)[2])}`);
      return ledger.reserveIn!(...args);
    };
    const { ids } = await boot({ store: memoryStore(), ledger: { ...ledger, reserveIn }, generators });
    await Promise.all(
      together(() => [...'ab'].map((name) => ids.next('g', { scope: name, transaction: { name } }))),
    );
    expect(steps).toEqual(['a a', 'b b']);
  });

  it('keeps to a raise, and to a later day, that are asked for together with a call', async () => {
    const { ids } = await boot({
      store: memoryStore(),
      generators: { g: { ...generators.g, chronological: true } },
    });
    const on = (day: string) => ({ date: `2027-03-${day}`, transaction });
    const [, next] = await Promise.all(
      together(() => [ids.raise('g', 100, on('01')), ids.next('g', on('01'))]),
    );
    expect(next).toBe('G2027/101');
    await expect(
      Promise.all(together(() => ['09', '08'].map((day) => ids.next('g', on(day))))),
    ).rejects.toEqual(refusal('INVALID_ARGUMENT', /before 2027-03-09/));
  });

  it('gives no number past 2^63 - 1, and none from an answer below what was asked', async () => {
    const { ledger } = memoryStore();
    const open = async (own = {}) =>
      (await boot({ store: memoryStore(), ledger: { ...ledger, ...own }, generators })).ids;
    const ids = await open();
    await ids.raise('g', 2n ** 63n - 2n);
    await expect(ids.nextMany('g', 2, { transaction })).rejects.toEqual(refusal('COUNTER_EXHAUSTED'));
    const wrong = await open({ reserveIn: async () => [1n] });
    await expect(wrong.nextMany('g', 2, { scope: 'a', transaction })).rejects.toEqual(
      refusal('STATE_MISMATCH'),
    );
  });

  it("does not skip to a series' start from the numbers of ledger: 'redis'", async () => {
    const [{ url: redis }, t] = [await redisServer(), { strategy: 'serial', pattern: 'N{seq}' }];
    await (await boot({ redis, ledger: 'redis', generators: { t } })).ids.nextMany('t', 5);
    const { ids } = await boot({
      redis,
      ledger: memoryStore().ledger,
      generators: { t: { ...t, gapless: true } },
    });
    expect(await ids.next('t', { series: { start: 50 }, transaction })).toBe('N6');
  });

  it.each([{}, { ledger: 'redis' }])(
    'goes on above the numbers of the tag before it was gapless (%j)',
    async (options) => {
      const shared = { redis: (await redisServer()).url, ledger: memoryStore().ledger };
      const before = await boot({ ...shared, ...options, generators: { t: { strategy: 'counter' } } });
      await before.ids.nextMany('t', 5, { scope: 'a' });
      const { ids } = await boot({ ...shared, generators: { t: { strategy: 'counter', gapless: true } } });
      expect(await ids.next('t', { scope: 'a', transaction })).toBe('6');
    },
  );
});
