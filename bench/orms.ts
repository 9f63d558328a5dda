// Each ORM with this package, against the same ORM without it. They use PostgreSQL, and Mongoose uses MongoDB.
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { GeneratedId } from 'nestjs-idgen';
import { generatePrisma } from '../scripts/prisma.js';
import { startMongo } from '../scripts/servers/index.js';
import type { App, Setup } from './app.js';
import type { Entrant } from './measure.js';
import { COMMITTING, type Entry } from './races.js';

/** `preset` is not touched by this package. The others get their keys from the tag of their name. */
const TABLES = ['preset', 'plain', 'opaque'] as const;
type TableName = (typeof TABLES)[number];

interface Row {
  id?: string | bigint;
  sku: string;
}

interface Table {
  insertOne(row: Row): PromiseLike<unknown>;
  insertMany(rows: Row[]): PromiseLike<unknown>;
  read(): PromiseLike<unknown[]>;
  clear(): PromiseLike<unknown>;
  /** Makes a preset key, where it is not text. */
  keyOf?(digits: string): bigint;
}

/** Starts what all tables of an ORM share. Each table then gets an ORM of its own. */
type Orm = (app: App) => Promise<(name: TableName) => Promise<Table>>;

function classOf(name: TableName): new () => Row {
  const { [name]: entity } = { [name]: class {} } as Record<TableName, new () => Row>;
  if (name !== 'preset') GeneratedId(name)(entity.prototype as object, 'id');
  return entity;
}

async function createTable({ pool }: App, name: TableName): Promise<Table['clear']> {
  await pool.query(`CREATE TABLE ${name} (id bigint PRIMARY KEY, sku text NOT NULL)`);
  return () => pool.query(`TRUNCATE ${name}`);
}

const TypeORM: Orm = async (app) => {
  const { Column, DataSource, Entity, PrimaryColumn } = await import('typeorm');
  const { fillGeneratedIds } = await import('nestjs-idgen/typeorm');
  return async (name) => {
    const entity = classOf(name);
    PrimaryColumn('bigint')(entity.prototype as object, 'id');
    Column('text')(entity.prototype as object, 'sku');
    Entity(name)(entity);
    const source = new DataSource({ type: 'postgres', url: app.urls.postgres, entities: [entity] });
    if (name !== 'preset') fillGeneratedIds(source, app.ids);
    await source.initialize();
    app.onClose(() => source.destroy());
    const repository = source.getRepository(entity);
    return {
      insertOne: (row) => repository.insert(row),
      insertMany: (rows) => repository.insert(rows),
      read: () => repository.find(),
      clear: await createTable(app, name),
    };
  };
};

const MikroORM: Orm = async (app) => {
  const { BigIntType, EntitySchema, MikroORM } = await import('@mikro-orm/postgresql');
  const { fillGeneratedIds } = await import('nestjs-idgen/mikro-orm');
  return async (name) => {
    const entity = classOf(name);
    const id = { type: new BigIntType('string'), primary: true, autoincrement: false };
    const properties = { id, sku: { type: 'text' } };
    const entities = [new EntitySchema<Row>({ class: entity, tableName: name, properties })];
    const orm = await MikroORM.init({ clientUrl: app.urls.postgres, entities });
    if (name !== 'preset') await fillGeneratedIds(orm, app.ids);
    app.onClose(() => orm.close());
    function flush(rows: Row[]): Promise<void> {
      const manager = orm.em.fork();
      for (const row of rows) manager.create(entity, row);
      return manager.flush();
    }
    return {
      insertOne: (row) => flush([row]),
      insertMany: flush,
      read: () => orm.em.fork().findAll(entity),
      clear: await createTable(app, name),
    };
  };
};

type PrismaModel = Record<'create' | 'createMany' | 'findMany', (args?: object) => Promise<unknown[]>>;

interface PrismaClient extends Record<TableName, PrismaModel> {
  $extends(extension: unknown): PrismaClient;
  $disconnect(): Promise<void>;
}

