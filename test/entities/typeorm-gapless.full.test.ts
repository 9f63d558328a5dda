import { setTimeout } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { GeneratedId } from 'nestjs-idgen';
import { createIdGen } from 'nestjs-idgen/core';
import * as orm from 'typeorm';
import { statementsOf, watchedLedger } from './gapless.js';
import { transactionHost } from './nestjs-cls.js';
import { times } from './support.js';
import { connect, useServers } from './typeorm-databases.js';
import { describeDrafts } from './typeorm-drafts.js';

const { Column, Entity, PrimaryColumn } = orm;
const urlOf = useServers();

@Entity()
class Bill {
  @PrimaryColumn() @GeneratedId('key') id: string;
  @Column({ unique: true }) @GeneratedId('bill', { scope: (bill) => bill.branch }) number: string;
  @Column() branch: string;
  @Column() @GeneratedId('trace') trace: string;
  @Column({ nullable: true, unique: true }) sku: string;
  @orm.OneToMany(() => Credit, (credit) => credit.bill, { cascade: true }) credits: any;
}

@Entity()
class Credit {
  @PrimaryColumn() @GeneratedId('bill', { scope: (credit) => credit.branch }) number: string;
  @Column() branch: string;
  @orm.ManyToOne(() => Bill, (bill) => bill.credits) bill: any;
}

@Entity()
class Voucher {
  @PrimaryColumn()
  @GeneratedId('voucher', {
    date: (voucher) => voucher.issued,
    timeZone: () => 'Asia/Tokyo',
    values: ({ desk }) => ({ desk }),
  })
  number: string;
  @Column() issued: Date;
  @Column() desk: string;
}

