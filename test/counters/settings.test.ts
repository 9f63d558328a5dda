// A setting changes between deploys.
import { memoryStore } from '../../lib/memory/index.js';
import { boot, refusal } from '../redis/server.js';
import { sleep, until } from '../support/wait.js';
import { hang, rowOf, site, testLedger } from './support.js';

const YEAR = new Date().getUTCFullYear();
const serial = (pattern: string, more = {}) => ({ strategy: 'serial', pattern, timeZone: 'UTC', ...more });
const counter = (prefix = '') => ({ strategy: 'counter', prefix });
const stamp = (utcOffset?: string) => ({ strategy: 'timestamp', utcOffset });
const tag = (t: object) => ({ generators: { t } });
/** Boots an app, and issues one ID of `t`. */
const issue = async (app: Promise<any>) => (await app).ids.next('t', { transaction: {} });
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
  [serial('{seq:13}'), { ...counter(), encoding: 'base32' }],
  [
    { ...counter('A'), encoding: 'base32' },
    { ...counter('A00'), encoding: 'base62' },
  ],
  [{ strategy: 'segment', prefix: 'A1' }, serial('A{seq}', { gapless: true })],
  [stamp('+08:00'), stamp()],
])('refuses %j to %j once it has issued, also after a flush, and changes nothing', async (before, after) => {
  const { deploy, flush, redis, ledger } = await site();
  const app = await deploy(tag(before));
  await app.ids.next('t', JSON.stringify(before).includes('{scope}') ? { scope: 'BER' } : {});
  await app.close();
  const stored = new Map(ledger.rows);
  expect(await redis.admin.hget('idgen:clock', 'pin:settings')).toBeNull();
  await flush();
  await expect(deploy(tag(after))).rejects.toEqual(CLASH);
  expect([await redis.admin.dbsize(), ledger.rows]).toEqual([0, stored]);
  await deploy(tag(before));
});

describe.each([{}, { ledger: 'redis' }])('with %j', (options) => {
  it.each([
    [serial('INV-{yyyy}-{seq}'), serial(`INV-${YEAR}-{seq}`)],
    [serial('{yyyy-MM}-{seq}'), serial('{yyyy-MM}-{seq}', { reset: 'year' })],
    [stamp('+08:00'), stamp()],
  ])('%j binds nothing until it issues, and can be corrected to %j', async (before, after) => {
    const { deploy } = await site(options);
    const mistake = await deploy(tag(before));
    await Promise.allSettled([
      mistake.ids.peek('t'),
      mistake.ids.nextMany('t', 0),
      mistake.ids.next('t', { values: { a: 1 } }),
    ]);
    await issue(deploy(tag(after)));
    await expect(mistake.ids.next('t')).rejects.toEqual(CLASH);
  });

  it.each([
    [stamp('+08:00'), stamp(), stamp('+01:00')],
    [counter('A'), counter('A1'), counter('A11')],
  ])('lets exactly one of three apps issue whose settings race (%#)', async (...settings) => {
    const { deploy, ledger } = await site(options);
    const apps = await Promise.all(settings.map((one) => deploy(tag(one))));
    ledger.delayMs = 10;
    const calls = await Promise.allSettled(apps.map(({ ids }) => ids.next('t')));
    expect(calls.map((call) => (call.status === 'rejected' ? call.reason.code : 'issued')).sort()).toEqual([
      'STATE_MISMATCH',
      'STATE_MISMATCH',
      'issued',
    ]);
  });

  it('serves a declared tag beside a default that it resembles, whichever is called first', async () => {
    const { deploy } = await site({ ...options, default: counter(), ...tag(serial('{yyyy}{seq}')) });
    await (await deploy()).ids.next('other');
    expect(await issue(deploy())).toBe(`${YEAR}1`);
  });
});

it.each([
  [{ reset: 'year' }, { reset: 'month' }, 'reset'],
  [
    { fiscalYearStart: '04-01', reset: 'year' },
    { fiscalYearStart: '07-01', reset: 'year' },
    'fiscalYearStart',
  ],
])('names the option when only %j changes', async (before, after, option) => {
  const { deploy } = await site();
  await issue(deploy(tag(serial('{yyyy-MM-dd}-{seq}', before))));
  const { message, facts } = await deploy(tag(serial('{yyyy-MM-dd}-{seq}', after))).catch((error) => error);
  expect([message.split('{seq}').length, message.includes(`another ${option}.`), facts.option]).toEqual([
    2,
    true,
    option,
  ]);
});

