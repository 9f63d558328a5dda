import { setTimeout } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { BigIntType } from '@mikro-orm/core';
import { GeneratedId } from 'nestjs-idgen/core';
import { fillGeneratedIds } from 'nestjs-idgen/mikro-orm';
import { billOptions, draftIds, itKeepsDrafts, quoteOptions, upTo } from './drafts.js';
import { gaplessIds, statementsOf, watchedLedger } from './gapless.js';
import { clear, decorators, useDatabase } from './mikro-orm.js';
import { failure, times } from './support.js';

const { BeforeCreate, Entity, ManyToOne, PrimaryKey, Property } = decorators;

@Entity({ abstract: true })
abstract class Numbered {
  @PrimaryKey({ type: new BigIntType('string'), autoincrement: false }) @GeneratedId() id: string;
  @Property()
  @GeneratedId('invoice', { scope: (bill) => bill.branch, date: (bill) => bill.day })
  invoice: string;
  @Property() branch: string;
  @Property({ type: 'date' }) day: string;
  @Property({ unique: true }) sku: string;
}

@Entity()
class Bill extends Numbered {}

@Entity()
class Refund extends Numbered {}

/** Their hooks choose the scope. */
@Entity({ abstract: true })
abstract class Moved extends Numbered {
  moves = 0;
  @BeforeCreate() move() {
    this.moves++;
    this.branch = this.branch.toLowerCase();
  }
}

@Entity()
class Debit extends Moved {}

@Entity()
class Credit extends Moved {}

/** A flush writes these in this order: a class with no gapless number, one with, and two whose hooks choose a scope. */
@Entity()
class Book {
  @PrimaryKey() @GeneratedId() id: string;
}

@Entity()
class Entry extends Numbered {
  @ManyToOne(() => Book) book: any;
}

@Entity()
class Reply extends Moved {
  @ManyToOne(() => Entry) entry: any;
}

@Entity()
class Remark {
  @PrimaryKey() @GeneratedId('ticket', { scope: (remark) => remark.desk }) place: string;
  @Property() desk: string = 'before';
  @ManyToOne(() => Entry) entry: any;
  @BeforeCreate() move() {
    this.desk = 'after';
  }
}

const text = { type: 'string', nullable: true };

@Entity({ abstract: true })
abstract class Paper {
  @PrimaryKey({ type: new BigIntType('string'), autoincrement: false }) @GeneratedId('key') id: string;
  @Property({ ...text, unique: true }) @GeneratedId('bill', billOptions) number: any;
  @Property({ ...text }) @GeneratedId('quote', quoteOptions) quote: any;
  @Property() branch: string;
  @Property({ default: 'draft' }) status: string;
  @Property({ default: 1, lazy: true }) total: number;
  @Property({ ...text }) offer: string;
  @Property({ ...text }) pattern: string;
  @Property({ ...text, unique: true }) note: string;

  hooks = 0;
  @BeforeCreate() count() {
    this.hooks++;
  }

  @decorators.BeforeUpdate() approve() {
    this.hooks = (this.hooks ?? 0) + 1;
    if (this.note?.startsWith('approved')) this.status = 'final';
  }
}

@Entity()
class Draft extends Paper {}

@Entity()
class Memo extends Paper {}

describe.each(['PostgreSQL', 'MariaDB'] as const)('%s', (database) => {
  const { open, url } = useDatabase(database);
  describe('inserts', () => insertTests(open, url));
  describe('drafts', () => draftTests(open, url));
});

