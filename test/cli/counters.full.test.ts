import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import { mongo } from 'mongoose';
import { mongoLedger } from 'nestjs-idgen/mongo';
import { startMongo } from '../../scripts/servers/index.js';
import { usePostgres } from '../support/use-database.js';
import { useRedis } from '../support/use-redis.js';
import { config, idgen, jsonRows } from './idgen.js';

const generators = {
  ticket: { strategy: 'counter' },
  stock: { strategy: 'segment' },
  note: { strategy: 'serial', pattern: '{branch}-{yyyy}-{seq:3}', timeZone: 'UTC', values: ['branch'] },
  invoice: { strategy: 'serial', pattern: 'INV-{seq:3}', gapless: true },
} as const;
const [redis, postgres] = [useRedis(), usePostgres()];
const withLedger = (...args: string[]) => idgen([...args, ...config({ generators, ledger: postgres.url })]);
const run = (...args: string[]) => withLedger(...args, '--redis', redis.server.url);
const startApp = () =>
  createIdGen({
    redis: redis.server.url,
    ledger: sqlLedger(postgres.url),
    generators: { ticket: generators.ticket, note: generators.note },
  });

beforeEach(() => postgres.run('DROP TABLE IF EXISTS idgen_ledger; DROP FUNCTION IF EXISTS idgen_ledger'));

it("reads and raises a running app's counter, and takes nothing", async () => {
  const ids = await startApp();
  await ids.nextMany('ticket', 3);
  expect(await run('peek', 'ticket')).toMatchObject({ code: 0, lines: ['4'], stderr: '' });
  expect(await run('raise', 'ticket', '9007199254740993')).toMatchObject({ code: 0, stderr: '' });
  expect(await ids.next('ticket').finally(ids.close)).toBe('9007199254740994');
});

it('refuses --ledger redis for a new tag of an app whose default counts in SQL', async () => {
  const file = config({ redis: redis.server.url, default: { strategy: 'counter' } });
  expect((await idgen(['next', 'a', '--ledger', postgres.url, ...file])).lines).toEqual(['1']);
  expect((await idgen(['next', 'b', '--ledger', 'redis', ...file])).stderr).toContain('STATE_MISMATCH');
});

it('reaches a ledger in MongoDB, and shows no password of a URL that it cannot read', async () => {
  const server = await startMongo();
  const client = new mongo.MongoClient(server.url);
  const onMongo = (url: string, ...args: string[]) =>
    idgen([...args, ...config({ generators: { ticket: generators.ticket }, ledger: url })]);
  try {
    expect(await onMongo(server.url, 'doctor')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('No table yet'),
    });
    expect(await onMongo(server.url, 'raise', 'ticket', '41')).toMatchObject({ code: 0 });
    const ids = await createIdGen({
      ledger: mongoLedger(client.db()),
      generators: { ticket: generators.ticket },
    });
    expect(await ids.next('ticket').finally(ids.close)).toBe('42');
    const { code, stderr } = await onMongo('mongodb://app:hunter2/@127.0.0.1', 'peek', 'ticket');
    expect([code, stderr.includes('hunter2')]).toEqual([2, false]);
  } finally {
    await client.close().then(server.stop);
  }
});

it('takes no tag from the ledger in use when it reads a copy', async () => {
  const ids = await startApp();
  await ids.next('ticket');
  const input = await ids.next('note', { values: { branch: 'BER' } });
  await postgres.run(
    'CREATE TABLE backup (LIKE idgen_ledger INCLUDING ALL); INSERT INTO backup SELECT * FROM idgen_ledger',
  );
  const file = config({
    generators,
    redis: redis.server.url,
    ledger: { url: postgres.url, table: 'backup' },
  });
  const commands = [
    ['peek', 'ticket'],
    ['counters', 'ticket'],
    ['audit', 'note'],
  ];
  for (const command of commands)
    expect(await idgen([...command, ...file], { input })).toMatchObject({ code: 0 });
  const unconfirmed = await idgen(['forget', 'ticket', '--scope', 'a', ...file]);
  expect(unconfirmed.stderr).toContain('Nothing was erased');
  expect(await ids.next('note', { values: { branch: 'BER' } })).toMatch(/-002$/);
  expect([await ids.health(), await ids.next('ticket').finally(ids.close)]).toMatchObject([
    { ledger: { up: true } },
    '2',
  ]);
});

