import { inspect } from 'node:util';
import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import type { SqlLedger } from 'nestjs-idgen/sql';
import { sleep } from '../support/wait.js';
import { READ, TEN } from './contract.js';
import { ALL_DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';
import { driver, LIBRARIES, type Library } from './libraries.js';

const UNDO = new Error('Roll back.');
const undone = (transaction: Promise<unknown>) => expect(transaction).rejects.toThrow(UNDO.message);

describe.each(ALL_DATABASES)('reserveIn on $name', (kind) => {
  const db = useDatabase(kind);
  const opened: Library[] = [];
  let ledger: SqlLedger;

  const connect = async (library = driver, url = db.server.url) =>
    opened[opened.push(await library(url)) - 1];
  const draw = (transaction: unknown, ...names: string[]) =>
    ledger.reserveIn(
      transaction,
      names.map((name) => ({ name, floor: 0n, size: 1n })),
      'proof',
    );

  beforeEach(async () => void (await (ledger = db.ledger()).reserve('proof', TEN)));
  afterEach(() => Promise.all(opened.splice(0).map((library) => library.end())));

  describe.each(Object.entries(LIBRARIES))('with %s', (_, library) => {
    test('gives exact numbers, and a rollback gives them back', async () => {
      const { transact } = await connect(library);
      const wanted = [
        { name: "a'?$1", floor: 2n ** 63n, size: 1n },
        { name: '😀', floor: 0n, size: 3n },
        { name: '\uffff', floor: 5n, size: 2n },
      ];
      const reserve = (transaction: unknown) => ledger.reserveIn(transaction, wanted, 'proof');
      await undone(transact((transaction) => reserve(transaction).then(() => Promise.reject(UNDO))));
      expect(await ledger.list('a', { limit: 9 })).toEqual([]);
      expect(await transact(reserve)).toEqual([2n ** 63n + 1n, 3n, 7n]);
      expect(await transact(reserve)).toEqual([2n ** 63n + 2n, 6n, 9n]);
      expect(await transact((transaction) => draw(transaction, '😀'))).toEqual([7n]);
    });

    test('refuses what is not an open transaction, and takes no number', async () => {
      const { transact, outside } = await connect(library);
      for (const value of outside) await expectFailure(() => draw(value, 'a'), 'INVALID_ARGUMENT', PASSWORD);
      const { ended } = await transact(async (ended) => ({ ended }));
      await expect(draw(ended, 'a')).rejects.toThrow(/transaction/i);
      expect(await ledger.reserve('a', READ)).toBe(0n);
    });

    test('refuses a database with another ledger, or with none', async () => {
      const { transact } = await connect(library);
      const refusal = async () => {
        const call = () => transact((transaction) => draw(transaction, 'a'));
        return (await expectFailure(call, 'STATE_MISMATCH', PASSWORD)).message;
      };
      await transact((transaction) => draw(transaction, 'a'));
      await db.run(`DELETE FROM idgen_ledger WHERE name = 'proof'`);
      expect(await refusal()).toContain('another ledger');
      expect(await ledger.reserve('a', READ)).toBe(1n);
      await db.run('DROP TABLE idgen_ledger');
      expect(await refusal()).toContain('no such table');
    });

    test("leaves a deadlock as the library's own error", async () => {
      const both = [await connect(library), await connect(library)];
      let holding = 0;
      const results = await Promise.allSettled(
        both.map(({ transact }, i) =>
          transact(async (transaction) => {
            await draw(transaction, 'ab'[i]);
            for (holding++; holding < 2;) await sleep(5);
            return draw(transaction, 'ba'[i]);
          }),
        ),
      );
      const errors = results.flatMap((result) => (result.status === 'rejected' ? [result.reason] : []));
      expect(errors.map(({ name }) => name === 'IdGenError')).toEqual([false]);
      expect(inspect(errors[0], { depth: 6 })).toMatch(/40P01|1213/);
      expect(await ledger.reserve('a', READ)).toBe(1n);
    });
  });

  test.each([undefined, null, 'tx', {}])('refuses %j', async (value) => {
    await expectFailure(() => draw(value, 'a'), 'INVALID_ARGUMENT', PASSWORD);
  });

  test('refuses a row of another format, and leaves it', async () => {
    await db.run(`INSERT INTO idgen_ledger VALUES ('a', 5, 2)`);
    const { transact } = await connect();
    await transact((transaction) => expectFailure(() => draw(transaction, 'a'), 'STATE_MISMATCH', PASSWORD));
    expect(await db.run('SELECT high FROM idgen_ledger WHERE format = 2')).toEqual([{ high: '5' }]);
  });

  test('those who wait for a new row go on when its first writer rolls back, and other names never wait', async () => {
    const [first, other, ...waiting] = await Promise.all([1, 2, 3, 4, 5].map(() => connect()));
    let draws: Promise<bigint[]>[] = [];
    await undone(
      first.transact(async (transaction) => {
        await draw(transaction, 'b');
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
