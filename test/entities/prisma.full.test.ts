import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { ClassSerializerInterceptor, Controller, Get, UseInterceptors } from '@nestjs/common';
import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { generatedIds } from 'nestjs-idgen/prisma';
import { sqlLedger } from 'nestjs-idgen/sql';
import { transactionsOf } from '../../lib/integrations/prisma/transactions.js';
import { startMariaDb, startPostgres } from '../../scripts/servers/index.js';
import { PLATFORMS, serve } from '../http/app.js';
import { root, shell } from '../package/workspace.js';
import { sleep } from '../support/wait.js';
import { billOptions, draftIds, itKeepsDrafts, quoteOptions } from './drafts.js';
import { gaplessIds, statementsOf } from './gapless.js';
import { transactionHost } from './nestjs-cls.js';
import { usePrismaApp } from './prisma.js';
import { failure, generators, ID, times } from './support.js';

const app = usePrismaApp();

it("keeps the client's types", async () => {
  const paths = {
    'nestjs-idgen/core': [join(root, 'dist/esm/core/index.d.ts')],
    'nestjs-idgen/prisma': [join(root, 'dist/esm/integrations/prisma/index.d.ts')],
  };
  const compilerOptions = { module: 'nodenext', strict: true, skipLibCheck: true, noEmit: true, paths };
  const { folder } = app;
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['client.ts'] }));
  expect(await shell(folder, `node ${JSON.stringify(join(root, 'node_modules/typescript/bin/tsc'))}`)).toBe(
    '',
  );
});

const TABLES = {
  drafts: `id serial PRIMARY KEY, no varchar(40) UNIQUE, quote text, branch text, status varchar(9) DEFAULT 'draft',
    total int DEFAULT 1, offer text, pattern text, note varchar(40) UNIQUE`,
  orders: 'id bigint PRIMARY KEY, sku varchar(20) NOT NULL UNIQUE, note text',
  order_lines: 'id bigint PRIMARY KEY, order_id bigint NOT NULL',
  sheets: 'id int PRIMARY KEY, number text, done boolean, size bigint, data json, order_id bigint',
  taxes: 'id varchar(40) PRIMARY KEY, line_id bigint NOT NULL',
  bills: 'id bigint PRIMARY KEY, invoice text, branch text NOT NULL, day date, order_id bigint',
};
const invoice = { tag: 'invoice', scope: (bill) => bill.branch };
const MODELS = { Order: 'order', line: 'order', Tax: 'tax', Bill: { id: 'order', invoice } };
const more = { public: { prefix: 'ord_', encoding: 'base62' }, short: { encoding: 'base62' } };

