import { Socket } from 'node:net';
import type { CustomTypesConfig, QueryArrayResult } from 'pg';
import type { IdGenErrorCode } from '../../errors.js';
import { FORMAT_VERSION, missingPeer, quoteTable, raisedHigh, type Dialect } from './dialect.js';

/** By SQLSTATE. */
const LASTING_ERRORS: Readonly<Record<string, IdGenErrorCode>> = {
  '28000': 'AUTH_FAILED', // invalid_authorization_specification
  '28P01': 'AUTH_FAILED', // invalid_password
  '42501': 'PERMISSION_DENIED', // insufficient_privilege
  '3D000': 'INVALID_OPTIONS', // invalid_catalog_name
  '3F000': 'INVALID_OPTIONS', // invalid_schema_name
  '42P01': 'STATE_MISMATCH', // undefined_table
  '42703': 'STATE_MISMATCH', // undefined_column
  '42804': 'STATE_MISMATCH', // datatype_mismatch
  '42883': 'STATE_MISMATCH', // undefined_function: no operator for a column's type
  '42P10': 'STATE_MISMATCH', // invalid_column_reference: no primary key
};

/** "idgen" in ASCII. */
const CREATE_LOCK = 0x696467656e;

/** An app may have told pg, for the whole process, to read NUMERIC as a double. */
const KEEP_TEXT = { getTypeParser: () => String } as CustomTypesConfig;

const quoted = (table: string): string => quoteTable(table, '"');

const upsert = (table: string, source: string, high: string): string =>
  `INSERT INTO ${quoted(table)} AS stored (name, high, format) ${source}
   ON CONFLICT (name) DO UPDATE SET high = ${high}
   RETURNING high, format`;

export const postgres: Dialect = {
  async loadDriver() {
    const { default: pg } = await import('pg').catch(missingPeer('pg'));
    return (connectionString) => {
      const socket = new Socket();
      const client = new pg.Client({ connectionString, stream: () => socket, types: KEEP_TEXT });
      // A query in flight gets the error too, and the session watches the socket.
      client.on('error', () => {});
      return {
        socket,
        ready: client.connect(),
        async query(text) {
          const results = [await client.query({ text, rowMode: 'array' })].flat();
          return results.flatMap(({ rows }: QueryArrayResult<string[]>) => rows);
        },
        end: () => void client.end(),
      };
    };
  },

  classify(error) {
    const { code = '', message = '' } = error as { code?: string; message?: string };
    // pg itself raises this one, with no code, when the server asks for a password and the URL has none.
    return message.startsWith('SASL:') ? 'AUTH_FAILED' : LASTING_ERRORS[code];
  },

  // All settings end with the transaction, so a transaction pooler may sit in between.
  transaction: (statements, timeoutMs) =>
    `BEGIN ISOLATION LEVEL READ COMMITTED;
     SET LOCAL synchronous_commit = on;
     SET LOCAL statement_timeout = ${timeoutMs};
     ${statements};
     COMMIT`,

  find: (table) =>
    `SELECT (relpersistence = 'p')::int FROM pg_class WHERE oid = to_regclass('${quoted(table)}')`,

  // Without the lock, all but one of several concurrent CREATE TABLE IF NOT EXISTS may fail.
  create: (table) =>
    `SELECT pg_advisory_xact_lock(${CREATE_LOCK});
     CREATE TABLE IF NOT EXISTS ${quoted(table)} (
       name bytea PRIMARY KEY, high numeric(38, 0) NOT NULL, format smallint NOT NULL
     )`,

  rehearse: (table) => upsert(table, `SELECT ''::bytea, 0, 0 WHERE false`, 'stored.high'),

  reserve(table, entry) {
    const row = `decode('${entry.nameHex}', 'hex'), ${entry.floor + entry.size}, ${FORMAT_VERSION}`;
    return upsert(table, `VALUES (${row})`, raisedHigh('stored', entry));
  },
};
