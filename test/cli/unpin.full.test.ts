import { sqlLedger } from 'nestjs-idgen/sql';
import { newDatabase } from '../counters/sql-site.js';
import { boot, refusal } from '../redis/server.js';
import { useMariaDb, usePostgres } from '../support/use-database.js';
import { useRedis } from '../support/use-redis.js';
import { config, idgen, jsonRows } from './idgen.js';

const redis = useRedis();
const servers = { PostgreSQL: usePostgres(), MariaDB: useMariaDb(), redis: undefined };
const counters = (prefix: string, other = prefix) => ({
  t: { strategy: 'counter', prefix },
  other: { strategy: 'counter', prefix: other },
});
const CLASH = refusal('STATE_MISMATCH', /could repeat IDs/);

/** Boots an app, issues one ID of each tag, and shuts it down. */
async function issue(ledger: string, generators: object) {
  const options = {
    redis: redis.server.url,
    ledger: ledger === 'redis' ? ledger : sqlLedger(ledger),
    generators,
  };
  const { ids, close } = await boot(options);
  return Promise.all(Object.keys(generators).map((tag) => ids.next(tag))).finally(close);
}

const unpin = (ledger: string, generators: object, ...args: string[]) =>
  idgen(['unpin', ...args, ...config({ redis: redis.server.url, ledger, generators })]);

it.each(['PostgreSQL', 'MariaDB', 'redis'] as const)(
  "says what could repeat, and with --yes drops one tag's settings from %s, and keeps its count",
  async (name) => {
    const ledger = servers[name] ? (await newDatabase(servers[name].url)).url : name;
    await issue(ledger, counters('A1'));
    // The file already has the settings that are refused.
    const wanted = counters('A', 'A1');
    const asked = await unpin(ledger, wanted, 't');
    expect(asked).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/"A1".*could then repeat/s),
      stderr: expect.stringMatching(/Nothing was dropped.*--yes/),
    });
    await expect(issue(ledger, wanted)).rejects.toEqual(CLASH);

    const done = await unpin(ledger, wanted, 't', '--yes');
    expect(done).toMatchObject({ code: 0, lines: [...asked.lines, 'They are dropped.'], stderr: '' });
    await expect(issue(ledger, counters('A'))).rejects.toEqual(CLASH);
    expect(await issue(ledger, wanted)).toEqual(['A2', 'A12']);
    await expect(issue(ledger, counters('A1'))).rejects.toEqual(CLASH);
  },
);

it('frees a tag that counts in another ledger, as the refusal advises', async () => {
  const [old, next] = [await newDatabase(servers.PostgreSQL.url), await newDatabase(servers.MariaDB.url)];
  const generators = { t: { strategy: 'counter' } };
  await issue(old.url, generators);
  await expect(issue(next.url, generators)).rejects.toEqual(refusal('STATE_MISMATCH', /idgen unpin "t"/));
  const { code, stdout } = await unpin(next.url, generators, 't', '--yes', '--json');
  expect([code, jsonRows(stdout).at(-1)]).toEqual([0, { tag: 't', dropped: true }]);
  expect(await issue(next.url, generators)).toEqual(['2']);
});

it("frees the default for ledger: 'redis'", async () => {
  const options = { redis: redis.server.url, default: { strategy: 'counter' } };
  const { url } = await newDatabase(servers.PostgreSQL.url);
  await (await boot({ ...options, ledger: sqlLedger(url) })).close();
  await expect(boot({ ...options, ledger: 'redis' })).rejects.toEqual(refusal('STATE_MISMATCH'));
  expect(
    await idgen(['unpin', 'default', '--yes', ...config({ ...options, ledger: 'redis' })]),
  ).toMatchObject({ code: 0 });
  expect(await (await boot({ ...options, ledger: 'redis' })).ids.next('t')).toBe('1');
});

it('says so when nothing is remembered, and asks for a tag when it gets none', async () => {
  expect(await unpin('redis', {}, 'unknown', '--yes')).toMatchObject({
    code: 0,
    lines: ['Nothing is remembered of "unknown".'],
  });
  expect(await unpin('redis', {}, '--yes')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Give a tag'),
  });
});
