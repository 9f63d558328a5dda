import { Test } from '@nestjs/testing';
import type { Tokens } from 'marked';
import { IdGenService } from 'nestjs-idgen';
import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import pg from 'pg';
import { type DatabaseServer, startPostgres } from '../../../scripts/servers/index.js';
import { useRedis } from '../../support/use-redis.js';
import { section } from '../guide.js';
import { readPage } from '../manual.js';

const PAGE = 'docs/guides/invoice-numbers.md';
const redis = useRedis();
let postgres: DatabaseServer;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.stop());
const opened: { close(): Promise<void> }[] = [];
afterEach(() => Promise.all(opened.splice(0).map((app) => app.close())));

async function boot(tag: string, options: object) {
  const generators: any = { [tag]: { strategy: 'serial', timeZone: 'UTC', ...options } };
  const ids = await createIdGen({ redis: redis.server.url, ledger: sqlLedger(postgres.url), generators });
  opened.push(ids);
  return ids;
}

it('bills companies from their settings page to their deletion, through rollbacks and a flush', async () => {
  const env = { REDIS_URL: redis.server.url, DATABASE_URL: postgres.url };
  const { values: imports } = await section(PAGE, 'Declare the series').run({ env });
  const app = await Test.createTestingModule({ imports }).compile();
  const client = new pg.Client(postgres.url);
  opened.push(app, { close: () => client.end() });
  await client.connect();
  await client.query(
    "CREATE TABLE invoices (company text, number text CHECK (number NOT LIKE 'X%'), UNIQUE (company, number))",
  );
  const ids = app.get(IdGenService);
  const run = (heading: string) => section(PAGE, heading).run({ globals: { ids } });

  expect((await run('The settings page')).values).toEqual([
    { next: 'A/0050' },
    { field: 'pattern', message: expect.stringMatching(/the limit is 16\.$/) },
  ]);
  expect((await run('Backdated invoices')).values).toEqual(['STD/26-27/00001', 'STD/27-28/00001']);

  const { createInvoice } = (await run('Numbers without gaps')).declared;
  const create = (...args: unknown[]) => createInvoice(client, ...args);
  expect(await create('zed', null, '2027-04-01')).toBe('STD/27-28/00001');
  await expect(create('zed', { pattern: 'X{FY}-{seq}' }, '2027-04-02')).rejects.toThrow('check constraint');
  await redis.client.flushall();
  expect(await create('zed', { pattern: 'Z{FY}-{seq}' }, '2027-04-02')).toBe('Z2027-2');
  await expect(create('zed', null, '2027-04-01')).rejects.toMatchObject({
    facts: { lastDate: '2027-04-02' },
  });
  expect(await create('zed', null, '2027-03-31')).toBe('STD/26-27/00001');
  await expect(ids.next('invoice', { scope: 'zed', transaction: client })).rejects.toThrow(/transaction/);

  const series = { pattern: 'A/{seq}' };
  const { continueAfter } = (await run('Importing old invoices')).declared;
  for (const [last, end] of [
    ['A/70', 'ROLLBACK'],
    ['A/4', 'COMMIT'],
  ]) {
    await client.query('BEGIN');
    await continueAfter(client, 'acme', series, last, '2020-01-01');
    await client.query(end);
  }
  expect(await create('acme', series)).toBe('A/5');
  expect((await run('The audit')).values).toEqual([
    { missing: [{ from: 'A/2', to: 'A/3' }], repeated: ['A/4'], foreign: ['A/9'] },
  ]);

  await run('Deleting a tenant');
  expect((await ids.counters('invoice')).counters.map(({ scope }) => scope)).toEqual(['zed', 'zed']);
});

const { rows } = readPage(PAGE).tokens.find(({ type }) => type === 'table') as Tokens.Table;
const codesOf = ({ text }: Tokens.TableCell) => [...text.matchAll(/`(.+?)`/g)].map(([, code]) => code);

it.each(rows.map((row, at) => [at, ...row.map(codesOf)] as const))(
  'prints row %i of the table',
  async (at, [pattern], [options, call = ''], [text]) => {
    const [declared, given] = new Function(`return [${options}, { ${call} }]`)();
    const ids = await boot(`row${at}`, { pattern, ...declared });
    expect(await ids.next(`row${at}`, { date: '2027-03-09', ...given })).toBe(text);
  },
);

it('refuses the change of pattern that it names, and goes on through the safe ones', async () => {
  const next = async (pattern: string) => {
    const ids = await boot('changed', { pattern });
    return ids.next('changed').finally(() => ids.close());
  };
  expect(await next('INV-2027-{seq:4}')).toBe('INV-2027-0001');
  await expect(next('INV-{yyyy}-{seq:4}')).rejects.toMatchObject({ code: 'STATE_MISMATCH' });
  expect(await next('INV-2027-{seq:5}')).toBe('INV-2027-00002');
  expect(await next('BILL-2027-{seq:5}')).toBe('BILL-2027-00003');
});