function insertTests(open, url) {
  let ids, orm;
  let year = 2025;
  beforeAll(async () => {
    const bare = await open([Numbered, Bill, Refund, Moved, Debit, Credit, Book, Entry, Reply, Remark]);
    ids = await gaplessIds(url());
    orm = fillGeneratedIds(bare, ids);
  });
  // Each test counts in a year of its own.
  beforeEach(() => {
    year--;
    return clear(orm, 'bill', 'refund', 'debit', 'credit');
  });
  afterEach(() => jest.restoreAllMocks());
  afterAll(() => ids.close());

  const row = (sku, branch = 'a') => ({ sku, branch, day: `${year}-03-01` });
  const bill = (sku, branch?, type = Bill) => Object.assign(new type(), row(sku, branch));
  const flush = (entities, em = orm.em.fork()) => em.persist(entities).flush();
  const stored = async () =>
    (await orm.em.execute('SELECT invoice FROM bill UNION ALL SELECT invoice FROM refund ORDER BY 1')).map(
      ({ invoice }) => invoice,
    );
  const upTo = (count, branch = 'a') =>
    times(count, (i) => `${year}-${branch}-${String(i + 1).padStart(3, '0')}`);

  it('takes the number of a failed flush back, from the entity too', async () => {
    await flush(bill('a'));
    const again = bill('a');
    await expect(flush(again)).rejects.toThrow(/duplicate/i);
    expect(again.invoice).toBeUndefined();
    await flush(bill('b'));
    await flush(Object.assign(again, { sku: 'c' }));
    expect(await stored()).toEqual(upTo(3));
  });

  it('takes the numbers of several scopes in one statement', async () => {
    const flushed = () => flush([bill('1', 'b'), bill('2', 'a'), bill('3', 'b', Refund)]);
    const rows = [row('4', 'b'), row('5', 'a'), row('6', 'b')];
    const inserted = () => orm.em.fork().transactional((em) => em.insertMany(Bill, rows));
    for (const write of [flushed, inserted]) expect(await statementsOf(write)).toEqual([[1n, 2n]]);
  });

  it('takes one statement after a class with no gapless number, and waits for the hook of another', async () => {
    const entry = Object.assign(bill('1', 'a', Entry), { book: new Book() });
    const rows = [bill('2', 'B', Reply), new Remark()].map((one) => Object.assign(one, { entry }));
    const last = await ids.nextNumber('ticket', { scope: 'after' });
    expect(await statementsOf(() => flush(rows))).toEqual([[1n, 1n]]);
    expect(rows[1]).toMatchObject({ place: String(last + 1) });
  });

  it('refuses a Date in a date column, which could be numbered in the wrong period', async () => {
    const dated = Object.assign(bill('a'), { day: new Date(2026, 0, 1) });
    await expect(flush(dated)).rejects.toThrow(/Give the day as text/);
  });

  it('takes numbers back with a savepoint, and with the transaction around one', async () => {
    const [first, second] = [bill('a'), bill('b')];
    const undone = (em, work) =>
      expect(em.transactional((inner) => work(inner).then(() => Promise.reject('undo')))).rejects.toBe(
        'undo',
      );
    await undone(orm.em.fork(), async (em) => {
      await undone(em, (inner) => flush(first, inner));
      expect(first.invoice).toBeUndefined();
      em.clear();
      await em.transactional((inner) => flush(second, inner));
      expect(second.invoice).toBe(`${year}-a-001`);
    });
    expect([second.invoice, await stored()]).toEqual([undefined, []]);
  });

  it('numbers concurrent flushes of several scopes and classes without a gap or a deadlock', async () => {
    const branches = (i) => (i % 2 ? ['a', 'b'] : ['b', 'a']);
    await flush([bill('x', 'a'), bill('y', 'b')]);
    await Promise.all(
      times(8, (i) => flush([bill(`s${i}`, branches(i)[0]), bill(`s${i}`, branches(i)[1], Refund)])),
    );
    expect(await stored()).toEqual([...upTo(9), ...upTo(9, 'b')]);
  });

  it('runs the hooks of several classes once, before one statement, and so does not deadlock', async () => {
    const pair = (i): any[] => [bill(`s${i}`, 'AB'[i % 2], Debit), bill(`s${i}`, 'BA'[i % 2], Credit)];
    const pairs = times(9, pair);
    expect(await statementsOf(() => flush(pairs[0]))).toEqual([[1n, 1n]]);
    await Promise.all(pairs.slice(1).map((entities) => flush(entities)));
    expect(pairs.flat().map(({ moves }) => moves)).toEqual(times(18, () => 1));
    const rows = await orm.em.execute(
      'SELECT invoice, branch FROM debit UNION ALL SELECT invoice, branch FROM credit ORDER BY 1',
    );
    expect(rows).toEqual(
      [...'ab'].flatMap((branch) => upTo(9, branch).map((invoice) => ({ invoice, branch }))),
    );
  });

  it.each<[string, (em: any) => Promise<unknown>]>([
    ['flush', (em) => flush([bill('a'), bill('b', 'a', Debit)], em)],
    ['insert', (em) => em.insert(Bill, row('a'))],
  ])('takes no lock until the keys of a %s have come', async (_, write) => {
    const { nextMany } = ids;
    jest
      .spyOn(ids, 'nextMany')
      .mockImplementation((tag, ...rest) =>
        tag ? nextMany.call(ids, tag, ...rest) : setTimeout(50).then(() => Promise.reject(new Error('down'))),
      );
    const failed = () => expect(orm.em.fork().transactional(write)).rejects.toThrow('down');
    expect(await statementsOf(failed)).toEqual([]);
  });

  it('numbers plain inserts in a transaction, and refuses them outside one', async () => {
    await orm.em
      .fork()
      .transactional((em) =>
        Promise.all([em.insert(Bill, row('a')), em.insertMany(Bill, [row('b'), row('c')])]),
      );
    await expect(orm.em.fork().insert(Bill, row('d'))).rejects.toMatchObject(
      failure('INVALID_ARGUMENT', /transaction/),
    );
    expect(await stored()).toEqual(upTo(3));
  });

  it.each<[string, (em: any, sku: string) => Promise<unknown>]>([
    ['flush', (em, sku) => flush(bill(sku), em.fork({ keepTransactionContext: true }))],
    ['insert', (em, sku) => em.insert(Bill, row(sku))],
  ])('commits no gap after a failed %s was swallowed', async (_, write) => {
    await flush(bill('a'));
    const swallowed = orm.em.fork().transactional((em) => write(em, 'a').catch(() => {}));
    await expect(swallowed).rejects.toThrow(/this commit would leave a gap/);
    await orm.em.fork().transactional(async (em) => {
      await em.transactional((inner) => write(inner, 'a')).catch(() => {});
      await write(em, 'b');
    });
    expect(await stored()).toEqual(upTo(2));
  });

  it('refuses an upsert', async () => {
    const upsert = orm.em.fork().transactional((em) => em.upsert(Bill, row('a')));
    await expect(upsert).rejects.toMatchObject(failure('INVALID_ARGUMENT', /waste/));
  });
}