describe.each(['postgres', 'mariadb'])('gapless numbers on %s', (type) => {
  let ids, db: orm.DataSource, bills: orm.Repository<Bill>, branch: string;
  let round = 0;
  const numbers = async () => (await bills.findBy({ branch })).map(({ number }) => number).sort();
  const upTo = (count: number) => times(count, (i) => `${branch}-${String(i + 1).padStart(4, '0')}`);
  const insert = (manager: orm.EntityManager) => manager.createQueryBuilder().insert().into(Bill);

  beforeAll(async () => {
    const generators = {
      key: { strategy: 'uuid' },
      trace: { strategy: 'uuid' },
      bill: { strategy: 'serial', pattern: '{scope}-{seq:4}', timeZone: 'UTC', gapless: true },
      voucher: {
        strategy: 'serial',
        pattern: 'V{yyyy}/{desk}/{seq:1}',
        values: ['desk'],
        timeZone: 'UTC',
        gapless: true,
      },
    } as const;
    ids = await createIdGen({ ledger: watchedLedger(urlOf(type)), default: false, generators });
    db = await connect(ids, { type, url: urlOf(type), entities: [Bill, Credit, Voucher], dropSchema: false });
    bills = db.getRepository(Bill);
  });
  beforeEach(() => (branch = `b${++round}`));
  afterAll(() => Promise.all([db.destroy(), ids.close()]));

  it.each(['save', 'insert'])('%s takes the numbers of several scopes in one statement', async (method) => {
    const rows = () => [...'bab'].map((end) => bills.create({ branch: branch + end }));
    const write = () => db.transaction((manager) => manager[method](Bill, rows()));
    for (let round = 0; round < 2; round++) expect(await statementsOf(write)).toEqual([[1n, 2n]]);
  });

  describe.each<[string, (manager: orm.EntityManager, row: any) => Promise<unknown>]>([
    ['save', (manager, row) => manager.save(Bill, row)],
    ['save without listeners', (manager, row) => manager.save(Bill, row, { listeners: false })],
    ['insert', (manager, row) => manager.insert(Bill, row)],
    [
      'insert without listeners',
      (manager, row) => insert(manager).values(row).callListeners(false).execute(),
    ],
  ])('%s', (_, write) => {
    it('gives back the number of a write that fails', async () => {
      await write(db.manager, { branch, sku: branch });
      await expect(write(db.manager, { branch, sku: branch })).rejects.toThrow(/duplicate/i);
      await write(db.manager, { branch });
      expect(await numbers()).toEqual(upTo(2));
    });

    it('takes the number off the object on a rollback, so that it can be written again', async () => {
      const row: any = { branch };
      const undone = db.transaction(async (manager) => {
        await manager.transaction((inner) => write(inner, row));
        throw new Error(`undo ${row.number}`);
      });
      await expect(undone).rejects.toThrow(`undo ${branch}-0001`);
      await write(db.manager, { branch });
      await write(db.manager, row);
      expect([await numbers(), row.number]).toEqual([upTo(2), `${branch}-0002`]);
    });

    it('commits no gap after a failure that was swallowed', async () => {
      await write(db.manager, { branch, sku: branch });
      const swallowed = db.transaction((manager) => write(manager, { branch, sku: branch }).catch(() => {}));
      await expect(swallowed).rejects.toThrow(/this commit would leave a gap/);
      await db.transaction(async (manager) => {
        await manager.transaction((inner) => write(inner, { branch, sku: branch })).catch(() => {});
        await write(manager, { branch });
      });
      expect(await numbers()).toEqual(upTo(2));
    });
  });

  it('runs one builder twice, each time in a transaction of its own', async () => {
    const builder = insert(db.manager);
    for (let round = 0; round < 2; round++) await builder.values({ branch }).execute();
    expect(await numbers()).toEqual(upTo(2));
  });

  it('numbers writes that run at once in one transaction', async () => {
    await db.transaction((manager) => Promise.all(times(3, () => manager.insert(Bill, { branch }))));
    expect(await numbers()).toEqual(upTo(3));
  });

  it('numbers backdated rows in their own periods, in the order of the write', async () => {
    const moments = ['2024-03-01T00:00Z', '2024-12-31T20:00Z', '2024-02-01T00:00Z', '2024-03-01T00:00Z'];
    const rows: any[] = moments.map((time) => ({ issued: new Date(time), desk: 'a' }));
    await db.manager.insert(Voucher, rows);
    expect(rows.map(({ number }) => number)).toEqual(['V2024/a/1', 'V2025/a/1', 'V2024/a/2', 'V2024/a/3']);
  });

  it('refuses an upsert, orIgnore and a write with no transaction, and takes no number', async () => {
    await expect(bills.upsert({ branch, sku: branch }, ['sku'])).rejects.toThrow(/finds its row/);
    await expect(insert(db.manager).values({ branch }).orIgnore().execute()).rejects.toThrow(/finds its row/);
    await expect(bills.save({ branch }, { transaction: false })).rejects.toThrow(/has no transaction/);
    const stored = await bills.save({ branch });
    await bills.upsert({ ...stored, sku: branch }, ['id']);
    expect(await numbers()).toEqual(upTo(1));
  });

  it.each(['save', 'insert'])('takes one statement to %s 1,000 rows of 10 scopes', async (method) => {
    const logQuery = jest.spyOn(db.logger, 'logQuery');
    await bills[method](times(1000, (i) => ({ branch: i % 10 ? `${branch}x${i % 10}` : branch })));
    const statements = logQuery.mock.calls.map(([sql]) => sql).filter((sql) => sql.includes('idgen'));
    logQuery.mockRestore();
    expect(statements.filter((sql) => /INSERT|UPDATE/i.test(sql))).toHaveLength(1);
    expect(await numbers()).toEqual(upTo(100));
  });

  describe.each([{ chunk: 1 }, { listeners: false }, { chunk: 2, listeners: false }])(
    'save with %j',
    (options) => {
      it('takes all numbers in one statement, and so does not deadlock', async () => {
        const other = `${branch}x`;
        const save = (first, second) =>
          bills.save(
            [{ branch: first, credits: [{ branch: second }] }, { branch: second }, { branch: first }],
            options,
          );
        expect(await statementsOf(() => save(branch, other))).toEqual([[2n, 2n]]);
        await Promise.all(times(12, (i) => (i % 2 ? save(branch, other) : save(other, branch))));
        const credits = (await db.manager.findBy(Credit, { branch })).map(({ number }) => number);
        expect([...(await numbers()), ...credits].sort()).toEqual(upTo(26));
      });

      it('numbers new rows with given keys, and no stored row', async () => {
        const { id } = await bills.save({ branch });
        const rows: any[] = [{ id, branch, sku: branch }, { id: branch, branch }, { branch }];
        await bills.save(rows, options);
        expect(rows.map(({ number }) => number)).toEqual([undefined, ...upTo(3).slice(1)]);
        expect(await numbers()).toEqual(upTo(3));
      });
    },
  );

  it('runs the listeners of a save in chunks once, and counts in the scope that they set', async () => {
    const seen: unknown[] = [];
    const beforeInsert = async ({ entity, queryRunner }) => {
      await setTimeout(1, seen.push(entity.sku));
      entity.branch = queryRunner.data.branch;
    };
    db.subscribers.push({ beforeInsert });
    const rows = times(3, (i) => ({ sku: branch + i }));
    await bills.save(rows, { chunk: 1, data: { branch } }).finally(() => db.subscribers.pop());
    expect([seen, await numbers()]).toEqual([rows.map(({ sku }) => sku), upTo(3)]);
  });

  /** Holds the IDs of the tag `trace` back until `gate` has settled. */
  async function whileHeld<T>(gate: () => Promise<unknown>, work: () => Promise<T>) {
    const { nextMany } = ids;
    const spy = jest.spyOn(ids, 'nextMany').mockImplementation(async (tag, ...rest) => {
      if (tag === 'trace') await gate();
      return nextMany.call(ids, tag, ...rest);
    });
    return work().finally(() => spy.mockRestore());
  }

  it.each<[string, (manager: orm.EntityManager) => Promise<unknown>]>([
    ['save', (manager) => manager.save(Bill, { branch })],
    ['assign', (transaction) => ids.assign({ branch }, Bill, { transaction })],
  ])('%s takes no lock until the other IDs have come', async (_, write) => {
    const down = () => setTimeout(100).then(() => Promise.reject(new Error('down')));
    const failed = () => expect(db.transaction(write)).rejects.toThrow('down');
    expect(await whileHeld(down, () => statementsOf(failed))).toEqual([]);
  });

  it('assign draws nothing in a later transaction of the same connection', async () => {
    const transaction = db.createQueryRunner();
    await transaction.startTransaction();
    const next = () => transaction.rollbackTransaction().then(() => transaction.startTransaction());
    const assigned = whileHeld(next, () => ids.assign({ branch }, Bill, { transaction }));
    const outcome = await assigned.catch((error) => error.code);
    await transaction.commitTransaction().finally(() => transaction.release());
    await bills.save({ branch });
    expect([outcome, await numbers()]).toEqual(['INVALID_ARGUMENT', upTo(1)]);
  });

  it("numbers concurrent requests in nestjs-cls's transactions, nested ones too", async () => {
    const { host, close } = await transactionHost(db, async (dataSourceToken) => {
      const { TransactionalAdapterTypeOrm } = await import('@nestjs-cls/transactional-adapter-typeorm');
      return new TransactionalAdapterTypeOrm({ dataSourceToken });
    });
    const { Propagation } = await import('@nestjs-cls/transactional');
    const { sku } = await bills.save({ branch, sku: branch });
    const request = (i) =>
      host.withTransaction(async () => {
        const nested = host.withTransaction(Propagation.Nested, () => host.tx.save(Bill, { branch, sku }));
        await expect(nested).rejects.toThrow(/duplicate/i);
        await host.tx[i % 2 ? 'save' : 'insert'](Bill, { branch });
        if (i % 5 === 0) throw new Error('undo');
      });
    const outcomes = await Promise.allSettled(times(10, request));
    await close();
    expect(outcomes.flatMap((outcome: any) => outcome.reason?.message ?? [])).toEqual(['undo', 'undo']);
    expect(await numbers()).toEqual(upTo(9));
  });

  it('does not deadlock on scopes in opposite orders, across cascades', async () => {
    const other = `${branch}x`;
    await bills.save([{ branch }, { branch: other }]);
    const pairs = times(40, (i) => (i % 2 ? [branch, other] : [other, branch]));
    await Promise.all(
      pairs.map(([first, second]) => bills.save({ branch: first, credits: [{ branch: second }] })),
    );
    const credits = (await db.manager.findBy(Credit, { branch })).map(({ number }) => number);
    expect([...(await numbers()), ...credits].sort()).toEqual(upTo(41));
  });
});

for (const type of ['postgres', 'mariadb']) describeDrafts(type, urlOf);
