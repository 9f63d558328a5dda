import { jest } from '@jest/globals';
import { memoryStore } from 'nestjs-idgen/memory';
import { boot, failure } from './support.js';

const serial = (pattern: string, more = {}) => ({
  strategy: 'serial',
  pattern,
  timeZone: 'Asia/Kolkata',
  ...more,
});

afterEach(() => jest.restoreAllMocks());

it('takes its options as they come from the environment', async () => {
  const more = { fiscalYearStart: ' 04-01 ', reset: 'year ', values: [' branch'], check: ' luhn' };
  const ids = await boot(
    {
      invoice: serial('{branch}/{FY}-{FYE:2}/{MM}/{seq:3}{check}', more),
      plain: serial('{seq}', { fiscalYearStart: '', reset: '', values: '', check: '' }),
    },
    { store: memoryStore({ now: Date.UTC(2027, 2, 9) }) },
  );
  const next = (branch: string) => ids.next('invoice', { values: { branch } });
  expect(await Promise.all([next('PUNE'), next('GOA')])).toEqual([
    expect.stringMatching(/^PUNE\/2026-27\/03\/001\d$/),
    expect.stringMatching(/^GOA\/2026-27\/03\/002\d$/),
  ]);
});

it('uses no number for a call whose values are refused', async () => {
  const ids = await boot({ invoice: serial('{scope}-{branch}-{seq}', { values: ['branch'] }) });
  await expect(ids.next('invoice', { scope: 'A', values: { branch: 'B-C' } })).rejects.toEqual(
    failure('INVALID_ARGUMENT'),
  );
  expect(await ids.next('invoice', { scope: 'A', values: { branch: 'B' } })).toBe('A-B-1');
});

it.each([
  [{ fiscalYearStart: '4-1' }, /a.fiscalYearStart must be a month and a day/],
  [{ fiscalYearStart: '02-29' }, /a.fiscalYearStart must be/],
  [{ reset: 'yearly' }, /a.reset must be "year" or/],
  [{ reset: 'year' }, /a.pattern restarts its count each year/],
  [{ values: 'branch' }, /a.values must be an array of names/],
  [{ values: ['branch'] }, /a.values has "branch"/],
  [{ check: 'mod97' }, /a.check must be "luhn" or "mod97-10"/],
])('stops the boot for %j', (more, message) =>
  expect(boot({ a: serial('N{seq}', more) })).rejects.toEqual(failure('INVALID_OPTIONS', message)),
);

it('points out tags with the same pattern, padding aside', async () => {
  const warn = jest.spyOn(console, 'warn').mockImplementation(() => {});
  const generators = { a: serial('N{yy}-{seq:4}'), b: serial('M{yy}-{seq:4}'), c: serial('N{yy}-{seq:6}') };
  const ids = await boot(generators, { default: serial('D{seq}') });
  await Promise.all([ids.next('x'), ids.next('y')]);
  expect(warn.mock.calls).toEqual([[expect.stringContaining('"a" and "c" have the same pattern')]]);
});

describe('mistakes and odd input', () => {
  const serial = (pattern: string, more = {}) => ({ strategy: 'serial', pattern, timeZone: 'UTC', ...more });

  it('takes a date of another century only where the year has four digits', async () => {
    const ids = await boot({ long: serial('{yyyy}-{seq:03}'), short: serial('{yy}-{seq}') });
    const dates = ['1995-06-01', '2095-06-01', '1995-01-01'];
    const numbers = await Promise.all(dates.map((date) => ids.next('long', { date })));
    expect(numbers).toEqual(['1995-001', '2095-001', '1995-002']);
    await expect(ids.next('short', { date: dates[0] })).rejects.toEqual(
      failure('INVALID_ARGUMENT', /2000 to 2090/),
    );
  });

  it('refuses minutes where months were meant', () =>
    expect(boot({ invoice: serial('{yyyymm}-{seq}', { reset: 'year' }) })).rejects.toEqual(
      failure('INVALID_OPTIONS', /MM is the month/),
    ));

  it('refuses to raise a counter that no call can reach', async () => {
    const ids = await boot({ invoice: serial('{scope}-{seq}') });
    await expect(ids.raise('invoice', 5)).rejects.toEqual(failure('INVALID_ARGUMENT', /shows {scope}/));
  });

  it('reads no control character in a scope or a value', async () => {
    const ids = await boot({ invoice: serial('{scope}-{a}/{seq}', { values: ['a'] }) });
    expect(ids.normalizeId('x-y/1', 'invoice')).toBe('x-y/1');
    for (const id of ['x\0-y/1', 'x-y\n/1'])
      expect(() => ids.normalizeId(id, 'invoice')).toThrow(failure('INVALID_ID'));
  });
});
