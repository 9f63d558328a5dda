import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger, type SqlLedgerOptions } from 'nestjs-idgen/sql';
import type { Server } from '../../scripts/servers/index.js';
import { startPglite } from '../../scripts/servers/pglite.js';
import { runSql } from '../support/sql.js';
import { READ, TEN } from './contract.js';
import { ALL_DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';
import { driver } from './libraries.js';

const pglite = { ...ALL_DATABASES[0], name: 'PGlite', start: startPglite };
const generators = {
  ticket: { strategy: 'counter' },
  invoice: { strategy: 'serial', pattern: 'INV-{seq:4}', timeZone: 'UTC', gapless: true },
} as const;

describe.each([...ALL_DATABASES, pglite])('a dropped table on $name', (kind) => {
  let server: Server;
  const toClose: (() => Promise<unknown>)[] = [];
  const run = (script: string) => runSql(server.url, ...script.split(';'));
  const drop = () => run('DROP TABLE idgen_ledger');
  const isPostgres = () => server.url.startsWith('postgres');
  function ledger(options?: SqlLedgerOptions) {
    const made = sqlLedger(server.url, { timeoutMs: 10_000, ...options });
    toClose.push(made.close);
    return made;
  }
  const refusal = async (action: () => unknown) =>
    (await expectFailure(action, 'STATE_MISMATCH', PASSWORD)).message;

  /** An app with no Redis, and how it takes an invoice number. */
  async function boot(options?: SqlLedgerOptions) {
    const ids = await createIdGen({ ledger: ledger(options), generators, timeoutMs: 20_000 });
    const { transact, end } = await driver(server.url);
    toClose.push(end, ids.close);
    return { ids, invoice: () => transact((transaction) => ids.next('invoice', { transaction })) };
  }

  beforeAll(async () => void (server = await kind.start()));
  beforeEach(() => run(kind.dropAll));
  afterEach(async () => {
    for (const close of toClose.splice(0).reverse()) await close();
  });
  afterAll(() => server?.stop());

  test('stops open and check, and the statement in the refusal lets a new table be made', async () => {
    await ledger().reserve('a', TEN);
    await drop();
    const message = await refusal(ledger().open);
    expect(await refusal(ledger().check)).toBe(message);
    expect(message).toMatch(/Restore the table.*raise each counter.*disposable: true/s);
    await run(/run (DROP .*?), and/.exec(message)![1]);
    expect(await ledger().reserve('a', TEN)).toBe(10n);
    await drop();
    await refusal(ledger().open);
  });

  test('is used again once it is restored', async () => {
    await ledger().reserve('a', TEN);
    await run('ALTER TABLE idgen_ledger RENAME TO backup');
    const waiting = ledger();
    await refusal(waiting.open);
    await run('ALTER TABLE backup RENAME TO idgen_ledger');
    expect(await waiting.reserve('a', TEN)).toBe(20n);
  });

  test('is noticed for a table that an earlier release made, from the first boot on', async () => {
    await run(kind.ddl.split(';')[0]);
    await ledger().open();
    await drop();
    await refusal(ledger().open);
  });

  test('is noticed in another schema, and concerns no other table', async () => {
    await run(kind.createSchema);
    await ledger({ table: 'other.idgen_ledger' }).open();
    await run('DROP TABLE other.idgen_ledger');
    await refusal(ledger({ table: 'other.idgen_ledger' }).open);
    expect(await ledger().reserve('a', TEN)).toBe(10n);
  });

  test('fails the calls of a running app, which name the option for tests', async () => {
    const { ids, invoice } = await boot();
    await invoice();
    await drop();
    expect(await refusal(invoice)).toContain('disposable');
    expect(await refusal(() => ids.next('ticket'))).toContain('disposable');
  });

  describe('that is disposable', () => {
    test('is made again at boot, and by any call', async () => {
      await ledger().open();
      await drop();
      const disposable = ledger({ disposable: true });
      expect(await disposable.check()).toEqual({ exists: false });
      expect(await disposable.reserve('a', TEN)).toBe(10n);
      await drop();
      expect(await disposable.reserve('a', TEN)).toBe(10n);
      await drop();
      expect(await disposable.reserve('a', READ)).toBe(0n);
      await drop();
      expect(await disposable.list('', { limit: 9 })).toEqual([]);
    });

    test('gives gapless numbers after each drop', async () => {
      const { invoice } = await boot({ disposable: true });
      for (let round = 0; round < 2; round++) {
        expect([await invoice(), await invoice()]).toEqual(['INV-0001', 'INV-0002']);
        await drop();
      }
    });

    test('gives one to a transaction that has read before, on MySQL at its second try', async () => {
      const { ids } = await boot({ disposable: true });
      const { transact, end } = await driver(server.url);
      toClose.push(end);
      await run('CREATE TABLE customers (id int)');
      const invoice = () =>
        transact(async (transaction: any) => {
          await transaction.query('SELECT * FROM customers');
          return ids.next('invoice', { transaction });
        });
      await invoice();
      await drop();
      // InnoDB hides a table from a transaction whose first read is older.
      if (!isPostgres())
        await expect(invoice()).rejects.toThrow(/definition has changed|insufficient history/);
      expect([await invoice(), await invoice()]).toEqual(['INV-0001', 'INV-0002']);
      await drop();
      await ids.health();
      expect(await invoice()).toBe('INV-0001');
    });
  });
});

describe.each(ALL_DATABASES)('a user who may not create routines on $name', (kind) => {
  const db = useDatabase(kind);

  test('boots on a table that has none', async () => {
    await db.run(kind.dropAll.split(';')[1]);
    const ledger = db.ledger();
    const [high] = await Promise.all([ledger.reserve('a', TEN), ledger.now()]);
    expect(high).toBe(10n);
  });

  test('sees the documented one', async () => {
    await db.run('DROP TABLE idgen_ledger');
    expect((await expectFailure(db.ledger().open, 'STATE_MISMATCH', PASSWORD)).message).toContain('dropped');
  });

  if (kind.name === 'PostgreSQL') return;

  test('makes no table either, unless it is disposable', async () => {
    await db.run(`${kind.dropAll}; GRANT CREATE ON idgen.* TO app`);
    for (let boot = 0; boot < 2; boot++) await expectFailure(db.ledger().open, 'PERMISSION_DENIED', PASSWORD);
    expect(await db.ledger(db.appUrl(), { disposable: true }).reserve('a', TEN)).toBe(10n);

    await db.run(`${kind.dropAll}; GRANT CREATE ROUTINE ON idgen.* TO app`);
    await db.ledger().open();
    expect(
      await db.run(
        `SELECT routine_name AS name FROM information_schema.routines WHERE routine_schema = 'idgen'`,
      ),
    ).toEqual([{ name: 'idgen_ledger' }]);
  });
});