it('keeps a setting as text that one can read, in format 3', async () => {
  const { deploy, ledger } = await site();
  const row =
    '["idgen",null,"pin","t",{"format":3,"option":"prefix","value":"A1","encoding":"decimal","shape":"A1{n1}","space":"A1{seq}"}]';
  await issue(deploy(tag(counter('A1'))));
  expect(ledger.rows.get('["idgen",null,"pin","t",1]')).toBe(10n ** 15n + ledger.rows.get(row)!);
  const written = testLedger(
    new Map([
      [row, 7n],
      ['["idgen",null,"pin","t",1]', 3n * 10n ** 15n + 7n],
    ]),
  );
  await expect(boot({ ledger: written, ...tag(counter('A')) })).rejects.toEqual(CLASH);
});

it('moves what Redis remembers to a ledger that the app gets later', async () => {
  const { deploy, redis, flush } = await site();
  await issue(deploy({ ...tag(counter('A1')), ledger: 'redis' }));
  await expect(deploy(tag(counter('A')))).rejects.toEqual(CLASH);
  await deploy(tag(counter('B')));
  expect(await redis.admin.hget('idgen:clock', 'pin:settings')).toBe('');
  await flush();
  await expect(deploy(tag(counter('A')))).rejects.toEqual(CLASH);
});

it.each([{}, { ledger: 'redis' }])(
  'boots a counter whose encoding an earlier release let change (%j)',
  async (options) => {
    const { deploy, redis } = await site(options);
    const pins = [{ tag: 't', option: 'prefix', value: '', shape: '{n1}', space: '{seq}', sinceMs: 1 }];
    await redis.admin.hset('idgen:clock', 'pin:settings', JSON.stringify({ format: 1, pins }));
    for (const expected of ['0000000000001', '0000000000002']) {
      expect(await issue(deploy(tag({ ...counter(), encoding: 'base32' })))).toBe(expected);
    }
  },
);

it("binds a gapless pattern in the caller's transaction, where the ledger's own connection must wait", async () => {
  const { deploy, ledger } = await site();
  const [own, { over, end }] = [{ ...testLedger(ledger.rows), reserveIn: ledger.reserveIn }, hang()];
  const blocked = Object.assign(own, {
    isBlocked: false,
    list: async (...args: [any, any]) => (own.isBlocked && (await over), ledger.list(...args)),
    listIn: (_: unknown, ...args: [any, any]) => ledger.list(...args),
  });
  const { ids } = await deploy({ ledger: blocked, ...tag(serial('A1{seq}', { gapless: true })) });
  blocked.isBlocked = true;
  expect(await ids.next('t', { transaction: {} })).toBe('A11');
  await expect(deploy(tag(counter('A')))).rejects.toEqual(CLASH);
  end();
  await sleep(20);
});

it("refuses a gapless pattern that loses the race in the caller's transaction", async () => {
  const { deploy, ledger } = await site();
  const [own, { over, end }] = [testLedger(ledger.rows), hang()];
  const { ids } = await deploy({
    ledger: Object.assign(own, { reserveIn: ledger.reserveIn }),
    ...tag(serial('A1{seq}', { gapless: true })),
  });
  own.before = () => over;
  await issue(deploy(tag(counter('A'))));
  setTimeout(end, 500);
  await expect(ids.next('t', { transaction: {} })).rejects.toEqual(CLASH);
  expect(ledger.rows.get(rowOf('t'))).toBe(1n);
});

it.each([serial('N{seq}'), counter('N')])(
  "compares the gapless %j, bound in the caller's transaction, with the scope's own",
  async (t) => {
    const { deploy, ledger } = await site();
    const [own, { over, end }] = [testLedger(ledger.rows), hang()];
    const { ids } = await deploy({
      ledger: Object.assign(own, {
        reserveIn: ledger.reserveIn,
        listIn: (_: unknown, prefix: string, page: any) => ledger.list(prefix, page),
      }),
      ...tag({ ...t, gapless: true }),
    });
    own.before = () => over;
    const other = await deploy(tag(serial('A{seq}', { gapless: true })));
    await other.ids.next('t', { scope: 'a', series: { pattern: 'N1{seq}' }, transaction: {} });
    setTimeout(end, 500);
    await expect(ids.next('t', { scope: 'a', transaction: {} })).rejects.toEqual(refusal('INVALID_SERIES'));
  },
);

