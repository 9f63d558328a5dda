import { GeneratedId } from 'nestjs-idgen';
import * as orm from 'typeorm';
import { billOptions, draftIds, quoteOptions, upTo } from './drafts.js';
import { statementsOf, watchedLedger } from './gapless.js';
import { times } from './support.js';
import { connect } from './typeorm-databases.js';

const { Column, Entity } = orm;

@Entity()
class Draft {
  @orm.PrimaryGeneratedColumn() id: number;
  @Column('varchar', { nullable: true, unique: true }) @GeneratedId('bill', billOptions) number: any;
  @Column('varchar', { nullable: true }) @GeneratedId('quote', quoteOptions) quote: any;
  @Column() branch: string;
  @Column({ default: 'draft' }) status: string;
  @Column({ default: 1, select: false }) total: number;
  @Column({ nullable: true }) offer: string;
  @Column({ nullable: true }) pattern: string;
  @Column({ nullable: true, unique: true }) note: string;
  @Column({ nullable: true }) folderId: number;
  @orm.ManyToOne(() => Folder, (folder) => folder.drafts) folder: any;

  @orm.BeforeUpdate()
  async approve() {
    await new Promise(setImmediate);
    if (this.note?.startsWith('approved')) this.status = 'final';
  }
}

@Entity()
class Folder {
  @orm.PrimaryGeneratedColumn() id: number;
  @orm.OneToMany(() => Draft, (draft) => draft.folder, { cascade: true }) drafts: any;
}

