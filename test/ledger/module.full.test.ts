import { describe, expect, test } from '@jest/globals';
import { memoryStore } from 'nestjs-idgen/memory';
import { bootApp } from '../support/app.js';
import { DATABASES, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';

describe.each(DATABASES)('the module with sqlLedger on $name', (kind) => {
  const db = useDatabase(kind);

  /** Each app has a new store, as after a wipe of Redis. */
  const boot = (url?: string) =>
    bootApp({
      store: memoryStore(),
      ledger: db.ledger(url),
      timeoutMs: 30_000,
      generators: { order: { strategy: 'counter' }, Order: { strategy: 'counter' } },
    });

  test('tags that differ in case count apart, in rows named as documented, and go on after a restart', async () => {
    const first = await boot();
    expect(await first.ids.nextMany('order', 2)).toEqual(['1', '2']);
    expect(await first.ids.next('Order', { scope: "o'neil" })).toBe('1');
    expect(await first.ids.next('Order')).toBe('1');
    await first.close();

    const rows = await db.run('SELECT name FROM idgen_ledger ORDER BY name');
    const names = rows.map(({ name }) => JSON.parse(String(name)));
    expect(names.filter(([, tag]) => tag !== null)).toEqual([
      ['idgen', 'Order', '', ''],
      ['idgen', 'Order', "o'neil", ''],
      ['idgen', 'order', '', ''],
    ]);

    const second = await boot();
    expect(await second.ids.nextBigInt('order').finally(second.close)).toBeGreaterThan(2n);
  });

  test('a wrong password stops the boot', async () => {
    await expectFailure(() => boot(db.appUrl('not/this')), 'AUTH_FAILED', 'not/this');
  });
});