it.each([undefined, { pattern: 'B{seq}' }])(
  "keeps its pins readable when a failover loses a setting's row before its change is written (%j)",
  async (series) => {
    const { deploy, ledger } = await site(tag(serial('A{seq}')));
    ledger.before = (name, { size }) => {
      if (size === 0n || !name.includes('"pin"')) return;
      const prefix = name.slice(0, name.indexOf('"pin"'));
      for (const row of ledger.rows.keys())
        if (row.startsWith(prefix) && row.includes('"format"')) ledger.rows.delete(row);
    };
    await (await deploy()).ids.next('t', { series });
    expect(await (await deploy()).ids.peek('t', { series })).toMatch(/2$/);
  },
);

it('claims no host number in Redis for a boot that its settings refuse', async () => {
  const { deploy, redis } = await site();
  await issue(deploy(tag(counter('A1'))));
  await expect(deploy({ ...tag(counter('A')), fallback: 'ledger' })).rejects.toEqual(CLASH);
  expect(await redis.admin.hget('idgen:clock', 'lastHost')).toBeNull();
});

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
  for (const pattern of ['A-2027-{seq}', 'B-{yyyy}-{seq}']) await issue(deploy(tag(serial(pattern))));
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

describe("a new tag that resembles the default's pattern", () => {
  const fresh = tag(serial('A1{seq}'));
  const withOldApp = async (gapless = false) => {
    const { deploy, ledger } = await site({ default: serial('A{seq}', { gapless }) });
    const { ids } = await deploy();
    await ids.next('other', { transaction: {} });
    /** Deploys `fresh` with a connection of its own, and runs `meanwhile` before its `nth` look at the tag's counters. */
    const deployAround = (nth: number, meanwhile: () => Promise<unknown>) => {
      const own = testLedger(ledger.rows);
      own.before = (name) => name === '["idgen","t",' && --nth === 0 && meanwhile();
      return deploy({ ...fresh, ledger: own });
    };
    return { deploy, deployAround, ledger, ids };
  };

  it('is refused while an older app can count for it, though its first number was rolled back', async () => {
    const { deploy, ledger, ids } = await withOldApp(true);
    await ids.next('t', { transaction: {} });
    ledger.rows.delete(rowOf('t'));
    await expect(deploy(fresh)).rejects.toEqual(CLASH);
  });

  it('is refused while an older app can count for it, though that has only peeked', async () => {
    const { deploy, ids } = await withOldApp();
    await ids.peek('t');
    await expect(deploy(fresh)).rejects.toEqual(CLASH);
    expect(await ids.next('t')).toBe('A1');
  });

  it('is refused if an older app calls it during the boot', async () => {
    const { deployAround, ids } = await withOldApp();
    await expect(deployAround(2, () => ids.next('t'))).rejects.toEqual(CLASH);
    expect(await ids.next('t')).toBe('A2');
  });

  it.each([1, 2])('boots though an app like it numbers it before look %i at its counters', async (nth) => {
    const { deploy, deployAround } = await withOldApp();
    expect(await issue(deployAround(nth, () => issue(deploy(fresh))))).toBe('A12');
  });
});

describe.each([{}, { ledger: 'redis' }])('a tag that the default has served, with %j', (options) => {
  const between = tag(counter('B'));
  const CASES = [
    [serial('A{yyyy}-{seq}'), serial(`A${YEAR}-{seq}`)],
    [counter('A1'), counter('A')],
    [stamp('+08:00'), stamp()],
  ];

  it.each(CASES)('cannot go from %j to %j by way of another setting', async (ofDefault, own) => {
    const { deploy } = await site({ ...options, default: ofDefault });
    await issue(deploy());
    await issue(deploy(between));
    await expect(deploy(tag(own))).rejects.toEqual(CLASH);
  });

  it.each(CASES)('is held to %j after a return to the default, and refused %j', async (ofDefault, own) => {
    const { deploy } = await site({ ...options, default: ofDefault });
    await issue(deploy(between));
    await issue(deploy());
    await expect(deploy(tag(own))).rejects.toEqual(CLASH);
  });
});

it("lets a tag that the default could never serve change to another pattern like the default's", async () => {
  const { deploy } = await site({ default: serial('{yyyy}{seq:5}') });
  await (await deploy()).ids.next('other');
  await issue(deploy(tag(serial('{yyyyMM}{seq:5}'))));
  expect(await issue(deploy(tag(serial('{yyyyMM}{seq:6}'))))).toMatch(/000002$/);
});

it('keeps serving a tag whose pattern was pinned before a default that resembles it', async () => {
  const { deploy } = await site(tag(counter('A1')));
  await issue(deploy());
  await (await deploy({ default: counter('A') })).ids.next('other');
  expect(await issue(deploy({ default: counter('A') }))).toBe('A12');
});

