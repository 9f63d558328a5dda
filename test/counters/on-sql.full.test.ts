// What the other files of this folder show with a ledger in memory, as an app meets it on a real database.
import { jest } from '@jest/globals';
import { startPgBouncer, startPostgres } from '../../scripts/servers/index.js';
import { times } from '../contract/stores.js';
import { atEnd, refusal } from '../redis/server.js';
import { runSql } from '../support/sql.js';
import { useMariaDb, usePostgres } from '../support/use-database.js';
import { until } from '../support/wait.js';
import { newDatabase, sqlSite } from './sql-site.js';
import { logged } from './support.js';

const DAY_MS = 86_400_000;
const serial = (pattern: string, more = {}) => ({ strategy: 'serial', pattern, timeZone: 'UTC', ...more });
const tag = (t: object) => ({ generators: { t } });
const generators = {
  ticket: { strategy: 'counter' },
  daily: serial('{yyyyMMdd}-{seq}'),
  invoice: serial('INV-{seq}', { gapless: true }),
};
const upTo = (count: number) => times(count, (at) => String(at + 1));
const CLASH = refusal('STATE_MISMATCH', /could repeat IDs/);

afterEach(() => jest.restoreAllMocks());

describe.each([
  ['PostgreSQL', usePostgres],
  ['MariaDB', useMariaDb],
])('on %s', (_, useServer) => {
  const server = useServer();
  const site = (shared: object = { generators }, ledgerOptions = {}) =>
    sqlSite(server.url, shared, ledgerOptions);

  describe('a counter', () => {
    it('leaves no gap through restarts and flushes of Redis', async () => {
      const { deploy, redis, flush } = await site();
      const [{ ids }, all] = [await deploy(), []];
      for (const fault of [redis.restart, flush, redis.restart, flush]) {
        for (let call = 0; call < 3; call++) all.push(await ids.next('ticket'));
        await fault();
      }
      expect(all).toEqual(upTo(12));
    });

    it("has one series for a scope's first calls, which overlap and give today's date or none", async () => {
      const { ids } = await (await site(tag(serial('{yyyy}-{seq}')))).deploy();
      const next = (at: number) => ids.next('t', { scope: 'a', ...(at % 2 && { date: new Date() }) });
      const all = await Promise.all([next(0), next(1)]);
      for (let at = 2; at < 6; at++) all.push(await next(at));
      expect(all.map((id) => id.split('-')[1])).toEqual(upTo(6));
    });

    it('goes on in a past day whose keys have expired', async () => {
      const { deploy, redis } = await site();
      const [first, date] = [await deploy(), '2020-02-02'];
      await first.ids.nextMany('daily', 3, { date });
      await first.close();
      expect(await redis.admin.del(await redis.admin.keys('*20200202*'))).toBe(1);
      expect(await (await deploy()).ids.next('daily', { date })).toBe('20200202-4');
    });

    it('that is gapless does not wait for a silent Redis in a new scope', async () => {
      const { deploy, redis } = await site({ generators, timeoutMs: 3_600_000 });
      const { gapless } = await deploy();
      redis.pause();
      atEnd(() => redis.resume());
      expect(await gapless('invoice', { scope: 'new' })).toBe('INV-1');
    });

    it("shows the database's date while the app's clock leaps 400 days, and after", async () => {
      const { ids } = await (await site()).deploy();
      const realNow = Date.now;
      const today = () => new Date(realNow()).toISOString().slice(0, 10).replaceAll('-', '');
      for (const offsetMs of [400 * DAY_MS, 0]) {
        jest.spyOn(Date, 'now').mockImplementation(() => realNow() + offsetMs);
        const [before, id] = [today(), await ids.next('daily')];
        expect([before, today()]).toContain(id.slice(0, 8));
      }
    });

    it('numbers a week before 1970, and refuses a zone whose name can mean several', async () => {
      const { deploy } = await site(tag(serial('{GGGG}-W{WW}-{seq}')));
      expect(await (await deploy()).ids.next('t', { date: '1965-06-15' })).toBe('1965-W24-1');
      await expect(deploy(tag(serial('{GGGG}-W{WW}-{seq}', { timeZone: 'BST' })))).rejects.toEqual(
        refusal('INVALID_OPTIONS', /several zones/),
      );
    });
  });

  describe('a setting', () => {
    const year = new Date().getUTCFullYear();

    it.each([
      [serial('{seq:13}'), { strategy: 'counter', encoding: 'base32' }],
      [serial('INV-{yyyy}-{seq}'), serial(`INV-${year}-{seq}`)],
      [serial('{yyyy-MM}-{seq}'), serial('{yyyy-MM}-{seq}', { reset: 'year' })],
      [{ strategy: 'timestamp', utcOffset: '+08:00' }, { strategy: 'timestamp' }],
    ])('%j can be corrected to %j until it issues, and that then binds', async (mistake, right) => {
      const { deploy, flush } = await site({});
      await (await deploy(tag(mistake))).close();
      const app = await deploy(tag(right));
      await app.ids.next('t').finally(app.close);
      await flush();
      await expect(deploy(tag(mistake))).rejects.toEqual(CLASH);
    });

    it('of a serial refuses a counter that would print the same text in base32', async () => {
      const { deploy } = await site({});
      await (await deploy(tag(serial('{seq:13}')))).ids.nextMany('t', 19);
      await expect(deploy(tag({ strategy: 'counter', encoding: 'base32' }))).rejects.toEqual(CLASH);
    });

    it.each([
      ['reset', { reset: 'month' }],
      ['fiscalYearStart', { fiscalYearStart: '07-01' }],
    ])('is named when only %s changes', async (option, change) => {
      const { deploy } = await site({});
      const before = serial('{yyyy-MM-dd}-{seq}', {
        reset: 'year',
        ...(option !== 'reset' && { fiscalYearStart: '04-01' }),
      });
      await (await deploy(tag(before))).ids.next('t');
      await expect(deploy(tag({ ...before, ...change }))).rejects.toEqual(
        refusal('STATE_MISMATCH', new RegExp(`another ${option}\\.`)),
      );
    });
  });

  describe('a development database that is made again', () => {
    it('boots while Redis stays, forgets its settings, and counts on above the high-water marks', async () => {
      const { deploy, database } = await site();
      for (const round of [1, 2, 3]) {
        const prefix = 'A' + '1'.repeat(round);
        const app = await deploy({ generators: { ...generators, ticket: { strategy: 'counter', prefix } } });
        expect([await app.ids.next('ticket'), await app.gapless('invoice')]).toEqual([
          prefix + round,
          'INV-1',
        ]);
        await app.close();
        await database.makeAgain();
      }
    });

    const timed = { a: { strategy: 'ordered' }, b: { strategy: 'snowflake' }, c: { strategy: 'timestamp' } };

    it.each([
      ["fallback: 'ledger'", { fallback: 'ledger', generators: timed }],
      ["fallback: 'ledger' and counters", { fallback: 'ledger', generators: { ...timed, ...generators } }],
      ['no Redis', { redis: undefined, generators: timed }],
    ])('boots an app with %s, whose ledger serves timed IDs and repeats none', async (_, options) => {
      const { deploy, database, redis } = await site(options);
      const all: string[] = [];
      const draw = async ({ ids }: any) => {
        for (const tag of Object.keys(timed)) all.push(...(await ids.nextMany(tag, 500)));
      };
      const old = await deploy();
      await draw(old).finally(old.close);
      await database.makeAgain();
      const app = await deploy();
      await draw(app);
      expect((await app.ids.health()).ledger).toMatchObject({ up: true });
      await redis.kill();
      await draw(app);
      expect(app.ids.parseId(await app.ids.next('a'))).toMatchObject({ host: 3 });
      expect(new Set(all).size).toBe(all.length);
    });
  });

  it('staging boots with its own Redis when it is restored from production', async () => {
    const [staging, production] = [await site(), await site()];
    for (const [{ deploy }, count] of [
      [staging, 3],
      [production, 50],
    ] as const) {
      const app = await deploy();
      await Promise.all([app.ids.nextMany('ticket', count), app.gapless('invoice')]).finally(app.close);
    }
    await staging.database.restoreFrom(production.database.url);
    const app = await staging.deploy();
    expect([await app.ids.next('ticket'), await app.gapless('invoice')]).toEqual(['51', 'INV-2']);
  });

  it('test workers with a database each and one Redis are told to take a keyPrefix, and that works', async () => {
    const { deploy, redis } = await site();
    await deploy();
    const { url } = await newDatabase(server.url);
    const { code, message } = await deploy({}, url).catch((error) => error);
    expect([code, /keyPrefix/.test(message), /namespace|new tag/.test(message)]).toEqual([
      'STATE_MISMATCH',
      true,
      false,
    ]);
    const { ids } = await deploy({ redis: { host: redis.host, port: redis.port, keyPrefix: 'b:' } }, url);
    expect(await ids.next('ticket')).toBe('1');
  });

  it('a namespace that is new to a ledger in use is logged', async () => {
    const { deploy } = await site();
    const counts = [];
    for (const namespace of ['shop', 'shop', 'shpo']) {
      counts.push(logged((await deploy({ namespace })).logs, 'is new to a ledger that "shop" uses'));
    }
    expect(counts).toEqual([0, 0, 1]);
  });

  describe('health agrees with the calls of a running app', () => {
    it('whose ledger is replaced', async () => {
      const [{ deploy, database }, other] = [await site(), await site()];
      const app = await deploy();
      await app.gapless('invoice');
      await other.deploy();
      await database.restoreFrom(other.database.url);
      expect((await app.ids.health()).ledger).toMatchObject({ up: false });
      await expect(app.gapless('invoice')).rejects.toEqual(refusal('STATE_MISMATCH'));
    });

    it('whose table is dropped', async () => {
      const { deploy, database } = await site();
      const app = await deploy();
      await app.gapless('invoice');
      await database.dropTable();
      expect((await app.ids.health()).ledger).toMatchObject({ up: false });
      await expect(app.gapless('invoice')).rejects.toEqual(refusal('STATE_MISMATCH', /disposable/));
    });

    it.each([
      ['before', 'Redis', {}],
      ['after', 'Redis', {}],
      ['before', 'no Redis', { redis: undefined }],
      ['after', 'no Redis', { redis: undefined }],
    ])('whose disposable table is dropped, when it is asked %s them, with %s', async (when, _, options) => {
      const { deploy, database } = await site({ generators, ...options }, { disposable: true });
      const app = await deploy();
      const expectUp = async () => expect(await app.ids.health()).toMatchObject({ ledger: { up: true } });
      for (const round of upTo(3)) {
        if (when === 'before') await expectUp();
        expect([await app.gapless('invoice'), await app.ids.next('ticket')]).toEqual(['INV-1', round]);
        await expectUp();
        await database.dropTable();
      }
    });
  });
});

