import type { Socket } from 'node:net';
import { promisify } from 'node:util';
import type { IdGenErrorCode } from '../../errors.js';
import { FORMAT_VERSION, missingPeer, quoteTable, raisedHigh, type Dialect } from './dialect.js';

const LASTING_ERRORS: Readonly<Record<string, IdGenErrorCode>> = {
  ER_ACCESS_DENIED_ERROR: 'AUTH_FAILED',
  ER_ACCESS_DENIED_NO_PASSWORD_ERROR: 'AUTH_FAILED',
  ER_HOST_NOT_PRIVILEGED: 'AUTH_FAILED',
  ER_MUST_CHANGE_PASSWORD: 'AUTH_FAILED',
  ER_MUST_CHANGE_PASSWORD_LOGIN: 'AUTH_FAILED',
  PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED: 'AUTH_FAILED', // MySQL's default login needs TLS, or the server's key
  AUTH_SWITCH_PLUGIN_ERROR: 'AUTH_FAILED',
  ER_DBACCESS_DENIED_ERROR: 'PERMISSION_DENIED',
  ER_TABLEACCESS_DENIED_ERROR: 'PERMISSION_DENIED',
  ER_COLUMNACCESS_DENIED_ERROR: 'PERMISSION_DENIED',
  ER_BAD_DB_ERROR: 'INVALID_OPTIONS',
  ER_NO_SUCH_TABLE: 'STATE_MISMATCH',
  ER_BAD_FIELD_ERROR: 'STATE_MISMATCH',
};

const quoted = (table: string): string => quoteTable(table, '`');

const upsert = (table: string, source: string, high: string): string =>
  `INSERT INTO ${quoted(table)} (name, high, format) ${source} ON DUPLICATE KEY UPDATE high = ${high}`;

export const mysql: Dialect = {
  async loadDriver() {
    const { default: driver } = await import('mysql2').catch(missingPeer('mysql2'));
    return (uri) => {
      // A transaction goes out in one piece, so a process that is paused halfway holds no lock.
      const client = driver.createConnection({ uri, multipleStatements: true, connectTimeout: 0 });
      // A query in flight gets the error too, and the session watches the socket.
      client.on('error', () => {});
      return {
        socket: (client as unknown as { stream: Socket }).stream,
        ready: promisify(client.connect.bind(client))(),
        async query(sql) {
          const [results] = await client.promise().query({ sql, rowsAsArray: true });
          const rows = (results as unknown[]).filter(Array.isArray).flat() as unknown[][];
          return rows.map((row) => row.map(String));
        },
        end: () => client.end(),
      };
    };
  },

  classify: (error) => LASTING_ERRORS[(error as { code?: string }).code ?? ''],

  // READ COMMITTED cannot write under statement-based replication, and SERIALIZABLE locks what it scans.
  transaction(statements, timeoutMs) {
    const seconds = Math.ceil(timeoutMs / 1000);
    return `SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',
        innodb_lock_wait_timeout = ${seconds}, lock_wait_timeout = ${seconds};
      SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;
      START TRANSACTION;
      ${statements};
      COMMIT AND NO CHAIN NO RELEASE`;
  },

  find(table) {
    const [name, schema] = table.split('.').reverse();
    const where = `table_schema = ${schema ? `'${schema}'` : 'DATABASE()'} AND table_name = '${name}'`;
    // Without the key, an upsert here would add rows in silence. PostgreSQL refuses it.
    const key = `SELECT 1 FROM information_schema.columns
      WHERE ${where} AND column_name = 'name' AND column_key = 'PRI'`;
    return `SELECT engine = 'InnoDB' AND EXISTS (${key}) FROM information_schema.tables WHERE ${where}`;
  },

  create: (table) =>
    `CREATE TABLE IF NOT EXISTS ${quoted(table)} (
       name VARBINARY(2048) PRIMARY KEY, high DECIMAL(38, 0) NOT NULL, format SMALLINT NOT NULL
     ) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,

  rehearse: (table) => upsert(table, `SELECT '', 0, 0 FROM DUAL WHERE false`, 'high'),

  // The cast keeps the mark exact when the URL says `decimalNumbers=true`. FOR UPDATE reads past any snapshot.
  reserve(table, entry) {
    const name = `X'${entry.nameHex}'`;
    const row = `${name}, ${entry.floor + entry.size}, ${FORMAT_VERSION}`;
    return `${upsert(table, `VALUES (${row})`, raisedHigh(quoted(table), entry))};
      SELECT CAST(high AS CHAR), format FROM ${quoted(table)} WHERE name = ${name} FOR UPDATE`;
  },
};