describe.each([
  ['PostgreSQL', startPostgres],
  ['MariaDB', startMariaDb],
])('%s', (database, start) => {
  let server, client, prisma, ids, shared;
  beforeAll(async () => {
    server = await start();
    client = app.connect[database](server.url);
    for (const [name, columns] of Object.entries(TABLES)) {
      await client.$executeRawUnsafe(`CREATE TABLE ${name} (${columns})`);
    }
  }, 180_000);
  afterAll(async () => {
    await client?.$disconnect();
    await server.stop();
  });
  beforeEach(async () => {
    for (const name of Object.keys(TABLES)) await client.$executeRawUnsafe(`DELETE FROM ${name}`);
    ids = await createIdGen({ store: memoryStore(), generators: { ...generators, ...more } } as any);
    prisma = client.$extends(generatedIds(ids, MODELS));
  });
  afterEach(() => {
    jest.restoreAllMocks();
    return ids === shared || ids.close();
  });

  /** One generator for the enclosing `describe`, because a boot on a ledger is slow. */
  function useIds(open: () => Promise<unknown>) {
    beforeAll(async () => void (shared = await open()));
    beforeEach(() => ids.close().then(() => void (ids = shared)));
    afterAll(() => shared.close());
  }

  const stored = async (table = 'orders') =>
    (await client.$queryRawUnsafe(`SELECT CONCAT(id) AS id FROM ${table} ORDER BY id`)).map(({ id }) => id);
  const where = { sku: 'a' };
  const json = (value) => JSON.parse(JSON.stringify(value));

  const writes: Record<string, (row: any) => any> = {
    create: (data) => prisma.order.create({ data }),
    createMany: (row) => prisma.order.createMany({ data: [row], skipDuplicates: true }),
    upsert: (create) => prisma.order.upsert({ where, create, update: {} }),
    'a transaction': (data) => prisma.$transaction((tx) => tx.order.create({ data })),
    'a batch transaction': (data) => prisma.$transaction([prisma.order.create({ data })]),
    'the create of a parent': (create) => prisma.line.create({ data: { order: { create } } }),
    connectOrCreate: (create) =>
      prisma.line.create({ data: { order: { connectOrCreate: { where, create } } } }),
    ...(database === 'PostgreSQL' && {
      createManyAndReturn: (data) => prisma.order.createManyAndReturn({ data }),
    }),
  };

  describe.each(Object.entries(writes))('%s', (_, write) => {
    it('fills the ID, and not in the given object', async () => {
      const row = { sku: 'a' };
      await write(row);
      expect([await stored(), row]).toEqual([[ID], { sku: 'a' }]);
    });

    it('fills a field that is Prisma.skip', async () => {
      await write({ sku: 'a', id: app.Prisma.skip });
      expect(await stored()).toEqual([ID]);
    });

    it('keeps a given ID', async () => {
      await write({ sku: 'a', id: 9223372036854775807n });
      expect(await stored()).toEqual(['9223372036854775807']);
    });
  });

  it('keeps the key of a row that an upsert or connectOrCreate finds', async () => {
    const { id } = await writes.create(where);
    expect([(await writes.upsert(where)).id, (await writes.connectOrCreate(where)).orderId]).toEqual([
      id,
      id,
    ]);
    expect(await stored()).toEqual([String(id)]);
  });

  it('fills rows at any depth, with one call for each tag', async () => {
    const nextMany = jest.spyOn(ids, 'nextMany');
    const line = { taxes: { create: {}, createMany: { data: [{}, {}] } } };
    const order = await prisma.order.create({
      data: { sku: 'a', lines: { create: [line, line] } },
      include: { lines: { include: { taxes: true } } },
    });
    expect(nextMany.mock.calls.map(([tag, count]) => [tag, count])).toEqual([
      ['order', 3],
      ['tax', 6],
    ]);
    expect(order.lines.flatMap(({ taxes }) => taxes.map(({ id }) => id)).sort()).toEqual(
      await stored('taxes'),
    );
  });

  it('fills the creates inside updates', async () => {
    const { key } = await writes.connectOrCreate(where);
    const data = { taxes: { create: {} } };
    const bills = { create: { branch: 'b' } };
    await prisma.order.update({ where, data: { lines: { update: { where: { key }, data } } } });
    await prisma.order.update({
      where,
      data: { lines: { upsert: [{ where: { key }, create: {}, update: data }] } },
    });
    await prisma.order.upsert({ where, create: where, update: { lines: { create: data } } });
    await prisma.line.update({ where: { key }, data: { order: { update: { bills } } } });
    await prisma.line.update({ where: { key }, data: { order: { update: { data: { bills } } } } });
    expect([await stored('taxes'), await stored('bills')]).toEqual([
      [ID, ID, ID],
      [ID, ID],
    ]);
  });

  it('gives rows that can be sent as JSON', async () => {
    await writes.connectOrCreate(where);
    const [[id], [key]] = [await stored(), await stored('order_lines')];
    const line = { key, orderId: id };
    const found = await prisma.order.findMany({ select: { id: true, lines: true } });
    expect([found[0].id, json(found)]).toEqual([BigInt(id), [{ id, lines: [line] }]]);
    expect(json(await prisma.order.findUnique({ where }).lines())).toEqual([line]);
    expect(json(await prisma.line.aggregate({ _max: { key: true } }))).toEqual({ _max: { key } });
    const computed = prisma.$extends({ result: { line: { kind: { compute: () => 'line' } } } });
    expect(json(await computed.line.findFirst())).toEqual({ ...line, kind: 'line' });
  });

  it('shows the text of a prefixed tag in JSON, in foreign keys too', async () => {
    expect(() => client.$extends(generatedIds(ids, { Order: 'public' }))).toThrow(/as: 'bigint'/);
    prisma = client.$extends(
      generatedIds(ids, { ...MODELS, Order: { id: { tag: 'public', as: 'bigint' } } }),
    );
    const line = await prisma.line.create({ data: { order: { create: where } }, include: { order: true } });
    const id = ids.encode((await stored())[0], 'public');
    expect(json(line)).toMatchObject({ key: ID, orderId: id, order: { id } });
  });

  it.each(PLATFORMS)('shows the text under ClassSerializerInterceptor, on %s', async (platform) => {
    prisma = client.$extends(
      generatedIds(ids, { ...MODELS, Order: { id: { tag: 'public', as: 'bigint' } } }),
    );
    @Controller()
    @UseInterceptors(ClassSerializerInterceptor)
    class Lines {
      @Get() async page() {
        return { id: 1, lines: await prisma.line.findMany({ include: { order: { select: { id: true } } } }) };
      }
    }
    const { key } = await writes.connectOrCreate(where);
    const id = ids.encode((await stored())[0], 'public');
    const { app, http } = await serve(platform, { controllers: [Lines] });
    const { body } = await Promise.resolve(http.get('/')).finally(() => app.close());
    expect(body).toEqual({ id: 1, lines: [{ key: String(key), orderId: id, order: { id } }] });
  });

  it('refuses digits that could be the number or the text', async () => {
    prisma = client.$extends(generatedIds(ids, { Order: { id: { tag: 'short', as: 'bigint' } } }));
    await expect(prisma.order.findUnique({ where: { id: '10000000000' } })).rejects.toMatchObject(
      failure('INVALID_ID', /Give a bigint/),
    );
  });

  it('takes Prisma.skip for nothing in a number, in what a scope reads, and in a nested write', async () => {
    const { skip } = app.Prisma;
    const scope = (bill) => bill.day ?? bill.branch;
    prisma = client.$extends(
      generatedIds(ids, { ...MODELS, Bill: { id: 'order', invoice: { ...invoice, scope } } }),
    );
    const bill = await prisma.bill.create({
      data: { branch: 'a', invoice: skip, day: skip, order: { create: skip } },
    });
    expect([bill.invoice, await stored(), Object.keys(skip)]).toEqual(['INV-a-001', [], []]);
  });

  it("lets a scope read the row's own new key", async () => {
    const own = { ...invoice, scope: (bill) => bill.id };
    prisma = client.$extends(generatedIds(ids, { Bill: { invoice: own, id: 'order' } }));
    const bill = await prisma.bill.create({ data: { branch: 'a' } });
    expect(bill.invoice).toBe(`INV-${bill.id}-001`);
  });

  it('numbers each row in its own scope', async () => {
    await prisma.bill.createMany({ data: ['a', 'b', 'a'].map((branch) => ({ branch })) });
    await Promise.all(times(2, () => prisma.bill.create({ data: { branch: 'b' } })));
    const numbers = (await prisma.bill.findMany()).map((bill) => bill.invoice).sort();
    expect(numbers).toEqual(['INV-a-001', 'INV-a-002', 'INV-b-001', 'INV-b-002', 'INV-b-003']);
  });

  it('numbers by what an earlier extension sets, and refuses a change by a later one', async () => {
    const create = ({ args, query }) =>
      query({ data: { ...args.data, branch: args.data.branch.toUpperCase() } });
    const upperCase = { query: { bill: { create } } };
    const write = (extended, branch) => extended.bill.create({ data: { branch } });
    expect((await write(client.$extends(upperCase).$extends(generatedIds(ids, MODELS)), 'ber')).invoice).toBe(
      'INV-BER-001',
    );
    expect((await write(prisma.$extends(upperCase), 'BER')).invoice).toBe('INV-BER-002');
    await expect(write(prisma.$extends(upperCase), 'ber')).rejects.toThrow(/later extension/);
    const addOrder = ({ args, query }) => query({ data: { ...args.data, order: { create: where } } });
    const later = prisma.$extends({ query: { bill: { create: addOrder } } });
    await expect(write(later, 'ber')).rejects.toThrow(/Order.id: a later extension/);
  });

  it('leaves a field with fill: false empty', async () => {
    prisma = client.$extends(
      generatedIds(ids, { Order: { id: 'order', note: { tag: 'order', fill: false } } }),
    );
    expect((await writes.create({ ...where, note: null })).note).toBe(null);
  });

  describe('drafts with relations, JSON and defaults', () => {
    const number = {
      tag: 'ticket',
      when: (sheet) =>
        sheet.done || sheet.size !== 5n || sheet.data?.final === true || sheet.orderId !== null,
    };
    const extend = (bare) => bare.$extends(generatedIds(ids, { ...MODELS, Sheet: { number } }));
    const sheet = { id: 1 };
    const update = (data, through = prisma) =>
      through.$transaction((tx) => tx.sheet.update({ where: sheet, data }));
    beforeEach(async () => {
      prisma = extend(client);
      expect((await prisma.sheet.create({ data: { ...sheet, orderId: null } })).number).toBe(null);
    });

    it('numbers by a JSON value, and gives the related row of a fluent update', async () => {
      expect((await update({ data: { final: true } })).number).toBe('1');
      const fluent = (tx) => tx.sheet.update({ where: sheet, data: { done: true } }).order();
      expect(await prisma.$transaction(fluent)).toBe(null);
      await expect(update({ number: { increment: 1 } })).rejects.toThrow(/can only set it/);
    });

    it('refuses a write through a relation that could make one final', async () => {
      await writes.create(where);
      for (const write of [
        prisma.order.update({ where, data: { sheets: { connect: sheet } } }),
        prisma.order.update({ where, data: { sheets: { update: { where: sheet, data: { done: true } } } } }),
        prisma.counted.update({ where: sheet, data: { sheet: { update: { data: { final: true } } } } }),
      ])
        await expect(write).rejects.toThrow(/could make a draft final. Call update on Sheet/);
      const order = { connect: where };
      await expect(update({ order })).rejects.toThrow(/reads orderId/);
      await expect(prisma.sheet.create({ data: { id: 2, order } })).rejects.toThrow(/reads orderId/);
    });

    if (database !== 'PostgreSQL') return;

    it('does not update a row that appears after its read', async () => {
      await client.sheet.deleteMany();
      const addFirst = ({ args, query }) => client.sheet.create({ data: sheet }).then(() => query(args));
      const later = prisma.$extends({ query: { sheet: { update: addFirst } } });
      await expect(update({ done: true }, later)).rejects.toMatchObject({ code: 'P2025' });
    });

    it("locks the row in the adapter's schema, and reads what the client omits", async () => {
      const { PrismaClient } = await app.load('postgresql/client.ts');
      const { PrismaPg } = await app.load('node_modules/@prisma/adapter-pg/dist/index.mjs');
      const adapter = new PrismaPg({ connectionString: server.url }, { schema: 'other' });
      const other = new PrismaClient({ adapter, omit: { sheet: { done: true } } });
      await client.$executeRawUnsafe('CREATE SCHEMA other; ALTER TABLE sheets SET SCHEMA other');
      try {
        expect((await update({ size: 6n }, extend(other))).number).toBe('1');
      } finally {
        await other.$disconnect();
        await client.$executeRawUnsafe('ALTER TABLE other.sheets SET SCHEMA public');
      }
    });
  });

  it('stores nothing of a batch transaction when an ID cannot be had', async () => {
    const calls = [prisma.order.create({ data: where }), prisma.bill.create({ data: { branch: '' } })];
    await expect(prisma.$transaction(calls)).rejects.toMatchObject(failure('INVALID_ARGUMENT', /scope/));
    expect(await stored()).toEqual([]);
  });

  describe('drafts', () => {
    useIds(() => draftIds(sqlLedger(server.url)));
    beforeEach(() => {
      const Draft = { number: { tag: 'bill', ...billOptions }, quote: { tag: 'quote', ...quoteOptions } };
      prisma = client.$extends(generatedIds(ids, { Draft }));
    });
    const transaction = (run) => prisma.$transaction(run, { maxWait: 30_000, timeout: 30_000 });
    const update = ({ id }, data, tx) => tx.draft.update({ where: { id }, data });
    const add = (data) => transaction((tx) => tx.draft.create({ data }));
    const load = ({ id }, tx = prisma) => tx.draft.findUnique({ where: { id } });
    itKeepsDrafts({ add, load, update, transaction });

    it('refuses what it cannot fill, and lets other columns be updated', async () => {
      const { id } = await add({ branch: 'a' });
      const [where, data] = [{ id }, { status: 'final' }];
      const many = /could make a draft final. Call update/;
      await expect(prisma.draft.updateMany({ data })).rejects.toThrow(many);
      await expect(prisma.draft.upsert({ where, create: { branch: 'a' }, update: data })).rejects.toThrow(
        many,
      );
      await expect(prisma.draft.update({ where, data })).rejects.toThrow(/must lock its row/);
      const sum = { ...data, total: { increment: 1 } };
      await expect(transaction((tx) => update(where, sum, tx))).rejects.toThrow(/reads total/);
      const later = prisma.$extends({
        query: { draft: { update: ({ args, query }) => query({ ...args, data }) } },
      });
      await expect(later.draft.update({ where, data: { note: 'a' } })).rejects.toThrow(/later extension/);
      await prisma.draft.updateMany({ data: { pattern: '' } });
      expect(await update(where, { note: 'b' }, prisma)).toMatchObject({ pattern: '', number: null });
    });

    it('takes no number where the condition holds only in an old snapshot', async () => {
      const { id } = await add({ branch: 'a' });
      await transaction(async (tx) => {
        await load({ id }, tx);
        await update({ id }, { note: 'newer' }, prisma);
        const missed = tx.draft.update({ where: { id, AND: { note: null } }, data: { status: 'final' } });
        await expect(missed).rejects.toThrow(/another transaction has changed note|No record was found/);
      });
      expect(await ids.peek('bill', { scope: 'a' })).toBe('a-001');
    });

    it('takes no number for an update whose condition fails', async () => {
      const { id } = await add({ branch: 'a' });
      await transaction(async (tx) => {
        const missed = tx.draft.update({ where: { id, total: 7 }, data: { status: 'final' } });
        await expect(missed).rejects.toMatchObject({ code: 'P2025' });
        expect((await update({ id }, { status: { set: 'final' } }, tx)).number).toBe('a-001');
      });
    });
  });

  describe('a gapless tag', () => {
    useIds(() => gaplessIds(server.url));
    beforeEach(async () => {
      await client.$executeRawUnsafe(`UPDATE idgen_ledger SET high = 0 WHERE name LIKE '%","invoice","_",%'`);
      const dated = { ...invoice, date: () => '2025-03-01' };
      prisma = client.$extends(generatedIds(ids, { ...MODELS, Bill: { id: 'order', invoice: dated } }));
    });
    const data = { branch: 'a' };
    const invoices = async () => (await prisma.bill.findMany()).map((bill) => bill.invoice).sort();
    const patient = { maxWait: 30_000, timeout: 30_000 };

    /** Holds up the next `order` IDs, as a Redis that is down does. The result lets them go. */
    function stallKeys() {
      const nextMany = ids.nextMany.bind(ids);
      let resume;
      const stall = new Promise((resolve) => (resume = resolve));
      const spy = jest.spyOn(ids, 'nextMany').mockImplementation(async (tag, ...rest) => {
        if (tag === 'order') await stall;
        return nextMany(tag, ...rest);
      });
      return { spy, resume };
    }

    it('holds no lock while it waits for a key', async () => {
      const { spy, resume } = stallKeys();
      const waiting = prisma.$transaction((tx) => tx.bill.create({ data }), patient);
      while (spy.mock.calls.length === 0) await sleep(5);
      await prisma.$transaction((tx) => tx.bill.create({ data: { ...data, id: 1n } }));
      resume();
      expect((await waiting).invoice).toBe('2025-a-002');
    });

    describe('under nestjs-cls', () => {
      let host, close;
      beforeEach(async () => {
        const adapter = 'node_modules/@nestjs-cls/transactional-adapter-prisma/dist/src/index.js';
        const { TransactionalAdapterPrisma } = await app.load(adapter);
        const sqlFlavor = database.toLowerCase();
        ({ host, close } = await transactionHost(
          prisma,
          async (prismaInjectionToken) =>
            new TransactionalAdapterPrisma({ prismaInjectionToken, sqlFlavor, defaultTxOptions: patient }),
        ));
      });
      afterEach(() => close());
      const nested = (work) => host.withTransaction('NESTED', work);
      const good = () => host.tx.bill.create({ data });
      const bad = () => host.tx.bill.create({ data: { ...data, colour: 'red' } });
      const ignore = () => {};

      it('commits concurrent requests with no gap after writes fail in nested transactions', async () => {
        const duplicate = () => host.tx.bill.create({ data: { ...data, id: 1n } });
        await host.withTransaction(duplicate);
        const request = async () => {
          await expect(nested(bad)).rejects.toThrow(/colour/);
          await expect(nested(duplicate)).rejects.toThrow(/Unique/);
          await nested(() => nested(good).then(() => nested(bad).catch(ignore)));
          await nested(() => nested(good).then(bad)).catch(ignore);
          await good();
        };
        await Promise.all(times(4, () => host.withTransaction(request)));
        expect(await invoices()).toEqual(times(9, (i) => `2025-a-00${i + 1}`));
      });

      it.each([
        ['inside a nested transaction that commits', () => nested(() => bad().catch(ignore))],
        ['before one that rolls back', () => bad().catch(() => nested(bad).catch(ignore))],
      ])('refuses the commit if a failure is swallowed %s', async (_, request) => {
        await expect(host.withTransaction(request)).rejects.toThrow(/would leave a gap/);
        expect(await invoices()).toEqual([]);
      });

      it('rolls back a write that still runs when its nested transaction fails', async () => {
        await host.withTransaction(async () => {
          const { resume } = stallKeys();
          setTimeout(resume, 100);
          await nested(() => Promise.all([good(), Promise.reject(new Error('undo'))])).catch(ignore);
          await good();
        });
        expect(await invoices()).toEqual(['2025-a-001']);
      });
    });

    it('fails, and does not hang, if a later extension opens a savepoint around the write', async () => {
      let inside;
      const create = ({ args, query }) => inside.$executeRaw`SAVEPOINT a`.then(() => query(args));
      const write = prisma
        .$extends({ query: { bill: { create } } })
        .$transaction((tx) => (inside = tx).bill.create({ data }), { timeout: 500 });
      await expect(write).rejects.toThrow(/add generatedIds\(\) after it/);
    });

    it('numbers committed rows from 1, through rollbacks and concurrent transactions', async () => {
      const write = (i) =>
        prisma.$transaction(async (tx) => {
          const nested = tx.order.create({ data: { sku: `s${i}`, bills: { create: data } } });
          await Promise.all([nested, tx.bill.createMany({ data: [data] })]);
          if (i % 2) throw new Error('undo');
        }, patient);
      await write(0);
      await Promise.allSettled(times(6, (i) => write(i + 1)));
      expect(await invoices()).toEqual(times(8, (i) => `2025-a-00${i + 1}`));
      // They are followed once for all extensions, and forgotten when they end.
      const { transaction } = client._engine;
      expect(transactionsOf(client).size).toBe(0);
      expect(client._engine.transaction).toBe(transaction);
    });

    it('takes the numbers of several scopes in one statement', async () => {
      const rows = () => [...'bab'].map((branch) => ({ branch }));
      const write = () => prisma.$transaction((tx) => tx.bill.createMany({ data: rows() }));
      for (let round = 0; round < 2; round++) expect(await statementsOf(write)).toEqual([[1n, 2n]]);
    });

    it('numbers a row by the day that it stores in any zone, and by any other date in its zone', async () => {
      const dated = { ...invoice, date: (bill) => bill.day, timeZone: () => 'America/New_York' };
      prisma = client.$extends(generatedIds(ids, { Bill: { id: 'order', invoice: dated } }));
      const days = [new Date('2025-01-01'), '2025-01-01T00:00:00Z'];
      await prisma.$transaction((tx) => tx.bill.createMany({ data: days.map((day) => ({ ...data, day })) }));
      const moment = { ...dated, date: () => new Date('2025-01-01') };
      const zoned = client.$extends(generatedIds(ids, { Bill: { id: 'order', invoice: moment } }));
      await zoned.$transaction((tx) => tx.bill.create({ data }));
      expect(await invoices()).toEqual(['2024-a-001', '2025-a-001', '2025-a-002']);
    });

    it.each([
      ['a misspelt field', { ...data, colour: 'red' }],
      ['a missing parent', { ...data, order: { connect: { sku: 'none' } } }],
    ])('commits no gap after the failure of %s was swallowed', async (_, wrong) => {
      const swallowed = prisma.$transaction(async (tx) => {
        await tx.bill.create({ data: wrong }).catch(() => {});
        await tx.bill.create({ data });
      });
      await expect(swallowed).rejects.toThrow(/this commit would leave a gap/);
      await prisma.$transaction(async (tx) => {
        await tx.$transaction((inner) => inner.bill.create({ data: wrong })).catch(() => {});
        await tx.$transaction((inner) => inner.bill.create({ data }));
        const fail = () => tx.bill.create({ data: wrong }).catch(() => tx.$queryRaw`rollback to a`);
        await Promise.all([tx.$executeRaw`savepoint A`.then(), fail()]);
        await fail();
        await tx.bill.create({ data });
      });
      expect(await invoices()).toEqual(['2025-a-001', '2025-a-002']);
    });

    it.each<[string, () => any, RegExp]>([
      ['no transaction', () => prisma.bill.create({ data }), /needs a transaction/],
      [
        'a batch transaction',
        () => prisma.$transaction([prisma.bill.create({ data })]),
        /needs a transaction/,
      ],
      [
        'skipDuplicates',
        () => prisma.$transaction((tx) => tx.bill.createMany({ data, skipDuplicates: true })),
        /waste/,
      ],
      [
        'a create under the create of an upsert',
        () =>
          prisma.$transaction((tx) =>
            tx.order.upsert({ where, create: { ...where, bills: { create: data } }, update: {} }),
          ),
        /waste/,
      ],
      [
        'a create under an upsert',
        () =>
          prisma.$transaction((tx) =>
            tx.order.upsert({ where, create: where, update: { bills: { create: data } } }),
          ),
        /waste/,
      ],
    ])('refuses %s', (_, write, message) =>
      expect(write()).rejects.toMatchObject(failure('INVALID_ARGUMENT', message)),
    );
  });

  it('stores base62 text only where case matters', async () => {
    prisma = client.$extends(generatedIds(ids, { ...MODELS, Tax: 'short' }));
    const write = () => prisma.tax.create({ data: { lineId: 1 } });
    if (database === 'MariaDB') {
      await expect(write()).rejects.toMatchObject(failure('INVALID_OPTIONS', /differ by case/));
      await client.$executeRawUnsafe('ALTER TABLE taxes MODIFY id varchar(40) COLLATE utf8mb4_bin');
    }
    expect((await write()).id).toHaveLength(11);
  });

  it.each([
    [{ Ordre: 'order' }, /no model "Ordre"/],
    [{ Order: { key: 'order' } }, /no field "key"/],
    [{ Order: undefined }, /needs a tag/],
    [{ Order: { lines: 'order' } }, /its type is Line/],
    [{ Order: { id: { scop: () => 1 } } }, /not an option/],
    [{ Order: { id: { fill: 'no' } } }, /true or false/],
    [{ Order: 'random' }, /cannot hold/],
    [{ Order: 'order', order: 'order' }, /named twice/],
    [{ Keyless: 'order' }, /has no @id field/],
    [{ Keyless: { number: { tag: 'ticket', when: () => true } } }, /needs an @id field/],
    [{ Order: { id: { as: 'string' } } }, /holds a bigint/],
    [{ Counted: 'ticket' }, /dbgenerated/],
    [{ Draft: { status: { tag: 'ticket', when: () => true } } }, /optional and have no default/],
  ])('refuses %j at boot', (models: any, message) => {
    expect(() => client.$extends(generatedIds(ids, models))).toThrow(message);
  });

  it('refuses a client whose internals have changed, and what its database cannot do', async () => {
    const { _activeProvider, _engine, _engineConfig, _runtimeDataModel } = client;
    const known = { _activeProvider, _engine, _engineConfig, _runtimeDataModel, $extends: (given) => given };
    const extend = (changes: object, models: any = MODELS): any =>
      generatedIds(ids, models)({ ...known, ...changes });
    const schema = (old: RegExp, text: string) => ({
      _engineConfig: { inlineSchema: _engineConfig.inlineSchema.replace(old, text) },
    });
    expect(() => extend({ _runtimeDataModel: undefined })).toThrow(/does not describe its models/);
    expect(() => extend(schema(/\bsku\b/, 'other'))).toThrow(/has no Order.sku in the text/);
    const call = extend({}).query.$allModels.$allOperations({ model: 'Order', operation: 'count', args: {} });
    await expect(call).rejects.toThrow(/does not describe its calls/);
    const Draft = { number: { tag: 'ticket', when: () => true } };
    expect(() => extend({ _activeProvider: 'sqlserver' }, { Draft })).toThrow(/SQL Server/);
    const citext = schema(/invoice +String\?/, '$& @db.Citext');
    expect(() => extend(citext, { Bill: { invoice: 'short' } })).toThrow(/which citext ignores/);
  });
});
