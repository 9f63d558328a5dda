// Each SQL library that a gapless call takes, behind one shape.
import { AsyncLocalStorage } from 'node:async_hooks';
import { MikroORM as MikroMariaDb } from '@mikro-orm/mariadb';
import { EntitySchema, MikroORM as MikroPostgres } from '@mikro-orm/postgresql';
import knex from 'knex';
import { Kysely, MysqlDialect, PostgresDialect } from 'kysely';
import mysql from 'mysql2';
import pg from 'pg';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { transactionHost } from '../entities/nestjs-cls.js';

export interface Library {
  /** Commits, or rolls back if `work` throws. */
  transact<T>(work: (transaction: unknown) => Promise<T>): Promise<T>;
  /** What a user might pass that is not a transaction. */
  outside: unknown[];
  end(): Promise<unknown>;
}

/** `size` is that of the pool. */
export type Connect = (url: string, size?: number) => Promise<Library>;

const isPostgres = (url: string) => url.startsWith('postgres');

async function byHand(run: (sql: string) => Promise<unknown>, work: () => Promise<any>) {
  await run('BEGIN');
  const result = await work().catch((error) => run('ROLLBACK').then(() => Promise.reject(error)));
  await run('COMMIT');
  return result;
}

/** The connections read text and numbers wrongly, as an app's own settings may make them. */
export async function driver(
  url: string,
  size = 10,
  wrap = (connection: any) => connection,
): Promise<Library> {
  const typeCast = (field: any) => parseFloat(field.string());
  // Early versions of mysql2 do not decode a URL's password.
  const password = decodeURIComponent(new URL(url).password);
  const base: any = isPostgres(url)
    ? new pg.Pool({ connectionString: url, max: size, types: { getTypeParser: () => parseFloat } as any })
    : mysql.createPool({
        uri: url,
        password,
        connectionLimit: size,
        decimalNumbers: true,
        nestTables: true,
        typeCast,
      });
  const pool = base.promise?.() ?? base;
  const take = () => pool.getConnection?.() ?? pool.connect();
  const idle = await take();
  idle.release();
  return {
    async transact(work) {
      const client = await take();
      return byHand(
        (sql) => client.query(sql),
        () => work(wrap(client)),
      ).finally(() => client.release());
    },
    outside: [base, pool, wrap(idle)],
    end: () => pool.end(),
  };
}

/** Gives the driver's whole result. On PostgreSQL it uses the extended protocol, as many libraries do. */
const query = (url: string, client: any, sql: string) =>
  isPostgres(url)
    ? client.query({ text: sql, types: pg.types, queryMode: 'extended' })
    : client.query({ sql, nestTables: false, typeCast: (field: any) => field.string() });

const ownInterface: Connect = (url, size) =>
  driver(url, size, (client) => ({
    runSql: (sql: string) => query(url, client, sql).then((result: any) => result.rows ?? result[0]),
  }));

/** One object for all requests, which finds the transaction through the async context. */
const sharedInterface: Connect = async (url, size) => {
  const { transact, outside, end } = await driver(url, size);
  const storage = new AsyncLocalStorage();
  const shared = { runSql: (sql: string) => query(url, storage.getStore() ?? outside.at(-1), sql) };
  return {
    transact: (work) => transact((client) => storage.run(client, work, shared)),
    outside: [shared],
    end,
  };
};

const dataSource = (url: string, poolSize = 10) =>
  new DataSource({ type: isPostgres(url) ? 'postgres' : 'mysql', url, poolSize }).initialize();

/** What `@InjectTransaction()` gives a service: one object for all requests. */
const nestjsCls: Connect = async (url, size) => {
  const source = await dataSource(url, size);
  const { host, transaction, close } = await transactionHost(source, async (dataSourceToken) => {
    const { TransactionalAdapterTypeOrm } = await import('@nestjs-cls/transactional-adapter-typeorm');
    return new TransactionalAdapterTypeOrm({ dataSourceToken });
  });
  return {
    transact: (work) => host.withTransaction(() => work(transaction)),
    outside: [transaction],
    end: () => close().then(() => source.destroy()),
  };
};

