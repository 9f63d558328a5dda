import { jest } from '@jest/globals';
import { BigIntType, Collection, raw, Type, UnitOfWork, UuidType, wrap } from '@mikro-orm/core';
import { GeneratedId } from 'nestjs-idgen';
import { fillGeneratedIds, IdColumnType } from 'nestjs-idgen/mikro-orm';
import { decorators, isSix, useDatabase } from './mikro-orm.js';
import { boot, failure, generators, idGenModule, times } from './support.js';

const { BeforeCreate, Entity, ManyToMany, ManyToOne, OneToMany, PrimaryKey, Property } = decorators;
const key = () => ({ type: new BigIntType('string'), autoincrement: false });

let app, ids;
beforeEach(async () => {
  const more = {
    user: { strategy: 'uuid', prefix: 'user_', encoding: 'typeid' },
    secret: { encoding: 'opaque', keys: ['k'.repeat(32)] },
    public: { prefix: 'ord_', encoding: 'base62' },
    short: { encoding: 'base62' },
    row: { strategy: 'counter', prefix: 'row_' },
    seat: { strategy: 'counter', prefix: 'seat_' },
    bill: { strategy: 'counter', gapless: true },
    daily: { strategy: 'serial', pattern: '{yyyyMMdd}-{seq}', timeZone: 'UTC' },
  };
  ({ app, ids } = await boot(idGenModule({ generators: { ...generators, ...more } })));
});
afterEach(() => {
  jest.restoreAllMocks();
  return app.close();
});

@Entity()
class Parent {
  @PrimaryKey(key()) @GeneratedId() id: string;
  @OneToMany(() => Child, 'parent') children: any = new Collection(this);
}

@Entity()
class Child {
  @PrimaryKey() id: number;
  @ManyToOne(() => Parent) parent: any;
}

const BIG = '9007199254740993';
const reads: Record<string, (em: any) => Promise<string>> = {
  find: async (em) => (await em.find(Parent, {}))[0].id,
  'a foreign key': async (em) => (await em.find(Child, {}))[0].parent.id,
  'a join': async (em) =>
    (await em.find(Child, {}, { populate: ['parent'], strategy: 'joined' }))[0].parent.id,
  'the query builder': async (em) => (await em.qb(Child).select('*').execute())[0].parent,
  'raw SQL': async (em) => (await em.execute('SELECT id FROM parent'))[0].id,
};

async function seeded(orm) {
  const em = fillGeneratedIds(orm, ids).em.fork();
  await em.insert(Parent, { id: BIG });
  await em.insert(Child, { id: 1, parent: BIG });
  return orm.em.fork();
}

class UpperCase extends Type<string, string> {
  convertToDatabaseValue = (value) => value?.toUpperCase();
  getColumnType = () => 'varchar(20)';
}

@Entity()
class Bill {
  @PrimaryKey(key()) @GeneratedId() id: string;
  @Property() @GeneratedId('invoice', { scope: (bill) => bill.branch }) invoice: string;
  @Property({ type: UpperCase }) branch: string;
  @Property({ unique: true }) sku: string;

  @BeforeCreate()
  move() {
    if (this.sku === 'moved') this.branch = 'muc';
  }
}

@Entity()
class Tag {
  @PrimaryKey(key()) @GeneratedId('public') id: string;
}

@Entity()
class Cart {
  @PrimaryKey(key()) @GeneratedId('public') id: string;
  @Property({ unique: true }) sku: string;
  @Property({ nullable: true }) note: string;
  @ManyToOne(() => Cart, { nullable: true }) previous: any;
  @OneToMany(() => Item, 'cart', { orphanRemoval: true }) items: any = new Collection(this);
  @ManyToMany(() => Tag) tags: any = new Collection(this);
}

@Entity()
class Item {
  @PrimaryKey(key()) @GeneratedId('short') id: string;
  @ManyToOne(() => Cart) cart: any;
}

@Entity()
class Slot {
  @ManyToOne(() => Cart, { primary: true }) cart: any;
  @PrimaryKey({ autoincrement: false }) position: number;
  @Property() @GeneratedId('ticket', { scope: (slot) => slot.cart.id ?? slot.cart }) ticket: string;
}

