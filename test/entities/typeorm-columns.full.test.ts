// Columns that cannot hold their IDs, and drivers that cannot load them.
import { TypeOrmModule } from '@nestjs/typeorm';
import { GeneratedId } from 'nestjs-idgen';
import { fillGeneratedIds } from 'nestjs-idgen/typeorm';
import * as orm from 'typeorm';
import { startMongo } from '../../scripts/servers/index.js';
import { boot, failure, ID, idGenModule } from './support.js';
import { connect, memoryIds, useServers } from './typeorm-databases.js';

const { Column, DataSource, Entity, PrimaryColumn } = orm;
const urlOf = useServers();
const short = { encoding: 'base62' };

let ids, db: orm.DataSource;
beforeAll(async () => (ids = await memoryIds({ short, booking: { strategy: 'code', key: 'k'.repeat(32) } })));
afterAll(() => ids.close());
afterEach(() => db?.isInitialized && db.destroy());

function keyed(tag: string, column: object) {
  @Entity('keyed')
  class Keyed {
    @PrimaryColumn(column) @GeneratedId(tag) id: string;
  }
  return Keyed;
}

@Entity()
class Parent {
  @PrimaryColumn('bigint') @GeneratedId() id: string;
  @Column('double precision') mass: number;
  @orm.OneToMany(() => Child, (child) => child.parent) children: any;
}

@Entity()
class Child {
  @orm.PrimaryGeneratedColumn() id: number;
  @Column('bigint') parentId: string;
  @orm.ManyToOne(() => Parent, (parent) => parent.children) parent: any;
}

describe.each([
  ['SQLite', () => ({ type: 'sqljs' })],
  ['MariaDB', () => ({ type: 'mariadb', url: urlOf('mariadb'), supportBigNumbers: false })],
  ['PostgreSQL', () => ({ type: 'postgres', url: urlOf('postgres'), extra: { types: { getTypeParser } } })],
])('where the driver of %s rounds', (_, options) => {
  it('fails each read of a key or a foreign key, and no other', async () => {
    db = await connect(ids, { ...options(), entities: [Parent, Child] });
    const parent = { id: '1588782941322871061', mass: 1e30 };
    await db.manager.insert(Parent, parent);
    await db.manager.insert(Child, { parentId: parent.id });
    const select = () => db.createQueryBuilder(Parent, 'p');
    const reads = [
      () => db.manager.find(Parent),
      () => db.manager.findOne(Parent, { where: { id: parent.id }, relations: { children: true } }),
      () => db.manager.find(Child),
      () =>
        db.manager.find(Child, {
          select: { id: true },
          relations: { parent: true },
          relationLoadStrategy: 'query',
        }),
      () => select().getRawMany(),
      () => select().select('*').getRawMany(),
      () => select().select('MAX(p.id)', 'last').getRawOne(),
    ];
    for (const read of reads) await expect(read()).rejects.toMatchObject({ code: 'UNSAFE_NUMBER' });
    expect(await select().select('p.mass', 'mass').getRawMany()).toEqual([{ mass: 1e30 }]);
    expect(await select().select('p.mass', 'id').getRawMany()).toEqual([{ id: 1e30 }]);
    await db.query('CREATE TABLE weight AS SELECT mass AS id FROM parent');
    expect(await db.createQueryBuilder().select('id').from('weight', 'w').getRawMany()).toEqual([
      { id: 1e30 },
    ]);
  });
});

function getTypeParser(oid: number) {
  return [20, 23, 701].includes(oid) ? Number : oid === 16 ? (text) => text === 't' : String;
}

