// Each ORM's own schema tool, run beside a ledger that has issued a number.
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { MikroORM as MikroMariaDb } from '@mikro-orm/mariadb';
import { EntitySchema, MikroORM as MikroPostgres } from '@mikro-orm/postgresql';
import { beforeEach, describe, expect, test } from '@jest/globals';
import JSON5 from 'json5';
import { createIdGen } from 'nestjs-idgen/core';
import type { SqlLedgerOptions } from 'nestjs-idgen/sql';
import { DataSource, EntitySchema as TypeOrmSchema } from 'typeorm';
import { run } from '../../scripts/servers/find.js';
import { root } from '../package/workspace.js';
import { DATABASES, MANUAL, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';
import { driver } from './libraries.js';

const generators = {
  invoice: { strategy: 'serial', pattern: 'INV-{seq:4}', timeZone: 'UTC', gapless: true },
} as const;

const isPostgres = (url: string) => url.startsWith('postgres');

async function mikroOrm(clientUrl: string, settings = {}) {
  const properties = { id: { type: 'number', primary: true, autoincrement: false, unsigned: false } };
  const entities = [new EntitySchema({ name: 'Orders', properties } as any)];
  const MikroORM: any = isPostgres(clientUrl) ? MikroPostgres : MikroMariaDb;
  const orm = await MikroORM.init({ clientUrl, entities, ...settings });
  await orm.schema.updateSchema().finally(() => orm.close());
}

async function drizzleKit(url: string, settings = {}) {
  const cwd = mkdtempSync(join(tmpdir(), 'idgen-drizzle-'));
  const [dialect, core, int] = isPostgres(url) ? ['postgresql', 'pg', 'integer'] : ['mysql', 'mysql', 'int'];
  const config = { dialect, schema: './schema.ts', dbCredentials: { url }, ...settings };
  symlinkSync(join(root, 'node_modules'), join(cwd, 'node_modules'));
  writeFileSync(join(cwd, 'drizzle.config.json'), JSON.stringify(config));
  writeFileSync(
    join(cwd, 'schema.ts'),
    `import { ${core}Table, ${int} } from 'drizzle-orm/${core}-core';
     export const orders = ${core}Table('orders', { id: ${int}().notNull(), total: ${int}() });`,
  );
  await run(process.execPath, ['node_modules/drizzle-kit/bin.cjs', 'push', '--force'], { cwd }).finally(() =>
    rmSync(cwd, { recursive: true }),
  );
}

async function typeOrm(url: string, settings = {}) {
  const entities = [new TypeOrmSchema({ name: 'orders', columns: { id: { type: 'int', primary: true } } })];
  const type = isPostgres(url) ? 'postgres' : 'mariadb';
  const source = new DataSource({ type, url, entities, synchronize: true, ...settings });
  await (await source.initialize()).destroy();
}

describe.each(DATABASES)('beside the schema tools, on $name', (kind) => {
  const db = useDatabase(kind);

  /** An app with no Redis. */
  const boot = (options?: SqlLedgerOptions) =>
    createIdGen({ ledger: db.ledger(db.server.url, options), generators, timeoutMs: 30_000 });

  async function invoice(booting = boot()) {
    const [ids, { transact, end }] = [await booting, await driver(db.server.url)];
    return transact((transaction) => ids.next('invoice', { transaction })).finally(() =>
      Promise.all([end(), ids.close()]),
    );
  }
  const refusal = async () => (await expectFailure(boot, 'STATE_MISMATCH', PASSWORD)).message;

  /** The refusal's line for a tool, as settings. The manual has the same line. */
  function lineFor(tool: string, message: string) {
    const [, line] = new RegExp(`^ *${tool}: (.*)$`, 'm').exec(message)!;
    expect(MANUAL.replace("'public.", isPostgres(db.server.url) ? '$&' : "'")).toContain(line);
    return JSON5.parse(`{ ${line} }`);
  }

  beforeEach(async () => {
    await db.run(
      `${kind.dropAll}; DROP TABLE IF EXISTS orders; CREATE TABLE orders (id int NOT NULL, old int)`,
    );
    expect(await invoice()).toBe('INV-0001');
  });

  test.each([
    ['MikroORM', mikroOrm],
    ['Drizzle', drizzleKit],
  ])('%s drops the table: the boot is refused, and its advice leads back', async (name, tool) => {
    await db.run('ALTER TABLE orders DROP COLUMN old');
    await tool(db.server.url);
    const message = await refusal();
    await db.run(/run (DROP .*?), and/.exec(message)![1]);
    const ids = await boot();
    await ids.raise('invoice', 1).finally(ids.close);
    expect(await invoice()).toBe('INV-0002');

    await db.run('ALTER TABLE orders ADD COLUMN old int');
    await tool(db.server.url, lineFor(name, message));
    // The tool did run.
    await expect(db.run('SELECT old FROM orders')).rejects.toThrow(/old/);
    expect(await invoice()).toBe('INV-0003');
  });

  test("TypeORM's synchronize leaves the table", async () => {
    await typeOrm(db.server.url);
    await expect(db.run('SELECT old FROM orders')).rejects.toThrow(/old/);
    expect(await invoice()).toBe('INV-0002');
  });

  test("after TypeORM's dropSchema, the refusal names the option for tests, and Prisma's line", async () => {
    await typeOrm(db.server.url, { dropSchema: true });
    const message = await refusal();
    expect(message).toContain('disposable: true');
    expect(lineFor('Prisma', message).tables.external).toEqual([expect.stringMatching(/idgen_ledger$/)]);
  });

  test("a disposable ledger boots each time, while TypeORM's dropSchema runs", async () => {
    for (let round = 0; round < 5; round++) {
      const booting = boot({ disposable: true });
      await Promise.all([booting, typeOrm(db.server.url, { dropSchema: true })]);
      expect(await invoice(booting)).toBe('INV-0001');
    }
  });
});
