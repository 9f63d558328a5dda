// A real build of each release stores its state and ends. Today's code then opens that state.
import { IdGenModule, IdGenService } from '../../lib/index.js';
import { sqlLedger } from '../../lib/ledger/sql/index.js';
import { buildReleased, RELEASES, type Release } from '../../scripts/released.js';
import { bootApp } from '../support/app.js';
import { loadReleased } from '../support/released.js';
import { inTransaction } from '../support/sql.js';
import { useMariaDb, usePostgres } from '../support/use-database.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
const databases = { PostgreSQL: usePostgres(), MariaDB: useMariaDb() };
const SQL = ['PostgreSQL', 'MariaDB'] as const;

type Version = Release | 'today';
type LedgerName = (typeof SQL)[number] | 'redis' | 'none';

let tables = 0;
beforeEach(() => void tables++);
beforeAll(() => Promise.all(RELEASES.map(buildReleased)));

/** Boots an app, does the work, and shuts the app down. Each test has a table of its own. */
async function run<T>(
  version: Version,
  name: LedgerName,
  generators: object,
  work: (ids: any) => Promise<T>,
) {
  const build = version === 'today' ? { IdGenModule, IdGenService, sqlLedger } : await loadReleased(version);
  const ledger =
    name === 'none' || name === 'redis'
      ? name
      : build.sqlLedger(databases[name].url, { table: `ledger_${tables}` });
  const options: any = { redis: redis.server.url, generators, ...(ledger !== 'none' && { ledger }) };
  const { ids, close } = await bootApp(options, {}, build);
  return work(ids).finally(close);
}

const serial = (pattern: string, more = {}) => ({ strategy: 'serial', pattern, timeZone: 'UTC', ...more });
const countOf = (id: string) => Number(/\d+$/.exec(id)![0]);

const COUNTERS = {
  ticket: { strategy: 'counter' },
  row: { strategy: 'segment' },
  invoice: serial('INV-{yyyy}-{seq}'),
  monthly: serial('M-{yyyyMM}-{seq}'),
  endless: { strategy: 'serial', pattern: 'E-{seq}' },
};
const GAPLESS = {
  ticket: { ...COUNTERS.ticket, gapless: true },
  invoice: { ...COUNTERS.invoice, gapless: true },
};

type Target = [tag: string, options?: object];

const TARGETS: Target[] = [
  ['ticket'],
  ['ticket', { scope: 'acme' }],
  // The accent is a character of its own. The oldest release stores the scope in this spelling.
  ['ticket', { scope: 'cafe\u0301' }],
  ['row'],
  ['invoice'],
  ['invoice', { scope: 'acme' }],
  ['monthly', { scope: '{a}:"b"' }],
  ['endless'],
];
const GAPLESS_TARGETS = TARGETS.filter(([tag]) => tag in GAPLESS);

/** Draws more from each counter than a first block holds, and gives its first and last count. */
async function draw(ids: any, targets: Target[], more = {}) {
  const drawn = [];
  for (const [tag, options] of targets) {
    const counts = (await ids.nextMany(tag, 150, { ...options, ...more })).map(countOf);
    drawn.push({ counter: JSON.stringify([tag, options]), first: counts[0], last: counts.at(-1) });
  }
  return drawn;
}

type Drawn = Awaited<ReturnType<typeof draw>>;

function expectAbove(after: Drawn, before: Drawn) {
  expect(after).toHaveLength(before.length);
  expect(after.filter(({ first }, at) => !(first > before[at].last))).toEqual([]);
}