const UUID = '01890a5d-ac96-774b-bcce-b302099a8057';

@Entity({ tableName: 'users' })
class User {
  @PrimaryKey({ type: new UuidType() }) @GeneratedId('user') id: string;
  @Property({ type: 'bigint' }) @GeneratedId('secret') code: string;
  @ManyToOne(() => User, { nullable: true }) boss: any;
}

@Entity()
class Guest {
  @PrimaryKey({ type: 'uuid' }) @GeneratedId('user') id: string;
}

@Entity()
class Link {
  @PrimaryKey() @GeneratedId('short') code: string;
}

@Entity()
class BinaryLink {
  @PrimaryKey({ columnType: 'varchar(20) collate utf8mb4_bin' }) @GeneratedId('short') code: string;
}

@Entity()
class Serial {
  @PrimaryKey() @GeneratedId() id: bigint;
}

@Entity({ discriminatorColumn: 'kind', discriminatorValue: 'paper' })
class Paper {
  @PrimaryKey(key()) @GeneratedId() id: string;
}

@Entity({ discriminatorValue: 'receipt' })
class Receipt extends Paper {
  @Property({ nullable: true }) @GeneratedId('ticket') ticket: string;
}

describe.each(['PostgreSQL', 'MariaDB'] as const)('%s', (database) => {
  const { open } = useDatabase(database);
  const forkOf = async (...entities) => fillGeneratedIds(await open(entities), ids).em.fork();

  it('loads keys exactly', async () => {
    const em = await seeded(await open([Parent, Child]));
    for (const read of Object.values(reads)) expect(String(await read(em.fork()))).toBe(BIG);
  });

  it('numbers by the scope that is stored, in every write', async () => {
    const em = await forkOf(Bill);
    const bill = (sku, branch = 'ber') => Object.assign(new Bill(), { sku, branch });
    await em.persist([bill('a'), bill('b', 'BER'), bill('moved')]).flush();
    await em.insert(Bill, { sku: 'c', branch: 'Ber' });
    await em.upsert(Bill, { sku: 'd', branch: 'ber' });
    await em.upsert(bill('e'));
    const rows = await em.execute('SELECT invoice FROM bill ORDER BY sku');
    expect(rows.map(({ invoice }) => invoice)).toEqual([
      ...times(5, (i) => `INV-BER-00${i + 1}`),
      'INV-MUC-001',
    ]);
  });

  it("waits for a class's hook, though the flush writes another class first", async () => {
    const em = await forkOf(Paper, Receipt, Bill, Tag);
    const bill = Object.assign(new Bill(), { sku: 'moved', branch: 'ber' });
    await em.persist([new Paper(), bill, new Tag()]).flush();
    expect(bill.invoice).toBe('INV-MUC-001');
  });

  it('numbers again after a failed flush', async () => {
    const em = await forkOf(Bill);
    await em.insert(Bill, { sku: 'a', branch: 'ber' });
    const bill = Object.assign(new Bill(), { sku: 'a', branch: 'ber' });
    await expect(em.fork().persist(bill).flush()).rejects.toThrow(/duplicate/i);
    await em.persist(Object.assign(bill, { sku: 'b', branch: 'muc' })).flush();
    expect(bill.invoice).toBe('INV-MUC-001');
  });

  it('fills the fields of a subclass in a shared table', async () => {
    const em = await forkOf(Paper, Receipt);
    await em.persist([new Paper(), new Receipt()]).flush();
    await em.insert(Paper, { kind: 'receipt' });
    const rows = await em.execute('SELECT ticket FROM paper ORDER BY id');
    expect(rows.map(({ ticket }) => ticket)).toEqual([null, '1', '2']);
  });

  it("gives an upsert that matches on NULL its own row's ID, or refuses it", async () => {
    @Entity()
    class Pass {
      @PrimaryKey(key()) @GeneratedId('public') id: string;
      @Property({ nullable: true, unique: true }) sku: string;
      @Property() note: string;
    }
    const em = await forkOf(Pass);
    await em.insert(Pass, { note: 'first' });
    const conditional = database === 'PostgreSQL' ? [{ onConflictWhere: { note: 'x' } }] : [];
    for (const more of [{}, { onConflictAction: 'ignore' }, ...conditional]) {
      const note = Object.keys(more).join();
      const options = { onConflictFields: ['sku'], onConflictMergeFields: ['note'], ...more };
      const upserted = em.fork().upsertMany(Pass, [{ sku: null, note }], options);
      if (isSix && (note || database === 'MariaDB'))
        await expect(upserted).rejects.toThrow(/by an empty sku/);
      else expect((await upserted)[0].id).toBe((await em.findOneOrFail(Pass, { note })).id);
    }
  });

  it('refuses a uuid column that MikroORM would not convert', async () => {
    await expect(forkOf(Guest)).rejects.toThrow(/Guest.id: .*new UuidType/);
  });

  it('shows a TypeID for a uuid column, and opaque text for a bigint', async () => {
    const em = await forkOf(User);
    await em.execute(`INSERT INTO users (id, code) VALUES ('${UUID}', 7)`);
    const [boss] = await em.find(User, {});
    expect([boss.id, boss.code]).toEqual([ids.encode(UUID, 'user'), ids.encode(7, 'secret')]);
    const user = Object.assign(new User(), { boss });
    await em.persist(user).flush();
    const found = await em.fork().findOneOrFail(User, { boss: boss.id, code: user.code });
    expect([found.id, found.boss.id]).toEqual([user.id, boss.id]);
  });

  // This came with MikroORM 7.
  if (!isSix) {
    it('fills a subclass that has a table of its own', async () => {
      @Entity({ inheritance: 'tpt' })
      class Sheet {
        @PrimaryKey(key()) @GeneratedId('row') id: string;
        @Property() @GeneratedId('ticket') first: string;
      }
      @Entity()
      class Form extends Sheet {
        @Property() @GeneratedId('ticket') second: string;
      }
      const em = await forkOf(Sheet, Form);
      const form = new Form();
      await em.persist(form).flush();
      expect({ ...(await em.fork().findOneOrFail(Form, form.id)) }).toEqual({
        id: form.id,
        first: '1',
        second: '2',
      });
      // The two tables share one key, which is drawn once.
      expect([form.id, await ids.next('row')]).toEqual(['row_1', 'row_2']);
    });
  }

  describe('a bigint column of a tag with a prefix', () => {
    let em, cart, item, tag;
    beforeEach(async () => {
      em = await forkOf(Cart, Item, Tag, Slot);
      [cart, item, tag] = [Object.assign(new Cart(), { sku: 'a' }), new Item(), new Tag()];
      cart.previous = Object.assign(new Cart(), { sku: 'before' });
      cart.items.add(item);
      cart.tags.add(tag);
      await em.persist([cart, Object.assign(new Slot(), { cart, position: 1 })]).flush();
      em = em.fork();
    });

    it('stores the number, in foreign keys too', async () => {
      expect(cart.id).toMatch(/^ord_/);
      const [{ id, cart_id }] = await em.execute('SELECT id, cart_id FROM item');
      expect([String(id), String(cart_id)]).toEqual([
        ids.decode(item.id, 'short'),
        ids.decode(cart.id, 'public'),
      ]);
    });

    it.each(['joined', 'select-in'])('shows the text in %s relations', async (strategy) => {
      const found = await em.findOneOrFail(Cart, cart.id, {
        populate: ['items', 'tags', 'previous'],
        strategy,
      });
      expect(wrap(found).toJSON()).toMatchObject({
        id: cart.id,
        previous: { id: cart.previous.id },
        items: [{ id: item.id }],
        tags: [{ id: tag.id }],
      });
      await em.flush();
    });

    it('finds by the text', async () => {
      for (const where of [{ cart: cart.id }, { cart: { id: { $in: [cart.id] } } }, { cart }, item.id]) {
        const found = await em.fork().findOneOrFail(Item, where);
        expect([found.id, found.cart.id]).toEqual([item.id, cart.id]);
      }
      expect((await em.findOneOrFail(Slot, { cart: cart.id, position: 1 })).cart.id).toBe(cart.id);
      const loaded = await wrap(em.getReference(Cart, cart.id)).init();
      expect((await loaded.items.loadItems()).map(({ id }) => id)).toEqual([item.id]);
      expect((await loaded.tags.loadItems()).map(({ id }) => id)).toEqual([tag.id]);
    });

    it('refuses the bare number', async () => {
      await expect(em.findOne(Cart, ids.decode(cart.id, 'public'))).rejects.toMatchObject({
        code: 'INVALID_ID',
      });
    });

    it('updates and deletes', async () => {
      const [found, before] = await em.find(Cart, {}, { populate: ['items', 'tags'], orderBy: { sku: 1 } });
      found.items.set([new Item()]);
      found.tags.removeAll();
      before.tags.add(em.getReference(Tag, tag.id));
      found.note = before.note = 'x';
      found.previous = null;
      await em.flush();
      expect(await em.fork().count(Item, { id: item.id })).toBe(0);
      expect(await em.fork().count(Cart, { note: 'x', previous: null })).toBe(2);
      expect((await em.fork().findOneOrFail(Cart, { tags: tag.id })).id).toBe(before.id);
      expect(await em.nativeUpdate(Cart, { id: cart.id }, { previous: before.id })).toBe(1);
      expect(await em.nativeDelete(Item, { cart: cart.id })).toBe(1);
    });

    it('inserts and upserts', async () => {
      const id = await em.insert(Item, { cart: cart.id });
      expect((await em.findOneOrFail(Item, id)).cart.id).toBe(cart.id);
      const writes = [
        (fork) => fork.upsert(Cart, { sku: 'a', note: 'x' }),
        (fork) => fork.upsert(Cart, { id: cart.id, sku: 'a' }),
        (fork) => fork.upsert(Object.assign(new Cart(), { sku: 'a' })),
        async (fork) => (await fork.upsertMany(Cart, [{ sku: 'a' }, { sku: 'new' }]))[0],
        async (fork) => (await fork.upsertMany([Object.assign(new Cart(), { sku: 'a' })]))[0],
        async (fork) => (await fork.upsertMany(Cart, [{ id: cart.id, sku: 'a' }]))[0],
      ];
      for (const write of writes) expect((await write(em.fork())).id).toBe(cart.id);
      const slot = await em.fork().upsert(Slot, { cart: cart.id, position: 1 });
      expect([slot.cart.id, slot.ticket]).toEqual([cart.id, '1']);
    });
  });

  if (database !== 'MariaDB') return;

  it('refuses base62 text where the collation ignores case', async () => {
    await expect(forkOf(Link)).rejects.toMatchObject(
      failure('INVALID_OPTIONS', /Link.code: .*differ by case/),
    );
    await (await forkOf(BinaryLink)).insert(BinaryLink, {});
    const em = await forkOf(BinaryLink);
    await em.execute('ALTER TABLE binary_link MODIFY code varchar(20) COLLATE utf8mb4_general_ci');
    await expect(em.upsert(BinaryLink, { code: 'a' })).rejects.toThrow(/utf8mb4_general_ci ignores/);
    await expect(em.persist(new BinaryLink()).flush()).rejects.toThrow(/utf8mb4_general_ci ignores/);
  });

  it('fails an upsert that meets a row by another key than it names, as its IDs are unknown', async () => {
    const em = await forkOf(Bill);
    await em.insert(Bill, { id: '7', sku: 'a', branch: 'ber' });
    const options = { onConflictFields: ['sku'], onConflictMergeFields: ['branch'] };
    await expect(em.upsert(Bill, { id: '7', sku: 'b', branch: 'muc' }, options)).rejects.toThrow(
      /another unique key/,
    );
  });
});

