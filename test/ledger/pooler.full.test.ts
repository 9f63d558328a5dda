import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { startPgBouncer, type Server } from '../../scripts/servers/index.js';
import { runSql } from '../support/sql.js';
import { expectToTile, TEN } from './contract.js';
import { DATABASES, useDatabase } from './databases.js';

const db = useDatabase(DATABASES[0]);
let pooler: Server;

// With one server connection, every client gets the session that the others have used.
beforeAll(async () => void (pooler = await startPgBouncer(db.server, 1)), 180_000);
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