describe('a base62 key', () => {
  const refused = failure('INVALID_OPTIONS', /Keyed.id: its IDs differ by case/);
  const mariadb = (column: object) => ({
    type: 'mariadb',
    url: urlOf('mariadb'),
    entities: [keyed('short', column)],
  });

  it("stops Nest's boot under MariaDB's default collation", async () => {
    const options: any = { ...mariadb({}), dropSchema: true, synchronize: true };
    db = await new DataSource(options).initialize();
    const typeOrm = TypeOrmModule.forRootAsync({
      useFactory: () => options,
      dataSourceFactory: async () => db,
    });
    await expect(boot(idGenModule({ generators: { short } }), typeOrm)).rejects.toMatchObject(refused);
  });

  it('goes by the table, and not by the entity', async () => {
    await expect(connect(ids, mariadb({}))).rejects.toMatchObject(refused);
    const declared: any = mariadb({ collation: 'utf8mb4_bin' });
    db = fillGeneratedIds(await new DataSource(declared).initialize(), ids);
    await expect(db.manager.insert('keyed', {})).rejects.toMatchObject(refused);
    await db.query('ALTER TABLE keyed MODIFY id varchar(255) COLLATE utf8mb4_bin');
    expect((await db.manager.insert('keyed', {})).identifiers).toEqual([
      { id: expect.stringMatching(/^\w{11}$/) },
    ]);
  });

  it('is refused at the first write, if its table was made after the boot', async () => {
    db = await connect(ids, { ...mariadb({}), synchronize: false });
    await db.synchronize();
    await expect(db.manager.insert('keyed', {})).rejects.toMatchObject(refused);
  });

  it('is refused under NOCASE on SQLite', async () => {
    const entities = [keyed('short', { collation: 'NOCASE' })];
    await expect(connect(ids, { type: 'sqljs', entities })).rejects.toMatchObject(refused);
  });
});

it.each([
  ['order', 'float'],
  ['random', 'bigint'],
  ['booking', 'bigint'],
])('refuses the tag %s in a %s column', async (tag, type) => {
  await expect(connect(ids, { type: 'sqljs', entities: [keyed(tag, { type })] })).rejects.toThrow(
    /cannot hold its IDs/,
  );
});

it.each([{ type: 'int' }, { length: 12 }])('does not let MariaDB cut an ID down to %j', async (column) => {
  db = await connect(ids, { type: 'mariadb', url: urlOf('mariadb'), entities: [keyed('order', column)] });
  const insert = db.createQueryBuilder().insert().into('keyed').values({}).orIgnore();
  await expect(insert.execute()).rejects.toThrow(/too large for its/);
});

it('lets MariaDB store the largest values that fit, and SQL', async () => {
  @Entity()
  class Narrow {
    @PrimaryColumn('tinyint', { unsigned: true }) @GeneratedId('ticket') id: number;
    @Column('tinyint') @GeneratedId('ticket') signed: number;
    @Column({ length: 2, charset: 'utf8mb4' }) @GeneratedId('ticket') text: string;
  }
  db = await connect(ids, { type: 'mariadb', url: urlOf('mariadb'), entities: [Narrow] });
  const largest = { id: 255, signed: 127, text: '😀😀' };
  await db.manager.insert(Narrow, [{ ...largest }, { id: 1, signed: 1, text: () => "LOWER('AB')" }]);
  expect(await db.manager.find(Narrow)).toEqual([{ id: 1, signed: 1, text: 'ab' }, largest]);
  for (const more of [{ id: 256 }, { signed: 128 }])
    await expect(db.manager.insert(Narrow, { ...largest, ...more })).rejects.toThrow(/too large for its/);
});

it("fills MongoDB's save and insert", async () => {
  @Entity()
  class Note {
    @orm.ObjectIdColumn() _id: any;
    @Column({ nullable: true }) @GeneratedId() reference: string;
  }
  const mongo = await startMongo();
  try {
    db = await connect(ids, { type: 'mongodb', url: mongo.url, entities: [Note] });
    await db.manager.save(new Note());
    await db.manager.insert(Note, {});
    await db.manager.insert(Note, [{}]);
    expect((await db.manager.find(Note)).map(({ reference }) => reference)).toEqual([ID, ID, ID]);
    await db.destroy();
    GeneratedId(undefined, { when: () => true })(Note.prototype, 'reference');
    await expect(connect(ids, { type: 'mongodb', url: mongo.url, entities: [Note] })).rejects.toThrow(
      /a SQL column/,
    );
  } finally {
    await mongo.stop();
  }
}, 120_000);
