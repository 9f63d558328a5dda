import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import pg from 'pg';
import { startPglite } from '../../scripts/servers/pglite.js';

it("draws gapless numbers where the database's clock counts whole milliseconds, as PGlite's does", async () => {
  const server = await startPglite();
  const generators = { invoice: { strategy: 'counter', gapless: true } } as const;
  const ids = await createIdGen({ ledger: sqlLedger(server.url), generators });
  const transaction = new pg.Client(server.url);
  await transaction.connect();
  try {
    for (let number = 1; number <= 300; number++) {
      await transaction.query('BEGIN');
      expect(await ids.nextNumber('invoice', { transaction })).toBe(number);
      await transaction.query('COMMIT');
    }
    await expect(ids.next('invoice', { transaction })).rejects.toMatchObject({ code: 'INVALID_ARGUMENT' });
    expect(await ids.peek('invoice')).toBe('301');
  } finally {
    await transaction.end();
    await ids.close();
    await server.stop();
  }
});
