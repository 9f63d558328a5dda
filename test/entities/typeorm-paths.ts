// What every database must do with each of TypeORM's write paths.
import { type DataSource, In, type Repository } from 'typeorm';
import { failure, ID, times } from './support.js';
import {
  Bill,
  Invoice,
  Label,
  Line,
  Order,
  Plain,
  Receipt,
  Scattered,
  Shop,
  Wide,
} from './typeorm-entities.js';

export function writePaths(open: () => DataSource) {
  let db: DataSource;
  let orders: Repository<Order>;
  const insert = () => db.createQueryBuilder().insert().into(Order);
  const stored = (sku: string) => orders.findOneByOrFail({ sku });
  const keysOf = ({ id, ticket }: any) => ({ id, ticket });

  beforeEach(async () => {
    db = open();
    orders = db.getRepository(Order);
    for (const entity of [Line, Order, Label, Wide, Scattered, Bill, Plain, Receipt, Shop]) {
      await db.createQueryBuilder().delete().from(entity).execute();
    }
  });

  const paths: Record<string, (row: any) => Promise<unknown>> = {
    'save of an instance': (row) => db.manager.save(Object.setPrototypeOf(row, Order.prototype)),
    'save of a plain object': (row) => orders.save(row),
    'save in chunks': (row) => orders.save([{ sku: 'other' }, row], { chunk: 1 }),
    'save without reload': (row) => orders.save(row, { reload: false }),
    'save without listeners': (row) => orders.save(row, { listeners: false }),
    'save without either': (row) => orders.save(row, { listeners: false, reload: false }),
    'save in a transaction': (row) => db.transaction((manager) => manager.save(Order, row)),
    insert: (row) => orders.insert(row),
    'insert by table name': (row) => db.manager.insert('orders', row),
    upsert: (row) => orders.upsert(row, ['sku']),
    'upsert on the key': (row) => orders.upsert(row, ['id']),
    'the builder': (row) => insert().values(row).execute(),
    'the builder without listeners': (row) => insert().values(row).callListeners(false).execute(),
    'the builder with named columns': (row) => insert().into(Order, ['sku']).values(row).execute(),
    'a builder that was an update': (row) =>
      db.createQueryBuilder().update(Order).insert().into(Order).values(row).execute(),
    'the builder with orIgnore': (row) => insert().values(row).orIgnore().execute(),
  };

  describe.each(Object.entries(paths))('%s', (_, write) => {
    it('stores the IDs that it puts on the object', async () => {
      const row = { sku: 'a' };
      await write(row);
      expect(keysOf(row)).toEqual({ id: ID, ticket: expect.stringMatching(/^\d+$/) });
      expect(keysOf(await stored('a'))).toEqual(keysOf(row));
    });

    it.each([null, ''])('takes %j as empty', async (empty) => {
      const row = { sku: 'a', id: empty, ticket: empty };
      await write(row);
      expect(keysOf(row)).toEqual({ id: ID, ticket: expect.stringMatching(/^\d+$/) });
      expect(keysOf(await stored('a'))).toEqual(keysOf(row));
    });

    it('keeps given IDs', async () => {
      const given = { id: '9223372036854775807', ticket: 'mine' };
      const row = { sku: 'a', ...given };
      await write(row);
      expect([keysOf(row), keysOf(await stored('a'))]).toEqual([given, given]);
    });
  });

  it('fills each of the writes that run at once in one transaction', async () => {
    const writes = [...times(3, () => 'insert'), ...times(3, () => 'save')];
    const rows = writes.map((_, i) => ({ sku: `s${i}` }));
    await db.transaction((manager) => Promise.all(writes.map((write, i) => manager[write](Order, rows[i]))));
    expect((await orders.find({ order: { sku: 'ASC' } })).map(keysOf)).toEqual(rows.map(keysOf));
    expect(new Set(rows.map((row: any) => Number(row.ticket) || 0)).size).toBe(6);
  });

  it('counts in the scope that is stored', async () => {
    const shop = await db.manager.save(Shop, { code: 'ber' });
    await db.manager.save(Receipt, { branch: 'ber', shop });
    await db.manager.insert(Receipt, { branch: 'BER', shop: { ...shop, code: 'BER' } });
    await db.manager.upsert(Receipt, { branch: 'Ber', shop }, ['id']);
    await db.manager.save(Object.assign(new Receipt(), { branch: 'old', movesTo: 'ber', shop }));
    await db.manager.save(Receipt, { shop });
    await insert().into(Receipt, ['shop.id']).values({ branch: 'unlisted', shop }).execute();
    const found = await db.manager.find(Receipt, { order: { id: 'ASC' } });
    expect(found.map(({ branch, number }) => `${branch} ${number}`)).toEqual([
      ...times(4, (i) => `BER INV-BER-00${i + 1}`),
      'HQ INV-HQ-001',
      'HQ INV-HQ-002',
    ]);
    expect(found.map(({ inShop }) => inShop)).toEqual(times(6, (i) => i + 1));
  });

  it('counts in the scope of a key that the same write fills', async () => {
    const shop = { code: 'new' };
    const receipts: any[] = await db.manager.save(
      Receipt,
      times(2, () => ({ shop, branch: 'new' })),
    );
    expect(receipts.map(({ position }) => position)).toEqual([1, 2]);
  });

  it('fills cascades in both directions, and junction rows', async () => {
    const order: any = await orders.save({ sku: 'a', lines: [{}, {}], labels: [{}] });
    const line: any = await db.manager.save(Line, { order: { sku: 'b' } });
    order.lines.push({});
    await orders.save(order);
    const [a, b] = await orders.find({
      relations: { lines: true, labels: true },
      order: { sku: 'ASC', lines: { id: 'ASC' } },
    });
    expect(a.lines.map(({ id }) => id)).toEqual(order.lines.map(({ id }) => id));
    expect([a.lines.length, a.labels[0].id]).toEqual([3, order.labels[0].id]);
    expect([b.id, b.lines[0].id]).toEqual([line.order.id, line.id]);
  });

  it('fills subclasses and embedded objects, in the scope that a listener sets', async () => {
    const bills = db.getRepository(Bill);
    const invoices = [new Invoice(), new Invoice()].map((invoice) => Object.assign(invoice, { paper: {} }));
    await bills.save([invoices[0], Object.assign(new Bill(), { paper: {} })]);
    await db.manager.insert(Invoice, invoices[1]);
    const other = bills
      .createQueryBuilder()
      .insert()
      .values(Object.assign(new Invoice(), invoices[1], { number: 'other' }));
    await other.orUpdate(['number', 'branch'], ['id']).execute();
    const found = await db.manager.find(Invoice, { order: { id: 'ASC' } });
    expect(found).toMatchObject(
      ['001', '002'].map((seq) => ({ id: ID, number: `INV-main-${seq}`, paper: { reference: ID } })),
    );
    expect(await bills.count()).toBe(3);
  });

  it('fails only the write whose scope is missing', async () => {
    const [bad, good] = await Promise.allSettled([
      db.manager.insert(Invoice, { paper: {} }),
      orders.insert({ sku: 'a' }),
    ]);
    expect(bad).toMatchObject({ reason: failure('INVALID_ARGUMENT', /Invoice.number/) });
    expect([good.status, await db.manager.count(Bill)]).toEqual(['fulfilled', 0]);
  });

  it("gives bigint fields bigints, and keeps a column's own transformer", async () => {
    const rows: any[] = [{ sku: 'a' }, { sku: 'b' }, { sku: 'a' }];
    await db.manager.save(Wide, rows[0]);
    await db.manager.save(Wide, rows[1], { listeners: false });
    await db.manager.upsert(Wide, rows[2], ['sku']);
    const [a, b] = await db.manager.find(Wide, { order: { sku: 'ASC' } });
    expect(rows.map(({ id }) => id)).toEqual([a.id, b.id, a.id]);
    expect(rows.map(({ code }) => code)).toEqual([a.code, b.code, a.code]);
    expect([typeof a.id, a.code]).toEqual(['bigint', ID]);
  });

  it('saves entities with bigint keys again, also through relations', async () => {
    const order: any = await orders.save({ sku: 'a', wide: { sku: 'b' }, wides: [{ sku: 'c' }] });
    order.wides.push({ sku: 'd' });
    await orders.save(order);
    await db.manager.save(Wide, Object.assign(order.wide, { sku: 'e' }));
    const found = await orders.findOneOrFail({ where: { sku: 'a' }, relations: { wide: true, wides: true } });
    const keys = ({ wide, wides }) => [wide, ...wides].map(({ id }) => id).sort();
    expect(keys(found)).toEqual(keys(order));
    expect(await db.manager.findBy(Wide, { id: In([order.wide.id]) })).toMatchObject([{ sku: 'e' }]);
  });

  it('leaves each object with its own key when rows come back in another order', async () => {
    const rows: any[] = times(20, (i) => ({ sku: `s${i}` }));
    await db.manager.save(Scattered, rows.slice(0, 10));
    await db.manager.insert(Scattered, rows.slice(10));
    const pairs = (list) => list.map(({ id, sku }) => `${sku} ${id}`).sort();
    expect(pairs(rows)).toEqual(pairs(await db.manager.find(Scattered)));
  });

  it('leaves unmarked entities alone', async () => {
    await db.manager.upsert(Plain, { sku: 'a', note: 'first' }, ['sku']);
    await db.manager.upsert(Plain, { sku: 'a', note: 'second' }, ['sku']);
    expect(await db.manager.find(Plain)).toEqual([{ id: expect.any(Number), sku: 'a', note: 'second' }]);
  });

  describe('with a stored row', () => {
    let first;
    beforeEach(async () => (first = keysOf(await orders.save({ sku: 'a' }))));

    const overwrite = (builder, row) => builder.values(row).orUpdate(['id', 'ticket', 'note'], ['sku']);
    it.each<[string, (row: any) => Promise<any>]>([
      ['upsert', (row) => orders.upsert(row, ['sku'])],
      [
        'upsert with other IDs',
        (row) => orders.upsert(Object.assign(row, { id: '7', ticket: 'x' }), ['sku']),
      ],
      ['upsert on the key', (row) => orders.upsert(Object.assign(row, { id: first.id }), ['id'])],
      [
        "CockroachDB's upsert",
        (row) =>
          orders.upsert(Object.assign(row, { id: first.id }), {
            conflictPaths: ['id'],
            upsertType: 'primary-key',
          }),
      ],
      ['upsert in a transaction', (row) => db.transaction((manager) => manager.upsert(Order, row, ['sku']))],
      ['orUpdate that lists the IDs', (row) => overwrite(insert(), row).execute()],
      [
        'a cloned builder',
        (row) => overwrite(orders.createQueryBuilder().clone().insert(), row).clone().execute(),
      ],
    ])('%s keeps its IDs, and reports them', async (_, write) => {
      const row = { sku: 'a', note: 'changed' };
      const result = await write(row);
      expect(await orders.find()).toMatchObject([{ ...first, note: 'changed' }]);
      expect([keysOf(row), result.identifiers]).toEqual([first, [{ id: first.id }]]);
    });

    it('reports the stored IDs of a large batch of old and new rows', async () => {
      await orders.insert(times(150, (i) => ({ sku: `s${i * 3}` })));
      const rows: any[] = times(450, (i) => ({ sku: `s${i}`, note: 'again' }));
      const { identifiers } = await orders.upsert(rows, ['sku']);
      const found = new Map((await orders.find()).map((order) => [order.sku, keysOf(order)]));
      expect(rows.map(keysOf)).toEqual(rows.map(({ sku }) => found.get(sku)));
      expect(identifiers).toEqual(rows.map(({ id }) => ({ id })));
    });

    it('leaves no ID on a row that orIgnore skipped', async () => {
      const rows = [{ sku: 'a' }, { sku: 'b' }];
      const { identifiers } = await insert().values(rows).orIgnore().execute();
      const second = keysOf(await stored('b'));
      expect(rows.map(keysOf)).toEqual([{}, second]);
      expect(identifiers).toEqual([{}, { id: second.id }]);
    });

    it('draws nothing for an update, and never updates the key', async () => {
      await orders.save({ id: first.id, note: 'saved' });
      await orders.update({ sku: 'a' }, { id: '7', note: 'updated' });
      expect(await orders.find()).toMatchObject([{ ...first, note: 'updated' }]);
      expect((await orders.save({ sku: 'b' } as Order)).ticket).toBe(String(Number(first.ticket) + 1));
    });

    it('lets an update set a marked column that is not the key', async () => {
      await orders.save({ id: first.id, ticket: 'late' });
      expect((await stored('a')).ticket).toBe('late');
    });
  });
}
