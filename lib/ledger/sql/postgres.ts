import { randomUUID } from 'node:crypto';
import { Socket } from 'node:net';
import type { QueryArrayResult } from 'pg';
import { missingPeer, quoteTable, ROUTINE_NOTE, type CallersTransaction, type Dialect } from './dialect.js';
import { FORMAT_VERSION, type Entry } from './rows.js';
import { cellsOf, KEEP_TEXT } from './transaction.js';

/** "idgen" in ASCII. */
const CREATE_LOCK = 0x696467656e;

const CELL = `concat(format, ':', high)`;

/**
 * The two differ from the second statement of a transaction on. Outside one they are equal, but only under the simple
 * protocol. A coarse clock, such as PGlite's, can show them as equal inside one too.
 */
const IN_TRANSACTION = 'statement_timestamp() <> transaction_timestamp()';

/** A setting that lists the calls which have joined a transaction. Its end, or a savepoint's rollback, removes them. */
const CALLS = `'nestjs_idgen.calls'`;

const quoted = (table: string): string => quoteTable(table, '"');
const bytes = (hex: string): string => `decode('${hex}', 'hex')`;

/** The rows as they would be if they were new. */
function newRows(entries: readonly Entry[]): string {
  const [first] = entries;
  if (first && entries.length === 1) {
    return `SELECT ${bytes(first.nameHex)}, ${first.floor + first.size}, ${FORMAT_VERSION}`;
  }
  const names = entries.map(({ nameHex }) => `"${nameHex}"`).join();
  const highs = entries.map(({ floor, size }) => floor + size).join();
  return `SELECT decode(hex, 'hex'), high, ${FORMAT_VERSION}
    FROM unnest('{${names}}'::text[], '{${highs}}'::numeric[]) AS wanted (hex, high)`;
}

/** ON CONFLICT sees only the table's columns, so sizes that differ are looked up by name. */
function sizeOfRow(entries: readonly Entry[]): string {
  const size = entries[0]?.size ?? 0n;
  if (entries.every((entry) => entry.size === size)) return String(size);
  const sizes = entries.map((entry) => `"${entry.nameHex}":${entry.size}`).join();
  return `('{${sizes}}'::jsonb ->> encode(stored.name, 'hex'))::numeric`;
}

