// Each SQL library that a gapless call takes, behind one shape.
import { MikroORM as MikroMariaDb } from '@mikro-orm/mariadb';
import { EntitySchema, MikroORM as MikroPostgres } from '@mikro-orm/postgresql';
import { drizzle as drizzleMysql } from 'drizzle-orm/mysql2';
import { drizzle as drizzlePostgres } from 'drizzle-orm/node-postgres';
import mysql from 'mysql2';
import pg from 'pg';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';

export interface Library {
  /** Commits, or rolls back if `work` throws. */
  transact<T>(work: (transaction: unknown) => Promise<T>): Promise<T>;
  /** What a user might pass that is not a transaction. */
  outside: unknown[];
  end(): Promise<unknown>;
}

type Connect = (url: string) => Promise<Library>;

const isPostgres = (url: string) => url.startsWith('postgres');

async function byHand(run: (sql: string) => Promise<unknown>, work: () => Promise<any>) {
  await run('BEGIN');
  const result = await work().catch((error) => run('ROLLBACK').then(() => Promise.reject(error)));
  await run('COMMIT');
  return result;
}

/** The connections read text and numbers wrongly, as an app's own settings may make them. */
export async function driver(url: string, wrap = (connection: any) => connection): Promise<Library> {
  if (isPostgres(url)) {
    const pool = new pg.Pool({ connectionString: url, types: { getTypeParser: () => parseFloat } as any });
    const client = await pool.connect();
    return {
      transact: (work) =>
        byHand(
          (sql) => client.query(sql),
          () => work(wrap(client)),
        ),
      outside: [pool, wrap(client)],
      end: () => (client.release(), pool.end()),
    };
  }
  const typeCast = (field: any) => parseFloat(field.string());
  const pool = mysql.createPool({ uri: url, decimalNumbers: true, nestTables: true, typeCast });
  const client = await pool.promise().getConnection();
  return {
    transact: (work) =>
      byHand(
        (sql) => client.query(sql),
        () => work(wrap(client)),
      ),
    outside: [pool, pool.promise(), wrap(client)],
    end: () => (client.release(), pool.promise().end()),
  };
}

/** As the manual shows. */
const ownInterface: Connect = (url) =>
  driver(url, (client) => ({
    runSql: async (sql: string) =>
      isPostgres(url)
        ? (await client.query({ text: sql, types: pg.types })).rows
        : (await client.query({ sql, nestTables: false, typeCast: (field: any) => field.string() }))[0],
  }));

const typeorm =
  (pick: (manager: any) => unknown): Connect =>
  async (url) => {
    const source = await new DataSource({ type: isPostgres(url) ? 'postgres' : 'mysql', url }).initialize();
    return {
      transact: (work) => source.transaction((manager) => work(pick(manager))),
      outside: [source, source.manager, source.createQueryRunner()],
      end: () => source.destroy(),
    };
  };

const mikroOrm =
  (pick: (manager: any) => unknown): Connect =>
  async (url) => {
    const entities = [
      new EntitySchema({ name: 'Row', properties: { id: { type: 'number', primary: true } } } as any),
    ];
    const orm = await ((isPostgres(url) ? MikroPostgres : MikroMariaDb) as any).init({
      clientUrl: url,
      entities,
    });
    return {
      transact: (work) => orm.em.fork().transactional((manager: any) => work(pick(manager))),
      outside: [orm.em.fork()],
      end: () => orm.close(),
    };
  };

const drizzle: Connect = async (url) => {
  const db: any = isPostgres(url) ? drizzlePostgres(url) : drizzleMysql(url);
  return { transact: (work) => db.transaction(work), outside: [db], end: async () => db.$client.end() };
};

const sequelize: Connect = async (url) => {
  const db = new Sequelize(url, { logging: false });
  return { transact: (work) => db.transaction(work), outside: [db], end: () => db.close() };
};

export const LIBRARIES: Record<string, Connect> = {
  'a connection of the driver': driver,
  'a connection with callbacks': (url) =>
    driver(url, (client) => (isPostgres(url) ? client : client.connection)),
  'an SqlTransaction': ownInterface,
  "TypeORM's EntityManager": typeorm((manager) => manager),
  "TypeORM's QueryRunner": typeorm((manager) => manager.queryRunner),
  "MikroORM's EntityManager": mikroOrm((manager) => manager),
  "MikroORM's transaction context": mikroOrm((manager) => manager.getTransactionContext()),
  Drizzle: drizzle,
  Sequelize: sequelize,
};
