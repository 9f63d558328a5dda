import { GeneratedId } from 'nestjs-idgen';
import { Column, Entity, ManyToOne, PrimaryGeneratedColumn } from 'typeorm';
import { decidingOf, isFinal } from '../../lib/entities/drafts.js';
import { UnstoredNumbers } from '../../lib/entities/unstored.js';
import { connect, memoryIds } from './typeorm-databases.js';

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

  it('refuses a column that cannot be empty', async () => {
    @Entity()
    class Strict {
      @PrimaryGeneratedColumn() id: number;
      @Column() @GeneratedId('invoice', options) number: string;
    }
    await expect(connect(ids, { ...sqlite, entities: [Strict] })).rejects.toThrow(/nullable/);
  });
});