function upsert(table: string, entries: readonly Entry[], condition = 'true'): string {
  const insert = `INSERT INTO ${table} AS stored (name, high, format) ${newRows(entries)} WHERE ${condition}
    ON CONFLICT (name) DO UPDATE SET high = CASE stored.format
      WHEN ${FORMAT_VERSION} THEN GREATEST(stored.high + ${sizeOfRow(entries)}, excluded.high) ELSE stored.high END`;
  return entries.length === 1
    ? `${insert} RETURNING ${CELL}`
    : `WITH raised AS (${insert} RETURNING name, high, format) SELECT ${CELL} FROM raised ORDER BY name`;
}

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
        ready: client.connect().catch((error: Error) => {
          // pg itself raises this one, with no code, when the server asks for a password and the URL has none.
          throw error.message.startsWith('SASL:') ? Object.assign(error, { code: '28P01' }) : error;
        }),
        async query(text) {
          // Before 8.13.1, pg forgets the client's types after the first statement of a script.
          const results = [await client.query({ text, rowMode: 'array', types: KEEP_TEXT })].flat();
          return results.flatMap(({ rows }: QueryArrayResult) => rows.map(([cell]) => String(cell)));
        },
        end: () => void client.end(),
      };
    };
  },

  failures: {
    '28000': 'AUTH_FAILED', // invalid_authorization_specification
    '28P01': 'AUTH_FAILED', // invalid_password
    '42501': 'PERMISSION_DENIED', // insufficient_privilege
    '3D000': 'INVALID_OPTIONS', // invalid_catalog_name
    '3F000': 'INVALID_OPTIONS', // invalid_schema_name
    '42P01': 'NO_TABLE', // undefined_table
    '42703': 'STATE_MISMATCH', // undefined_column
    '42804': 'STATE_MISMATCH', // datatype_mismatch
    '42883': 'STATE_MISMATCH', // undefined_function: no operator for a column's type
    '42P10': 'STATE_MISMATCH', // invalid_column_reference: no primary key
    '1064': 'STATE_MISMATCH', // MySQL's syntax error, in a transaction of the wrong database
    '55P03': 'LOCKED', // lock_not_available
    '40P01': 'LOCKED', // deadlock_detected
  },

  now: 'SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint',

  describe(table, asksServer) {
    const [name, schema] = table.split('.').reverse();
    const path = schema ? `ARRAY['${schema}']::name[]` : 'current_schemas(false)';
    // The first schema on the path that has the table or its routine, or else the one in which they would be created.
    return `SELECT unnest(ARRAY['schema=' || quote_ident(schema), 'table=' || state, routine]) FROM (
        SELECT schema, CASE relpersistence WHEN 'p' THEN 'safe' WHEN 'u' THEN 'unsafe' END AS state,
          'routine=' || proname AS routine
        FROM unnest(${path}) WITH ORDINALITY AS path (schema, position)
        LEFT JOIN pg_namespace ON nspname = schema
        LEFT JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = '${name}'
        LEFT JOIN pg_proc ON pronamespace = pg_namespace.oid AND proname = '${name}' AND pronargs = 0
        ORDER BY relname IS NULL AND proname IS NULL, position LIMIT 1
      ) AS found;
      SELECT 'database=' || current_database();
      SELECT 'pglite=' WHERE version() ~ 'PGlite|emcc';
      SELECT 'coarse=' FROM unnest(ARRAY[now(), clock_timestamp(), pg_postmaster_start_time()]) AS time
        HAVING every(time = date_trunc('milliseconds', time));
      ${asksServer ? `SELECT 'server=' || system_identifier FROM pg_control_system()` : ''}`;
  },

  // Without the lock, all but one of several concurrent CREATE TABLE IF NOT EXISTS may fail.
  create: (table) =>
    `DO $$ BEGIN
       PERFORM pg_advisory_xact_lock(${CREATE_LOCK});
       CREATE TABLE IF NOT EXISTS ${quoted(table)} (
         name bytea PRIMARY KEY, high numeric(38, 0) NOT NULL, format smallint NOT NULL
       );
     END $$`,

  createRoutine: (table, { schema }) =>
    `CREATE FUNCTION ${schema}.${quoted(table.replace(/.*\./, ''))}() RETURNS void LANGUAGE sql AS '-- ${ROUTINE_NOTE}'`,
  dropRoutine: (table) => `DROP FUNCTION ${quoted(table)}()`,

  statements(name, { coarse, pglite }, { timeoutMs }) {
    const table = quoted(name);
    // A script is one transaction. All settings end with it, so a transaction pooler may sit in between.
    const begin = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = ${timeoutMs}`;
    const isCoarse = coarse !== undefined;
    const inTransaction = ({ isCustom }: CallersTransaction): string | undefined =>
      isCustom || isCoarse ? undefined : IN_TRANSACTION;
    return {
      rehearse: `${begin}; ${upsert(table, [])}`,
      select: (condition, limit) =>
        `${begin}; SELECT concat(encode(name, 'hex'), ':', ${CELL})
         FROM ${table} WHERE ${condition} ORDER BY name LIMIT ${limit}`,
      bytes,
      write: (entries, lockWaitMs) =>
        `${begin}; SET LOCAL synchronous_commit = on; SET LOCAL lock_timeout = ${lockWaitMs};
         ${upsert(table, entries)}`,
      writeIn(entries, proofHex, condition) {
        const proven =
          proofHex === undefined ? 'true' : `EXISTS (SELECT FROM ${table} WHERE name = ${bytes(proofHex)})`;
        return [upsert(table, entries, `${condition} AND ${proven}`)];
      },
      hasOneSession: pglite !== undefined,
      inTransaction,
      async identify(transaction) {
        const call = `'${randomUUID()}'`;
        const rows = await transaction.run(
          `SELECT (${inTransaction(transaction) ?? 'false'})::text AS open,
             set_config(${CALLS}, concat(current_setting(${CALLS}, true), ${call}), true) IS NULL AS noted`,
        );
        const condition = `strpos(current_setting(${CALLS}, true), ${call}) > 0`;
        return { condition, isOpen: cellsOf(rows)[0] === 'true' };
      },
      createsRowsFirst: false,
    };
  },
};
