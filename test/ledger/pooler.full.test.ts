import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createIdGen } from 'nestjs-idgen/core';
import { startPgBouncer, type Server } from '../../scripts/servers/index.js';
import { runSql } from '../support/sql.js';
import { sleep } from '../support/wait.js';
import { expectToTile, TEN } from './contract.js';
import { DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';
import { driver } from './libraries.js';

const db = useDatabase(DATABASES[0]);
let pooler: Server;

// With one server connection, every client gets the session that the others have used.
beforeAll(async () => void (pooler = await startPgBouncer(db.server, 1)));
afterAll(() => pooler?.stop());

test('behind PgBouncer, ledgers leave no setting and no prepared statement in the session', async () => {
  const ledgers = [1, 2, 3].map(() => db.ledger(pooler.url));
  const highs: bigint[] = [];
  for (let round = 0; round < 5; round++) {
    highs.push(...(await Promise.all(ledgers.map((ledger) => ledger.reserve('a', TEN)))));
  }
  expectToTile(highs.map((high) => ({ ...TEN, high })));
  const left = `SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE source = 'session'
    AND name NOT IN ('client_encoding', 'application_name') AND name !~ '^transaction_'`;
  expect(await runSql(pooler.url, left)).toEqual([]);
});

test('a ledger has the same place through PgBouncer', async () => {
  expect(await db.ledger(pooler.url).place()).toBe(await db.ledger().place());
});

describe("50 transactions that each await an ID, with PgBouncer's default pool of 20", () => {
  const generators = {
    ticket: { strategy: 'counter' },
    invoice: { strategy: 'serial', pattern: '{yyyy}-{seq}', timeZone: 'UTC', gapless: true },
  } as const;
  let shared: Server;
  beforeAll(async () => void (shared = await startPgBouncer(db.server)));
  afterAll(() => shared?.stop());

  /** The first 20 hold their connections before any asks. Gives each one's number, or its error. */
  async function crowd(ledgerUrl: string, tag: keyof typeof generators, timeoutMs: number) {
    await db.ledger().open();
    const ledger = db.ledger(ledgerUrl, { timeoutMs });
    const ids = await createIdGen({ ledger, generators, timeoutMs: 30_000, retries: 0 });
    const { transact, end } = await driver(shared.url, 50);
    let begun = 0;
    const request = async (transaction: unknown) => {
      for (begun++; begun < 20;) await sleep(5);
      const id = await (tag === 'invoice' ? ids.next(tag, { transaction }) : ids.next(tag));
      return Number(id.replace(/.*-/, ''));
    };
    const calls = Array.from({ length: 50 }, () => transact(request).catch((error) => error));
    return Promise.all(calls).finally(() => Promise.all([end(), ids.close()]));
  }
  const expectAll = (numbers: number[]) =>
    expect(numbers.toSorted((a, b) => a - b)).toEqual(Array.from({ length: 50 }, (_, i) => i + 1));

  test('all get a gapless number', async () => expectAll(await crowd(shared.url, 'invoice', 30_000)));

  test('for another ID, the error names the pooler and the cure', async () => {
    const errors = (await crowd(shared.url, 'ticket', 1500)).filter((result) => result instanceof Error);
    const { message } = await expectFailure(() => Promise.reject(errors[0]), 'LEDGER_UNAVAILABLE', PASSWORD);
    expect(message).toMatch(/through a pooler.*a pool of its own/);
  });

  test('with a pool of its own, the ledger serves all', async () =>
    expectAll(await crowd(pooler.url, 'ticket', 30_000)));
});
