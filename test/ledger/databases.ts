import { readFileSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, beforeEach } from '@jest/globals';
import { createConnection } from 'mysql2/promise';
import { sqlLedger, type SqlLedgerOptions, type SqlLedgerUrl } from 'nestjs-idgen/sql';
import pg from 'pg';
import { startMariaDb, startMysql, startPostgres, type DatabaseServer } from '../../scripts/servers/index.js';

type Run = (sql: string) => Promise<any[]>;

export const PASSWORD = 'p@ss/w:rd#7%';

export const MANUAL = readFileSync(new URL('../../docs/ledger.md', import.meta.url), 'utf8');

/** The code blocks of one language in the ledger's page of the manual. */
export function documented(language: string) {
  return [...MANUAL.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map(([, code]) => code);
}

const readPid = (file: string) => parseInt(readFileSync(file, 'utf8'));

const postgres = {
  name: 'PostgreSQL',
  start: () => startPostgres(),
  /** What the URL of a user with a password needs. */
  query: '',
  ddl: documented('sql')[0],
  createUser: `CREATE USER app PASSWORD '${PASSWORD}'; REVOKE CREATE ON SCHEMA public FROM PUBLIC`,
  dropAll: 'DROP TABLE IF EXISTS idgen_ledger; DROP FUNCTION IF EXISTS idgen_ledger',
  createSchema: 'CREATE SCHEMA other',
  makeUnsafe: 'ALTER TABLE idgen_ledger SET UNLOGGED',
  setReadOnly: (on: boolean) => `ALTER USER app SET default_transaction_read_only = ${on}`,
  oddDefaults: `ALTER USER app SET default_transaction_isolation = serializable;
    ALTER USER app SET synchronous_commit = off; ALTER USER app SET standard_conforming_strings = off`,
  appConnections: `SELECT pid FROM pg_stat_activity WHERE usename = 'app'`,
  async connect(url: string) {
    const client = new pg.Client(url);
    await client.connect();
    const run: Run = async (sql) => (await client.query(sql)).rows;
    return { run, end: () => client.end() };
  },
  async pids(run: Run): Promise<number[]> {
    const [{ data_directory }] = await run('SHOW data_directory');
    const backends = await run(postgres.appConnections);
    return [readPid(`${data_directory}/postmaster.pid`), ...backends.map(({ pid }) => pid)];
  },
};

const mariaDb: typeof postgres = {
  name: 'MariaDB',
  start: () => startMariaDb(),
  query: '',
  ddl: documented('sql')[1],
  // A user with no right at all in a database may not even connect to it.
  createUser: `CREATE USER app IDENTIFIED BY '${PASSWORD}'; GRANT SHOW VIEW ON idgen.* TO app`,
  dropAll: 'DROP TABLE IF EXISTS idgen_ledger; DROP PROCEDURE IF EXISTS idgen_ledger',
  createSchema: 'CREATE DATABASE other',
  makeUnsafe: 'ALTER TABLE idgen_ledger ENGINE = MEMORY',
  setReadOnly: (on) => `SET GLOBAL read_only = ${on}`,
  oddDefaults: `SET GLOBAL autocommit = 0, completion_type = 'RELEASE', tx_isolation = 'SERIALIZABLE', time_zone = '+05:00',
    sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES' /*M!101108 , innodb_snapshot_isolation = ON */`,
  appConnections: `SELECT id FROM information_schema.processlist WHERE user = 'app'`,
  async connect(uri) {
    const client = await createConnection({ uri, multipleStatements: true });
    await client.query(`SET autocommit = 1, completion_type = 'NO_CHAIN'`);
    return { run: async (sql) => (await client.query(sql))[0] as any[], end: () => client.end() };
  },
  pids: async (run) => [readPid((await run('SELECT @@pid_file AS file'))[0].file)],
};

const mysql: typeof postgres = {
  ...mariaDb,
  name: 'MySQL',
  start: startMysql,
  query: '?ssl={"rejectUnauthorized":false}',
  oddDefaults: `SET GLOBAL autocommit = 0, GLOBAL completion_type = 'RELEASE',
    GLOBAL transaction_isolation = 'SERIALIZABLE', GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'`,
};

export const DATABASES = [postgres, mariaDb];

/** For the tests of what MySQL and MariaDB do differently. */
export const ALL_DATABASES = [...DATABASES, mysql];

/** A server for the enclosing `describe`. Each test starts with the documented table, and the user `app`. */
export function useDatabase(kind: typeof postgres) {
  const ledgers: ReturnType<typeof sqlLedger>[] = [];
  const db = {
    server: undefined as unknown as DatabaseServer,
    /** The URL of `app`, who has only the documented rights. */
    appUrl(password = PASSWORD) {
      return db.server.url.replace(/\w+@/, `app:${encodeURIComponent(password)}@`) + kind.query;
    },
    ledger(url: SqlLedgerUrl = db.appUrl(), options?: SqlLedgerOptions) {
      ledgers.push(sqlLedger(url, { timeoutMs: 30_000, ...options }));
      return ledgers.at(-1)!;
    },
    /** As the administrator. */
    async run(sql: string) {
      const { run, end } = await kind.connect(db.server.url);
      return run(sql).finally(end);
    },
    /** Stops the server's processes, with their connections open, while `action` runs. */
    async whileFrozen(action: () => Promise<void>) {
      const pids = await kind.pids(db.run);
      for (const pid of pids) process.kill(pid, 'SIGSTOP');
      await action().finally(() => pids.forEach((pid) => process.kill(pid, 'SIGCONT')));
    },
  };
  beforeAll(async () => {
    db.server = await kind.start();
    await db.run(kind.createUser);
  });
  beforeEach(() => db.run(`${kind.dropAll}; ${kind.ddl}`));
  afterEach(() => Promise.all(ledgers.splice(0).map((ledger) => ledger.close())));
  afterAll(() => db.server?.stop());
  return db;
}
