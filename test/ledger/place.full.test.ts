import { describe, expect, jest, test } from '@jest/globals';
import { sqlLedger } from 'nestjs-idgen/sql';
import { startPostgres } from '../../scripts/servers/index.js';
import { startPglite } from '../../scripts/servers/pglite.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { ignoreStalls } from '../support/deadlines.js';
import { sleep } from '../support/wait.js';
import { ALL_DATABASES, useDatabase } from './databases.js';

async function placeOf(url: string, table?: string) {
  const ledger = sqlLedger(url, { table, timeoutMs: 30_000 });
  return ledger.place().finally(ledger.close);
}

describe.each(ALL_DATABASES)('the place of a ledger on $name', (kind) => {
  const db = useDatabase(kind);
  const inDatabase = (name: string) => db.server.url.replace(/\w+$/, name);

  test('is the same for every user, address and spelling of the table, and after a restart', async () => {
    const place = await placeOf(db.appUrl());
    const proxy = await TcpProxy.start(db.server.port);
    expect(await placeOf(proxy.route(db.server.url)).finally(() => proxy.stop())).toBe(place);
    const schema = kind.name === 'PostgreSQL' ? 'public' : 'idgen';
    expect(await placeOf(db.appUrl(), `${schema}.idgen_ledger`)).toBe(place);
    await db.server.restart();
    expect(await placeOf(db.appUrl())).toBe(place);
  });

  test('is known before the table exists, and stays when the database is made again', async () => {
    await db.run('CREATE DATABASE again');
    const ledger = db.ledger(inDatabase('again'));
    const place = await ledger.place();
    expect(await ledger.check()).toEqual({ exists: false });
    await ledger.open().finally(ledger.close);
    expect(await placeOf(inDatabase('again'))).toBe(place);
    await db.run('DROP DATABASE again');
    await db.run('CREATE DATABASE again');
    expect(await placeOf(inDatabase('again'))).toBe(place);
  });

  test('differs between tables, schemas, databases and servers', async () => {
    await db.run('CREATE DATABASE second');
    await db.run(kind.createSchema);
    const other = await kind.start();
    const places = await Promise.all([
      placeOf(db.server.url),
      placeOf(db.server.url, 'marks'),
      placeOf(db.server.url, 'other.idgen_ledger'),
      placeOf(inDatabase('second')),
      placeOf(other.url),
    ]).finally(() => other.stop());
    expect(new Set(places).size).toBe(5);
  });

  test('comes with open, and so does the first time: one round trip', async () => {
    ignoreStalls();
    await db.ledger(db.server.url).open();
    const proxy = await TcpProxy.start(db.server.port);
    let trips = 0;
    proxy.onRequest = (request) => (trips += Number(request.includes('SELECT')));
    const ledger = db.ledger(proxy.route(db.server.url));
    await ledger.open();
    await ledger.place();
    await sleep(100);
    // The app's own clock is an hour behind.
    const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() - 3_600_000);
    const time = await ledger.now().finally(() => clock.mockRestore());
    expect(Date.now() - time).toBeGreaterThanOrEqual(-2);
    expect(Date.now() - time).toBeLessThan(10_000);
    expect(trips).toBe(1);
    await ledger.now();
    expect(trips).toBe(2);
    // After a while, the address may lead to another server.
    const later = jest.spyOn(performance, 'now').mockReturnValue(performance.now() + 3000);
    await ledger.place().finally(() => later.mockRestore());
    await proxy.stop();
    expect(trips).toBe(3);
  });

  if (kind.name !== 'PostgreSQL') return;

  test('differs in a physical copy that serves beside its original', async () => {
    const copy = await startPostgres({ original: db.server });
    expect(await placeOf(copy.url).finally(copy.stop)).not.toBe(await placeOf(db.server.url));
  });

  test("goes by the address for a user who may not read the server's identity", async () => {
    const identified = await placeOf(db.appUrl());
    await db.run('REVOKE EXECUTE ON FUNCTION pg_control_system FROM PUBLIC');
    await db.ledger().open();
    expect(await placeOf(db.appUrl())).toBe(await placeOf(db.appUrl()));
    expect(await placeOf(db.appUrl())).not.toBe(identified);
  });
});

test('PGlite has a place', async () => {
  const server = await startPglite();
  try {
    expect(await placeOf(server.url)).toBe(await placeOf(server.url));
    expect(await placeOf(server.url)).not.toBe(await placeOf(server.url, 'marks'));
  } finally {
    await server.stop();
  }
});
