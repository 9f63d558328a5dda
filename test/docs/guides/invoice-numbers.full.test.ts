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
beforeAll(async () => void (postgres = await startPostgres()), 180_000);
afterAll(() => postgres?.stop());
const opened: { close(): Promise<void> }[] = [];
afterEach(() => Promise.all(opened.splice(0).map((app) => app.close())));

async function boot(tag: string, options: object) {
  const generators: any = { [tag]: { strategy: 'serial', timeZone: 'UTC', ...options } };
  const ids = await createIdGen({ redis: redis.server.url, ledger: sqlLedger(postgres.url), generators });
  opened.push(ids);
  return ids;
}

it("numbers each company's fiscal year from 1, through rollbacks and a flush", async () => {
  const env = { REDIS_URL: redis.server.url, DATABASE_URL: postgres.url };
  const { values: imports } = await section(PAGE, 'Declare the series').run({ env });
  const app = await Test.createTestingModule({ imports }).compile();
  const client = new pg.Client(postgres.url);
  opened.push(app, { close: () => client.end() });
  await client.connect();
  await client.query('CREATE TABLE invoices (number text PRIMARY KEY, total integer CHECK (total > 0))');
  const globals = { ids: app.get(IdGenService) };

  const peeks = await section(PAGE, 'Backdated invoices').run({ globals });
  expect(peeks.values).toEqual(['ACME/2026-27/00001', 'ACME/2027-28/00001']);

  const { createInvoice } = (await section(PAGE, 'Numbers without gaps').run({ globals })).declared;
  expect(await createInvoice(client, 'ACME', 10, '2027-04-01')).toBe('ACME/2027-28/00001');
  await expect(createInvoice(client, 'ACME', -1, '2027-04-02')).rejects.toThrow('check constraint');
  await redis.client.flushall();
  expect(await createInvoice(client, 'ACME', 10, '2027-04-02')).toBe('ACME/2027-28/00002');
  expect(await createInvoice(client, 'ACME', 10, '2027-03-31')).toBe('ACME/2026-27/00001');
  expect(await createInvoice(client, 'ZED', 10)).toMatch(/^ZED\/\d{4}-\d\d\/00001$/);
  await expect(globals.ids.next('invoice', { scope: 'ACME', transaction: client })).rejects.toThrow(
    /transaction/,
  );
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