it.each([
  [counter('A'), counter('A1')],
  [serial('A{seq}'), serial('A1{seq}')],
  [serial('A{seq}', { gapless: true }), serial('A1{seq}', { gapless: true })],
])(
  'refuses the default %j a tag that a later deploy has declared, and the old app has not used',
  async (old, t) => {
    const { deploy } = await site({ default: old });
    const { ids } = await deploy();
    expect(await ids.next('other', { transaction: {} })).toBe('A1');
    expect(await issue(deploy(tag(t)))).toBe('A11');
    await expect(ids.next('t', { transaction: {} })).rejects.toEqual(CLASH);
    expect(await ids.next('other', { transaction: {} })).toBe('A2');
  },
);

it.each([{}, { ledger: undefined }])(
  "refuses the default's first timestamp to a tag that a later deploy has given another offset (%j)",
  async (options) => {
    const { deploy } = await site({ ...options, default: stamp('+08:00') });
    const { ids } = await deploy();
    await issue(deploy(tag(stamp())));
    const [own, other] = await Promise.allSettled([ids.next('t'), ids.next('other')]);
    expect([own, other.status]).toEqual([{ status: 'rejected', reason: CLASH }, 'fulfilled']);
  },
);

describe('a tag whose calls have given a series', () => {
  const others = [
    counter('B'),
    { strategy: 'segment', prefix: 'B' },
    { strategy: 'code', prefix: 'B', key: 'k'.repeat(32) },
  ];
  const afterSeries = async (first: object = serial('A{seq}')) => {
    const { deploy } = await site();
    await issue(deploy(tag(first)));
    const { ids } = await deploy(tag(serial('A{seq}')));
    await ids.next('t', { series: { pattern: 'B1{seq}' } });
    return deploy;
  };
  const NO_SERIAL = refusal('STATE_MISMATCH', /have given a series.*Keep the tag a serial/);

  it.each(others)('cannot become %j, by its own declaration or by the default', async (other) => {
    const deploy = await afterSeries();
    await expect(deploy(tag(other))).rejects.toEqual(NO_SERIAL);
    const { ids } = await deploy({ default: other });
    await ids.next('other');
    await expect(ids.next('t')).rejects.toEqual(NO_SERIAL);
  });

  it('can go back to the counter that it first was', async () => {
    const deploy = await afterSeries(counter('C'));
    expect(await issue(deploy(tag(counter('C'))))).toBe('C3');
  });
});

it("pins a scope's pattern again after a restore of the ledger", async () => {
  const { deploy, ledger } = await site(tag(serial('INV-{seq}')));
  const { ids } = await deploy();
  const restore = ledger.backUp();
  const next = (pattern: string) => ids.next('t', { scope: 'acme', series: { pattern } });
  expect(await next('A1{seq}')).toBe('A11');
  restore();
  const isPinned = () => [...ledger.rows.keys()].some((name) => name.includes('A1{seq}'));
  await until('the pattern is pinned again', () => next('A1{seq}').then(isPinned));
  const later = await deploy();
  await expect(later.ids.next('t', { scope: 'acme', series: { pattern: 'A{seq}' } })).rejects.toEqual(
    refusal('INVALID_SERIES'),
  );
});

it('keeps the text under a new tag that is raised, as its refusal says', async () => {
  const { deploy } = await site();
  await (await deploy(tag(serial(`INV-${YEAR}-{seq:4}`)))).ids.nextMany('t', 2);
  await expect(deploy(tag(serial('INV-{yyyy}-{seq:4}')))).rejects.toThrow(/new tag that you raise/);
  const { ids } = await deploy({ generators: { u: serial('INV-{yyyy}-{seq:4}') } });
  await ids.raise('u', 2);
  expect(await ids.next('u')).toBe(`INV-${YEAR}-0003`);
});

describe('a timestamp tag with no ledger', () => {
  it('cannot leave the default for another offset, or return to it', async () => {
    const { deploy } = await site({ ledger: undefined });
    await issue(deploy({ default: stamp('+08:00'), generators: { own: stamp('+01:00') } }));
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
    await issue(deploy(tag(stamp('+08:00'))));
    await redis.restart();
    await until('the pin is back', () => redis.admin.hget('idgen:clock', 'pin:settings'));
    await expect(deploy(tag(stamp()))).rejects.toEqual(CLASH);
  });

  it('stays with the older offset when a wrong app comes first after a flush, and stops no other tag', async () => {
    const { deploy, flush } = await site({ ledger: undefined });
    const right = await deploy(tag(stamp('+08:00')));
    await right.ids.next('t');
    await flush();
    const wrong = await deploy(tag(stamp()));
    await wrong.ids.next('t');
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
