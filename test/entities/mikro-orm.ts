// What differs between MikroORM 6 and 7, and between databases.
import * as core from '@mikro-orm/core';
import { startMariaDb, startPostgres } from '../../scripts/servers/index.js';

export const isSix = 'Entity' in core;
export const decorators: any = isSix ? core : await import('@mikro-orm/decorators/legacy' as string);

const DATABASES = {
  PostgreSQL: { driver: '@mikro-orm/postgresql', start: startPostgres },
  MariaDB: { driver: '@mikro-orm/mariadb', start: startMariaDb },
  SQLite: { driver: '@mikro-orm/libsql', start: undefined },
};

/** Starts the database for the enclosing `describe`. `open` gives an ORM with empty tables. */
export function useDatabase(name: keyof typeof DATABASES) {
  const { driver, start } = DATABASES[name];
  const opened: any[] = [];
  let server;
  beforeAll(async () => void (server = await start?.()), 180_000);
  afterAll(async () => {
    await Promise.all(opened.map((orm) => orm.close(true)));
    await server?.stop();
  });
  const schema = (orm, action: string) => orm.schema[isSix ? `${action}Schema` : action]();

  async function open(entities: any[], options = {}) {
    const { MikroORM, defineConfig } = await import(driver);
    const address = server ? { clientUrl: server.url } : { dbName: ':memory:' };
    const metadataProvider = decorators.ReflectMetadataProvider;
    const orm = await MikroORM.init(defineConfig({ entities, metadataProvider, ...address, ...options }));
    opened.push(orm);
    await schema(orm, 'drop');
    await schema(orm, 'create');
    return orm;
  }
  return { open, url: () => server.url };
}

/** Empties tables, in the order given. It is much quicker than MikroORM's truncation. */
export function clear(orm, ...tables: string[]) {
  return orm.em.fork().transactional(async (em) => {
    for (const table of tables) await em.execute(`DELETE FROM ${table}`);
  });
}