function draftTests(open, url) {
  let ids, orm;
  beforeAll(async () => {
    const bare = await open([Paper, Draft, Memo]);
    orm = fillGeneratedIds(bare, (ids = await draftIds(watchedLedger(url()))));
  });
  afterAll(() => ids.close());
  const transaction = (run) => orm.em.fork().transactional(run);
  const load = ({ id }, em = orm.em.fork()) => em.findOneOrFail(Draft, id);
  async function add(data, type = Draft) {
    const draft = Object.assign(new type(), data);
    return orm.em
      .fork()
      .persist(draft)
      .flush()
      .then(() => draft);
  }
  async function update({ id }, data, outer) {
    const em = outer.fork({ keepTransactionContext: true });
    const draft = Object.assign(em.getReference(Draft, id), data);
    return em.flush().then(() => draft);
  }
  itKeepsDrafts({ add, load, update, transaction });

  it('numbers loaded drafts in any order, after their hooks and beside inserts', async () => {
    const rows = await Promise.all(times(3, () => add({ branch: 'many' })));
    const forks = times(4, () => orm.em.fork());
    const copies = await Promise.all(forks.map((em) => Promise.all(rows.map((row) => load(row, em)))));
    for (const copy of copies.flat()) copy.status = 'final';
    for (const em of forks.slice(2))
      em.persist(Object.assign(new Draft(), { branch: 'many', status: 'final' }));
    await Promise.all(forks.map((em) => em.flush()));
    expect(new Set(copies.map((copy) => copy.map(({ number }) => number).join())).size).toBe(1);
    const last = await add({ branch: 'many' });
    expect((await update(last, { note: 'approved' }, orm.em)).number).toBe('many-006');
  });

  it.each([0, 1])(
    'takes the numbers of two classes of drafts and %i new rows in one statement, and so does not deadlock',
    async (added) => {
      const branches = [`left${added}`, `right${added}`];
      async function prepare(i) {
        const [em, first, second] = [orm.em.fork(), branches[i % 2], branches[1 - (i % 2)]];
        const draft = await load(await add({ branch: first }), em);
        const memo = await em.findOneOrFail(Memo, (await add({ branch: second }, Memo)).id);
        const rows = [
          Object.assign(draft, { status: 'final' }),
          Object.assign(memo, { note: `approved ${second} ${i}` }),
          ...times(added, () => Object.assign(new Memo(), { branch: branches[0], status: 'final' })),
        ];
        return { rows, flush: () => em.persist(rows).flush() };
      }
      const all = await Promise.all(times(5, prepare));
      expect(await statementsOf(all[0].flush)).toEqual([[BigInt(1 + added), 1n]]);
      await Promise.all(all.slice(1).map(({ flush }) => flush()));
      const rows = all.flatMap(({ rows }) => rows);
      const numbers = [...upTo(branches[0], 5 + 5 * added), ...upTo(branches[1], 5)];
      expect(rows.map(({ number }) => number).sort()).toEqual(numbers);
      expect(rows.map(({ hooks }) => hooks)).toEqual(rows.map(() => 1));
    },
  );

  it.each([Draft, Memo])('runs the hooks of a new draft once, beside a final %p', async (type) => {
    const rows = [Draft, Memo].map((one) =>
      Object.assign(new one(), { branch: 'once', status: one === type ? 'final' : 'draft' }),
    );
    await orm.em.fork().persist(rows).flush();
    expect(rows.map(({ hooks }) => hooks)).toEqual([1, 1]);
  });

  it('locks tables in one order, before any insert, and passes over a draft that has been deleted', async () => {
    for (const types of [
      [Draft, Memo],
      [Memo, Draft],
    ]) {
      const em = orm.em.fork();
      for (const type of types)
        (await em.findOne(type, (await add({ branch: 'gone' }, type)).id)).status = 'final';
      await orm.em.fork().nativeDelete(Memo, { branch: 'gone' });
      em.persist(Object.assign(new Draft(), { branch: 'new' }));
      const log = jest.spyOn(orm.config.getLogger(), 'logQuery');
      await em.flush();
      const queries = log.mock.calls
        .map(([{ query }]: any) => query)
        .filter((query) => /^(select|insert)/.test(query));
      const sent = queries.map((query) => /from \W(\w+).* for update/.exec(query)?.[1]);
      log.mockRestore();
      expect(sent.slice(0, 2)).toEqual(['draft', 'memo']);
    }
    const drafts = await orm.em.fork().find(Draft, { branch: 'gone' }, { orderBy: { number: 1 } });
    expect(drafts.map(({ number }) => number)).toEqual(upTo('gone', 2));
  });

  it('takes the number off the entity of a failed flush', async () => {
    await add({ branch: 'failed', note: 'taken' });
    const em = orm.em.fork();
    const draft = await load(await add({ branch: 'failed' }), em);
    Object.assign(draft, { status: 'final', offer: 'yes', note: 'taken' });
    await expect(em.flush()).rejects.toThrow(/duplicate/i);
    expect([draft.number, draft.quote]).toEqual([null, null]);
  });

  it('refuses what it cannot fill, and lets other columns be updated', async () => {
    const { id } = await add({ branch: 'native' });
    for (const write of [
      (em) => em.nativeUpdate(Draft, id, { status: 'final' }),
      (em) => em.qb(Draft).update({ total: 2 }).execute(),
      (em) => em.upsert(Draft, { id, branch: 'native', total: 2 }),
      (em) => em.upsertMany(Draft, [{ id, branch: 'native', total: 2 }]),
    ])
      await expect(transaction(write)).rejects.toThrow(/could make a draft final. Change the entities/);
    await expect(orm.em.fork().nativeUpdate(Draft, id, { number: null })).rejects.toThrow(/change a number/);
    const loose = orm.em.fork();
    (await load({ id }, loose)).status = 'final';
    orm.config.set('implicitTransactions', false);
    const flushed = loose.flush().finally(() => orm.config.set('implicitTransactions', true));
    await expect(flushed).rejects.toThrow(/Flush in a transaction/);
    await orm.em.fork().nativeUpdate(Draft, id, { note: 'free' });
    await orm.em.fork().upsert(Draft, { id, branch: 'other' });
    expect(await load({ id })).toMatchObject({ note: 'free', branch: 'other', number: null });
  });
}
