import { inspect } from 'node:util';
import { afterEach, beforeEach, expect, test } from '@jest/globals';
import type { SqlLedger } from 'nestjs-idgen/sql';
import { sleep } from '../support/wait.js';
import { READ, TEN } from './contract.js';
import { PASSWORD, useDatabase, type ALL_DATABASES } from './databases.js';
import { expectFailure } from './failure.js';
import { driver, type Library } from './libraries.js';

export const UNDO = new Error('Roll back.');
export const undone = (transaction: Promise<unknown>) => expect(transaction).rejects.toThrow(UNDO.message);

/** A database and a ledger for the enclosing `describe`. `draw` takes one number of each name. */
export function useTransactions(kind: (typeof ALL_DATABASES)[number]) {
  const db = useDatabase(kind);
  const opened: Library[] = [];

  const connect = async (library = driver, url = db.server.url) =>
    opened[opened.push(await library(url)) - 1];
  const draw = (transaction: unknown, ...names: string[]) =>
    context.ledger.reserveIn(
      transaction,
      names.map((name) => ({ name, floor: 0n, size: 1n })),
      'proof',
    );

  beforeEach(async () => void (await (context.ledger = db.ledger()).reserve('proof', TEN)));
  afterEach(() => Promise.all(opened.splice(0).map((library) => library.end())));

  const context = { db, connect, draw, ledger: undefined as unknown as SqlLedger };
  return context;
}

/** What `reserveIn` must do with the transactions of any library. */
export function transactionContract(
  context: ReturnType<typeof useTransactions>,
  library: (url: string) => Promise<Library>,
) {
  const { db, connect, draw } = context;

  test('gives exact numbers, and a rollback gives them back', async () => {
    const { transact } = await connect(library);
    const wanted = [
      { name: "a'?$1", floor: 2n ** 63n, size: 1n },
      { name: '😀', floor: 0n, size: 3n },
      { name: '\uffff', floor: 5n, size: 2n },
    ];
    const reserve = (transaction: unknown) => context.ledger.reserveIn(transaction, wanted, 'proof');
    await undone(transact((transaction) => reserve(transaction).then(() => Promise.reject(UNDO))));
    expect(await context.ledger.list('a', { limit: 9 })).toEqual([]);
    expect(await transact(reserve)).toEqual([2n ** 63n + 1n, 3n, 7n]);
    expect(await transact(reserve)).toEqual([2n ** 63n + 2n, 6n, 9n]);
    expect(await transact((transaction) => draw(transaction, '😀'))).toEqual([7n]);
  });

  test('refuses what is not an open transaction, and takes no number', async () => {
    const { transact, outside } = await connect(library);
    for (const value of outside) await expectFailure(() => draw(value, 'a'), 'INVALID_ARGUMENT', PASSWORD);
    const { ended } = await transact(async (ended) => ({ ended }));
    await expect(draw(ended, 'a')).rejects.toThrow(/transaction/i);
    expect(await context.ledger.reserve('a', READ)).toBe(0n);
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
    expect(await context.ledger.reserve('a', READ)).toBe(1n);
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
    expect(await context.ledger.reserve('a', READ)).toBe(1n);
  });
}