export function describeDrafts(type: string, urlOf: (type: string) => string) {
  describe(`drafts on ${type}`, () => {
    let ids, db: orm.DataSource, drafts: orm.Repository<Draft>, branch: string;
    let round = 0;
    const add = (more = {}) => drafts.save(drafts.create({ branch, ...more }));
    const load = ({ id }) => drafts.findOneByOrFail({ id });
    const final = (draft) => Object.assign(draft, { status: 'final' });
    const numbers = async () =>
      (await drafts.findBy({ branch })).flatMap(({ number }) => number ?? []).sort();

    beforeAll(async () => {
      ids = await draftIds(watchedLedger(urlOf(type)));
      db = await connect(ids, { type, url: urlOf(type), entities: [Draft, Folder], dropSchema: false });
      drafts = db.getRepository(Draft);
    });
    beforeEach(() => (branch = `d${++round}`));
    afterAll(() => Promise.all([db.destroy(), ids.close()]));

    it('numbers only the final rows of an insert, each by its series', async () => {
      const rows: any[] = [{}, { status: 'final' }, { status: 'final', pattern: 'S/{scope}/{seq}' }];
      await drafts.insert(rows.map((row) => Object.assign(row, { branch })));
      expect(rows.map(({ number }) => number ?? null)).toEqual([null, `${branch}-001`, `S/${branch}/2`]);
      expect(await load(rows[0])).toMatchObject({ number: null, quote: null });
    });

    it.each([{}, { listeners: false }, { chunk: 1 }])(
      'gives one number to each draft that several requests finalise at once, with %j',
      async (options) => {
        const rows = await Promise.all(times(3, () => add()));
        const copies = await Promise.all(times(6, () => Promise.all(rows.map(load))));
        const inOrder = (copy, i) => (i % 2 ? copy.toReversed() : copy).map(final);
        await Promise.all(copies.map((copy, i) => drafts.save(inOrder(copy, i), options)));
        expect(await numbers()).toEqual(upTo(branch, 3));
        const stored = (await Promise.all(rows.map(load))).map(({ number }) => number);
        for (const copy of copies) expect(copy.map(({ number }) => number)).toEqual(stored);
      },
    );

    it.each([{}, { listeners: false }, { chunk: 1 }])(
      'takes the numbers of drafts and new rows in one statement, and so does not deadlock, with %j',
      async (options) => {
        const other = `${branch}x`;
        const rowsOf = async (first, second) => [
          final(await add({ branch: first })),
          { branch: second, status: 'final' },
          final(await add({ branch: second })),
          final(await add({ branch: first })),
        ];
        const [alone, ...others] = await Promise.all(
          times(5, (i) => (i % 2 ? rowsOf(branch, other) : rowsOf(other, branch))),
        );
        expect(await statementsOf(() => drafts.save(alone, options))).toEqual([[2n, 2n]]);
        await Promise.all(others.map((rows) => drafts.save(rows, options)));
        expect(await numbers()).toEqual(upTo(branch, 10));
      },
    );

    it('refuses a listener that changes how a draft is numbered in a save of several chunks', async () => {
      const rows = [final(await add()), Object.assign(await add(), { note: `approved ${branch}` })];
      await expect(drafts.save(rows, { chunk: 1 })).rejects.toThrow(/Save it without chunk/);
      db.subscribers.push({ beforeUpdate: ({ entity }) => void (entity!.pattern = 'S/{scope}/{seq}') });
      const moved = drafts.save([final(await add()), final(await add())], { chunk: 1 });
      await expect(moved.finally(() => db.subscribers.pop())).rejects.toThrow(/Save it without chunk/);
      await drafts.save(rows, { chunk: 2 });
      expect(await numbers()).toEqual(upTo(branch, 2));
    });

    it('shows when and scope the whole row in a partial save, and shows the number each time', async () => {
      const [{ id }, free] = [await add(), await add({ total: 0 })];
      for (let i = 0; i < 2; i++)
        expect((await drafts.save({ id, status: 'final' })).number).toBe(`${branch}-001`);
      await drafts.save({ id: free.id, status: 'final' });
      expect(await numbers()).toEqual(upTo(branch, 1));
      expect((await drafts.save({ id: free.id, total: 5 })).number).toBe(`${branch}-002`);
    });

    it('sees what a listener sets, and follows cascades', async () => {
      const draft = Object.assign(await add(), { note: `approved ${branch}` });
      await db.manager.save(Folder, { drafts: [draft, { branch, status: 'final' }] });
      expect(await numbers()).toEqual(upTo(branch, 2));
    });

    it('never changes a number that is set', async () => {
      const draft = await add();
      const stale = await load(draft);
      await drafts.save(final(draft));
      await drafts.save(stale);
      expect([stale.number, await load(draft)]).toMatchObject([draft.number, { status: 'draft' }]);
      await expect(drafts.save({ id: draft.id, number: 'other' })).rejects.toThrow(/never changes/);
      await drafts.save({ id: draft.id, status: 'final', number: null });
      expect(await numbers()).toEqual(upTo(branch, 1));
    });

    it('puts no empty value over a number that its transaction has stored meanwhile', async () => {
      const { id } = await add();
      const afterQuery = ({ query, queryRunner }) =>
        /FOR (NO KEY )?UPDATE/.test(query)
          ? queryRunner.query(`UPDATE draft SET number = '${branch}' WHERE id = ${id}`)
          : undefined;
      db.subscribers.push({ afterQuery });
      await drafts.save({ id, number: null }, { listeners: false }).finally(() => db.subscribers.pop());
      expect(await numbers()).toEqual([branch]);
    });

    it('refuses a draft that becomes final while its save runs', async () => {
      const draft = Object.assign(await add(), { note: branch });
      db.subscribers.push({ beforeQuery: ({ query }) => void (query.startsWith('INSERT') && final(draft)) });
      const saved = drafts.save([draft, { branch }]).finally(() => db.subscribers.pop());
      await expect(saved).rejects.toThrow(/became final after its listeners/);
    });

    it('locks drafts in the order of their keys, and no row that has its numbers', async () => {
      const rows = [await add(), await add(), await add(), await add({ status: 'final', offer: 'yes' })];
      const locks: [string, unknown[]][] = [];
      const beforeQuery = ({ query, parameters }) =>
        void (/FOR .*UPDATE/.test(query) && locks.push([query, parameters]));
      db.subscribers.push({ beforeQuery });
      await drafts.save([1, 3, 2, 0].map((at) => rows[at])).finally(() => db.subscribers.pop());
      // PostgreSQL's weaker lock lets others insert rows that refer to a draft.
      const lock = type === 'postgres' ? /ORDER BY \S+ ASC FOR NO KEY UPDATE/ : /ORDER BY \S+ ASC FOR UPDATE/;
      const keys = rows
        .slice(0, 3)
        .map(({ id }) => id)
        .sort((a, b) => (`${a}"` < `${b}"` ? -1 : 1));
      expect(locks).toEqual([[expect.stringMatching(lock), expect.anything()]]);
      expect(locks[0].join(' ').match(/(?<![$\w])\d+/g)).toEqual(keys.map(String));
    });

    it('reads the row past an old snapshot', async () => {
      const [first, second] = [await add(), await add({ total: 0 })];
      await db.transaction(async (manager) => {
        const [one, two] = await manager.find(Draft, { where: { branch }, order: { id: 'ASC' } });
        await drafts.save([final(first), final(second)]);
        await manager.save([final(one), Object.assign(two, { total: 5 })]);
        expect(one.number).toBe(first.number);
      });
      expect(await load(second)).toMatchObject({ status: 'draft', number: null });
    });

    it('stores the foreign key that when has seen, past an old snapshot', async () => {
      const [one, two] = await db.manager.save(Folder, [{}, {}] as Folder[]);
      const draft = await add({ folderId: one.id });
      await db.transaction(async (manager) => {
        const stale = await manager.findOneByOrFail(Draft, { id: draft.id });
        await drafts.update(draft.id, { folderId: two.id });
        await manager.save(final(stale));
      });
      expect(await load(draft)).toMatchObject({ folderId: one.id, number: `${branch}-001` });
    });

    it('leaves no gap and no number after a failure or a rollback', async () => {
      await add({ note: branch });
      const draft = Object.assign(final(await add()), { note: branch, offer: 'yes' });
      await expect(drafts.save(draft)).rejects.toThrow(/duplicate/i);
      expect(draft).toMatchObject({ number: null, quote: null });
      const copy = await load(draft);
      const undone = db.transaction(async (manager) => {
        await manager.save(Object.assign(draft, { note: null }));
        await manager.save(copy);
        throw new Error(copy.number);
      });
      await expect(undone).rejects.toThrow(`${branch}-001`);
      expect([draft.number, copy.number]).toEqual([null, null]);
      expect((await drafts.save(draft)).number).toBe(`${branch}-001`);
    });

    it('takes one number from a tag that is not gapless', async () => {
      const { id } = await add();
      const saved = await Promise.all(times(5, () => drafts.save({ id, offer: 'yes' })));
      expect(saved.map(({ quote }) => quote)).toEqual(times(5, () => `Q${branch}-001`));
    });

    it('starts a transaction on a query runner that has none', async () => {
      const runner = db.createQueryRunner();
      await runner.manager.save(final(await add())).finally(() => runner.release());
      expect(await numbers()).toEqual(upTo(branch, 1));
    });

    it('refuses two copies of a draft in one save', async () => {
      const draft = await add();
      await expect(drafts.save([final(draft), final(await load(draft))])).rejects.toThrow(/twice at once/);
    });

    it('refuses what it cannot fill, and lets other columns be updated', async () => {
      const { id } = await add();
      for (const write of [
        () => drafts.update(id, { status: 'final' }),
        () => drafts.increment({ id }, 'total', 1),
        () => drafts.upsert({ id, branch, total: 2 }, ['id']),
        () => drafts.save({ id, status: 'final' }, { transaction: false }),
      ])
        await expect(write()).rejects.toThrow(/could make a draft final. Use save/);
      await expect(drafts.update(id, { number: null })).rejects.toThrow(/change a number/);
      await expect(drafts.save({ id, status: (() => "'final'") as any })).rejects.toThrow(/reads status/);
      await drafts.update(id, { note: branch });
      await drafts.upsert({ note: branch, branch, pattern: 'x' }, ['note']);
      expect(await load({ id })).toMatchObject({ note: branch, pattern: 'x', status: 'draft', number: null });
    });
  });
}