const Prisma: Orm = async (app) => {
  const { generatedIds } = await import('nestjs-idgen/prisma');
  const models = TABLES.map(
    (name) => `model ${name} {\nid BigInt @id @default(dbgenerated())\nsku String\n}`,
  );
  const folder = await generatePrisma(7, models.join('\n'), ['postgresql']);
  app.onClose(() => rm(folder, { recursive: true }));
  const load = (
    file: string,
  ): Promise<Record<'PrismaClient' | 'PrismaPg', new (options: object) => PrismaClient>> =>
    import(join(folder, file));
  const { PrismaClient } = await load('postgresql/client.ts');
  const { PrismaPg } = await load('node_modules/@prisma/adapter-pg/dist/index.mjs');
  return async (name) => {
    const client = new PrismaClient({ adapter: new PrismaPg({ connectionString: app.urls.postgres }) });
    app.onClose(() => client.$disconnect());
    const marks = { [name]: { id: { tag: name, as: 'bigint' as const } } };
    const model = (name === 'preset' ? client : client.$extends(generatedIds(app.ids, marks)))[name];
    return {
      insertOne: (data) => model.create({ data }),
      insertMany: (data) => model.createMany({ data }),
      // A row holds a bigint, and its text is made only for JSON.
      read: () => model.findMany().then((rows) => (JSON.stringify(rows) ? rows : [])),
      clear: await createTable(app, name),
      keyOf: BigInt,
    };
  };
};

const Mongoose: Orm = async (app) => {
  const { createConnection, Schema } = (await import('mongoose')).default;
  const { withGeneratedIds } = await import('nestjs-idgen/mongoose');
  const server = await startMongo();
  app.onClose(() => server.stop());
  const connection = await createConnection(server.url).asPromise();
  app.onClose(() => connection.close());
  return async (name) => {
    class Marked {
      @GeneratedId(name) _id!: string;
    }
    const schema = new Schema({ _id: String, sku: String });
    const model = connection.model(
      name,
      name === 'preset' ? schema : withGeneratedIds(schema, Marked, app.ids),
    );
    await model.init();
    const documentOf = ({ id, sku }: Row): object => (id ? { _id: id, sku } : { sku });
    return {
      insertOne: (row) => model.create(documentOf(row)),
      insertMany: (rows) => model.insertMany(rows.map(documentOf)),
      read: () => model.find(),
      clear: () => model.deleteMany({}),
    };
  };
};

let presetIds = 0;

function rowsFor(name: TableName, { keyOf }: Table, count: number): Row[] {
  return Array.from({ length: count }, () => {
    if (name !== 'preset') return { sku: 'tea' };
    const digits = `158${1e15 + presetIds++}`;
    return { id: keyOf?.(digits) ?? digits, sku: 'tea' };
  });
}

function entriesOf(orm: Orm): Entry[] {
  let open: Awaited<ReturnType<Orm>> | undefined;
  const tables: Partial<Record<TableName, Table>> = {};
  async function emptyTable(app: App, name: TableName): Promise<Table> {
    open ??= await orm(app);
    const table = (tables[name] ??= await open(name));
    await table.clear();
    return table;
  }
  const inserting = (label: string, name: TableName, count: number): Entrant => ({
    name: label,
    async prepare(app) {
      const table = await emptyTable(app, name);
      return async () => {
        const rows = rowsFor(name, table, count);
        await (count === 1 ? table.insertOne(rows[0] as Row) : table.insertMany(rows));
        return rows;
      };
    },
  });
  const reading = (label: string, name: TableName): Entrant => ({
    name: label,
    async prepare(app) {
      const table = await emptyTable(app, name);
      await table.insertMany(rowsFor(name, table, 1000));
      return () => table.read();
    },
  });
  return [
    ...[1, 1000].map((count): Entry => [
      inserting(`insert(${count})`, 'plain', count),
      [1],
      [inserting('preset IDs', 'preset', count)],
      COMMITTING,
    ]),
    [reading('read(1000) opaque', 'opaque'), [1], [reading('plain keys', 'plain')], COMMITTING],
  ];
}

const generators: Setup['generators'] = {
  plain: { strategy: 'ordered' },
  opaque: { prefix: 'ord_', encoding: 'opaque', keys: ['a key that only the benchmark ever uses'] },
};

export const ORMS = Object.fromEntries(
  Object.entries({ TypeORM, MikroORM, Prisma, Mongoose }).map(([name, orm]) => [
    name,
    { generators, entries: entriesOf(orm) },
  ]),
);
