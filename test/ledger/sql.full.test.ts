import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { beforeEach, describe, expect, test } from '@jest/globals';
import pg from 'pg';
import type { Ledger } from '../../lib/ledger/ledger.js';
import { bundled } from '../support/bundle.js';
import { expectToTile, ledgerContract, READ, TEN } from './contract.js';
import { ALL_DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';

const WORKER = await bundled(new URL('worker.ts', import.meta.url));

/** Starts a process for each list of names, sets all off together, and waits until they end by themselves. */
async function runWorkers(url: string, rounds: number, nameLists: string[][]) {
  const runs = nameLists.map((names) =>
    promisify(execFile)(process.execPath, [WORKER, url, String(rounds), ...names]),
  );
  await Promise.all(runs.map((run) => Promise.race([once(run.child.stdout!, 'data'), run])));
  for (const { child } of runs) child.stdin!.end();
  return (await Promise.all(runs))
    .flatMap(({ stdout }) => stdout.trim().split('\n').slice(1))
    .map((line) => line.split(' '))
    .map(([name, high, size]) => ({ name, high: BigInt(high), size: BigInt(size) }));
}

describe.each(ALL_DATABASES)('sqlLedger on $name', (kind) => {
  const db = useDatabase(kind);

  async function expectAtomic(url: string, processes: number) {
    const names = ['a', 'b', 'c', 'd', 'e'];
    // Opposite orders would deadlock a ledger that locks rows as they come.
    const lists = Array.from({ length: processes }, (_, i) => (i % 2 ? names : names.toReversed()));
    const blocks = await runWorkers(url, 50, lists);
    expect(blocks).toHaveLength(processes * 50 * names.length);
    for (const name of names) expectToTile(blocks.filter((block) => block.name === name));
  }

  describe('with the documented table, and a user who may not create one', () => {
    let ledger: Ledger;
    beforeEach(() => void (ledger = db.ledger()));
    ledgerContract(() => ledger);
  });

  test('many processes create the table, and never share or skip a number', async () => {
    await db.run(kind.dropAll);
    await expectAtomic(db.server.url, 6);
  });

  test('a process waits for its reservation, and then ends with the ledger still open', async () => {
    expect(await runWorkers(db.appUrl(), 1, [['a']])).toEqual([{ name: 'a', high: 1n, size: 1n }]);
  });

  test('many apps create the table at once', async () => {
    for (let round = 0; round < 5; round++) {
      const apps = Array.from({ length: 16 }, () => db.ledger(db.server.url, { table: `race_${round}` }));
      expectToTile(
        await Promise.all(apps.map(async (app) => ({ ...TEN, high: await app.reserve('a', TEN) }))),
      );
      await Promise.all(apps.map((app) => app.close()));
    }
  });

  test('the table it creates is the documented one', async () => {
    await db.ledger(db.server.url, { table: 'created' }).open();
    const columns = (table: string) =>
      db.run(`SELECT column_name, data_type, character_maximum_length, numeric_precision, is_nullable
        FROM information_schema.columns WHERE table_name = '${table}' ORDER BY ordinal_position`);
    expect(await columns('created')).toHaveLength(3);
    expect(await columns('created')).toEqual(await columns('idgen_ledger'));
  });

  test('the table may be in another schema, and named by a reserved word', async () => {
    await db.run(kind.createSchema);
    for (const high of [10n, 20n]) {
      expect(await db.ledger(db.server.url, { table: 'other.order' }).reserve('a', TEN)).toBe(high);
    }
    expect(await db.run('SELECT * FROM idgen_ledger')).toEqual([]);
  });

  test('a row holds its format, and one of another format is refused and left alone', async () => {
    const ledger = db.ledger();
    await ledger.reserve('new', TEN);
    const [row] = await db.run('SELECT * FROM idgen_ledger');
    expect([String(row.name), row.high, row.format]).toEqual(['new', '10', 1]);

    await db.run('UPDATE idgen_ledger SET format = 2');
    const [refused, sameBatch] = [ledger.reserve('new', TEN), ledger.reserve('old', TEN)];
    expect((await expectFailure(() => refused, 'STATE_MISMATCH', PASSWORD)).message).toContain('format 2');
    expect(await sameBatch).toBe(10n);
    expect(await db.run('SELECT high FROM idgen_ledger WHERE format = 2')).toEqual([{ high: '10' }]);
  });

  test('a burst over many names gives each its own size, on at most two connections', async () => {
    const ledger = db.ledger();
    const sizes = Array.from({ length: 2000 }, (_, i) => BigInt(i + 1));
    const highs = await Promise.all(sizes.map((size) => ledger.reserve(`n${size}`, { floor: 0n, size })));
    expect(highs).toEqual(sizes);
    expect((await db.run(kind.appConnections)).length).toBeLessThanOrEqual(2);
    const again = await Promise.all(sizes.map((size) => ledger.reserve(`n${size}`, { floor: 0n, size })));
    expect(again).toEqual(sizes.map((size) => 2n * size));
  });

  test('a burst of the longest names, which differ only at their ends, fits the server', async () => {
    const ledger = db.ledger();
    const sizes = Array.from({ length: 300 }, (_, i) => BigInt(300 - i));
    const reserve = (size: bigint) => ledger.reserve(String(size).padStart(2048, 'x'), { floor: 0n, size });
    expect(await Promise.all(sizes.map(reserve))).toEqual(sizes);
  });

  test('a read makes no row', async () => {
    expect(await db.ledger().reserve('a', READ)).toBe(0n);
    expect(await db.run('SELECT * FROM idgen_ledger')).toEqual([]);
  });

  test('lists the rows of a prefix in byte order, page by page', async () => {
    const ledger = db.ledger();
    const names = ['p', 'p%', 'pB', 'pa', 'pa ', 'p\uffff', 'p😀'];
    await Promise.all([...names, 'o', 'q', 'P'].map((name) => ledger.reserve(name, TEN)));
    await db.run(`INSERT INTO idgen_ledger VALUES ('p0', 0, 1)`);
    const rows = names.map((name) => ({ name, high: 10n }));
    expect(await ledger.list('p', { limit: 100 })).toEqual(rows);
    expect(await ledger.list('p', { after: 'p%', limit: 2 })).toEqual(rows.slice(2, 4));
    expect(await ledger.list('p%', { limit: 100 })).toEqual([rows[1]]);
    expect(await ledger.list('', { limit: 100 })).toHaveLength(10);
    await expectFailure(() => ledger.list('p', { limit: '1; --' as never }), 'INVALID_ARGUMENT', PASSWORD);
  });

  test('tells the time and checks itself, and creates nothing for either', async () => {
    expect(await db.ledger().check()).toEqual({ exists: true });
    await db.run(kind.dropAll);
    const ledger = db.ledger(db.server.url);
    const [before, now, after] = [Date.now(), await ledger.now(), Date.now()];
    expect([before, now, after].toSorted()).toEqual([before, now, after]);
    expect([await ledger.check(), await ledger.check()]).toEqual([{ exists: false }, { exists: false }]);
  });

  test('marks stay exact when the app has told the driver to read decimals as doubles', async () => {
    const types = [pg.types.builtins.NUMERIC, pg.types.builtins.TEXT];
    const before = types.map((type) => pg.types.getTypeParser(type));
    const ledger = db.ledger(`${db.appUrl()}${kind.query ? '&' : '?'}decimalNumbers=true`);
    const reserve = () => ledger.reserve('a', { floor: 2n ** 60n, size: 1n });
    for (const type of types) pg.types.setTypeParser(type, Number);
    try {
      // The second is a prepared statement.
      expect([await reserve(), await reserve()]).toEqual([2n ** 60n + 1n, 2n ** 60n + 2n]);
    } finally {
      types.forEach((type, at) => pg.types.setTypeParser(type, before[at]));
    }
  });

  // Last, because it leaves the server changed.
  test("the server's defaults do not matter: marks are atomic, and survive a crash", async () => {
    await db.run(kind.oddDefaults);
    await expectAtomic(db.appUrl(), 3);
    const ledger = db.ledger();
    await ledger.reserve('last', TEN);
    expect(Math.abs((await ledger.now()) - Date.now())).toBeLessThan(60_000);
    await db.server.restart();
    expect(await ledger.reserve('last', TEN)).toBe(20n);
  });
});
