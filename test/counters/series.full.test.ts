// Series, `chronological`, `maxLength` and `raise` inside real transactions.
import { together } from '../../lib/batching/together.js';
import { times } from '../contract/stores.js';
import { atEnd, refusal } from '../redis/server.js';
import { bootApp } from '../support/app.js';
import { loadReleased } from '../support/released.js';
import { connectSql, inTransaction, runSql } from '../support/sql.js';
import { useMariaDb, usePostgres } from '../support/use-database.js';
import { until } from '../support/wait.js';
import { sqlSite } from './sql-site.js';
import { site as plainSite } from './support.js';

const TAG = { strategy: 'serial', pattern: 'INV-{yyyy}-{seq}', timeZone: 'UTC', gapless: true };
const generators = {
  t: TAG,
  dated: { ...TAG, pattern: '{yyyyMMdd}-{seq}', reset: 'never', chronological: true },
  short: { ...TAG, pattern: 'S{seq}', maxLength: 2 },
};
const CLASH = refusal('INVALID_SERIES', /could repeat a number/);
const [plain, yearly] = ['X{seq}', 'X{yy}{seq}'].map((pattern) => ({
  scope: 'a',
  series: { pattern },
  date: '2027-03-09',
}));
const outcomeOf = (call: Promise<string>) => call.catch((error) => error.code);

it('audits the numbers of a fiscal year that the last release issued, after a change of pattern', async () => {
  const { deploy, redis, ledger } = await plainSite();
  const t = {
    strategy: 'serial',
    pattern: 'A{FY}-{seq}',
    timeZone: 'UTC',
    fiscalYearStart: '04-01',
  } as const;
  const old = await bootApp(
    { redis: redis.url, ledger, generators: { t } },
    {},
    await loadReleased('bfb3c43'),
  );
  const number = await old.ids.next('t', { date: '2020-03-09' }).finally(old.close);
  const { ids } = await deploy({ generators: { t: { strategy: 'serial', pattern: 'B{seq}' } } });
  expect(await ids.audit('t', [number])).toEqual({ missing: [], repeated: [], foreign: [] });
});

