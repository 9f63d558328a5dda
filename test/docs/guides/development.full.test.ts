import { Test } from '@nestjs/testing';
import { IdGenService } from 'nestjs-idgen';
import { sqlLedger } from 'nestjs-idgen/sql';
import pg from 'pg';
import { atEnd } from '../../redis/server.js';
import { bootApp } from '../../support/app.js';
import { usePostgres } from '../../support/use-database.js';
import { useRedis } from '../../support/use-redis.js';
import { section } from '../guide.js';

const guide = (heading: string) => section('docs/guides/development.md', heading);
const [redis, postgres] = [useRedis(), usePostgres()];
const REFUSED = { code: 'STATE_MISMATCH' };
const generators = { ticket: { strategy: 'counter' } };

const urlOf = (database: string) => postgres.url.replace(/\w+$/, database);

async function remake(database: string, template = 'template1') {
  await postgres.run(`DROP DATABASE IF EXISTS ${database} WITH (FORCE)`);
  await postgres.run(`CREATE DATABASE ${database} TEMPLATE ${template}`);
}

async function connect(database: string) {
  const client = new pg.Client(urlOf(database));
  await client.connect();
  return client;
}

const boot = (database: string, options: any = {}) =>
  bootApp({ redis: redis.server.url, ledger: sqlLedger(urlOf(database)), generators, ...options });

/** Boots an app, takes one ticket in a transaction, and stops the app. */
async function ticket(database: string, options?: object) {
  const { ids, close } = await boot(database, options);
  const transaction = await connect(database);
  try {
    await transaction.query('BEGIN');
    const number = await ids.next('ticket', { transaction });
    await transaction.query('COMMIT');
    return number;
  } finally {
    await Promise.all([transaction.end(), close()]);
  }
}

const unpin = (database: string) =>
  guide('A dropped database').shell({ env: { REDIS_URL: redis.server.url, DATABASE_URL: urlOf(database) } });

it.each([
  [false, '2'],
  [true, '1'],
])('boots on a database that was dropped and made again, with gapless: %s', async (gapless, second) => {
  const onNewDatabase = () =>
    remake('dev').then(() => ticket('dev', { generators: { ticket: { strategy: 'counter', gapless } } }));
  expect([await onNewDatabase(), await onNewDatabase()]).toEqual(['1', second]);
  await redis.client.flushall();
  expect(await onNewDatabase()).toBe('1');
});

it('takes a database in another place once the tag is unpinned', async () => {
  await remake('dev');
  await remake('other');
  await ticket('dev');
  await expect(ticket('other')).rejects.toMatchObject(REFUSED);
  await unpin('other');
  expect(await ticket('other')).toBe('2');
});

it('takes a pattern that could print an old number once the tag is unpinned', async () => {
  const withPattern = (pattern: string) =>
    ticket('dev', { generators: { ticket: { strategy: 'serial', pattern } } });
  await remake('dev');
  expect(await withPattern('T1{seq}')).toBe('T11');
  await expect(withPattern('T{seq}')).rejects.toMatchObject(REFUSED);
  await unpin('dev');
  expect(await withPattern('T{seq}')).toBe('T2');
});

it('runs workers side by side on one Redis, and lets one drop its tables', async () => {
  async function worker(JEST_WORKER_ID: string) {
    const env = { JEST_WORKER_ID, REDIS_URL: redis.server.url, DATABASE_URL: urlOf('test') };
    const { values: imports } = await guide('Parallel test workers').run({ env });
    const app = await Test.createTestingModule({ imports }).compile();
    atEnd(() => app.close());
    return app.get(IdGenService);
  }
  await remake('test_1');
  await remake('test_2');
  const workers = [await worker('1'), await worker('2')];
  expect(await Promise.all(workers.map((ids) => ids.next('ticket')))).toEqual(['1', '1']);

  const client = await connect('test_1');
  await client.query('DROP TABLE idgen_ledger').finally(() => client.end());
  expect(await (await worker('1')).next('ticket')).toBe('2');
});

describe('a copy of production', () => {
  beforeEach(async () => {
    await remake('production');
    await ticket('production');
    await remake('staging', 'production');
  });

  it('goes on above the copied rows under its own keyPrefix, also after a refresh', async () => {
    const own = { redis: `${redis.server.url}?keyPrefix=staging:` };
    expect(await ticket('staging', own)).toBe('2');
    expect([await ticket('production'), await ticket('production')]).toEqual(['2', '3']);
    await remake('staging', 'production');
    expect(await ticket('staging', own)).toBe('4');
  });

  it("gets production's apps refused, if it has their Redis keys", async () => {
    expect(await ticket('staging')).toBe('2');
    await expect(ticket('production')).rejects.toMatchObject(REFUSED);
  });

  it('starts every counter again under another namespace', async () => {
    expect(await ticket('staging', { namespace: 'staging' })).toBe('1');
  });
});
