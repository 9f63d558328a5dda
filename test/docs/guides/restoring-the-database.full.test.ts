import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { sqlLedger } from 'nestjs-idgen/sql';
import pg from 'pg';
import { bootApp } from '../../support/app.js';
import { useRedis } from '../../support/use-redis.js';
import { section } from '../guide.js';
import { usePostgres } from '../../support/use-database.js';

const [redis, postgres] = [useRedis(), usePostgres()];
const generators = {
  ticket: { strategy: 'counter' },
  invoice: { strategy: 'serial', pattern: '{scope}-{yyyy}-{seq}', timeZone: 'UTC', gapless: true },
} as const;
const ACME = { scope: 'acme', date: '2027-03-31' };

const boot = () => bootApp({ redis: redis.server.url, ledger: sqlLedger(postgres.url), generators });
const backUp = () => postgres.run('DROP TABLE IF EXISTS backup; CREATE TABLE backup AS TABLE idgen_ledger');
const restore = () => postgres.run('TRUNCATE idgen_ledger; INSERT INTO idgen_ledger TABLE backup');

beforeEach(() => postgres.run('DROP TABLE IF EXISTS idgen_ledger; DROP FUNCTION IF EXISTS idgen_ledger'));

it('goes on above the lost numbers while an app knows them, and logs that', async () => {
  const { ids, logs, close } = await boot();
  await ids.next('ticket');
  await backUp();
  await ids.nextMany('ticket', 51_999);
  await restore();
  await redis.client.flushall();
  expect(await ids.nextNumber('ticket').finally(close)).toBeGreaterThan(52_000);
  expect(logs).toContainEqual({ level: 'warn', message: expect.stringMatching(/ledger.*raised/is) });
});

it('goes on above the lost numbers after the steps, when nothing else remembers them', async () => {
  const before = await boot();
  await before.ids.next('ticket');
  await backUp();
  await before.ids.nextMany('ticket', 51_999);
  await before.ids.raise('invoice', 1234, ACME);
  await before.close();
  await restore();
  await redis.client.flushall();

  const cwd = mkdtempSync(join(tmpdir(), 'idgen-guide-'));
  writeFileSync(join(cwd, 'idgen.json'), JSON.stringify({ ledger: postgres.url, generators }));
  await section('docs/guides/restoring-the-database.md', 'Before the apps connect')
    .shell({ cwd, env: { REDIS_URL: redis.server.url } })
    .finally(() => rmSync(cwd, { recursive: true }));

  const { ids, close } = await boot();
  const transaction = new pg.Client(postgres.url);
  await transaction.connect();
  await transaction.query('BEGIN');
  const numbers = [await ids.next('ticket'), await ids.next('invoice', { ...ACME, transaction })];
  await Promise.all([transaction.end(), close()]);
  expect(numbers).toEqual(['52001', 'acme-2027-1235']);
});
