import { jest } from '@jest/globals';
import { memoryStore } from '../../lib/store/memory/index.js';
import { boot, refusal } from '../redis/server.js';

const generators = {
  event: { strategy: 'snowflake' },
  stamp: { strategy: 'timestamp', digits: 17 },
  ticket: { strategy: 'counter' },
  row: { strategy: 'segment' },
  invoice: { strategy: 'serial', pattern: 'INV-{yyyyMMdd}-{seq:6}', timeZone: 'UTC' },
  key: { strategy: 'uuid' },
  secret: { strategy: 'uuid', version: 4 },
};
const service = async (options = {}) =>
  (await boot({ store: memoryStore(), generators, ...options })).ids as any;

it.each([
  ['next', [''], 'INVALID_ARGUMENT', /tag must be/],
  ['next', ['x'.repeat(129)], 'INVALID_ARGUMENT', /1 to 128/],
  ['next', [5], 'INVALID_ARGUMENT', /tag must be/],
  ['next', ['ticket', 5], 'INVALID_ARGUMENT', /options must be/],
  ['next', ['ticket', { tenant: 'a' }], 'INVALID_ARGUMENT', /"tenant"/],
  ['next', ['ticket', { scope: '' }], 'INVALID_ARGUMENT', /scope must be/],
  ['next', ['ticket', { scope: null }], 'INVALID_ARGUMENT', /scope must be/],
  ['next', ['ticket', { atLeast: 2 ** 60 }], 'INVALID_ARGUMENT', /as text above 2\^53/],
  ['next', ['ticket', { atLeast: '9223372036854775808' }], 'INVALID_ARGUMENT', /atLeast must be/],
  ['next', ['order', { scope: 'a' }], 'WRONG_STRATEGY', /counter and serial/],
  ['next', ['order', { partition: 1 }], 'WRONG_STRATEGY', /partitionBits/],
  ['nextBigInt', ['invoice'], 'WRONG_STRATEGY', /Ask for a string/],
  ['nextMany', ['order', 1_000_001], 'INVALID_ARGUMENT', /0 to 1000000/],
  ['nextMany', ['order', 1.5], 'INVALID_ARGUMENT', /count must be/],
  ['nextMany', ['order', 1, 'bigint'], 'INVALID_ARGUMENT', /options must be/],
  ['nextMany', ['order', 1, { as: 'hex' }], 'INVALID_ARGUMENT', /as must be/],
  ['nextMany', ['stamp', 100_000], 'INVALID_ARGUMENT', /12 IDs a millisecond/],
])('rejects %s call %#', async (method, args, code, message) => {
  const ids = await service();
  await expect(ids[method](...args)).rejects.toEqual(refusal(code, message));
  expect(ids.stats()).toMatchObject({ errors: { [code]: 1 }, issued: { ordered: 0, counter: 0 } });
});

it('names the strategies that nextSync works with', async () => {
  const ids = await service();
  expect(() => ids.nextSync('order')).toThrow(
    refusal('WRONG_STRATEGY', /snowflake, segment and uuid.*next\(\)/),
  );
});

it('gives from none to a million IDs at once', async () => {
  const ids = await service();
  expect(await ids.nextMany('order', 0)).toEqual([]);
  expect(await ids.nextMany('ticket', 1_000_000).then((all: string[]) => [all.length, all.at(-1)])).toEqual([
    1e6,
    '1000000',
  ]);
});

it('refuses calls past maxPendingCalls, and serves the rest', async () => {
  const ids = await service({ maxPendingCalls: 3 });
  const outcomes = await Promise.allSettled([1, 2, 3, 4].map(() => ids.next()));
  expect(outcomes.map((outcome: any) => outcome.reason?.code)).toEqual([
    undefined,
    undefined,
    undefined,
    'TOO_MANY_PENDING',
  ]);
  expect(await ids.next()).toMatch(/^\d+$/);
});

it("logs an ID's time and host in getId, with the tag as one line", async () => {
  const { ids, logs } = await boot({ store: memoryStore({ seed: 1 }), generators });
  const id = await ids.getId('a\nb');
  await ids.getId('ticket');
  expect(logs.filter(({ level }) => level === 'debug').map(({ message }) => message)).toEqual([
    `"a\\nb" got the ID "${id}", made at 2026-01-01T00:00:00.000Z on host 0.`,
    '"ticket" got the ID "1".',
  ]);
});

it('goes on when a listener throws', async () => {
  const ids = await service();
  await ids.next('ticket');
  const calls: unknown[] = [];
  ids.observe(() => JSON.parse('{'));
  const stop = ids.observe((call: unknown) => calls.push(call));
  await ids.next('ticket');
  stop();
  await ids.next('ticket', { scope: 'a' });
  expect(calls).toEqual([{ store: 'ledger', batchSize: 1, durationMs: expect.any(Number) }]);
});

describe('under fake timers', () => {
  beforeEach(() => void jest.useFakeTimers());
  afterEach(() => void jest.useRealTimers());

  const sample = async (options?: object) => {
    const ids = await service({ store: memoryStore(options) });
    const all = [];
    for (const tag of ['order', ...Object.keys(generators)])
      all.push(await ids.next(tag), (await ids.nextMany(tag, 3000))[2999]);
    return [...all, (await ids.nextMany('event', 100_000))[99_999]];
  };

  it('repeats its IDs for a seed', async () => {
    const first = await sample({ seed: 7 });
    jest.advanceTimersByTime(3_600_000);
    expect(await sample({ seed: 7 })).toEqual(first);
    expect(await sample({ seed: 8 })).not.toEqual(first);
  });

  it('works without a seed', async () => {
    expect(new Set(await sample()).size).toBeGreaterThan(14);
  });

  it('follows the fake clock if asked to', async () => {
    jest.setSystemTime(new Date('2031-05-05T23:59:59Z'));
    const ids = await service({ store: memoryStore({ now: () => Date.now() }) });
    const before = await ids.next('invoice');
    jest.advanceTimersByTime(1000);
    expect([before, await ids.next('invoice')]).toEqual(['INV-20310505-000001', 'INV-20310506-000001']);
    expect(ids.parseId(await ids.next()).date).toEqual(new Date());
  });
});
