import { randomUUID } from 'node:crypto';
import {
  BATCH_WAIT_MS,
  quoteTable,
  ROUTINE_NOTE,
  type CallersTransaction,
  type Dialect,
  type Preparable,
} from './dialect.js';
import { loadPostgres } from './postgres-driver.js';
import { FORMAT_VERSION, type Entry } from './rows.js';
import { cellsOf } from './transaction.js';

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
const bytes = (hex: string): string => `E'\\\\x${hex}'`;

/**
 * A query for the rows as they would be if they were new. It is parsed and planned for each call, and that takes less
 * time with quoted numbers, which need no cast, and with the proof as a table, not a subquery.
 */
function newRows(entries: readonly Entry[], proofTable?: string): string {
  const [first] = entries;
  const proof = proofTable ? `${proofTable} AS proof` : '';
  if (first && entries.length === 1) {
    return `SELECT ${bytes(first.nameHex)}, '${first.floor + first.size}', '${FORMAT_VERSION}' ${proof && `FROM ${proof}`}`;
  }
  const names = entries.map(({ nameHex }) => `"${nameHex}"`).join();
  const highs = entries.map(({ floor, size }) => floor + size).join();
  return `SELECT decode(hex, 'hex'), fresh, ${FORMAT_VERSION}
    FROM unnest('{${names}}'::text[], '{${highs}}'::numeric[]) AS wanted (hex, fresh) ${proof && `, ${proof}`}`;
}

/** ON CONFLICT sees only the table's columns, so sizes that differ are looked up by name. */
function sizeOfRow(entries: readonly Entry[]): string {
  const size = entries[0]?.size ?? 0n;
  if (entries.every((entry) => entry.size === size)) return `'${size}'`;
  const sizes = entries.map((entry) => `"${entry.nameHex}":${entry.size}`).join();
  return `('{${sizes}}'::jsonb ->> encode(stored.name, 'hex'))::numeric`;
}

function raise(table: string, rows: string, size: string): string {
  return `INSERT INTO ${table} AS stored (name, high, format) ${rows}
    ON CONFLICT (name) DO UPDATE SET high = CASE stored.format
      WHEN '${FORMAT_VERSION}' THEN GREATEST(stored.high + ${size}, excluded.high) ELSE stored.high END`;
}

function upsert(table: string, entries: readonly Entry[], rows = newRows(entries)): string {
  const insert = raise(table, rows, sizeOfRow(entries));
  return entries.length === 1
    ? `${insert} RETURNING ${CELL}`
    : `WITH raised AS (${insert} RETURNING name, high, format) SELECT ${CELL} FROM raised ORDER BY name`;
}

export const postgres: Dialect = {
  loadDriver: loadPostgres,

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
       SET LOCAL lock_timeout TO DEFAULT;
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
    const begin = (lockWait: number | 'DEFAULT'): string =>
      `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = ${timeoutMs};
       SET LOCAL lock_timeout = ${lockWait}`;
    const oneRow: Preparable = {
      statement: `${raise(table, `VALUES (decode($1, 'hex'), $2, ${FORMAT_VERSION})`, '$3')} RETURNING ${CELL}`,
      settings: {
        default_transaction_isolation: 'read committed',
        statement_timeout: timeoutMs,
        lock_timeout: BATCH_WAIT_MS,
        synchronous_commit: 'on',
      },
    };
    const isCoarse = coarse !== undefined;
    const inTransaction = ({ isCustom }: CallersTransaction): string | undefined =>
      isCustom || isCoarse ? undefined : IN_TRANSACTION;
    return {
      rehearse: `${begin('DEFAULT')}; ${upsert(table, [])}`,
      select: (condition, limit) =>
        `${begin('DEFAULT')}; SELECT concat(encode(name, 'hex'), ':', ${CELL})
         FROM ${table} WHERE ${condition} ORDER BY name LIMIT ${limit}`,
      bytes,
      write(entries, lockWaitMs) {
        const text = (): string =>
          `${begin(lockWaitMs)}; SET LOCAL synchronous_commit = on; ${upsert(table, entries)}`;
        const [entry] = entries;
        // PGlite's one session is the app's too. In a batch, the time for planning is shared.
        if (!entry || entries.length > 1 || lockWaitMs !== BATCH_WAIT_MS || pglite !== undefined)
          return text();
        return {
          text,
          form: oneRow,
          values: [entry.nameHex, `${entry.floor + entry.size}`, `${entry.size}`],
        };
      },
      writeIn(entries, proofHex, condition) {
        const rows =
          proofHex === undefined
            ? `${newRows(entries)} WHERE`
            : `${newRows(entries, table)} WHERE proof.name = ${bytes(proofHex)} AND`;
        return [upsert(table, entries, `${rows} ${condition}`)];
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
