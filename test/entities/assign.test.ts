import { setImmediate } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { Types } from 'mongoose';
import { GeneratedId, type IdGenService } from 'nestjs-idgen';
import { boot, failure, ID, idGenModule, times } from './support.js';

class Base {
  @GeneratedId('order') id: string;
}
class Order extends Base {
  @GeneratedId('ticket') ticket: number;
  @GeneratedId() trace: bigint;
}
class Invoice {
  @GeneratedId('invoice', { scope: (invoice) => invoice.branch }) number: string;
  constructor(public branch?: string) {}
}

let app, ids: IdGenService;
beforeEach(async () => ({ app, ids } = await boot(idGenModule())));
afterEach(() => app.close());

describe('assign', () => {
  it('fills own and inherited fields, each as it is typed', async () => {
    const order = new Order();
    expect(await ids.assign(order)).toBe(order);
    expect({ ...order }).toEqual({ id: ID, ticket: 1, trace: expect.any(BigInt) });
    expect({ ...(await ids.assign(new Base())) }).toEqual({ id: ID });
  });

  it('lets a subclass mark a field anew', async () => {
    class Ticket extends Base {
      @GeneratedId('ticket') id: string;
    }
    expect((await ids.assign(new Ticket())).id).toBe('1');
    expect((await ids.assign(new Base())).id).toEqual(ID);
  });

  it('fills plain objects of a named class', async () => {
    expect(await ids.assign([{}, { id: 'mine' }], Base)).toEqual([{ id: ID }, { id: 'mine' }]);
  });

  it('takes null and empty text as empty, and zero as given', async () => {
    const order = await ids.assign({ id: '', ticket: 0, trace: null }, Order);
    expect(order).toEqual({ id: ID, ticket: 0, trace: expect.any(BigInt) });
  });

  it('numbers objects in their order, by one call for each tag', async () => {
    const nextMany = jest.spyOn(ids, 'nextMany');
    const orders = await ids.assign(times(1000, () => new Order()));
    expect(orders.map(({ ticket }) => ticket)).toEqual(times(1000, (i) => i + 1));
    expect(nextMany).toHaveBeenCalledTimes(3);
  });

  it('draws once for an object that is listed twice, and nothing for none', async () => {
    const order = new Order();
    await ids.assign([order, order]);
    expect(await ids.assign([])).toEqual([]);
    expect(await ids.next('ticket')).toBe('2');
  });

  it('keeps the first ID when two calls fill one object', async () => {
    const order = new Base();
    const seen = await Promise.all(times(2, async () => (await ids.assign(order)).id));
    expect(seen).toEqual([order.id, order.id]);
    const other = new Order();
    await Promise.all(times(2, () => ids.assign(other)));
    expect(other.ticket).toBe(1);
  });

  it('fails only once every gapless call has ended, so that none comes after the rollback', async () => {
    const events: string[] = [];
    jest.spyOn(ids, 'describe').mockReturnValue({ gapless: true } as any);
    jest
      .spyOn(ids, 'nextMany')
      .mockRejectedValueOnce(new Error('failed'))
      .mockImplementationOnce(() => setImmediate().then(() => (events.push('drawn'), ['1'])));
    const assigned = ids.assign([new Invoice('a'), new Invoice('b')], undefined, { transaction: {} });
    await assigned.catch(({ message }) => events.push(message));
    expect(events).toEqual(['drawn', 'failed']);
  });

  it.each([{ scope: 1.5 }, { scope: 'a', series: { pattern: '{nothing}' } }])(
    'takes no gapless number for any object if one is refused: %j',
    async (refused) => {
      class Bill {
        @GeneratedId('bill', { scope: (bill) => bill.scope, series: (bill) => bill.series }) number: string;
        scope = 'b';
        series = {};
      }
      const bill = { strategy: 'serial', pattern: 'B{seq}', gapless: true };
      const own = await boot(idGenModule({ generators: { bill } }));
      const bills = [new Bill(), Object.assign(new Bill(), refused)];
      await expect(own.ids.assign(bills, undefined, { transaction: {} })).rejects.toThrow(/scope|pattern/);
      expect(await own.ids.peek('bill', { scope: 'b' })).toBe('B1');
      await own.app.close();
    },
  );

  it('counts in the scope of each object', async () => {
    const invoices = await ids.assign(['a', 'b', 'a'].map((branch) => new Invoice(branch)));
    expect(invoices.map(({ number }) => number)).toEqual(['INV-a-001', 'INV-b-001', 'INV-a-002']);
  });

  it('counts in order where one scope is given as a number, a bigint and text', async () => {
    const nextMany = jest.spyOn(ids, 'nextMany');
    await ids.assign(
      [7, 7n, '7'].map((branch) => ({ branch })),
      Invoice,
    );
    expect(nextMany).toHaveBeenCalledTimes(1);
  });

  it.each([
    [{ values: async () => ({}) }, /its values function gave/],
    [{ values: () => null }, /its values function gave null/],
    [{ series: () => [] }, /its series function gave an array/],
    [{ scope: () => JSON.parse('{') }, SyntaxError],
  ])('fails for the function %#', async (options: any, failure) => {
    class Odd {
      @GeneratedId('invoice', options) number: string;
    }
    await expect(ids.assign(new Odd())).rejects.toThrow(failure);
  });

  it('fills nothing from a service that gives too few IDs', async () => {
    jest.spyOn(ids, 'nextMany').mockResolvedValue(['1']);
    const rows = [new Base(), new Base()];
    await expect(ids.assign(rows)).rejects.toThrow(/fewer IDs/);
    expect(rows).toEqual([{}, {}]);
  });

  it('takes an ObjectId as a scope', async () => {
    const branch = new Types.ObjectId('65a1b2c3d4e5f60718293a4b');
    expect((await ids.assign({ branch }, Invoice)) as object).toMatchObject({ number: `INV-${branch}-001` });
  });

  it('passes on what it reads and the transaction, and leaves out the rest', async () => {
    class Dated {
      @GeneratedId('dated', {
        date: (row) => row.day,
        timeZone: () => 'UTC',
        values: ({ shop }) => ({ shop }),
      })
      number: string;
    }
    const nextMany = jest.spyOn(ids, 'nextMany').mockImplementation(async (_, count) => times(count, String));
    jest.spyOn(ids, 'describe').mockReturnValue({ gapless: true } as any);
    const [transaction, days] = [{}, ['2026-01-01', '2026-01-01', '2026-01-02', '2026-01-01']];
    await ids.assign(
      days.map((day) => ({ day, shop: 'a' })),
      Dated,
      { transaction },
    );
    const call = (count, date) => [
      'dated',
      count,
      { as: 'string', date, timeZone: 'UTC', values: { shop: 'a' }, transaction },
    ];
    expect(nextMany.mock.calls).toStrictEqual([call(2, days[0]), call(1, days[2]), call(1, days[3])]);
    await expect(ids.assign({ shop: 'a' }, Dated)).rejects.toThrow(/its date function gave undefined/);
  });

  it('carries the partition of each object', async () => {
    class Routed {
      @GeneratedId('order', { partition: (routed) => routed.user }) id: bigint;
    }
    const layout = { epoch: '2020-01-01T00:00:00Z', timeBits: 41, shardBits: 10, sequenceBits: 8 };
    const other = await boot(idGenModule({ layout: { ...layout, partitionBits: 4 }, generators: {} }));
    const rows: any[] = await other.ids.assign([{ user: 3 }, { user: 9n }, { user: 0 }], Routed);
    await other.app.close();
    expect(rows.map(({ id }) => id % 16n)).toEqual([3n, 9n, 0n]);
  });

  it('refuses a number field that cannot hold the ID, and then fills nothing', async () => {
    class Narrow extends Base {
      @GeneratedId('order') small: number;
    }
    const narrow = new Narrow();
    await expect(ids.assign(narrow)).rejects.toMatchObject({ code: 'UNSAFE_NUMBER' });
    expect({ ...narrow }).toEqual({});
  });

  it.each([
    ['a missing scope', [new Invoice()], /Invoice.number: its scope function gave undefined/],
    ['an empty scope', [new Invoice('')], /its scope function gave ""/],
    ['a frozen object', [Object.freeze(new Base())], /Base.id: .*frozen/],
    ['an unmarked object', [{}], /Object has no @GeneratedId/],
    ['null', [[null]], /not null/],
    ['an ID for an object', ['7'], /not "7"/],
    ['null for the options', [new Base(), undefined, null], /takes { transaction } third/],
    ['true for the options', [new Base(), undefined, true], /takes { transaction } third/],
    ['a bare transaction', [new Base(), undefined, { query() {} }], /takes { transaction } third/],
    ['a tag for a class', [{}, 'order'], /takes a class second/],
  ])('refuses %s', async (_, args, message) => {
    await expect((ids as any).assign(...args)).rejects.toMatchObject(failure('INVALID_ARGUMENT', message));
  });
});

