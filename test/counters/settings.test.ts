// A setting changes between deploys.
import { memoryStore } from '../../lib/store/memory/index.js';
import { refusal } from '../redis/server.js';
import { until } from '../support/wait.js';
import { rowOf, site } from './support.js';

const YEAR = new Date().getUTCFullYear();
const serial = (pattern: string, more = {}) => ({ strategy: 'serial', pattern, timeZone: 'UTC', ...more });
const counter = (prefix = '') => ({ strategy: 'counter', prefix });
const stamp = (utcOffset?: string) => ({ strategy: 'timestamp', utcOffset });
const tag = (t: object) => ({ generators: { t } });
const CLASH = refusal('STATE_MISMATCH', /could repeat IDs/);

it.each([
  [serial(`INV-${YEAR}-{seq:4}`), serial('INV-{yyyy}-{seq:4}')],
  [serial('INV-{yyyy}-{seq:4}'), serial(`INV-${YEAR}-{seq:4}`)],
  [serial('{yyyyMM}{seq:4}'), serial('{yyyy}{seq:6}')],
  [serial('{yyyy-MM}-{seq}'), serial('{yyyy-MM}-{seq}', { reset: 'year' })],
  [serial('{FY}-{seq}', { fiscalYearStart: '04-01' }), serial('{FY}-{seq}', { fiscalYearStart: '07-01' })],
  [serial('{scope}-{seq}'), serial('BER-{seq}')],
  [serial('INV-{yyyy}-{seq}'), counter(`INV-${YEAR}-`)],
  [counter('A1'), counter('A')],
  [stamp('+08:00'), stamp()],
])(
  'refuses %j to %j in either order, wherever it is remembered, and changes nothing',
  async (before, after) => {
    const { deploy, flush, redis, ledger } = await site();
    await (await deploy(tag(before))).close();
    const stored = [await redis.admin.hget('idgen:clock', 'pin:settings'), new Map(ledger.rows)];
    await expect(deploy(tag(after))).rejects.toEqual(CLASH);
    expect([await redis.admin.hget('idgen:clock', 'pin:settings'), ledger.rows]).toEqual(stored);
    await flush();
    await expect(deploy(tag(after))).rejects.toEqual(CLASH);
    expect(await redis.admin.dbsize()).toBe(0);
    await deploy(tag(before));
  },
);

it.each([
  [serial('INV-{seq:4}'), serial('INV-{seq:6}'), 'INV-000002'],
  [serial('INV-2026-{seq}'), serial('INV-2027-{seq}'), 'INV-2027-2'],
  [serial('INV-{seq}'), serial('INV-{yyyy}-{seq}'), `INV-${YEAR}-1`],
  [serial('{yyyy}-{seq}'), serial('{yyyy}-{seq}', { timeZone: 'Etc/UTC', step: 5 }), `${YEAR}-6`],
  [counter('A-'), serial('A-{seq:3}'), 'A-002'],
  [counter(), counter('t_'), 't_2'],
])('goes on from %j to %j', async (before, after, expected) => {
  const { deploy } = await site();
  await (await deploy(tag(before))).ids.next('t');
  expect(await (await deploy(tag(after))).ids.next('t')).toBe(expected);
});

it('remembers every earlier pattern, and not only the last', async () => {
  const { deploy } = await site({ ledger: 'redis' });
  for (const pattern of ['A-2027-{seq}', 'B-{yyyy}-{seq}']) await deploy(tag(serial(pattern)));
  await expect(deploy(tag(serial('A-{yyyy}-{seq}')))).rejects.toEqual(CLASH);
});

it("lets a new tag resemble the default's pattern, unless the default has served it", async () => {
  const { deploy } = await site({ ledger: memoryStore().ledger, default: serial('{yyyy}{seq:5}') });
  await (await deploy()).ids.next('served');
  const monthly = serial('{yyyyMM}{seq:5}');
  await expect(deploy({ generators: { served: monthly } })).rejects.toEqual(refusal('STATE_MISMATCH'));
  expect(await (await deploy({ generators: { fresh: monthly } })).ids.next('fresh')).toMatch(/00001$/);
  expect(await (await deploy({ generators: { fresh: monthly } })).ids.next('fresh')).toMatch(/00002$/);
});

it('keeps the text under a new tag that is raised, as its refusal says', async () => {
  const { deploy } = await site();
  await (await deploy(tag(serial(`INV-${YEAR}-{seq:4}`)))).ids.nextMany('t', 2);
  await expect(deploy(tag(serial('INV-{yyyy}-{seq:4}')))).rejects.toThrow(/new tag that you raise/);
  const { ids } = await deploy({ generators: { u: serial('INV-{yyyy}-{seq:4}') } });
  await ids.raise('u', 2);
  expect(await ids.next('u')).toBe(`INV-${YEAR}-0003`);
});

