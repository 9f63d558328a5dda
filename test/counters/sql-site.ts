import { sqlLedger, type SqlLedgerOptions } from 'nestjs-idgen/sql';
import { boot, redisServer } from '../redis/server.js';
import { inTransaction, runSql } from '../support/sql.js';

let databases = 0;

/** An empty database on the server of this URL, and what developers do to one. */
export async function newDatabase(serverUrl: string) {
  const name = `site_${databases++}`;
  const url = new URL(name, serverUrl).href;
  const isPostgres = url.startsWith('postgres');
  await runSql(serverUrl, `CREATE DATABASE ${name}`);
  return {
    url,
    makeAgain: () =>
      runSql(serverUrl, `DROP DATABASE ${name} ${isPostgres ? '(FORCE)' : ''}`, `CREATE DATABASE ${name}`),
    dropTable: () => runSql(url, 'DROP TABLE idgen_ledger'),
    /** Replaces the ledger's rows with those in another database. */
    async restoreFrom(source: string) {
      const hex = isPostgres ? "encode(name, 'hex')" : 'HEX(name)';
      const bytes = (text: string) => (isPostgres ? `decode('${text}', 'hex')` : `UNHEX('${text}')`);
      const rows = await runSql(source, `SELECT ${hex} AS name, high, format FROM idgen_ledger`);
      const values = rows.map(({ name, high, format }) => `(${bytes(name)}, ${high}, ${format})`);
      await runSql(url, 'DELETE FROM idgen_ledger', `INSERT INTO idgen_ledger VALUES ${values.join()}`);
    },
  };
}

/** A Redis and an empty database, and how to deploy an app on them. An option that is `undefined` is left out. */
export async function sqlSite(serverUrl: string, shared: object = {}, ledgerOptions?: SqlLedgerOptions) {
  const [redis, database] = await Promise.all([redisServer(), newDatabase(serverUrl)]);
  async function deploy(options: object = {}, url = database.url) {
    const all = { redis: redis.url, ledger: sqlLedger(url, ledgerOptions), ...shared, ...options };
    const app = await boot(
      Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined)),
    );
    const gapless = (tag: string, call = {}) =>
      inTransaction(url, (transaction) => app.ids.next(tag, { ...call, transaction }));
    return { ...app, gapless };
  }
  return { redis, database, deploy, flush: () => redis.admin.flushall() };
}
