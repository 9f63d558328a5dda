import { GeneratedId } from 'nestjs-idgen';
import * as orm from 'typeorm';
import { isStoredForm } from '../../lib/entities/columns.js';
import { decidingOf, isFinal } from '../../lib/entities/drafts.js';
import { UnstoredNumbers } from '../../lib/entities/unstored.js';
import { connect, memoryIds } from './typeorm-databases.js';

const { Column, Entity, ManyToOne, PrimaryGeneratedColumn } = orm;

let ids;
beforeEach(async () => (ids = await memoryIds()));
afterEach(() => ids.close());

function marked(options) {
  class Bill {
    @GeneratedId('invoice', { scope: () => 'a', ...options }) number: string;
  }
  return async (...rows: any[]) => (await ids.assign(rows, Bill)).map(({ number }) => number);
}

describe('assign', () => {
  it('fills only what is final', async () => {
    const assign = marked({ when: (bill) => bill.isFinal });
    expect(await assign({ isFinal: false }, { isFinal: true })).toEqual([undefined, 'INV-a-001']);
    expect(await assign({ isFinal: null })).toEqual([undefined]);
    await expect(assign({})).rejects.toThrow(/must give true or false/);
    await expect(marked({ when: async () => false })({})).rejects.toThrow(/must give true or false/);
  });

  it('numbers each object by its series, in their order', async () => {
    class Company {
      self = this;
      constructor(public pattern?: string) {}
    }
    const assign = marked({ series: (bill) => bill.series });
    const all = [{ pattern: 'A/{scope}/{seq}' }, null, new Company('B/{scope}/{seq}')];
    expect(await assign(...all.map((series) => ({ series })))).toEqual(['A/a/1', 'INV-a-002', 'B/a/3']);
    await expect(assign({})).rejects.toThrow(/series function gave undefined/);
    await expect(assign({ series: new Company() })).rejects.toThrow(/no settings/);
    await expect(assign({ series: { patern: 'x' } })).rejects.toThrow(/patern/);
  });
});

describe('the columns that when may read', () => {
  const ALL = ['a', 'b', 'c'];
  const outside = (row) => row.a;
  class Base {
    inherited() {
      return outside(this);
    }
  }
  class Row extends Base {
    a;
    b;
    inherited() {
      return this.b && super.inherited();
    }
    get both() {
      return this.first() && this.b;
    }
    first() {
      return this.a;
    }
    leaks() {
      return outside(this);
    }
  }
  const shape = { prototype: Row.prototype, isStored: (name) => ALL.includes(name) };

  it.each<[(row: any) => unknown, string[]]>([
    [(row) => row.a === 'row' && row.b?.c, ['a', 'b']],
    [({ a, b: c }) => a || c, ['a', 'b']],
    [(row) => row.both, ['a', 'b']],
    [new Function('return r=>r.b')(), ['b']],
    [new Function('return function named(r) { return r.b; }')(), ['b']],
    [(row) => outside(row), ALL],
    [(row) => row[ALL[0]], ALL],
    [(row) => ({ ...row }).a, ALL],
    [(row) => row.b && outside(row), ALL],
    [(row) => row.leaks(), ALL],
    [(row) => row.inherited(), ALL],
    [new Function('return function (r) { return r.b && arguments[0].a; }')(), ALL],
    [(row) => row.unheardOf, ALL],
    [({ a, ...rest }) => a && rest.b, ALL],
    [(...rows) => rows[0].a, ALL],
    [outside.bind(null), ALL],
  ])('of %#', (when, expected) => {
    const field: any = { property: 'number', when };
    expect(ALL.filter((name) => decidingOf(field, shape, [name]))).toEqual(expected);
  });
});

it('refuses a when function that has read something unknown, even if it caught the error', () => {
  function when(row) {
    try {
      return row.isFinal;
    } catch {
      return false;
    }
  }
  expect(() => isFinal({ when } as any, {}, (_, value) => value)).toThrow(
    /reads isFinal, which is not known/,
  );
});

it("does not take another tag's stored number for one that was drawn", () => {
  const unstored = new UnstoredNumbers();
  const [bill, quote] = ['bill', 'quote'].map((tag): any => ({ tag, property: 'number' }));
  unstored.drawn(bill, '1');
  unstored.stored([{ object: { number: '1' }, field: quote }]);
  expect(() => unstored.checkCommit()).toThrow(/would leave a gap/);
});

it('lets a savepoint store a number that its transaction drew', () => {
  const [outer, field]: any[] = [new UnstoredNumbers(), { tag: 'bill', property: 'number' }];
  outer.drawn(field, '1');
  const inner = new UnstoredNumbers(outer);
  inner.stored([{ object: { number: '1' }, field }]);
  inner.committed();
  expect(() => outer.checkCommit()).not.toThrow();
});