describe('@GeneratedId', () => {
  it('asks for the type of a union, and takes it from `as`', async () => {
    expect(() => {
      class Loose {
        @GeneratedId() id: string | bigint;
      }
      return Loose;
    }).toThrow(/Loose.id: its type is not plainly/);
    class Named {
      @GeneratedId('ticket', { as: 'bigint' }) id: string | bigint;
    }
    expect((await ids.assign(new Named())).id).toBe(1n);
  });

  it.each([
    [[{ as: 'string' }], /the tag is an object/],
    [['order', 'bigint'], /the options are "bigint"/],
    [['order', null], /the options are null/],
    [['order', { type: 'string' }], /"type" is not an option/],
    [['order', { as: 'text' }], /as is "text"/],
    [['order', { scope: 'branch' }], /Give a function/],
  ])('refuses the arguments %j', (args, message) => {
    expect(() => (GeneratedId as any)(...args)({}, 'id')).toThrow(message);
  });

  it('takes a field with no recorded type as text, and an undefined option as left out', async () => {
    class Untyped {}
    GeneratedId('ticket', { as: undefined, scope: undefined })(Untyped.prototype, 'id');
    expect(await ids.assign(new Untyped())).toEqual({ id: '1' });
  });

  it('refuses a static field, and a symbol', () => {
    expect(() => GeneratedId()(Base.prototype, Symbol())).toThrow(/plain name/);
    expect(() => GeneratedId()(Base, 'id')).toThrow(/instance fields/);
  });
});
