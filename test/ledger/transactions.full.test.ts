import { describe, expect, jest, test } from '@jest/globals';
import { transactionHost } from '../entities/nestjs-cls.js';
import { sleep, until } from '../support/wait.js';
import { READ } from './contract.js';
import { ALL_DATABASES, PASSWORD } from './databases.js';
import { expectFailure } from './failure.js';
import { type Connect, driver, LIBRARIES } from './libraries.js';
import { sqlTransactionContract, UNDO, undone, useTransactions } from './transaction-contract.js';

/** Another way to the connection of a library that is listed already. It is the same on MySQL as on MariaDB. */
const OTHER_WAY = /callbacks|all requests|nestjs-cls|QueryRunner|global|context|controlled/;

describe.each(ALL_DATABASES)('reserveIn on $name', (kind) => {
  const context = useTransactions(kind);
  const { db, connect, draw } = context;

  describe.each(Object.entries(LIBRARIES).filter(([name]) => kind.name !== 'MySQL' || !OTHER_WAY.test(name)))(
    'with %s',
    (_, library) => sqlTransactionContract(context, library),
  );

  test.each([undefined, null, 'tx', {}])('refuses %j', async (value) => {
    await expectFailure(() => draw(value, 'a'), 'INVALID_ARGUMENT', PASSWORD);
  });

  test("says what is wrong with a pool, and with Knex's or Sequelize's ended transaction", async () => {
    const refusalOf = async (value: unknown) =>
      (await expectFailure(() => draw(value, 'a'), 'INVALID_ARGUMENT', PASSWORD)).message;
    const [withCallbacks, withPromises] = (await connect()).outside;
    for (const pool of [withCallbacks, withPromises])
      expect(await refusalOf(pool)).toContain('This is a pool');
    for (const library of [LIBRARIES.Knex, LIBRARIES.Sequelize]) {
      const { ended } = await (await connect(library)).transact(async (ended) => ({ ended }));
      expect(await refusalOf(ended)).toContain('its transaction has ended');
    }
  });

  test("serves Drizzle's transactions through the one object that nestjs-cls injects", async () => {
    const { transact, outside } = await connect(LIBRARIES.Drizzle, 2);
    const { host, transaction, close } = await transactionHost(outside[0], async (connectionToken) => ({
      connectionToken,
      optionsFactory: (db: unknown) => ({
        wrapWithTransaction: (_: unknown, work, setTx) => transact((tx) => (setTx(tx), work())),
        getFallbackInstance: () => db,
      }),
    }));
    // From here on, Drizzle's transactions are followed.
    await transact((tx) => draw(tx, 'b'));
    const drawn = Promise.all([1, 2, 3, 4].map(() => host.withTransaction(() => draw(transaction, 'a'))));
    expect((await drawn.finally(close)).flat().toSorted()).toEqual([1n, 2n, 3n, 4n]);
  });

  test("refuses Drizzle's ended transaction while another one has its connection", async () => {
    const { transact } = await connect(LIBRARIES.Drizzle, 1);
    const used = await transact(async (tx) => (await draw(tx, 'a'), { tx }));
    const unused = await transact(async (tx) => ({ tx }));
    await transact(async (open: any) => {
      const savepoint = await open.transaction(async (tx: unknown) => ({ tx }));
      for (const { tx } of [used, unused, savepoint]) {
        await expectFailure(() => draw(tx, 'a'), 'INVALID_ARGUMENT', PASSWORD);
      }
      expect(await draw(open, 'a')).toEqual([2n]);
    });
  });

  test("refuses Drizzle's savepoint once the transaction around it has ended", async () => {
    const { transact } = await connect(LIBRARIES.Drizzle, 1);
    const { outer } = await transact(async (outer: any) => (await draw(outer, 'a'), { outer }));
    await transact(() =>
      outer.transaction((inner) => expectFailure(() => draw(inner, 'a'), 'INVALID_ARGUMENT', PASSWORD)),
    );
  });

  describe("with Drizzle's transactions that began before its first gapless call", () => {
    // Drizzle's classes are loaded anew, as in a new process.
    const fresh: Connect = async (...args) => {
      let library;
      await jest.isolateModulesAsync(async () => void (library = await LIBRARIES.Drizzle(...args)));
      return library;
    };

    test('commits no number that an ended one drew in the next', async () => {
      const { transact } = await connect(fresh, 1);
      const { ended } = await transact(async (ended) => ({ ended }));
      await expect(transact(() => draw(ended, 'a'))).rejects.toThrow(/this commit would leave a gap/);
      expect(await transact((open) => draw(open, 'a'))).toEqual([1n]);
    });

    test('refuses an ended one in a transaction that began later', async () => {
      const { transact } = await connect(fresh, 1);
      const { ended } = await transact(async (ended) => ({ ended }));
      await transact((first) => draw(first, 'a'));
      await transact(() => expectFailure(() => draw(ended, 'a'), 'INVALID_ARGUMENT', PASSWORD));
    });

    test('serves those that were still waiting for the pool, and refuses them once they have ended', async () => {
      const { transact } = await connect(fresh, 1);
      const all = await Promise.all(
        [1, 2, 3].map(() => transact(async (tx) => ({ tx, highs: await draw(tx, 'a') }))),
      );
      expect(all.map(({ highs }) => highs)).toEqual([[1n], [2n], [3n]]);
      await transact(async () => {
        for (const { tx } of all) await expectFailure(() => draw(tx, 'a'), 'INVALID_ARGUMENT', PASSWORD);
      });
    });

    test('serves an open one and its savepoint, and refuses each once it has ended', async () => {
      const { transact } = await connect(fresh, 1);
      await transact(async (open: any) => {
        const { ended } = await open.transaction(async (ended) => (await draw(ended, 'a'), { ended }));
        await expectFailure(() => draw(ended, 'a'), 'INVALID_ARGUMENT', PASSWORD);
        await open.transaction((later) => draw(later, 'a'));
        await draw(open, 'a');
      });
      expect(await context.ledger.reserve('a', READ)).toBe(3n);
    });
  });

  test('after join, writes nothing once the savepoint around it has rolled back', async () => {
    const { transact } = await connect();
    await transact(async (client: any) => {
      await client.query('SAVEPOINT inner_work');
      const joined = await context.ledger.join(client);
      await client.query('ROLLBACK TO SAVEPOINT inner_work');
      await expectFailure(() => draw(joined, 'a'), 'INVALID_ARGUMENT', PASSWORD);
    });
    expect(await context.ledger.reserve('a', READ)).toBe(0n);
  });

  test.each(['ROLLBACK', 'ROLLBACK TO SAVEPOINT work'])(
    '%s just ahead of a later statement stops its write',
    async (undo) => {
      const { transact } = await connect();
      await transact(async (client: any) => {
        // MySQL counts a rollback only once the transaction has opened a table.
        if (undo !== 'ROLLBACK') await client.query('SELECT * FROM idgen_ledger');
        await client.query('SAVEPOINT work');
        const joined = await context.ledger.join(client);
        const query = client.query.bind(client);
        jest.spyOn(client, 'query').mockImplementation(async (statement: any) => {
          if (/INSERT|_draw_/.test(statement.sql ?? statement.text)) await query(undo);
          return query(statement);
        });
        await expectFailure(() => draw(joined, 'a'), 'INVALID_ARGUMENT', PASSWORD);
      });
      expect(await context.ledger.reserve('a', READ)).toBe(0n);
    },
  );

  if (kind.name === 'MariaDB') {
    test("refuses an ORM's pool even where the server's autocommit is off, and every connection is in a transaction", async () => {
      await db.run('SET GLOBAL autocommit = 0');
      try {
        for (const [name, library] of Object.entries(LIBRARIES)) {
          if (!/^(Drizzle|Kysely|MikroORM)/.test(name)) continue;
          const { outside } = await connect(library);
          await expectFailure(() => draw(outside[0], 'a'), 'INVALID_ARGUMENT', PASSWORD);
        }
      } finally {
        await db.run('SET GLOBAL autocommit = 1');
      }
    });
  }

  if (kind.name !== 'PostgreSQL') {
    // With autocommit off, the next statement is in a transaction again.
    test.each(['COMMIT', 'ROLLBACK', 'BEGIN'])(
      'after join, writes nothing once a lone %s has ended it',
      async (end) => {
        const { transact } = await connect();
        await transact(async (client: any) => {
          await client.query('SET autocommit = 0');
          const joined = await context.ledger.join(client);
          await client.query(end);
          await expectFailure(() => draw(joined, 'a'), 'INVALID_ARGUMENT', PASSWORD);
        });
      },
    );
  }

  if (kind.name === 'PostgreSQL') {
    const functionName = async () =>
      (await db.run(`SELECT proname FROM pg_proc WHERE proname ~ '^idgen_ledger_draw_'`))[0].proname;

    test('draws through its function, and without it once that is gone', async () => {
      const { transact } = await connect();
      const one = () => transact((client) => draw(client, 'a'));
      expect(await one()).toEqual([1n]);
      await db.run(`DROP FUNCTION ${await functionName()}`);
      expect((await expectFailure(one, 'STATE_MISMATCH', PASSWORD)).message).toContain('function');
      expect(await one()).toEqual([2n]);
      await db.run(`DELETE FROM idgen_ledger WHERE name = 'proof'`);
      expect((await expectFailure(one, 'STATE_MISMATCH', PASSWORD)).message).toContain('another ledger');
    });

    test("reaches its own table, whatever the transaction's search path finds", async () => {
      await db.run(
        'CREATE SCHEMA tenant; CREATE TABLE tenant.idgen_ledger (LIKE idgen_ledger INCLUDING ALL)',
      );
      const { transact } = await connect();
      await transact(async (client: any) => {
        await client.query('SET LOCAL search_path = tenant');
        expect([await draw(client, 'a'), await draw(client, 'a', 'b')]).toEqual([[1n], [2n, 1n]]);
      }).finally(() => db.run('DROP SCHEMA tenant CASCADE'));
      expect(await context.ledger.reserve('a', READ)).toBe(2n);
    });

    test('does without a function that not every user may call', async () => {
      const name = await functionName();
      await db.run(`REVOKE EXECUTE ON FUNCTION ${name} FROM PUBLIC`);
      await (context.ledger = db.ledger(db.server.url)).open();
      const { transact } = await connect(() => driver(db.appUrl()));
      const drawn = transact((client) => draw(client, 'a'));
      expect(await drawn.finally(() => db.run(`DROP FUNCTION ${name}`))).toEqual([1n]);
    });

    test('never uses the function of a schema that was renamed, which names the old one', async () => {
      await db.run('CREATE SCHEMA before');
      await db.ledger(db.server.url, { table: 'before.marks' }).reserve('proof', { floor: 0n, size: 1n });
      await db.run('ALTER SCHEMA before RENAME TO after');
      await (context.ledger = db.ledger(db.server.url, { table: 'after.marks' })).open();
      const { transact } = await connect();
      expect(await transact((client) => draw(client, 'a'))).toEqual([1n]);
    });
  }

  test('a size of 0 locks a row, also a new one, and gives its latest number; a list waits for no lock', async () => {
    const [first, second] = [await connect(), await connect()];
    const lock = (transaction: unknown) =>
      context.ledger.reserveIn(transaction, [{ name: 'a', ...READ }], 'proof');
    for (const high of [0n, 1n]) {
      const events: string[] = [];
      const { waiting } = await first.transact(async (holder) => {
        expect(await lock(holder)).toEqual([high]);
        const waiting = second.transact(async (transaction) => {
          const joined = await context.ledger.join(transaction);
          await context.ledger.listIn(joined, 'a', { limit: 9 });
          events.push('listed');
          return lock(joined).finally(() => events.push('locked'));
        });
        await until('the other has listed', () => events.length);
        await sleep(150);
        expect(events).toEqual(['listed']);
        await draw(holder, 'a');
        return { waiting };
      });
      expect(await waiting).toEqual([high + 1n]);
    }
  });

  test('deletes the rows of a prefix, given the right, and waits for no locked neighbour', async () => {
    const [{ ledger }, { transact }] = [context, await connect()];
    await Promise.all(
      Array.from({ length: 250 }, (_, i) => ledger.reserve(`b${i}`, { floor: 0n, size: 1n })),
    );
    await transact((transaction) => ledger.reserveIn(transaction, [{ name: 'b', ...READ }], 'proof'));
    const { message } = await expectFailure(() => ledger.delete('b'), 'PERMISSION_DENIED', PASSWORD);
    expect(message).toContain('GRANT DELETE ON idgen_ledger');
    await db.run('GRANT DELETE ON idgen_ledger TO app');
    await transact((transaction) => draw(transaction, 'a', 'c').then(() => ledger.delete('b')));
    const left = await db.run('SELECT name FROM idgen_ledger ORDER BY name');
    expect(left.map(({ name }) => String(name))).toEqual(['a', 'c', 'proof']);
    expect(await transact((transaction) => draw(transaction, 'b'))).toEqual([1n]);
  });

  test('says so when runSql gives no rows', async () => {
    const { transact } = await connect();
    await transact(async (client: any) => {
      const mute = { runSql: async (sql: string) => void (await client.query(sql)) };
      const { message } = await expectFailure(() => draw(mute, 'a'), 'INVALID_ARGUMENT', PASSWORD);
      expect(message).toMatch(/runSql gave undefined.*Roll back/);
    });
  });

  test('a user with only the documented rights can join and draw', async () => {
    const { transact } = await connect(() => driver(db.appUrl()));
    expect(await transact(async (client) => draw(await context.ledger.join(client), 'a'))).toEqual([1n]);
  });

  test('refuses a row of another format, and leaves it', async () => {
    await db.run(`INSERT INTO idgen_ledger VALUES ('a', 5, 2)`);
    const { transact } = await connect();
    await transact((transaction) => expectFailure(() => draw(transaction, 'a'), 'STATE_MISMATCH', PASSWORD));
    expect(await db.run('SELECT high FROM idgen_ledger WHERE format = 2')).toEqual([{ high: '5' }]);
  });

  test('those who wait for a new row go on when its first writer rolls back, and other names never wait', async () => {
    const [first, other, ...waiting] = await Promise.all([1, 2, 3, 4, 5].map(() => connect()));
    // A row that has been deleted is new again.
    await db.run('GRANT DELETE ON idgen_ledger TO app');
    await first.transact((transaction) => draw(transaction, 'b'));
    await context.ledger.delete('b');
    let draws: Promise<bigint[]>[] = [];
    await undone(
      first.transact(async (transaction) => {
        await draw(transaction, 'b');
        // InnoDB would deadlock them on a row that is not committed.
        if (kind.name !== 'PostgreSQL')
          expect(await db.run(`SELECT high FROM idgen_ledger WHERE name = 'b'`)).toEqual([{ high: '0' }]);
        draws = waiting.map(({ transact }) => transact((next) => draw(next, 'b')));
        await sleep(300);
        expect(await other.transact((next) => draw(next, 'a', 'c'))).toEqual([1n, 1n]);
        throw UNDO;
      }),
    );
    expect((await Promise.all(draws)).flat().toSorted()).toEqual([1n, 2n, 3n]);
  });

  test('writes with many names, in any order, neither deadlock nor leave a gap', async () => {
    const names = Array.from({ length: 1100 }, (_, i) => `n${i}`);
    const clients = await Promise.all([1, 2, 3].map(() => connect()));
    const drawn = await Promise.all(
      clients.map(({ transact }, i) => transact((tx) => draw(tx, ...(i % 2 ? names : names.toReversed())))),
    );
    expect(drawn.map((highs) => [...new Set(highs)]).toSorted()).toEqual([[1n], [2n], [3n]]);
  });

  test('under REPEATABLE READ, never gives a number from an old snapshot', async () => {
    if (kind.name === 'MariaDB') await db.run('/*M!101108 SET GLOBAL innodb_snapshot_isolation = ON */');
    const [early, late] = [await connect(), await connect()];
    const result = early.transact(async (client: any) => {
      if (kind.name === 'PostgreSQL') await client.query('SET TRANSACTION ISOLATION LEVEL REPEATABLE READ');
      await client.query('SELECT * FROM idgen_ledger');
      await late.transact((transaction) => draw(transaction, 'a'));
      return draw(client, 'a');
    });
    if (kind.name === 'PostgreSQL') await expect(result).rejects.toMatchObject({ code: '40001' });
    else expect(await result).toEqual([2n]);
  });
});