it.each([{}, { ledger: undefined }])(
  'lets only one of two clashing apps that boot together serve (%#)',
  async (options) => {
    const { deploy } = await site(options);
    const boots = await Promise.allSettled([deploy(tag(stamp('+08:00'))), deploy(tag(stamp()))]);
    expect(boots.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
  },
);

describe('a timestamp tag with no ledger', () => {
  it('cannot leave the default for another offset, or return to it', async () => {
    const { deploy } = await site({ ledger: undefined });
    await deploy({ default: stamp('+08:00'), generators: { own: stamp('+01:00') } });
    await expect(deploy({ default: stamp('+08:00'), ...tag(stamp()) })).rejects.toEqual(CLASH);
    const { ids } = await deploy({ default: stamp('+08:00') });
    await expect(ids.next('own')).rejects.toEqual(CLASH);
    expect(await ids.next('t')).toMatch(/^\d{19}$/);
  });

  it('is held to the offset that format 1 stored for the default', async () => {
    const { deploy, redis } = await site({ ledger: undefined });
    await redis.admin.hset('idgen:clock', 'pin:utcOffset:default', '480 min');
    await expect(deploy(tag(stamp()))).rejects.toEqual(CLASH);
    await deploy(tag(stamp('+08:00')));
  });

  it('is remembered by a running app, when Redis restarts empty', async () => {
    const { deploy, redis } = await site({ ledger: undefined });
    await deploy(tag(stamp('+08:00')));
    await redis.restart();
    await until('the pin is back', () => redis.admin.hget('idgen:clock', 'pin:settings'));
    await expect(deploy(tag(stamp()))).rejects.toEqual(CLASH);
  });

  it('stays with the older offset when a wrong app comes first after a flush, and stops no other tag', async () => {
    const { deploy, flush } = await site({ ledger: undefined });
    const right = await deploy(tag(stamp('+08:00')));
    await flush();
    const wrong = await deploy(tag(stamp()));
    await until(
      'the right app has noticed',
      async () => (await right.ids.next('t')) && right.ids.stats().fences,
    );
    await until('the wrong app is refused', () =>
      wrong.ids
        .health()
        .then(() => wrong.ids.next('t'))
        .then(
          () => false,
          (error) => error.code === 'STATE_MISMATCH',
        ),
    );
    await Promise.all([
      wrong.ids.next('other'),
      right.ids.next('other'),
      right.ids.next('t'),
      deploy(tag(stamp('+08:00'))),
    ]);
  });

  it('has a way back from a mistake, which the refusal names', async () => {
    const { deploy, redis } = await site({ ledger: undefined });
    await (await deploy(tag(stamp()))).close();
    const { message } = await deploy(tag(stamp('+08:00'))).catch((error) => error);
    const [command, ...args] = /run: (.*)$/.exec(message)![1].split(' ');
    await redis.admin.call(command, ...args);
    await deploy(tag(stamp('+08:00')));
  });
});

describe('scopes', () => {
  const [composed, decomposed] = ['caf\u00e9', 'cafe\u0301'];

  it('refuses one that is undefined, and none where one is required', async () => {
    const { deploy } = await site({
      generators: { t: counter(), r: { ...counter(), requireScope: 'true' } },
    });
    const { ids } = await deploy();
    await expect(ids.next('t', { scope: undefined })).rejects.toEqual(
      refusal('INVALID_ARGUMENT', /scope must be/),
    );
    for (const call of [ids.next('r'), ids.nextMany('r', 2, {}), ids.peek('r'), ids.raise('r', 5)]) {
      await expect(call).rejects.toEqual(refusal('INVALID_ARGUMENT', /requireScope/));
    }
    expect([await ids.next('t'), await ids.next('r', { scope: 1 })]).toEqual(['1', '1']);
  });

  it.each([{}, { ledger: 'redis' }])('counts all spellings of one as one (%j)', async (options) => {
    const { deploy } = await site({ ...tag(serial('{scope}-{seq}')), ...options });
    const [a, b] = [await deploy(), await deploy()];
    const all = [];
    for (const [{ ids }, scope] of [
      [a, decomposed],
      [a, composed],
      [b, composed],
      [b, decomposed],
    ] as const) {
      all.push(await ids.next('t', { scope }));
    }
    expect(all).toEqual([1, 2, 3, 4].map((number) => `${composed}-${number}`));
  });

  it.each([
    [{ [decomposed]: 100n }, '101'],
    [{ [decomposed]: 100n, [composed]: 300n }, '301'],
  ])('goes on from the spellings that are stored (%#)', async (highs, expected) => {
    const { deploy, ledger } = await site(tag(counter()));
    for (const [scope, high] of Object.entries(highs)) ledger.rows.set(rowOf('t', scope), high);
    expect(await (await deploy()).ids.next('t', { scope: composed })).toBe(expected);
  });

  it.each(['\ud800', 'a\nb'])('refuses %j in a serial', async (scope) => {
    const { ids } = await (await site(tag(serial('{scope}-{seq}')))).deploy();
    await expect(ids.next('t', { scope })).rejects.toEqual(refusal('INVALID_ARGUMENT'));
  });
});