it('lists every scope, over several pages', async () => {
  const ids = await startApp();
  const scopes = Array.from({ length: 600 }, (_, n) => `shop ${String(n).padStart(3, '0')}`);
  await Promise.all(scopes.map((scope) => ids.next('ticket', { scope }))).finally(ids.close);
  expect((await run('counters', 'ticket')).lines).toEqual(scopes.map((scope) => `scope="${scope}" next=2`));
});

it('takes a date, a time zone and values', async () => {
  await run('raise', 'note', '41', '--date', '2026-06-30');
  const newYear = ['note', '--value', 'branch=BER', '--date', '2027-01-01T01:00:00Z'];
  expect((await run('peek', ...newYear)).lines).toEqual(['BER-2027-001']);
  expect((await run('next', ...newYear, '--time-zone', 'America/Lima')).lines).toEqual(['BER-2026-042']);
  expect(jsonRows((await run('counters', 'note', '--json')).stdout)).toEqual([
    { scope: '', period: '2026', next: '43' },
  ]);
});

it('takes no range of a segment, and says whom a raise does not reach', async () => {
  expect((await run('raise', 'stock', '7')).stderr).toContain('Restart them');
  for (let round = 0; round < 2; round++) expect((await run('peek', 'stock')).lines).toEqual(['8']);
});

it('draws no gapless number', async () => {
  expect(await run('next', 'invoice')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('is gapless'),
  });
  expect(await withLedger('peek', 'invoice')).toMatchObject({ lines: ['INV-001'], stderr: '' });
});

it('audits a scope in its own series, from a file or a pipe, and erases it only with --yes', async () => {
  const scope = ['--scope', 'acme'];
  const own = [...scope, '--series', '{ pattern: "A/{seq}", start: 5 }'];
  expect((await run('next', 'note', '-n', '5', ...own)).lines).toEqual(['A/5', 'A/6', 'A/7', 'A/8', 'A/9']);
  await run('raise', 'note', '3', '--scope', 'other', '--date', '2026-06-30');
  const [, file] = config('total;number\r\n1,50;A/5\r\n2;A/8\r\n3;A/8\r\n4;B/1\r\n');
  const audit = ['audit', 'note', ...own, ...config({ generators, ledger: postgres.url })];
  const [table, json, whole, absent, clashing, shown] = await Promise.all([
    idgen([...audit, file, '--column', 'number']),
    idgen([...audit, '--json', '--from', 'A/8'], { input: 'A/8' }),
    idgen(audit, { input: ' number \n--------\n A/5\n A/6\n A/7\n A/8\n A/9\n(5 rows)\n' }),
    idgen([...audit, `${file}.absent`]),
    run('peek', 'note', ...scope, '--series', '{"pattern":"A/{yy}{seq}"}'),
    run('forget', 'note', ...scope),
  ]);
  expect(table).toMatchObject({
    code: 1,
    lines: ['missing A/6 to A/7', 'missing A/9', 'repeated A/8', 'foreign "B/1"'],
    stderr: '',
  });
  expect(jsonRows(json.stdout)).toEqual([{ finding: 'missing', from: 'A/9', to: 'A/9' }]);
  expect(whole).toMatchObject({ code: 0, lines: ['No number is missing, repeated or foreign.'] });
  expect(absent).toMatchObject({ code: 2, stderr: expect.stringContaining('ENOENT') });
  expect(clashing).toMatchObject({ code: 2, stderr: expect.stringContaining('INVALID_SERIES') });
  expect(shown).toMatchObject({ code: 1, lines: ['scope="acme" next=10'] });

  expect((await run('counters', 'note', ...scope)).lines).toEqual(shown.lines);
  expect((await run('forget', 'note', ...scope, '--yes')).code).toBe(0);
  expect((await run('counters', 'note')).lines).toEqual(['scope="other" period=2026 next=4']);
});

it('works with a ledger and no Redis, and warns that a Redis would not hear of a raise', async () => {
  expect((await withLedger('raise', 'ticket', '10')).stderr).toContain('No Redis was named');
  expect((await withLedger('next', 'ticket', '-n', '2')).lines).toEqual(['11', '12']);
  const { stdout } = await withLedger('next', 'order');
  expect((await idgen(['parse'], { input: stdout })).stdout).toContain(' host=3 ');
});

it('takes the host number from --first-host', async () => {
  const { stdout } = await run('next', 'order', '--first-host', '1');
  expect((await idgen(['parse'], { input: stdout })).stdout).toContain(' host=1 ');
});
