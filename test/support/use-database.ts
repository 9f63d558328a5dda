import { createConnection } from 'mysql2/promise';
import pg from 'pg';
import { type DatabaseServer, startMariaDb, startMysql, startPostgres } from '../../scripts/servers/index.js';

interface Database {
  url: string;
  /** Runs one or more statements, and gives the rows of a single one. */
  run(sql: string): Promise<any[]>;
}

function useDatabase(
  start: () => Promise<DatabaseServer>,
  run: (url: string, sql: string) => Promise<any[]>,
) {
  const database = { run: (sql) => run(database.url, sql) } as Database;
  let server: DatabaseServer;
  beforeAll(async () => {
    server = await start();
    database.url = server.url;
  });
  afterAll(() => server?.stop());
  return database;
}

export const usePostgres = () =>
  useDatabase(startPostgres, async (url, sql) => {
    const client = new pg.Client(url);
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows;
  });

async function runOnMysql(uri: string, sql: string) {
  const client = await createConnection({ uri, supportBigNumbers: true, timezone: 'Z' });
  return (await client.query(sql).finally(() => client.end()))[0] as any[];
}

export const useMariaDb = () => useDatabase(startMariaDb, runOnMysql);
export const useMysql = () => useDatabase(startMysql, runOnMysql);