describe.each(RELEASES)('the counters of the release at commit %s', (release) => {
  const drawAll = (version: Version, ledger: LedgerName, targets = TARGETS) =>
    run(version, ledger, COUNTERS, (ids) => draw(ids, targets));

  it.each([...SQL, 'redis'] as const)('go on above its numbers, with %s as the ledger', async (ledger) => {
    const before = await drawAll(release, ledger);
    expectAbove(await drawAll('today', ledger), before);
  });

  it.each(SQL)('go on from %s alone, after a flush', async (ledger) => {
    const before = await drawAll(release, ledger);
    await redis.client.flushall();
    expectAbove(await drawAll('today', ledger), before);
  });

  it.each([...SQL, 'redis'] as const)(
    'repeat nothing on %s when the deploy is rolled back',
    async (ledger) => {
      await drawAll(release, ledger);
      const today = await drawAll('today', ledger);
      const back = await drawAll(release, ledger);
      // The release may still hold a block from before the deploy.
      expect(
        back.filter(({ first, last }, at) => first <= today[at].last && last >= today[at].first),
      ).toEqual([]);
    },
  );

  describe.each(SQL)("move from ledger: 'redis' to %s", (ledger) => {
    it('also in a scope that was idle while its tag moved', async () => {
      const before = await drawAll(release, 'redis');
      const others = ['ticket', 'invoice', 'monthly'].map((tag): Target => [tag, { scope: 'busy' }]);
      await drawAll('today', 'redis', others);
      await drawAll('today', ledger, others);
      expectAbove(await drawAll('today', ledger), before);
    });

    it('and stay moved after a flush', async () => {
      const before = await drawAll(release, 'redis');
      const moved = await drawAll('today', ledger);
      expectAbove(moved, before);
      await redis.client.flushall();
      expectAbove(await drawAll('today', ledger), moved);
    });

    it('as gapless tags, also in a scope that was idle while its tag moved', async () => {
      const drawGapless = (targets: Target[]) =>
        run('today', ledger, GAPLESS, (ids) =>
          inTransaction(databases[ledger].url, (transaction) => draw(ids, targets, { transaction })),
        );
      const before = await drawAll(release, 'redis', GAPLESS_TARGETS);
      await drawGapless(Object.keys(GAPLESS).map((tag) => [tag, { scope: 'busy' }]));
      expectAbove(await drawGapless(GAPLESS_TARGETS), before);
    });
  });
});

describe('what only the release at commit bfb3c43 stores', () => {
  it.each(SQL)('past periods go on above its numbers, on %s', async (ledger) => {
    const lastMonth = new Date(Date.now() - 35 * 24 * 3_600_000);
    const targets: Target[] = [
      ['monthly', { date: lastMonth }],
      ['invoice', { date: '2020-03-31', scope: 'acme' }],
    ];
    const before = await run('bfb3c43', ledger, COUNTERS, (ids) => draw(ids, targets));
    expectAbove(await run('today', ledger, COUNTERS, (ids) => draw(ids, targets)), before);
  });

  it.each(SQL)('gapless numbers go on with no gap, on %s', async (ledger) => {
    const drawGapless = (version: Version) =>
      run(version, ledger, GAPLESS, (ids) =>
        inTransaction(databases[ledger].url, (transaction) => draw(ids, GAPLESS_TARGETS, { transaction })),
      );
    await drawGapless('bfb3c43');
    expect((await drawGapless('today')).map(({ first }) => first)).toEqual(GAPLESS_TARGETS.map(() => 151));
  });

  const year = new Date().getUTCFullYear();
  const SETTINGS = {
    pattern: [{ strategy: 'serial', pattern: `INV-${year}-{seq:4}` }, serial('INV-{yyyy}-{seq:4}')],
    utcOffset: [{ strategy: 'timestamp', utcOffset: '+01:00' }, { strategy: 'timestamp' }],
  };

  it.each([
    ['pattern', 'PostgreSQL', 'kept'],
    ['pattern', 'PostgreSQL', 'flushed'],
    ['pattern', 'MariaDB', 'flushed'],
    ['pattern', 'redis', 'kept'],
    ['utcOffset', 'PostgreSQL', 'kept'],
    ['utcOffset', 'PostgreSQL', 'flushed'],
    ['utcOffset', 'MariaDB', 'flushed'],
    ['utcOffset', 'redis', 'kept'],
    ['utcOffset', 'none', 'kept'],
  ] as const)(
    'its %s refuses one that clashes, with the ledger %s and Redis %s',
    async (setting, ledger, state) => {
      const [old, clashing] = SETTINGS[setting];
      const next = (version: Version, doc: object) => run(version, ledger, { doc }, (ids) => ids.next('doc'));
      const before = await next('bfb3c43', old);
      if (state === 'flushed') await redis.client.flushall();
      await expect(next('today', clashing)).rejects.toMatchObject({ code: 'STATE_MISMATCH' });
      expect(await next('today', old)).not.toBe(before);
      await expect(next('today', clashing)).rejects.toMatchObject({ code: 'STATE_MISMATCH' });
    },
  );
});