const typeorm =
  (pick: (manager: any) => unknown): Connect =>
  async (url, size) => {
    const source = await dataSource(url, size);
    return {
      transact: (work) => source.transaction((manager) => work(pick(manager))),
      outside: [source, source.manager, source.createQueryRunner()],
      end: () => source.destroy(),
    };
  };

const mikroOrm =
  (pick: (manager: any, global: any) => unknown): Connect =>
  async (url, max = 10) => {
    const entities = [
      new EntitySchema({ name: 'Row', properties: { id: { type: 'number', primary: true } } } as any),
    ];
    const orm = await ((isPostgres(url) ? MikroPostgres : MikroMariaDb) as any).init({
      clientUrl: url,
      entities,
      pool: { min: 0, max },
    });
    return {
      transact: (work) => orm.em.fork().transactional((manager: any) => work(pick(manager, orm.em))),
      outside: [orm.em.fork()],
      end: () => orm.close(),
    };
  };

const drizzle: Connect = async (url, size = 10) => {
  const db: any = isPostgres(url)
    ? (await import('drizzle-orm/node-postgres')).drizzle({
        connection: { connectionString: url, max: size },
      })
    : (await import('drizzle-orm/mysql2')).drizzle({ connection: { uri: url, connectionLimit: size } });
  return { transact: (work) => db.transaction(work), outside: [db], end: async () => db.$client.end() };
};

const sequelize: Connect = async (url, max = 10) => {
  const db = new Sequelize(url, { logging: false, pool: { max } });
  return { transact: (work) => db.transaction(work), outside: [db], end: () => db.close() };
};

const viaKnex: Connect = async (connection, max = 10) => {
  const db = knex({ client: isPostgres(connection) ? 'pg' : 'mysql2', connection, pool: { min: 0, max } });
  return { transact: (work) => db.transaction(work), outside: [db], end: () => db.destroy() };
};

const kysely =
  (transact: (db: Kysely<unknown>, work: (transaction: unknown) => Promise<any>) => Promise<any>): Connect =>
  async (url, size = 10) => {
    const dialect = isPostgres(url)
      ? new PostgresDialect({ pool: new pg.Pool({ connectionString: url, max: size }) })
      : new MysqlDialect({ pool: mysql.createPool({ uri: url, connectionLimit: size }) as any });
    const db = new Kysely({ dialect });
    return { transact: (work) => transact(db, work), outside: [db], end: () => db.destroy() };
  };

export const LIBRARIES: Record<string, Connect> = {
  'a connection of the driver': driver,
  'a connection with callbacks': (url, size) =>
    driver(url, size, (client) => (isPostgres(url) ? client : client.connection)),
  'an SqlTransaction': ownInterface,
  'one SqlTransaction for all requests': sharedInterface,
  "nestjs-cls's injected transaction": nestjsCls,
  "TypeORM's EntityManager": typeorm((manager) => manager),
  "TypeORM's QueryRunner": typeorm((manager) => manager.queryRunner),
  "MikroORM's EntityManager": mikroOrm((manager) => manager),
  "MikroORM's global EntityManager": mikroOrm((_, global) => global),
  "MikroORM's transaction context": mikroOrm((manager) => manager.getTransactionContext()),
  Drizzle: drizzle,
  Sequelize: sequelize,
  Knex: viaKnex,
  Kysely: kysely((db, work) => db.transaction().execute(work)),
  "Kysely's controlled transaction": kysely(async (db, work) => {
    const transaction = await db.startTransaction().execute();
    return byHand(
      async (sql) => sql === 'BEGIN' || transaction[sql.toLowerCase()]().execute(),
      () => work(transaction),
    );
  }),
};
