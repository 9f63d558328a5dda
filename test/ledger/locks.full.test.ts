import { describe, expect, test } from '@jest/globals';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { until } from '../support/wait.js';
import { READ, TEN } from './contract.js';
import { ALL_DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';

const names = (count: number) => Array.from({ length: count }, (_, i) => `n${i}`);

describe.each(ALL_DATABASES)('sqlLedger on $name', (kind) => {
  const db = useDatabase(kind);

  /** Runs `action` while another transaction holds the row `n3`, and has inserted `n7`. Then it commits. */
  async function whileLocked<T>(action: () => Promise<T>) {
    await db.ledger().reserve('n3', TEN);
    const other = await kind.connect(db.server.url);
    try {
      await other.run(`BEGIN; UPDATE idgen_ledger SET high = 100 WHERE name = 'n3';
        INSERT INTO idgen_ledger VALUES ('n7', 100, 1)`);
      return await action();
    } finally {
      await other.run('COMMIT').finally(other.end);
    }
  }

  test('locked rows hold up no other name, in their batch or later, and are served once they are free', async () => {
    const ledger = db.ledger();
    const { held } = await whileLocked(async () => {
      const calls = names(50).map((name) => ledger.reserve(name, TEN));
      const free = calls.filter((_, i) => i !== 3 && i !== 7);
      expect(await Promise.all(free)).toEqual(Array(48).fill(10n));
      const held = [calls[3], calls[7], ledger.reserve('n3', TEN)];
      expect(await ledger.reserve('n4', TEN)).toBe(20n);
      return { held };
    });
    expect((await Promise.all(held)).toSorted()).toEqual([110n, 110n, 120n]);
  });

  test('a call that comes while its locked row is being tried is written once', async () => {
    const ledger = db.ledger();
    const { calls } = await whileLocked(async () => {
      const first = ledger.reserve('n3', TEN);
      // One is that of the ledger which made the row.
      await until(
        'it has moved to the spare connection',
        async () => (await db.run(kind.appConnections)).length > 2,
      );
      return { calls: [first, ledger.reserve('n3', TEN)] };
    });
    expect((await Promise.all(calls)).toSorted()).toEqual([110n, 120n]);
    expect([await ledger.reserve('n3', TEN), await ledger.reserve('n3', TEN)]).toEqual([130n, 140n]);
  });

  test('a read, a list and a raise that changes nothing wait for no lock', async () => {
    const ledger = db.ledger();
    await whileLocked(async () => {
      expect([await ledger.reserve('n3', READ), await ledger.reserve('n7', READ)]).toEqual([10n, 0n]);
      expect(await ledger.reserve('n3', { floor: 10n, size: 0n })).toBe(10n);
      expect(await ledger.list('n', { limit: 9 })).toEqual([{ name: 'n3', high: 10n }]);
    });
  });

  test('a call for a row that stays locked gives up, says why, and writes nothing later', async () => {
    const ledger = db.ledger(db.appUrl(), { timeoutMs: 1500 });
    await until('the ledger is open', () => ledger.open().then(() => true));
    const error = await whileLocked(() =>
      expectFailure(() => ledger.reserve('n3', TEN), 'LEDGER_UNAVAILABLE', PASSWORD),
    );
    expect([error.facts.locked, error.message]).toEqual([
      true,
      expect.stringContaining('another transaction'),
    ]);
    expect(await db.ledger().reserve('n3', TEN)).toBe(110n);
  });

  test('a process that hears no reply, as when it is paused, holds no lock', async () => {
    const proxy = await TcpProxy.start(db.server.port);
    const paused = db.ledger(proxy.route(db.appUrl()));
    await paused.open();
    proxy.onRequest = () => setImmediate(() => proxy.silence());
    const calls = names(20).map((name) => paused.reserve(name, TEN).catch(() => {}));
    await until(
      'the batch is committed',
      async () => (await db.run('SELECT 1 FROM idgen_ledger')).length === 20,
    );
    expect(await db.ledger().reserve('n0', TEN)).toBe(20n);
    await Promise.all([paused.close(), proxy.stop(), ...calls]);
  });

  if (kind.name === 'MySQL') {
    test('a write that gave up on a lock leaves no transaction open, in which reads would be stale', async () => {
      const [ledger, other, holder] = [
        db.ledger(),
        db.ledger(db.server.url),
        await kind.connect(db.server.url),
      ];
      await ledger.reserve('a', TEN);
      // A lock on a row that does not exist stops only the INSERT.
      await holder.run("BEGIN; SELECT * FROM idgen_ledger WHERE name = 'z' FOR UPDATE");
      const waiting = ledger.reserve('z', TEN);
      await until(
        'it has moved to the spare connection',
        async () => (await db.run(kind.appConnections)).length > 1,
      );
      await holder.run('COMMIT').finally(holder.end);
      expect([await waiting, await ledger.reserve('a', READ)]).toEqual([10n, 10n]);
      await other.reserve('a', TEN);
      expect(await ledger.reserve('a', READ)).toBe(20n);
    });
  }

  test('thousands of names take a few round trips', async () => {
    const proxy = await TcpProxy.start(db.server.port);
    const ledger = db.ledger(proxy.route(db.server.url));
    await ledger.open();
    let statements = 0;
    proxy.onRequest = (request) => (statements += request.toString().split('INSERT INTO').length - 1);
    await Promise.all(names(3000).map((name) => ledger.reserve(name, TEN)));
    await proxy.stop();
    // Three, and a few more if a busy machine makes a batch look locked.
    expect(statements).toBeGreaterThan(0);
    expect(statements).toBeLessThan(100);
  });
});
