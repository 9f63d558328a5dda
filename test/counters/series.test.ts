// Each scope with a series of its own, and the audit of one. series.full.test.ts has what needs real transactions.
import { jest } from '@jest/globals';
import fc from 'fast-check';
import { memoryStore } from 'nestjs-idgen/memory';
import { boot, redisServer, refusal } from '../redis/server.js';

const WHOLE = { missing: [], repeated: [], foreign: [] };
const TAG = { strategy: 'serial', pattern: 'INV-{yyyy}-{seq:3}', timeZone: 'UTC' };
const INDIA = {
  pattern: 'A/{FY:2}-{FYE:2}/{seq:3}',
  timeZone: 'Asia/Kolkata',
  fiscalYearStart: '04-01',
  start: 50,
};
const date = '2027-03-09';
const transaction = {};
const CLASH = refusal('INVALID_SERIES', /could repeat a number/);

describe.each([false, true])('with gapless: %s', (gapless) => {
  function site(shared = {}) {
    const store = memoryStore();
    const deploy = async (tag = {}) => {
      const { ids } = await boot({ store, generators: { t: { ...TAG, gapless, ...shared, ...tag } } });
      const next = (scope: string, series?: any, more = {}) =>
        ids.next('t', { scope, series, date, transaction, ...more });
      return { ids, next };
    };
    return { deploy, rows: () => store.ledger.list('', { limit: 1000 }) };
  }

  it("numbers each scope in its own series, and by the tag's where it gives none", async () => {
    const { ids, next } = await site({ start: 100 }).deploy();
    const asStored = {
      pattern: ' B-{seq} ',
      timeZone: null,
      fiscalYearStart: '',
      reset: null,
      check: null,
      start: ' 7 ',
    };
    const all = [
      next('a', INDIA),
      next('a', INDIA),
      next('b', asStored),
      next('c', null),
      next('d', { start: 1 }),
    ];
    expect(await Promise.all(all)).toEqual([
      'A/26-27/050',
      'A/26-27/051',
      'B-7',
      'INV-2027-100',
      'INV-2027-001',
    ]);
    expect(await next('a', INDIA, { date: new Date('2027-03-31T18:30:00Z') })).toBe('A/27-28/050');
    expect(await ids.nextMany('t', 2, { scope: 'b', series: asStored, transaction })).toEqual(['B-8', 'B-9']);
    expect((await ids.counters('t', { scope: 'a' })).counters.map(({ period }: any) => period)).toEqual([
      '2026',
      '2027',
    ]);
  });

  it('keeps the count through an edit, and refuses one that could print an old number, in every process', async () => {
    const { deploy } = site();
    const [first, second] = [await deploy(), await deploy()];
    expect(await first.next('a', { pattern: 'A1-{yy}{seq}' })).toBe('A1-271');
    expect(await second.next('a', { pattern: 'B-{yyyy}-{seq:4}' })).toBe('B-2027-0002');
    for (const { next } of [first, second, await deploy()]) {
      await expect(next('a', { pattern: 'A1-{seq}' })).rejects.toEqual(
        refusal('INVALID_SERIES', /earlier pattern "A1-\{yy\}\{seq\}"/),
      );
      await expect(next('a', { pattern: 'B-{yyyy}-{seq:4}', reset: 'never' })).rejects.toMatchObject({
        facts: { field: 'reset' },
      });
      await expect(next('a', { pattern: 'INV-2027-{seq:3}' })).rejects.toEqual(
        refusal('INVALID_SERIES', /standard pattern/),
      );
    }
    expect(await first.next('a', { pattern: 'A1-{yy}{seq}' })).toBe('A1-273');
    expect(await first.next('b', { pattern: 'A1-{seq}' })).toBe('A1-1');
  });

  it('lets only one of two patterns that clash win a race', async () => {
    const { deploy } = site();
    const apps = [await deploy(), await deploy()];
    for (let scope = 0; scope < 10; scope++) {
      const calls = apps.map(({ next }, at) => next(`${scope}`, { pattern: ['X{seq}', 'X{yy}{seq}'][at] }));
      const results = await Promise.allSettled(calls);
      expect(results.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected']);
    }
  });

  it('refuses a later pattern of the tag for a scope whose own it clashes with', async () => {
    const { deploy } = site();
    const early = await deploy({ pattern: 'N-{seq}' });
    await (await deploy()).next('a', { pattern: 'N-{yy}{seq}' });
    for (const { next } of [early, await deploy({ pattern: 'N-{seq}' })])
      await expect(next('a')).rejects.toEqual(CLASH);
    expect(await early.next('b')).toBe('N-1');
  });

  it('previews with the errors of next, and binds nothing', async () => {
    const { deploy, rows } = site();
    const { ids, next } = await deploy();
    const before = await rows();
    expect(await ids.peek('t', { scope: 'a', series: INDIA, date })).toBe('A/26-27/050');
    await expect(ids.peek('t', { scope: 'a', series: { pattern: 'INV-2027-{seq}' } })).rejects.toEqual(CLASH);
    await expect(next('a', { pattern: 'Z{yy}{seq}' }, { date: 'soon' })).rejects.toEqual(
      refusal('INVALID_ARGUMENT'),
    );
    expect(await rows()).toEqual(before);
    expect(await next('a', { pattern: 'A/26-27/{seq:3}' })).toBe('A/26-27/001');
    await expect(ids.peek('t', { scope: 'a', series: INDIA })).rejects.toEqual(CLASH);
  });

  it('binds a series that is raised', async () => {
    const { ids, next } = await site().deploy();
    await ids.raise('t', 5000, { scope: 'a', series: INDIA, date, transaction });
    await expect(next('a', { pattern: 'A/26-27/{seq:3}' })).rejects.toEqual(CLASH);
    expect(await next('a', INDIA)).toBe('A/26-27/5001');
  });

  it('keeps calls in order while their pattern is being pinned', async () => {
    const { next } = await site().deploy();
    await next('a', { pattern: 'A-{seq}' });
    const all = await Promise.all(
      ['B', 'A', 'B', 'A'].map((letter) => next('a', { pattern: `${letter}-{seq}` })),
    );
    expect(all.map((text) => text.slice(2)).sort()).toEqual(['2', '3', '4', '5']);
    if (!gapless) expect(all).toEqual(['B-2', 'A-3', 'B-4', 'A-5']);
  });

  it('erases one scope and no other', async () => {
    const { deploy, rows } = site({ chronological: gapless });
    const { ids, next } = await deploy();
    const scopes = ['a', 'ab', 'a",', 'A', 'a%'];
    for (const scope of scopes.slice(1)) await next(scope, INDIA);
    const others = await rows();
    for (const day of ['2027-03-09', '2027-04-09']) await next('a', INDIA, { date: day });
    await ids.forget('t', { scope: ' a ' });
    expect(await rows()).toEqual(others);
    await expect(ids.forget('t', {} as any)).rejects.toEqual(refusal('INVALID_ARGUMENT', /scope/));
    expect(await next('a', { pattern: 'A/26-27/{seq}' })).toBe('A/26-27/1');
  });

  it("reads a scope's numbers by its own patterns, where a later one of the tag prints the same text", async () => {
    const { deploy } = site();
    const first = await deploy({ pattern: 'S{seq}' });
    const numbers = [
      await first.next('a', { pattern: 'A1{seq}' }),
      await first.next('a', { pattern: 'B{seq}' }),
    ];
    const { ids, next } = await deploy({ pattern: 'A{seq}' });
    await next('b');
    for (const series of [undefined, { pattern: 'B{seq}' }])
      expect(await ids.audit('t', numbers, { scope: 'a', series })).toEqual(WHOLE);
  });

  it('audits a scope across its patterns and periods', async () => {
    const { ids, next } = await site().deploy();
    const series = { pattern: 'B{yyMM}-{seq}{check}', reset: 'year', check: 'damm' };
    const all = [];
    for (const day of ['2026-12-30', '2026-12-31', '2027-01-01'])
      all.push(await next('a', undefined, { date: day }));
    for (let call = 0; call < 5; call++)
      all.push(await next('a', { ...series, check: call < 2 ? 'luhn' : 'damm' }));
    const audit = (numbers: string[], more = {}) => ids.audit('t', numbers, { scope: 'a', series, ...more });
    expect(await audit(all.toReversed())).toEqual(WHOLE);
    expect(
      await audit([
        all[1],
        all[2],
        all[3],
        all[6],
        all[6],
        'INV-2027-005',
        'INV-2027-007',
        'INV-2025-001',
        'x',
      ]),
    ).toEqual({
      missing: [
        { from: 'INV-2026-001', to: 'INV-2026-001' },
        { from: all[4], to: expect.stringMatching(/^B2703-4\d$/) },
        { from: all[7], to: all[7] },
      ],
      repeated: [all[6], 'INV-2027-005'],
      foreign: ['x', 'INV-2025-001', 'INV-2027-007'],
    });
    expect(await audit(all.slice(2), { date })).toEqual(WHOLE);
    expect(await audit(all.slice(4), { from: all[4] })).toEqual(WHOLE);
    expect(await audit(all.slice(1), { from: 2 })).toEqual(WHOLE);
    expect((await audit(all.slice(2))).missing).toEqual([
      { from: expect.stringMatching(/^B2601-1/), to: expect.stringMatching(/^B2601-2/) },
    ]);
  });

  it('neither misses nor rejects a number that is issued during an audit', async () => {
    const { ids, next } = await site().deploy();
    const first = await next('a');
    async function* numbers() {
      yield first;
      await next('a');
      yield await next('a');
      await next('a');
    }
    expect(await ids.audit('t', numbers(), { scope: 'a' })).toEqual(WHOLE);
  });
});

const open = async (tag = {}, options = {}) =>
  (
    await boot({
      store: memoryStore(),
      generators: { t: { ...TAG, ...tag }, n: { strategy: 'counter' } },
      ...options,
    })
  ).ids;

it.each([
  [
    { pattern: 'A-{no}-{seq}' },
    'pattern',
    /^The pattern has the unknown part "\{no\}"\. Use \{seq\}, \{seq:6\}, \{check\}, and dates/,
  ],
  [{ pattern: 'A' }, 'pattern', /^The pattern must have \{seq\} exactly once\.$/],
  [{ pattern: `${'A'.repeat(1e6)}{seq}` }, 'pattern', /over 64 characters/],
  [{ pattern: 'A\n{seq}' }, 'pattern', /line break/],
  [{ pattern: 'A\u202e{seq}' }, 'pattern', /invisible/],
  [{ pattern: 7 }, 'pattern', /must be text/],
  [{ pattern: '{scope}-{seq}' }, 'pattern', /cannot show \{scope\}/],
  [{ pattern: '{MM}-{seq}' }, 'pattern', /prints .* alike/],
  [{ pattern: 'INVOICE/{yyyy}/{seq:5}' }, 'pattern', /18 characters, and the limit is 16/],
  [{ pattern: '{FY}-{seq}' }, 'fiscalYearStart', /^The start of the fiscal year is missing/],
  [{ timeZone: 'IST' }, 'timeZone', /^The time zone is "IST", which is a short name/],
  [{ fiscalYearStart: '1 April' }, 'fiscalYearStart', /such as "04-01"/],
  [{ reset: 'yearly' }, 'reset', /must be "year" or/],
  [{ start: 0 }, 'start', /^The first number must be a whole number/],
  [{ start: 1.5 }, 'start', /whole number/],
])('tells a tenant what is wrong with a series (%#)', async (series, field, message) => {
  const ids = await open({ maxLength: 16 });
  for (const method of ['next', 'peek'] as const) {
    const error = await ids[method]('t', { scope: 'a', series: series as any }).catch((error: any) => error);
    expect(error).toMatchObject({
      code: 'INVALID_SERIES',
      facts: { field },
      message: expect.stringMatching(message),
    });
  }
});

it.each([1, 3])(
  "lets a gapless series' start neither skip numbers nor hide its first ones, with step %i",
  async (step) => {
    const ids = await open({ gapless: true, step });
    const of = (start: number, day = date) => ({
      scope: 'a',
      series: { pattern: 'D{yy}-{seq}', start },
      date: day,
    });
    const next = (...call: [number, string?]) => ids.next('t', { ...of(...call), transaction });
    const numbers = [50, 50 + step, 50 + 2 * step].map((sequence) => `D27-${sequence}`);
    expect(await ids.peek('t', of(20))).toBe('D27-20');
    expect([await next(50), await next(50)]).toEqual(numbers.slice(0, 2));
    expect([await ids.peek('t', of(110)), await next(110)]).toEqual([numbers[2], numbers[2]]);
    expect([await ids.peek('t', of(110, '2028-01-01')), await next(110, '2028-01-01')]).toEqual([
      'D28-110',
      'D28-110',
    ]);
    await ids.raise('t', 110, of(110, '2029-01-01'));
    for (const start of [2, 53, 110]) {
      const audit = (given: string[]) =>
        ids.audit('t', [...given, 'D28-110', 'D29-110'], { scope: 'a', series: of(start).series });
      expect(await audit(numbers)).toEqual(WHOLE);
      expect((await audit(numbers.slice(1))).missing).toEqual([{ from: numbers[0], to: numbers[0] }]);
    }
  },
);

it.each([undefined, transaction])(
  'notes a first number only where a raise begins the count (%j)',
  async (transaction) => {
    const ids = await open({ gapless: true, pattern: 'N{seq}' });
    const raise = (scope: string, used: number, start: number) =>
      ids.raise('t', used, { scope, series: { start }, transaction });
    const missing = async (scope: string) => (await ids.audit('t', [], { scope })).missing;
    await raise('begun', 3, 1);
    await raise('begun', 60, 50);
    await raise('below', 10, 50);
    await raise('new', 60, 50);
    expect(await Promise.all(['begun', 'below', 'new'].map(missing))).toEqual([
      [{ from: 'N1', to: 'N60' }],
      [{ from: 'N1', to: 'N10' }],
      [{ from: 'N50', to: 'N60' }],
    ]);
  },
);

it("misses the first number of a series that starts below its gapless tag's start", async () => {
  const ids = await open({ gapless: true, pattern: 'N{seq}', start: 100 });
  await ids.nextMany('t', 2, { series: { start: 1 }, transaction });
  expect((await ids.audit('t', ['N2'])).missing).toEqual([{ from: 'N1', to: 'N1' }]);
});

it.each([undefined, transaction])(
  'keeps to the day of a raise, though the pattern shows no date (%j)',
  async (inRaise) => {
    const ids = await open({ gapless: true, chronological: true, pattern: 'N{seq}' });
    await ids.raise('t', 5, { date, transaction: inRaise });
    await expect(ids.next('t', { date: '2027-03-08', transaction })).rejects.toEqual(
      refusal('INVALID_ARGUMENT', /before 2027-03-09/),
    );
    expect(await ids.next('t', { date, transaction })).toBe('N6');
  },
);

it("keeps the tag's reset and fiscal year for a series that gives only a start", async () => {
  const ids = await open({ pattern: '{FY}.{MM}-{seq}', fiscalYearStart: '04-01', reset: 'year' });
  const next = (date: string) => ids.next('t', { date, series: { start: 5 } });
  expect([await next('2027-02-01'), await next('2027-03-01')]).toEqual(['2026.02-5', '2026.03-6']);
});

it('takes no series for another that looks like it', async () => {
  const ids = await open();
  const peek = (series: object, app = ids) => app.peek('t', { series, date: new Date('2027-03-31T20:00Z') });
  const own = { pattern: 'A{FY}-{seq:2}{check}', fiscalYearStart: '04-01', check: 'luhn' };
  const changes = [{}, { timeZone: 'Asia/Kolkata' }, { fiscalYearStart: '03-01' }, { check: 'damm' }];
  for (const change of changes) {
    const series = { ...own, ...change };
    expect(await peek(series)).toBe(await peek(series, await open()));
  }
  await peek({ pattern: 'B{seq}' });
  await expect(peek({ pattern: ['B{seq}'] })).rejects.toEqual(refusal('INVALID_SERIES'));
  await peek({ start: '5\n' });
  await expect(peek({ check: '\n5' })).rejects.toEqual(refusal('INVALID_SERIES'));
});

it('takes no number where the values leave no room for one', async () => {
  const ids = await open({ pattern: '{branch}-{seq}', values: ['branch'], maxLength: 5 });
  await expect(ids.next('t', { values: { branch: 'PUNE' } })).rejects.toEqual(
    refusal('INVALID_ARGUMENT', /limit is 5/),
  );
  expect(await ids.next('t', { values: { branch: 'GOA' } })).toBe('GOA-1');
});

it("finds another scope's number foreign, and a wrong check digit in an earlier pattern", async () => {
  const ids = await open({ pattern: '{scope}-{seq}' });
  const own = await ids.next('t', { scope: 'a', series: { pattern: 'X{seq:3}{check}', check: 'luhn' } });
  const typed = [...'0123456789'].map((digit) => `X001${digit}`);
  await ids.next('t', { scope: 'a' });
  expect(await ids.audit('t', [...typed, 'b-2'], { scope: 'a' })).toEqual({
    missing: [{ from: expect.stringMatching(/^X002/), to: expect.stringMatching(/^X002/) }],
    repeated: [],
    foreign: [...typed.filter((text) => text !== own), 'b-2'],
  });
});

it('expects numbers from the lowest that is given, whatever the start is now, but none below from', async () => {
  const ids = await open({ pattern: 'N{seq}' });
  await ids.nextMany('t', 4);
  const missing = async (options: object) => (await ids.audit('t', ['N1', 'N4'], options)).missing;
  expect(await missing({ series: { start: 100 } })).toEqual([{ from: 'N2', to: 'N3' }]);
  expect(await missing({ from: 4 })).toEqual([]);
});

it("keeps a tenant's text as text", async () => {
  const ids = await open();
  const pattern = `'";--$&\\(é)<b>.*{seq}`;
  const text = await ids.next('t', { scope: 'a', series: { pattern } });
  expect(text).toBe(pattern.replace('{seq}', '1'));
  expect(await ids.audit('t', [text], { scope: 'a' })).toEqual(WHOLE);
  expect(await ids.next('t', { scope: 'a', series: { pattern: pattern.normalize('NFD') } })).toBe(
    pattern.replace('{seq}', '2'),
  );
});

it('claims no value for a missing number, and names a foreign one as it was given', async () => {
  const ids = await open({ pattern: '{client}-{seq}', values: ['client'] });
  for (const client of 'ABC') await ids.next('t', { values: { client } });
  expect(await ids.audit('t', ['A-1', 'C-3', 'D-4', 'E-0'])).toEqual({
    missing: [{ from: '?-2', to: '?-2' }],
    repeated: [],
    foreign: ['E-0', 'D-4'],
  });
});

it('refuses a series where it cannot be remembered, or is misspelt', async () => {
  const ids = await open({}, { default: TAG });
  const series = { start: 5 };
  await expect(ids.next('n', { series })).rejects.toEqual(refusal('WRONG_STRATEGY'));
  await expect(ids.next('undeclared', { series })).rejects.toEqual(
    refusal('INVALID_ARGUMENT', /declared tag/),
  );
  await expect(ids.next('t', { series: { timezone: 'UTC' } as any })).rejects.toEqual(
    refusal('INVALID_SERIES', /"timezone"/),
  );
  await expect((await open({}, { ledger: 'redis' })).next('t', { series })).rejects.toEqual(
    refusal('INVALID_ARGUMENT', /need a ledger/),
  );
  await expect(ids.audit('t', 'INV-2027-001')).rejects.toEqual(refusal('INVALID_ARGUMENT', /numbers/));
  await expect(ids.audit('n', [])).rejects.toEqual(refusal('WRONG_STRATEGY'));
});

it('lists no rows for the first series of a scope, or for one that another process has used', async () => {
  const store = memoryStore();
  const deploy = async () => (await boot({ store, generators: { t: TAG } })).ids;
  const bill = (ids: any, letter: string) =>
    Promise.all([...'abc'].map((scope) => ids.next('t', { scope, series: { pattern: `${letter}{seq}` } })));
  const [first, second] = [await deploy(), await deploy()];
  const list = jest.spyOn(store.ledger, 'list');
  const ofScopes = () => list.mock.calls.splice(0).filter(([prefix]) => prefix.includes('["t",'));
  expect([await bill(first, 'A'), ofScopes()]).toEqual([['A1', 'A1', 'A1'], []]);
  await bill(first, 'B');
  expect(ofScopes()).not.toEqual([]);
  expect([await bill(second, 'B'), ofScopes()]).toEqual([['B3', 'B3', 'B3'], []]);
});

it('bounds the patterns of one scope', async () => {
  const ids = await open();
  const next = (at: number) => ids.next('t', { scope: 'a', series: { pattern: `${at}-{seq:19}` } });
  for (let at = 0; at < 200; at++) await next(at);
  await expect(next(200)).rejects.toEqual(refusal('INVALID_SERIES', /200 patterns/));
  expect(await next(0)).toMatch(/^0-0+201$/);
});

it("erases a scope's marks and keys in Redis, and names the rights that it needs", async () => {
  const { admin, url } = await redisServer();
  await admin.acl('SETUSER', 'app', 'on', '>secret', '~*', '+@all', '-hdel');
  const options = { ledger: memoryStore().ledger, generators: { t: TAG } };
  const app = await boot({ redis: url.replace('//', '//app:secret@'), ...options });
  for (const scope of ['a', 'b']) await app.ids.next('t', { scope, date });
  await expect(app.ids.forget('t', { scope: 'a' })).rejects.toEqual(
    refusal('PERMISSION_DENIED', /\+del \+hdel/),
  );
  await app.close();
  const { ids } = await boot({ redis: url, ...options });
  await ids.forget('t', { scope: 'a' });
  expect(await admin.hkeys('idgen:marks:["t","2027"]')).toEqual(['format', '"b"']);
  expect(await Promise.all(['a', 'b'].map((scope) => ids.next('t', { scope, date })))).toEqual([
    'INV-2027-001',
    'INV-2027-002',
  ]);

  const inRedis = await boot({ redis: `${url}/1`, ledger: 'redis', generators: { t: TAG } });
  await inRedis.ids.next('t', { scope: 'a' });
  await inRedis.ids.forget('t', { scope: 'a' });
  await admin.select(1);
  expect(await admin.keys('*')).toEqual(['idgen:clock']);
});

it('finds exactly the numbers that were deleted or copied, with any start and step', async () => {
  const property = fc.asyncProperty(
    fc.record({ start: fc.integer({ min: 1, max: 200 }), step: fc.integer({ min: 1, max: 3 }) }),
    fc.array(fc.constantFrom(0, 1, 1, 1, 2), { minLength: 1, maxLength: 150 }),
    async (rule, copies) => {
      const ids = await open(rule);
      const all: string[] = await ids.nextMany('t', copies.length, { date });
      const report = await ids.audit('t', all.flatMap((text, at) => Array(copies[at]).fill(text)).reverse());
      const missing = report.missing.flatMap(({ from, to }: any) =>
        all.slice(all.indexOf(from), all.indexOf(to) + 1),
      );
      expect(missing).toEqual(all.filter((_, at) => copies[at] === 0));
      expect([report.repeated.reverse(), report.foreign]).toEqual([
        all.filter((_, at) => copies[at] === 2),
        [],
      ]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

it('counts a call once against maxPendingCalls while its series is pinned', async () => {
  const { ids } = await boot({ store: memoryStore(), maxPendingCalls: 10, generators: { t: TAG } });
  const calls = Array.from({ length: 12 }, (_, scope) =>
    ids.next('t', { scope, series: { pattern: 'A-{seq}' } }).catch(({ code }) => code),
  );
  expect(await Promise.all(calls)).toEqual([
    ...Array(10).fill('A-1'),
    'TOO_MANY_PENDING',
    'TOO_MANY_PENDING',
  ]);
});

it('lets a call finish at shutdown while its series is pinned', async () => {
  const app = await boot({ store: memoryStore(), generators: { t: TAG } });
  const call = app.ids.next('t', { scope: 'a', series: { pattern: 'A-{seq}' } });
  await app.close();
  expect(await call).toBe('A-1');
});