it.each([
  [{ encoding: 'base62' }, 11, false],
  [{ encoding: 'base62' }, 13, true],
  [{ encoding: 'base32' }, 11, true],
  [{ encoding: 'base32', prefix: 'a_' }, 13, true],
  [{ encoding: 'base62', strategy: 'segment' }, 11, true],
])('tells a stored number from a text of digits, for %j and %i digits', async (tag, digits, isStored) => {
  const own = await memoryIds({ tag });
  expect(isStoredForm(own, { tag: 'tag' } as any, '1'.repeat(digits))).toBe(isStored);
  await own.close();
});

describe('TypeORM', () => {
  const sqlite = { type: 'sqljs' };
  const options = { scope: () => 'a', when: (bill) => bill.state.isSent && bill.buyer.isKnown === true };
  @Entity()
  class Buyer {
    @PrimaryGeneratedColumn() id: number;
    @Column() isKnown: boolean;
  }
  class State {
    @Column({ default: false }) isSent: boolean;
    @Column({ nullable: true }) by: string;
  }
  @Entity()
  class Bill {
    @PrimaryGeneratedColumn() id: number;
    @Column({ nullable: true }) @GeneratedId('invoice', options) number: string;
    @Column(() => State) state: State;
    @ManyToOne(() => Buyer) buyer: Buyer;
  }

  it('reads embedded objects whole, and refuses a relation that is not loaded', async () => {
    const db = await connect(ids, { ...sqlite, entities: [Buyer, Bill] });
    const bills = db.getRepository(Bill);
    const buyer = await db.manager.save(Buyer, { isKnown: true });
    const { id } = await bills.save({ state: {}, buyer });
    const unheard = await bills.save(
      { state: { isSent: true }, buyer: { ...buyer, isKnown: false } },
      { listeners: false },
    );
    expect(unheard.number).toBeNull();
    const state = { isSent: true };
    await expect(bills.save({ id, state })).rejects.toThrow(/reads buyer, which is not known/);
    await expect(bills.save({ id, state, buyer: { id: buyer.id } })).rejects.toThrow(/reads buyer.isKnown/);
    await expect(bills.update(id, { state })).rejects.toThrow(/sets state/);
    await expect(bills.update(id, { buyer })).rejects.toThrow(/sets buyer/);
    expect((await bills.save({ id, state, buyer })).number).toBe('INV-a-001');
    await db.destroy();
  });

  it.each(['a listener', 'another caller'])(
    'fails on a when that cannot read what %s inserts during a save',
    async (who) => {
      const db = await connect(ids, { ...sqlite, entities: [Buyer, Bill] });
      const buyer = await db.manager.save(Buyer, { isKnown: false });
      await db.transaction(async (manager) => {
        const row = { state: { isSent: true }, buyer: { id: buyer.id } };
        const insert = () =>
          manager
            .createQueryBuilder()
            .insert()
            .into(Bill)
            .values(row)
            .callListeners(false)
            .execute()
            .then(() => 'stored', String);
        let start;
        const started = new Promise((resolve) => (start = resolve));
        let outcome = started.then(() => (who === 'a listener' ? '' : insert()));
        db.subscribers.push({
          afterInsert: () => (who === 'a listener' ? (outcome = insert()) : (start(), outcome)),
        });
        await manager.save(Bill, { state: { isSent: true }, buyer });
        expect(await outcome).toMatch(/reads buyer.isKnown/);
      });
      expect(await db.manager.count(Bill)).toBe(1);
      await db.destroy();
    },
  );

  it.each([{}, { nullable: true, update: false }, { nullable: true, primary: true }])(
    'refuses a column with %j',
    async (column) => {
      @Entity()
      class Strict {
        @PrimaryGeneratedColumn() id: number;
        @Column(column) @GeneratedId('invoice', options) number: string;
      }
      await expect(connect(ids, { ...sqlite, entities: [Strict] })).rejects.toThrow(/nullable/);
    },
  );

  it('finalises a draft of an EntitySchema, beside a schema that has no class', async () => {
    class Note {
      @GeneratedId('ticket', { when: (note) => note.isFinal }) number: string;
    }
    const columns: any = {
      id: { type: Number, primary: true },
      isFinal: { type: Boolean, default: false },
      number: { type: String, nullable: true },
    };
    const notes = new orm.EntitySchema<any>({ name: 'Note', target: Note, columns });
    const db = await connect(ids, {
      ...sqlite,
      entities: [notes, new orm.EntitySchema({ name: 'plain', columns })],
    });
    await db.manager.save(notes, { id: 1 });
    expect(await db.manager.save(notes, { id: 1, isFinal: true })).toMatchObject({ number: '1' });
    await db.destroy();
  });

  describe('with columns of every kind', () => {
    const trimmed = { to: (text) => text?.trim(), from: (text) => (text === null ? null : text.trim()) };
    let db: orm.DataSource, sheets: orm.Repository<any>, when, scope;

    @Entity()
    class Sheet {
      @PrimaryGeneratedColumn() id: number;
      @Column({ nullable: true })
      @GeneratedId('invoice', { scope: (row) => scope(row), when: (row) => when(row) })
      number: string;
      @Column({ nullable: true, transformer: trimmed }) room: string;
      @Column({ nullable: true, default: () => "'made'" }) made: string;
      @Column({
        nullable: true,
        asExpression: 'room',
        generatedType: 'VIRTUAL',
        insert: false,
        update: false,
      })
      computed: string;
      @Column({ nullable: true, update: false }) fixed: string;
      @Column({ nullable: true, select: false }) secret: string;
      @orm.VirtualColumn({ query: () => 'SELECT 1', transformer: { to: () => undefined, from: String } })
      floor: string;
      @Column({ nullable: true }) buyerId: number;
      @orm.CreateDateColumn({ default: undefined }) created: Date;
      @ManyToOne(() => Buyer) buyer: any;
      @ManyToOne(() => Buyer) seller: any;
      @ManyToOne(() => Buyer, { lazy: true }) payer: any;
      @orm.ManyToMany(() => Buyer) @orm.JoinTable() readers: any;
      @Column(() => State) state: State;
      printed: Date;
    }

    beforeEach(async () => {
      [when, scope] = [() => true, () => 'a'];
      db = await connect(ids, { ...sqlite, entities: [Buyer, Sheet] });
      sheets = db.getRepository(Sheet);
    });
    afterEach(() => db.destroy());

    it('shows scope a row that can be used like the entity', async () => {
      const payer = Promise.resolve(null);
      const row = { room: ' 7 ', buyer: null, payer, readers: [], printed: new Date(0), state: {} };
      let seen;
      scope = (view) => {
        const { made, constructor } = view;
        seen ??= { ...view, made, constructor, hasRoom: 'room' in view, text: String(view) };
        seen.own = [Object.hasOwn(view, 'room'), Object.hasOwn(view, 'fixed')];
        return 'a';
      };
      await sheets.insert({ ...row });
      expect(seen).toEqual({
        ...row,
        room: '7',
        constructor: Object,
        hasRoom: true,
        text: '[object Object]',
        own: [true, false],
      });
      expect([seen.payer === payer, Array.isArray(seen.readers), seen.printed.getTime()]).toEqual([
        true,
        true,
        0,
      ]);
    });

    it.each(['id', 'made', 'computed', 'buyerId', 'created', 'buyer', 'printed'])(
      'refuses a when that reads %s, which an insert leaves out',
      async (name) => {
        when = (row) => row[name] === null;
        const insert = db.createQueryBuilder().insert().into(Sheet).values({});
        await sheets.save({
          id: 7,
          made: 'x',
          computed: 'x',
          buyer: null,
          buyerId: null,
          created: new Date(),
          printed: 'x',
        });
        await expect(insert.clone().execute()).rejects.toThrow(`reads ${name}, which is not known`);
        await expect(insert.callListeners(false).execute()).rejects.toThrow(`reads ${name}`);
        const unasked = sheets.save({}, { listeners: false, transaction: false });
        await expect(unasked).rejects.toThrow(`reads ${name}`);
      },
    );

    it('shows when an empty relation, a list and a property that is no column, but no SQL', async () => {
      when = (row) =>
        row.room === null &&
        row.buyer === null &&
        row.readers[0] === undefined &&
        !!row.printed &&
        !!`${row}`;
      const row = { buyer: null, readers: [], printed: new Date() };
      expect((await sheets.save({ ...row })).number).toBe('INV-a-001');
      await expect(sheets.insert({ ...row, room: () => "'7'" })).rejects.toThrow(/reads room/);
    });

    it('shows when the stored value of a column that is never updated', async () => {
      when = (row) => row.fixed === 'final';
      const { id } = await sheets.save({ fixed: 'draft' });
      expect((await sheets.save({ id, fixed: 'final', room: '7' })).number).toBeNull();
    });

    it('shows scope a virtual column as it is, since nothing stores it', async () => {
      scope = (row) => row.floor;
      expect((await sheets.save({ floor: '2' })).number).toBe('INV-2-001');
    });

    it("leaves relations and hidden columns in a listener's old row as TypeORM loads them", async () => {
      when = () => false;
      const seller = await db.manager.save(Buyer, { isKnown: true });
      const { id } = await sheets.save({ seller, secret: 'x' });
      let old;
      db.subscribers.push({ afterUpdate: ({ databaseEntity }) => void (old = databaseEntity) });
      await sheets.save({ id, seller, room: '7' });
      expect([old.seller, old.secret]).toEqual([{ id: seller.id }, undefined]);
    });

    it('says how to free other columns from a when that hands its row on', async () => {
      await expect(sheets.update(1, { room: '7' })).rejects.toThrow(/let when read its columns by name/);
    });
  });

  describe('with a draft in an embedded object', () => {
    class Stamp {
      @Column({ nullable: true })
      @GeneratedId('invoice', { scope: () => 'a', when: (stamp) => stamp.isSent })
      number: string;
      @Column({ default: false }) isSent: boolean;
    }
    @Entity()
    class Letter {
      @orm.PrimaryColumn() sent: Date;
      @Column(() => Stamp) stamp: Stamp;
      @Column({ nullable: true }) note: string;
      @Column({ nullable: true })
      @GeneratedId('ticket', { when: (letter) => letter.deleted !== null })
      receipt: string;
      @orm.DeleteDateColumn() deleted: Date;
    }
    let db: orm.DataSource, letters: orm.Repository<any>;
    const [first, second] = [new Date(1), new Date(2)];
    beforeEach(async () => {
      db = await connect(ids, { ...sqlite, entities: [Letter] });
      letters = db.getRepository(Letter);
      await letters.insert([{ sent: first, stamp: {} }, { sent: second }]);
    });
    afterEach(() => db.destroy());

    it('tells keys apart by their milliseconds, and shows a stored number in a partial save', async () => {
      await letters.save([first, second].map((sent) => ({ sent, stamp: { isSent: true } })));
      expect((await letters.save({ sent: second, note: 'x' })).stamp).toEqual({ number: 'INV-a-002' });
    });

    it('refuses each statement that could finalise it', async () => {
      const builder = () => db.createQueryBuilder();
      const update = () =>
        builder()
          .update(Letter)
          .set({ stamp: { isSent: true } });
      const within = (inner) =>
        builder()
          .select('1')
          .from(Letter, 'l')
          .addCommonTableExpression('SELECT 1', 'a')
          .addCommonTableExpression(inner, 'b');
      const upsert = builder().insert().into(Letter).values({ sent: first });
      // As TypeORM 0.3's onConflict() does.
      Object.assign(upsert.expressionMap, { onConflict: '(sent) DO UPDATE SET stampIssent = 1' });
      // As its orUpdate({ columns }) does.
      const listed = builder().insert().into(Letter).values({ sent: first });
      Object.assign(listed.expressionMap, { onUpdate: { conflict: ['sent'], columns: ['stampIssent'] } });
      for (const write of [
        () => letters.update({ sent: first }, { 'stamp.isSent': true }),
        () => letters.softDelete({ sent: first }),
        () => within(update()).getRawMany(),
        () => within(within(update())).getRawMany(),
        () => within(upsert.clone().orUpdate(['stampIssent'], ['sent'])).getRawMany(),
        () => upsert.execute(),
        () => listed.execute(),
        // A row that an earlier save has held is held no longer.
        () =>
          db.transaction(async (manager) => {
            await manager.save(Letter, { sent: first, note: 'x' });
            const late = manager
              .createQueryBuilder()
              .update(Letter)
              .set({ stamp: { isSent: true } });
            await late
              .whereEntity({ sent: first } as Letter)
              .callListeners(false)
              .execute();
          }),
      ])
        await expect(write()).rejects.toThrow(/could make a draft final/);
    });

    it("refuses a listener's own update of the row that is being saved", async () => {
      for (const [keys, listeners] of [
        [[first], true],
        [[first, second], false],
      ] as const) {
        const beforeUpdate = ({ manager, databaseEntity }) =>
          databaseEntity &&
          manager
            .createQueryBuilder()
            .update(Letter)
            .set({ stamp: { isSent: true } })
            .whereEntity(keys.map((sent) => ({ sent })))
            .callListeners(listeners)
            .execute();
        db.subscribers.push({ beforeUpdate });
        const saved = letters.save({ sent: first, note: 'x' }).finally(() => db.subscribers.pop());
        await expect(saved).rejects.toThrow(/could make a draft final/);
      }
    });

    it('lets a save with no transaction set other columns', async () => {
      await letters.save({ sent: first, note: 'x' }, { transaction: false });
      expect(await letters.findBy({ note: 'x' })).toMatchObject([{ stamp: { number: null } }]);
    });

    it("takes the number off an insert's object when it fails", async () => {
      const letter: any = { sent: first, stamp: { isSent: true } };
      await expect(letters.insert(letter)).rejects.toThrow(/UNIQUE/);
      expect(letter.stamp.number).toBeUndefined();
    });

    it("leaves a wrong save to TypeORM's own errors", async () => {
      await expect(db.manager.save({})).rejects.toThrow(/must be instance of entity class/);
      await expect(db.manager.save(null)).rejects.toThrow(/must be an entity/);
    });
  });
});