it('repeats no number of any period when a PostgreSQL replica that lost commits is promoted', async () => {
  const postgres = await startPostgres();
  atEnd(() => postgres.stop());
  const { deploy } = await sqlSite(postgres.url, { generators });
  const calls: [string, object][] = [
    ['ticket', {}],
    ['ticket', { scope: 'a' }],
    ['daily', { date: '2020-02-02' }],
    ['daily', { date: '2021-03-03', scope: 'a' }],
  ];
  const drawAll = async ({ ids }: any) =>
    (await Promise.all(calls.map((call) => ids.next(...call)))).map((id) => id.split('-').at(-1));
  const [idle, busy] = [await deploy(), await deploy()];
  await drawAll(idle);
  const promote = await postgres.copy();
  await drawAll(busy).then(() => drawAll(busy));
  await busy.close();
  await promote();
  await until('the idle app has its ledger back', async () => (await idle.ids.health()).ledger!.up);
  expect([await drawAll(idle), await drawAll(await deploy())]).toEqual([
    Array(4).fill('4'),
    Array(4).fill('5'),
  ]);
});

// A crash of the process alone seldom loses such a commit, so a trigger looks at the setting.
it.each(['directly', 'through PgBouncer'])(
  'waits for the disk with each write %s, although the default is not to',
  async (way) => {
    const postgres = await startPostgres();
    atEnd(() => postgres.stop());
    await runSql(postgres.url, 'ALTER USER postgres SET synchronous_commit = off');
    const bouncer = way === 'directly' ? undefined : await startPgBouncer(postgres);
    atEnd(() => bouncer?.stop());
    const { deploy, database } = await sqlSite((bouncer ?? postgres).url, { generators });
    const { ids } = await deploy();
    await runSql(
      database.url,
      'CREATE TABLE settings (value text)',
      `CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
      AS $$ BEGIN INSERT INTO public.settings VALUES (current_setting('synchronous_commit')); RETURN NEW; END $$`,
      'CREATE TRIGGER note AFTER INSERT OR UPDATE ON idgen_ledger FOR EACH ROW EXECUTE FUNCTION note()',
    );
    for (const count of [1, 1, 1, 20])
      await Promise.all(times(count, (scope) => ids.next('ticket', { scope })));
    expect(await runSql(database.url, 'SELECT DISTINCT value FROM settings')).toEqual([{ value: 'on' }]);
  },
);