describe.each([
  ['PostgreSQL', usePostgres],
  ['MariaDB', useMariaDb],
])('on %s', (_, useServer) => {
  const server = useServer();
  async function site() {
    const { deploy, database } = await sqlSite(server.url, { generators });
    const begin = async () => {
      const sql = await connectSql(database.url);
      atEnd(() => sql.end());
      await sql.query('BEGIN');
      return sql;
    };
    return { ...(await deploy()), deploy, url: database.url, begin };
  }

  it('binds a series only if its transaction commits', async () => {
    const { ids, gapless, begin } = await site();
    const sql = await begin();
    for (const number of ['X1', 'X2'])
      expect(await ids.next('t', { ...plain, transaction: sql.client })).toBe(number);
    await expect(ids.next('t', { ...yearly, transaction: sql.client })).rejects.toEqual(CLASH);
    await sql.query('ROLLBACK');
    expect(await gapless('t', yearly)).toBe('X271');
    await expect(gapless('t', plain)).rejects.toEqual(CLASH);
  });

  it("compares a transaction's second pattern with one that its snapshot lacks", async () => {
    const { ids, gapless, begin } = await site();
    const withPattern = (pattern: string, scope = 'a') => ({ scope, series: { pattern } });
    await gapless('t', withPattern('Z{seq}', 'b'));
    const sql = await begin();
    await sql.query('SELECT count(*) FROM idgen_ledger');
    expect(await gapless('t', withPattern('A1{seq}'))).toBe('A11');
    const next = (pattern: string) => ids.next('t', { ...withPattern(pattern), transaction: sql.client });
    expect(await next('B{seq}')).toBe('B2');
    await expect(next('A{seq}')).rejects.toEqual(CLASH);
  });

  it('makes a pattern wait for one that clashes in another counter, also on an old snapshot', async () => {
    const { ids, deploy, begin } = await site();
    const other = await deploy();
    await other.gapless('t', { scope: 'b', series: plain.series });
    const [first, second] = [await begin(), await begin()];
    await second.query('SELECT count(*) FROM idgen_ledger');
    expect(await ids.next('t', { ...plain, transaction: first.client })).toBe('X1');
    const { storeCalls } = other.ids.stats();
    const call = outcomeOf(other.ids.next('t', { ...yearly, transaction: second.client }));
    await until('it asks for the lock', () => other.ids.stats().storeCalls > storeCalls);
    await first.query('COMMIT');
    expect(await call).toBe('INVALID_SERIES');
    await second.query('COMMIT');
    expect((await ids.counters('t', { scope: 'a' })).counters).toEqual([
      { scope: 'a', period: '', next: '2' },
    ]);
  });

  it('numbers 1 to n while two apps edit the pattern, and every third transaction rolls back', async () => {
    const { ids, deploy, url } = await site();
    const apps = [ids, (await deploy()).ids];
    const issue = (at: number) =>
      inTransaction(url, async (transaction) => {
        const number = await apps[at % 2].next('t', {
          scope: 'a',
          series: { pattern: `P${at % 5}-{seq}` },
          transaction,
        });
        if (at % 3 === 0) throw new Error('rolled back');
        return [number];
      }).catch((error) => (error.message === 'rolled back' ? [] : Promise.reject(error)));
    const all = (await Promise.all(times(30, issue))).flat();
    expect(all.map((text) => Number(text.slice(3))).sort((a, b) => a - b)).toEqual(times(20, (at) => at + 1));
    expect(await ids.audit('t', all, { scope: 'a' })).toEqual({ missing: [], repeated: [], foreign: [] });
  });

  it('takes one statement once a series is known to be bound', async () => {
    const { ids, gapless, begin } = await site();
    await gapless('t', plain);
    const sql = await begin();
    await until('it is known', async () => {
      const { storeCalls } = ids.stats();
      await ids.next('t', { ...plain, transaction: sql.client });
      return ids.stats().storeCalls === storeCalls + 1;
    });
  });

  it('pins several new patterns of one write, or none', async () => {
    const { ids, url, gapless } = await site();
    const write = (...calls: object[]) =>
      inTransaction(url, (transaction) =>
        Promise.all(together(() => calls.map((call) => outcomeOf(ids.next('t', { ...call, transaction }))))),
      );
    expect(await write(plain, yearly)).toEqual(['INVALID_SERIES', 'INVALID_SERIES']);
    expect(
      await write(yearly, { ...yearly, series: { pattern: 'Y{yy}{seq}' } }, { ...plain, scope: 'b' }),
    ).toEqual(['X271', 'Y272', 'X1']);
    await expect(gapless('t', { scope: 'a', series: { pattern: 'Y{seq}' } })).rejects.toEqual(CLASH);
  });

  it('takes no number for a text that is too long, though the transaction commits', async () => {
    const { ids, url } = await site();
    await ids.raise('short', 7);
    const results = await inTransaction(url, async (transaction) => [
      await outcomeOf(ids.nextMany('short', 3, { transaction })),
      ...(await Promise.all(times(4, () => outcomeOf(ids.next('short', { transaction }))))),
    ]);
    expect(results).toEqual(['COUNTER_EXHAUSTED', 'S8', 'S9', 'COUNTER_EXHAUSTED', 'COUNTER_EXHAUSTED']);
    expect((await ids.counters('short')).counters).toMatchObject([{ next: '10' }]);
    await expect(ids.peek('short')).rejects.toEqual(refusal('COUNTER_EXHAUSTED', /"S10".* limit is 2/));
  });

  it('keeps numbers in the order of their days, and takes none for a date that is refused', async () => {
    const { ids, url, gapless, begin } = await site();
    expect(await gapless('dated', { date: '2020-05-05' })).toBe('20200505-1');
    const undone = await begin();
    await ids.next('dated', { date: '2020-09-09', transaction: undone.client });
    await undone.query('ROLLBACK');
    const dates = ['2020-05-04', '2020-05-07T23:00', '2020-05-06', '2020-05-07T01:00'];
    const results = await inTransaction(url, (transaction) =>
      Promise.all(dates.map((date) => outcomeOf(ids.next('dated', { date, transaction })))),
    );
    expect(results).toEqual(['INVALID_ARGUMENT', '20200507-2', 'INVALID_ARGUMENT', '20200507-3']);
    await expect(ids.peek('dated', { date: '2020-05-06' })).rejects.toEqual(
      refusal('INVALID_ARGUMENT', /2020-05-06 is before 2020-05-07/),
    );
    expect(await gapless('dated', { scope: 'other', date: '2020-01-01' })).toBe('20200101-1');

    // As just after midnight, on an app whose clock is behind.
    await gapless('dated', { date: '2090-01-01' });
    expect([await ids.peek('dated'), await gapless('dated')]).toEqual(['20900101-5', '20900101-5']);
  });

  it('raises in a transaction, so that an import that fails leaves the counter alone', async () => {
    const { ids, gapless, begin } = await site();
    for (const [end, next] of [
      ['ROLLBACK', '20200101-1'],
      ['COMMIT', '20200303-5001'],
    ]) {
      const sql = await begin();
      for (const [used, date] of [
        [5000, '2020-03-03'],
        [40, '2020-02-02'],
      ])
        await ids.raise('dated', used, { date, transaction: sql.client });
      await sql.query(end);
      expect(await gapless('dated', { date: end === 'COMMIT' ? '2020-03-03' : '2020-01-01' })).toBe(next);
      if (end === 'COMMIT')
        await expect(gapless('dated', { date: '2020-03-02' })).rejects.toEqual(refusal('INVALID_ARGUMENT'));
    }
  });

  it('erases every row of one scope, and no other', async () => {
    const { ids, gapless, url } = await site();
    const count = async () => Number((await runSql(url, 'SELECT count(*) AS n FROM idgen_ledger'))[0].n);
    const series = { pattern: 'F{yyMMdd}-{seq}' };
    for (const scope of ['a_', 'a%', 'A', 'aa']) await gapless('dated', { scope, series });
    const others = await count();
    for (const date of ['2020-01-01', '2021-01-01']) await gapless('dated', { scope: 'a', series, date });
    await ids.forget('dated', { scope: 'a' });
    expect(await count()).toBe(others);
    expect(
      await gapless('dated', { scope: 'a', series: { pattern: 'F200101-{seq}' }, date: '2019-01-01' }),
    ).toBe('F200101-1');
  });
});
