import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from '@jest/globals';
import type { IdGenErrorCode } from '../../lib/errors.js';
import type { Ledger } from '../../lib/ledger/ledger.js';
import { TEN } from './contract.js';
import { DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';

const fails = (action: () => unknown, code: IdGenErrorCode) => expectFailure(action, code, PASSWORD);

/** As the module does. With a short timeout, a healthy server on a busy machine may need a second try. */
async function reserveWithRetries(ledger: Ledger, tries = 20): Promise<bigint> {
  return ledger.reserve('a', TEN).catch((error) => {
    if (error.code !== 'LEDGER_UNAVAILABLE' || tries === 1) throw error;
    return reserveWithRetries(ledger, tries - 1);
  });
}

describe.each(DATABASES)('sqlLedger on $name', (kind) => {
  const db = useDatabase(kind);

  describe('refuses to open with', () => {
    test('a wrong or missing password', async () => {
      await expectFailure(db.ledger(db.appUrl('not/this')).open, 'AUTH_FAILED', 'not/this');
      await fails(db.ledger(db.appUrl('')).open, 'AUTH_FAILED');
    });

    test('a password that the server repeats, as a user name', async () => {
      const url = db.appUrl('hunter2').replace('//app', '//hunter2');
      expect((await expectFailure(db.ledger(url).open, 'AUTH_FAILED', 'hunter2')).message).toContain('***');
      const encoded = db.appUrl('hunter/2').replace('//app', '//hunter%2F2');
      for (const url of [encoded, `${encoded.replace(':hunter%2F2', '')}?password=hunter%2F2`])
        await expectFailure(db.ledger(url).open, 'AUTH_FAILED', 'hunter/2');
    });

    test('a database or schema that does not exist', async () => {
      await fails(db.ledger(`${db.server.url}_typo`).open, 'INVALID_OPTIONS');
      await fails(db.ledger(db.server.url, { table: 'typo.marks' }).open, 'INVALID_OPTIONS');
    });

    test('no table and no right to create it', async () => {
      await fails(db.ledger(db.appUrl(), { table: 'absent' }).open, 'PERMISSION_DENIED');
    });

    test.each(['SELECT', 'INSERT', 'UPDATE'])('no right to %s', async (right) => {
      await db.run(`REVOKE ${right} ON idgen_ledger FROM app`);
      await fails(db.ledger().open, 'PERMISSION_DENIED');
      await fails(db.ledger().check, 'PERMISSION_DENIED');
    });

    test('a table with other columns', async () => {
      await db.run('ALTER TABLE idgen_ledger DROP COLUMN format');
      await fails(db.ledger().open, 'STATE_MISMATCH');
    });

    test('a table that a crash would empty', async () => {
      await db.run(kind.makeUnsafe);
      expect((await fails(db.ledger().open, 'STATE_MISMATCH')).message).toContain('crash-safe');
    });

    test('a table without its primary key', async () => {
      await db.run(`${kind.dropAll}; ${kind.ddl.replace('PRIMARY KEY', '')}`);
      await fails(db.ledger().open, 'STATE_MISMATCH');
    });
  });

  test('a column that is too narrow fails the call, and cuts no number short', async () => {
    await db.run(`${kind.dropAll}; ${kind.ddl.replace(/\w+\(38, 0\)/, 'numeric(2, 0)')}`);
    await fails(() => db.ledger().reserve('a', { floor: 99n, size: 1n }), 'LEDGER_UNAVAILABLE');
  });

  test('a table that vanishes is not made again, for it would count from the start', async () => {
    const ledger = db.ledger(db.server.url);
    await ledger.reserve('a', TEN);
    await db.run('DROP TABLE idgen_ledger');
    await fails(() => ledger.reserve('a', TEN), 'STATE_MISMATCH');
    await fails(() => ledger.reserve('a', TEN), 'STATE_MISMATCH');
  });

  test('database down: calls and boots fail, and both resume by themselves', async () => {
    const [running, booting] = [db.ledger(), db.ledger()];
    await running.reserve('a', TEN);
    await db.server.kill();
    try {
      const error = await fails(() => running.reserve('a', TEN), 'LEDGER_UNAVAILABLE');
      expect(error.message).toContain(`127.0.0.1:${db.server.port}`);
      await fails(booting.open, 'LEDGER_UNAVAILABLE');
    } finally {
      await db.server.restart();
    }
    expect(await running.reserve('a', TEN)).toBe(20n);
    expect(await booting.reserve('a', TEN)).toBe(30n);
  });

  test('database read-only, as after a failover: calls fail until it takes writes', async () => {
    const ledger = db.ledger();
    await db.run(kind.setReadOnly(true));
    await fails(() => ledger.reserve('a', TEN), 'LEDGER_UNAVAILABLE').finally(() =>
      db.run(kind.setReadOnly(false)),
    );
    expect(await ledger.reserve('a', TEN)).toBe(10n);
  });

  test('database frozen: all waiting calls end with one timeout, and a late commit repeats nothing', async () => {
    const ledger = db.ledger(db.appUrl(), { timeoutMs: 1000 });
    const before = await reserveWithRetries(ledger);
    await db.whileFrozen(async () => {
      const calls = Array.from({ length: 1000 }, () => ledger.reserve('a', TEN).catch((error) => error));
      const errors = new Set(await Promise.all(calls));
      expect([...errors]).toMatchObject([{ code: 'LEDGER_UNAVAILABLE' }]);
      const whileConnecting = await fails(() => ledger.reserve('a', TEN), 'LEDGER_UNAVAILABLE');
      expect(whileConnecting.message).toContain('no answer in 1000 ms');
    });
    expect(await reserveWithRetries(ledger)).toBeGreaterThanOrEqual(before + 10n);
  });

  test('database frozen: close ends the calls in flight, and the ledger can be used again', async () => {
    const ledger = db.ledger(db.appUrl(), { timeoutMs: 3_600_000 });
    await ledger.reserve('a', TEN);
    await db.whileFrozen(async () => {
      const failure = fails(() => ledger.reserve('a', TEN), 'LEDGER_UNAVAILABLE');
      await sleep(20);
      await ledger.close();
      expect((await failure).message).toContain('closed');
    });
    expect(await ledger.reserve('a', TEN)).toBeGreaterThanOrEqual(20n);
  });

  // Last, because it changes the password.
  test('a function gives the URL for each new connection, so a password can rotate', async () => {
    const passwords = ['expired-one', PASSWORD];
    const ledger = db.ledger(async () => db.appUrl(passwords.shift()));
    await expectFailure(ledger.open, 'AUTH_FAILED', 'expired-one');
    expect([await ledger.reserve('a', TEN), await ledger.reserve('a', TEN)]).toEqual([10n, 20n]);

    let password = PASSWORD;
    const running = db.ledger(() => db.appUrl(password));
    await running.open();
    await db.run(kind.createUser.replace(/CREATE(.*?);.*/, 'ALTER$1').replace(PASSWORD, (password = 'next')));
    await db.server.restart();
    await expect(reserveWithRetries(running)).resolves.toBe(30n);
  });
});