describe('SQLite', () => {
  const { open } = useDatabase('SQLite');

  it.each(Object.entries(reads))('never gives a rounded key in %s', async (_, read) => {
    const em = await seeded(await open([Parent, Child]));
    // One version of the driver rounds the key, and another refuses to.
    await expect(read(em)).rejects.toThrow(/rounds it|too large/);
  });

  it('maps no rounded key', async () => {
    const em = await seeded(await open([Parent, Child]));
    expect(() => em.map(Parent, { id: Number(BIG) })).toThrow(/rounds it/);
  });

  it('refuses an auto-increment column', async () => {
    const orm = await open([Serial]);
    expect(() => fillGeneratedIds(orm, ids)).toThrow(/Serial.id: .*autoincrement: false/);
  });

  it('refuses a field of an embeddable, and a draft whose number cannot be empty', async () => {
    @decorators.Embeddable()
    class Stamp {
      @Property() @GeneratedId() code: string;
    }
    @Entity()
    class Letter {
      @PrimaryKey() id: number;
      @decorators.Embedded(() => Stamp) stamp: Stamp;
    }
    @Entity()
    class Strict {
      @PrimaryKey() id: number;
      @Property() @GeneratedId('ticket', { when: () => true }) ticket: string;
    }
    const fill = async (...entities) => fillGeneratedIds(await open(entities), ids);
    await expect(fill(Letter, Stamp)).rejects.toThrow(/embeddable are not filled/);
    @Entity()
    class Keyed {
      @PrimaryKey({ nullable: true }) @GeneratedId('ticket', { when: () => true }) ticket: string;
    }
    await expect(fill(Keyed)).rejects.toThrow(/nullable/);
    await expect(fill(Strict)).rejects.toThrow(/nullable/);
  });

  it('refuses a scope whose stored value only SQL knows', async () => {
    class UpperInSql extends UpperCase {
      convertToDatabaseValueSQL = (value) => `upper(${value})`;
    }
    @Entity()
    class Note {
      @PrimaryKey() @GeneratedId('invoice', { scope: (note) => note.branch }) number: string;
      @Property({ type: UpperInSql }) branch: string;
    }
    const { em } = fillGeneratedIds(await open([Note]), ids);
    await expect(em.fork().insert(Note, { branch: 'a' })).rejects.toThrow(/leaves the stored value to SQL/);
  });

  it.each<[RegExp, (driver: any) => unknown]>([
    [/has no nativeInsertMany/, (driver) => (driver.nativeInsertMany = undefined)],
    [
      /has no executeUpdates/,
      () =>
        jest
          .spyOn(UnitOfWork.prototype, 'getChangeSetPersister')
          .mockReturnValue({ executeInserts() {} } as any),
    ],
    [/does not list its replicas/, (driver) => (driver.replicas = new Set())],
    [
      /has another query builder/,
      (driver) => {
        const create = driver.createQueryBuilder.bind(driver);
        driver.createQueryBuilder = (...args) => Object.assign(create(...args), { merge() {} });
      },
    ],
  ])('refuses a MikroORM that %p', async (finding, change) => {
    const orm = await open([Parent, Child]);
    const driver = orm.em.getDriver();
    const { replicas } = driver;
    change(driver);
    expect(() => fillGeneratedIds(orm, ids)).toThrow(finding);
    driver.replicas = replicas;
  });

  it('converts an IdColumnType once it has the service, in a uuid column too', async () => {
    @Entity()
    class Login {
      @PrimaryKey() n: number;
      @Property({ type: new IdColumnType('user', 'uuid') }) user: string;
    }
    @Entity()
    class Log {
      @PrimaryKey() n: number;
      @Property() user: string;
    }
    const orm = await open([Login, Log]);
    const user = ids.encode(UUID, 'user');
    await expect(orm.em.fork().insert(Login, { user })).rejects.toThrow(/before its ORM had the service/);
    const em = fillGeneratedIds(orm, ids).em.fork();
    for (const entity of [Login, Log]) await em.insert(entity, { user });
    expect(await em.find(Login, { user })).toMatchObject([{ user }]);
    // The other table has a text column of the same name.
    const joined = 'SELECT login.user FROM login, log WHERE log.user = ?';
    expect(await em.execute(joined, [user])).toEqual([{ user: UUID }]);
    expect(await orm.schema.getCreateSchemaSQL()).not.toMatch(/bigint/);
    expect(() => new IdColumnType('')).toThrow(/takes the tag/);
  });

  it("leaves a column to the app's own type, and a Date to its time zone", async () => {
    class Negated extends Type<string, number> {
      convertToDatabaseValue = (value) => -value;
      convertToJSValue = (value) => String(-value);
      getColumnType = () => 'integer';
    }
    @Entity()
    class Stub {
      @PrimaryKey() n: number;
      @Property({ type: Negated }) @GeneratedId('ticket') ticket: string;
      @Property() time: Date;
      @Property() @GeneratedId('daily', { date: (stub) => stub.time }) byTime: string;
      @Property() @GeneratedId('daily', { date: () => new Date(0) }) byOther: string;
    }
    const em = fillGeneratedIds(await open([Stub]), ids).em.fork();
    await em.insert(Stub, { time: new Date('2027-05-01T00:00Z') });
    expect(await em.execute('SELECT ticket, by_time, by_other FROM stub')).toEqual([
      { ticket: -1, by_time: '20270501-1', by_other: '19700101-1' },
    ]);
  });

  it.each(['ticket', 'bill'])(
    "numbers a row by its parent's auto-increment key, after the parent's %s",
    async (tag) => {
      @Entity()
      class Head {
        @PrimaryKey() id: number;
        @Property() @GeneratedId(tag) number: string;
        @GeneratedId(tag) unmapped: string;
      }
      @Entity()
      class Part {
        @ManyToOne(() => Head, { primary: true }) head: any;
        @PrimaryKey() @GeneratedId('invoice', { scope: (part) => part.head.id ?? part.head }) number: string;
      }
      const em = fillGeneratedIds(await open([Head, Part]), ids).em.fork();
      await em.persist(Object.assign(new Part(), { head: new Head() })).flush();
      expect(await em.execute('SELECT * FROM part')).toEqual([{ head_id: 1, number: 'INV-1-001' }]);
    },
  );

  it('shows keys to the hooks and scopes of later classes, and numbers them all before the first insert', async () => {
    const seen: unknown[] = [];
    @Entity()
    class Head {
      @PrimaryKey() @GeneratedId('row') id: string;
      @Property() @GeneratedId('bill') number: string;
      @decorators.AfterCreate() look() {
        seen.push(foot.number);
      }
    }
    @Entity()
    class Body {
      @PrimaryKey() @GeneratedId('row') id: string;
      @ManyToOne(() => Head) head: any;
    }
    @Entity()
    class Foot {
      @PrimaryKey() @GeneratedId('row') id: string;
      @ManyToOne(() => Body) body: any;
      @Property() @GeneratedId('bill', { scope: (foot) => foot.id }) number: string;
      @BeforeCreate() look() {
        seen.push(this.body.head.id, this.body.id, this.id);
      }
    }
    const em = fillGeneratedIds(await open([Head, Body, Foot]), ids).em.fork();
    const foot = Object.assign(new Foot(), { body: Object.assign(new Body(), { head: new Head() }) });
    await em.persist(foot).flush();
    expect(seen).toEqual(['row_1', 'row_2', undefined, '1']);
  });

  it('converts both texts of a composite key, also in a draft that refers to it', async () => {
    @Entity()
    class Seat {
      @PrimaryKey(key()) @GeneratedId('row') row: string;
      @PrimaryKey(key()) @GeneratedId('seat') seat: string;
    }
    @Entity()
    class Booking {
      @PrimaryKey() id: number;
      @ManyToOne(() => Seat) place: any;
      @Property({ default: false }) isPaid: boolean;
      @Property({ nullable: true })
      @GeneratedId('ticket', { when: (booking) => booking.isPaid })
      ticket: string;
    }
    const em = fillGeneratedIds(await open([Seat, Booking]), ids).em.fork();
    const place = ['row_3', 'seat_7'];
    await em.insert(Seat, { row: place[0], seat: place[1] });
    await em.insert(Booking, { place });
    expect(await em.count(Booking, { place })).toBe(1);
    const booking = await em.findOneOrFail(Booking, { place });
    expect([booking.place.row, booking.place.seat]).toEqual(place);
    // MikroORM 7's Kysely plugin may ask the type of each column.
    const { customTypes } = em.getMetadata(Booking).properties.place;
    expect(customTypes.map((type) => type.convertToJSValue(3))).toEqual(['row_3', 'seat_3']);
    booking.isPaid = true;
    await em.flush();
    const stored = await em.execute('SELECT place_row, place_seat, ticket FROM booking');
    expect(stored).toEqual([{ place_row: 3, place_seat: 7, ticket: '1' }]);
  });

  describe('with drafts', () => {
    let em, Buyer, Sheet, Slip, Form, when, scope;
    const numbers = async () => (await em.execute('SELECT number FROM sheet')).map(({ number }) => number);

    function define() {
      @decorators.Embeddable()
      class Place {
        @Property({ type: UpperCase }) city: string;
      }
      @Entity()
      class Buyer {
        @PrimaryKey() id: number;
        @Property({ default: true }) isKnown: boolean;
      }
      @Entity()
      class Sheet {
        @PrimaryKey() id: number;
        @Property({ nullable: true })
        @GeneratedId('invoice', { scope: (row) => scope(row), when: (row) => when(row) })
        number: string;
        @Property({ nullable: true }) room: string;
        @Property({ nullable: true, defaultRaw: "('a' || 'b')" }) made: string;
        @Property({ nullable: true, default: raw('current_date') }) day: string;
        @Property({ nullable: true, generated: '(room) virtual' }) computed: string;
        @Property({ nullable: true, formula: '1' }) derived: number;
        @Property({ persist: false }) isAsked: boolean;
        @decorators.Embedded(() => Place, { nullable: true }) place: any;
        @decorators.Embedded(() => Place, { array: true, nullable: true }) stops: any;
        @ManyToOne(() => Buyer, { nullable: true }) buyer: any;
        @ManyToMany(() => Buyer) readers: any = new Collection(this);
        get isFinal() {
          return this.room === null;
        }
      }
      @Entity()
      class Slip {
        @PrimaryKey() id: number;
        @Property({ fieldName: 'ticket_no' }) @GeneratedId('ticket') ticket: string;
        @Property({ nullable: true })
        @GeneratedId('invoice', { scope: () => 'a', when: (slip) => slip.isSent || slip.place?.city === 'X' })
        number: string;
        @Property({ default: false }) isSent: boolean;
        @Property({ nullable: true, unique: true }) code: string;
        @decorators.Embedded(() => Place, { nullable: true }) place: any;
      }
      @Entity()
      class Form {
        @PrimaryKey() id: number;
        @Property({ nullable: true }) @GeneratedId('ticket', { when: (form) => form.isReady }) number: string;
        @Property() status: string;
        @Property({ persist: false }) get isReady(): boolean {
          return this.status === 'ready';
        }
      }
      return { Place, Buyer, Sheet, Slip, Form };
    }

    beforeEach(async () => {
      const entities = define();
      ({ Buyer, Sheet, Slip, Form } = entities);
      [when, scope] = [() => false, () => 'a'];
      const orm = await open(Object.values(entities));
      // MikroORM 6 has no clone.
      if (isSix) orm.em.getDriver().nativeClone = async () => {};
      em = fillGeneratedIds(orm, ids).em.fork();
      await em.insert(Buyer, { id: 1 });
    });

    it('refuses a when that reads what only the database knows, or what is not loaded', async () => {
      for (const name of ['made', 'day', 'computed', 'derived', 'id', 'room', 'unheardOf']) {
        when = (row) => row[name] === null;
        await expect(em.insert(Sheet, { room: raw("'7'") })).rejects.toThrow(`reads ${name}, which is not`);
      }
      when = () => false;
      const id = await em.insert(Sheet, { buyer: 1 });
      for (const [read, name] of [
        [(row) => row.buyer.isKnown, 'buyer.isKnown'],
        [(row) => row.readers.length > 0, 'readers'],
      ] as const) {
        when = read;
        const fork = em.fork();
        (await fork.findOne(Sheet, id)).room = '7';
        await expect(fork.flush()).rejects.toThrow(`reads ${name}, which is not`);
      }
    });

    it('shows when loaded relations, getters and unstored properties, and scope an embedded type', async () => {
      const id = await em.insert(Sheet, { buyer: 1, room: '7', place: { city: 'ber' } });
      when = (row) => row.buyer.isKnown && row.readers.length === 0 && row.isAsked && row.isFinal;
      scope = (row) => row.place.city;
      const sheet = await em.findOne(Sheet, id, { populate: ['buyer', 'readers'] });
      Object.assign(sheet, { room: undefined, isAsked: true }).place.city = 'muc';
      await em.flush();
      when = (row) => row.isFinal;
      await em.persist(em.create(Sheet, { place: { city: 'ber' } })).flush();
      expect(await numbers()).toEqual(['INV-MUC-001', 'INV-BER-001']);
    });

    it('shows scope a list of embedded objects as it will load', async () => {
      [when, scope] = [() => true, (row) => row.stops.map(({ city }) => city).join('.')];
      await em.persist(em.create(Sheet, { stops: [{ city: 'ber' }, { city: 'muc' }] })).flush();
      const [sheet] = await em.fork().find(Sheet, {});
      expect([sheet.number, scope(sheet)]).toEqual(['INV-BER.MUC-001', 'BER.MUC']);
    });

    it('numbers a draft that is updated early, to free a unique value for a new row', async () => {
      const slip = await em.findOne(Slip, await em.insert(Slip, { code: 'a' }));
      Object.assign(slip, { code: null, isSent: true });
      await em.persist(em.create(Slip, { code: 'a', isSent: true })).flush();
      expect(await em.execute('SELECT number FROM slip ORDER BY 1')).toEqual([
        { number: 'INV-a-001' },
        { number: 'INV-a-002' },
      ]);
    });

    it('lets a flush with no transaction set other columns', async () => {
      (await em.findOne(Slip, await em.insert(Slip, { code: 'a' }))).code = 'b';
      em.config.set('implicitTransactions', false);
      await em.flush();
      expect(await em.execute('SELECT code, number FROM slip')).toEqual([{ code: 'b', number: null }]);
    });

    it('refuses a new number on an entity that was loaded with one', async () => {
      const slip = await em.findOne(Slip, await em.insert(Slip, { isSent: true }));
      slip.number = 'other';
      await expect(em.flush()).rejects.toThrow(/never changes/);
    });

    it("reads the query builder's names of columns, embedded parts and merged fields", async () => {
      const insert = () => em.qb(Slip).insert({ id: 1, ticket_no: 'mine' });
      for (const write of [
        () => em.qb(Form).update({ status: 'ready' }),
        () => em.qb(Slip).update({ is_sent: true }),
        () => em.qb(Slip).update({ place_city: 'X' }),
        () => insert().onConflict('id').merge(['isSent']),
        () => insert().onConflict('id').merge({ isSent: true }),
      ])
        expect(write).toThrow(/could make a draft final/);
      expect(() => em.qb(Slip).insert({ ticket: null })).toThrow(/Slip.ticket: the query builder/);
      await insert().execute();
      expect(await em.find(Slip, {})).toMatchObject([{ ticket: 'mine' }]);
    });

    it('refuses a clone that would repeat an ID, or be final without one', async () => {
      const id = await em.insert(Slip, { isSent: true });
      const clone = (type, overrides?) =>
        isSix ? em.getDriver().nativeClone(type.name, { id }, overrides) : em.clone(type, { id }, overrides);
      await expect(clone(Slip)).rejects.toThrow(/Slip.ticket: a clone/);
      await expect(clone(Slip, { ticket: '', number: null })).rejects.toThrow(/Slip.ticket: a clone/);
      await expect(clone(Slip, { ticket: 'new' })).rejects.toThrow(/Slip.number: a clone/);
      await expect(clone(Slip, { ticket: 'new', number: null, isSent: true })).rejects.toThrow(/Slip.number/);
      await clone(Slip, { ticket: 'new', number: null, isSent: false });
      await clone(Buyer);
    });
  });
});
