import { inspect } from 'node:util';
import { afterEach, beforeAll, beforeEach, expect, test } from '@jest/globals';
import { memoryStore } from 'nestjs-idgen/memory';
import type { SqlLedger } from 'nestjs-idgen/sql';
import { bootApp, type BootedApp } from '../support/app.js';
import { sleep } from '../support/wait.js';
import { READ, TEN } from './contract.js';
import { PASSWORD, useDatabase, type ALL_DATABASES } from './databases.js';
import { expectFailure } from './failure.js';
import { driver, type Connect, type Library } from './libraries.js';

export const UNDO = new Error('Roll back.');
export const undone = (transaction: Promise<unknown>) => expect(transaction).rejects.toThrow(UNDO.message);

/** A database and a ledger for the enclosing `describe`. `draw` takes one number of each name. */
export function useTransactions(kind: (typeof ALL_DATABASES)[number]) {
  const db = useDatabase(kind);
  const opened: Library[] = [];

  const connect = async (library: Connect = driver, size?: number) =>
    opened[opened.push(await library(db.server.url, size)) - 1];
  const draw = (transaction: unknown, ...names: string[]) =>
    context.ledger.reserveIn(
      transaction,
      names.map((name) => ({ name, floor: 0n, size: 1n })),
      'proof',
    );

  // By default, PostgreSQL waits a second before it looks for a deadlock.
  if (kind.name === 'PostgreSQL') beforeAll(() => db.run(`ALTER ROLE ALL SET deadlock_timeout = '20ms'`));
  beforeEach(async () => {
    // On PostgreSQL, the administrator's boot makes the function that draws a single number.
    await db.ledger(db.server.url).open();
    await (context.ledger = db.ledger()).reserve('proof', TEN);
  });
  afterEach(() => Promise.all(opened.splice(0).map((library) => library.end())));

  const context = { db, connect, draw, ledger: undefined as unknown as SqlLedger };
  return context;
}

/** What `reserveIn` must do in any database, with the transactions of any library. */
export function transactionContract(context: ReturnType<typeof useTransactions>, library: Connect) {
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

  test("lists the transaction's own rows, which nobody else sees", async () => {
    const { transact } = await connect(library);
    await transact(async (transaction) => {
      const joined = await context.ledger.join(transaction);
      await draw(joined, 'a?', 'a😀', 'b');
      const rows = ['a?', 'a😀'].map((name) => ({ name, high: 1n }));
      expect(await context.ledger.listIn(joined, 'a', { limit: 9 })).toEqual(rows);
      expect(await context.ledger.listIn(joined, 'a', { after: 'a?', limit: 9 })).toEqual([rows[1]]);
      expect(await context.ledger.list('a', { limit: 9 })).toEqual([]);
    });
  });

  test('refuses what is not an open transaction, and takes no number', async () => {
    const { transact, outside } = await connect(library);
    await transact((transaction) => draw(transaction, 'known'));
    for (const value of outside) {
      await expectFailure(() => draw(value, 'a'), 'INVALID_ARGUMENT', PASSWORD);
      await expectFailure(() => draw(value, 'known'), 'INVALID_ARGUMENT', PASSWORD);
      await expectFailure(() => draw(value, 'known', 'a'), 'INVALID_ARGUMENT', PASSWORD);
      await expectFailure(() => context.ledger.join(value), 'INVALID_ARGUMENT', PASSWORD);
    }
    expect(await context.ledger.reserve('known', READ)).toBe(1n);
    const { ended } = await transact(async (ended) => ({ ended }));
    await expect(draw(ended, 'a')).rejects.toThrow(/transaction/i);
    expect(await context.ledger.reserve('a', READ)).toBe(0n);
  });

  async function boot() {
    const generators = { invoice: { strategy: 'counter', gapless: true } } as const;
    const app = await bootApp({ store: memoryStore(), ledger: db.ledger(), generators, timeoutMs: 30_000 });
    apps.push(app);
    return app.ids;
  }
  const apps: BootedApp[] = [];
  afterEach(() => Promise.all(apps.splice(0).map((app) => app.close())));
  const upTo = (length: number) => Array.from({ length }, (_, i) => i + 1);

  test('ten requests at a time, of which every fifth rolls back, keep 1 to n', async () => {
    const [{ transact }, ids, kept] = [await connect(library), await boot(), [] as number[]];
    const request = (number: number) =>
      transact(async (transaction) => {
        await ids.next('order');
        const invoice = await ids.nextNumber('invoice', { transaction });
        if (number % 5 === 0) throw UNDO;
        kept.push(invoice);
      }).catch((error) => expect(error).toBe(UNDO));
    for (let round = 0; round < 4; round++) await Promise.all(upTo(10).map(request));
    expect(kept).toEqual(upTo(32));
    expect(await ids.peek('invoice')).toBe('33');
  });

  test('calls that overlap in one transaction get a number each', async () => {
    const [{ transact }, ids] = [await connect(library), await boot()];
    const five = (transaction: unknown) =>
      Promise.all(upTo(5).map(() => ids.nextNumber('invoice', { transaction })));
    const numbers = [...(await transact(five)), ...(await transact(five))];
    expect(numbers.toSorted((a, b) => a - b)).toEqual(upTo(10));
  });

  test('a call whose transaction rolls back at once takes no number, though the next request gets its connection', async () => {
    const [{ transact }, ids] = [await connect(library, 1), await boot()];
    // The first two rounds meet a new counter, and the others a known one.
    for (const [round, scope] of [...'abbbb'].entries()) {
      let call: Promise<unknown> | undefined;
      const failing = transact((transaction) =>
        Promise.all([(call = ids.next('invoice', { scope, transaction })), Promise.reject(UNDO)]),
      );
      await Promise.all([undone(failing), transact(() => sleep(30))]);
      await Promise.allSettled([call]);
      const number = await transact((transaction) => ids.nextNumber('invoice', { scope, transaction }));
      expect(number).toBe(Math.max(round, 1));
    }
  });

  test.each(['commits', 'rolls back'])('after join, writes nowhere once the transaction %s', async (end) => {
    const { transact } = await connect(library, 1);
    let joined: unknown;
    await transact(async (transaction) => {
      joined = await context.ledger.join(transaction);
      expect(await draw(joined, 'a')).toEqual([1n]);
      if (end !== 'commits') throw UNDO;
    }).catch((error) => expect(error).toBe(UNDO));
    await expect(draw(joined, 'a')).rejects.toThrow(/transaction/i);
    await transact(async (next) => {
      await context.ledger.join(next);
      await expect(draw(joined, 'a')).rejects.toThrow(/transaction/i);
    });
    expect(await context.ledger.reserve('a', READ)).toBe(end === 'commits' ? 1n : 0n);
  });
}

/** The same, and what only holds for SQL. */
export function sqlTransactionContract(context: ReturnType<typeof useTransactions>, library: Connect) {
  const { db, connect, draw } = context;
  transactionContract(context, library);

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
