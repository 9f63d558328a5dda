import { createHash, randomUUID } from 'node:crypto';
import {
  BATCH_WAIT_MS,
  ROUTINE_NOTE,
  type CallersTransaction,
  type Dialect,
  type Preparable,
} from './dialect.js';
import { loadPostgres } from './postgres-driver.js';
import { FORMAT_VERSION } from '../rows.js';
import type { Entry } from './rows.js';
import type { SqlSettings } from './settings.js';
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

/** Tells a server from a physical copy of it, which has the same identifier. All local addresses count as one. */
const SERVER_ADDRESS = `current_setting('port'),
  CASE WHEN NOT inet_server_addr() <<= ANY ('{127.0.0.0/8, ::1}'::inet[]) THEN inet_server_addr() END`;

const NOW = 'floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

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

/** It leaves room for a hash of 8 characters: PostgreSQL cuts a name at 63. */
const drawPrefix = (tableName: string): string => `${tableName.slice(0, 49)}_draw_`;

/**
 * A function that raises one row in a caller's transaction. PostgreSQL keeps its plan in each session, also behind a
 * pooler, and would plan the same statement anew for each call. It gives '' if the proof's row is missing.
 * Its name holds a hash of its text, so that no other version or table is ever mistaken for it.
 */
function drawFunction(table: string, tableName: string): { name: string; definition: string } {
  const row = `SELECT $1, $2, ${FORMAT_VERSION} FROM ${table} AS proof WHERE proof.name = $4`;
  const definition = `(bytea, numeric, numeric, bytea) RETURNS text LANGUAGE plpgsql AS $$ DECLARE cell text; BEGIN
    ${raise(table, row, '$3')} RETURNING ${CELL} INTO cell; RETURN coalesce(cell, ''); END $$`;
  const hash = createHash('sha256').update(definition).digest('hex');
  return { name: drawPrefix(tableName) + hash.slice(0, 8), definition };
}

/** A script is one transaction. All settings end with it, so a transaction pooler may sit in between. */
function begin(timeoutMs: number, lockWait: number | 'DEFAULT' = 'DEFAULT'): string {
  return `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = ${timeoutMs};
    SET LOCAL lock_timeout = ${lockWait}`;
}

function describe(settings: SqlSettings, urlSchema: string | undefined): string {
  const { tableName: name, tableSchema: schema, timeoutMs, disposable } = settings;
  const first = schema ?? urlSchema;
  // A table that is already on the search path stays in use when the URL names a schema.
  const path = `ARRAY[${first ? `'${first}'` : ''}]::name[] ${schema ? '' : '|| current_schemas(false)'}`;
  // Row-level security judges only real rows, so there the rehearsal writes one. RAISE undoes it.
  const rehearse = raise('%s', `SELECT '', 0, ${FORMAT_VERSION} WHERE row_security_active(%s::oid)`, '0');
  // The first schema on the path that has the table or its routine, or else the one in which they would be created.
  // Some hosted PostgreSQL hides the server's identity.
  return `${begin(timeoutMs)}; DO $$ DECLARE ledger record; server text; BEGIN
      SELECT schema, pg_namespace.oid AS namespace, pg_class.oid, relpersistence, proname INTO ledger
        FROM unnest(${path}) WITH ORDINALITY AS path (schema, position)
        LEFT JOIN pg_namespace ON nspname = schema
        LEFT JOIN pg_class ON relnamespace = pg_namespace.oid AND relname = '${name}'
        LEFT JOIN pg_proc ON pronamespace = pg_namespace.oid AND proname = '${name}' AND pronargs = 0
        ORDER BY relname IS NULL AND proname IS NULL, position LIMIT 1;
      IF ledger.oid IS NOT NULL AND ${!disposable} THEN BEGIN
        EXECUTE format($sql$ ${rehearse} RETURNING high $sql$, ledger.oid::regclass, ledger.oid);
        RAISE SQLSTATE 'IDGEN';
      EXCEPTION WHEN SQLSTATE 'IDGEN' THEN END; END IF;
      IF has_function_privilege('pg_control_system()', 'EXECUTE') THEN
        SELECT concat_ws(' ', system_identifier, ${SERVER_ADDRESS}) INTO server FROM pg_control_system();
      END IF;
      PERFORM set_config('nestjs_idgen.found', array_remove(ARRAY[
        'server=' || server, 'database=' || current_database(), 'schema=' || quote_ident(ledger.schema),
        CASE ledger.relpersistence WHEN 'p' THEN 'table=safe' WHEN 'u' THEN 'table=unsafe' END,
        CASE WHEN has_schema_privilege(ledger.namespace, 'CREATE') THEN 'creates=' END,
        (SELECT 'functions=' || string_agg(proname, ' ') FROM pg_proc WHERE pronamespace = ledger.namespace
          AND starts_with(proname, '${drawPrefix(name)}') AND has_function_privilege('public', oid, 'EXECUTE')),
        'routine=' || ledger.proname], NULL)::text, true);
    END $$;
    SELECT unnest(current_setting('nestjs_idgen.found')::text[]);
    SELECT 'pglite=' WHERE version() ~ 'PGlite|emcc';
    SELECT 'coarse=' FROM unnest(ARRAY[now(), clock_timestamp(), pg_postmaster_start_time()]) AS time
      HAVING every(time = date_trunc('milliseconds', time));
    SELECT 'now=' || ${NOW}`;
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

  now: `SELECT ${NOW}`,
  describe,

  statements({ tableName: name, timeoutMs }, { schema, creates, functions, coarse, pglite }) {
    // With its schema, so that a caller's transaction reaches it whatever its search path.
    const inSchema = (object: string): string => `${schema ? `${schema}.` : ''}"${object}"`;
    const table = inSchema(name);
    const draw = drawFunction(table, name);
    let canDraw = functions?.includes(draw.name);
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
      // Without the lock, all but one of several concurrent CREATE TABLE IF NOT EXISTS may fail.
      create: `DO $$ BEGIN
          SET LOCAL lock_timeout TO DEFAULT;
          PERFORM pg_advisory_xact_lock(${CREATE_LOCK});
          CREATE TABLE IF NOT EXISTS ${table} (
            name bytea PRIMARY KEY, high numeric(38, 0) NOT NULL, format smallint NOT NULL
          );
        END $$`,
      createRoutine: `CREATE FUNCTION ${table}() RETURNS void LANGUAGE sql AS '-- ${ROUTINE_NOTE}'`,
      dropRoutine: `DROP FUNCTION ${table}()`,
      createFunction:
        canDraw || creates === undefined
          ? undefined
          : `CREATE FUNCTION ${inSchema(draw.name)} ${draw.definition}`,
      forgetFunction: () => void (canDraw = false),
      beginRead: `${begin(timeoutMs)};`,
      select: (condition, limit) =>
        `SELECT concat(encode(name, 'hex'), ':', ${CELL}) AS cell
         FROM ${table} WHERE ${condition} ORDER BY name LIMIT ${limit}`,
      bytes,
      delete: (names) =>
        `${begin(timeoutMs, BATCH_WAIT_MS)}; SET LOCAL synchronous_commit = on;
         DELETE FROM ${table} WHERE name IN (${names.map(bytes).join()})`,
      write(entries, lockWaitMs) {
        const text = (): string =>
          `${begin(timeoutMs, lockWaitMs)}; SET LOCAL synchronous_commit = on; ${upsert(table, entries)}`;
        const [entry] = entries;
        // Only the usual write of one row is prepared: a batch shares the time for planning among its rows.
        // On PGlite nothing is, because the app uses the same session.
        if (!entry || entries.length > 1 || lockWaitMs !== BATCH_WAIT_MS || pglite !== undefined)
          return text();
        return {
          text,
          prepared: oneRow,
          values: [entry.nameHex, `${entry.floor + entry.size}`, `${entry.size}`],
        };
      },
      writeIn(entries, proofHex, condition) {
        const [entry] = entries;
        if (canDraw && entry && entries.length === 1 && proofHex !== undefined) {
          const values = `${bytes(entry.nameHex)}, '${entry.floor + entry.size}', '${entry.size}', ${bytes(proofHex)}`;
          return [`SELECT ${inSchema(draw.name)}(${values}) AS cell WHERE ${condition}`];
        }
        const rows =
          proofHex === undefined
            ? `${newRows(entries)} WHERE`
            : `${newRows(entries, table)} WHERE proof.name = ${bytes(proofHex)} AND`;
        return [upsert(table, entries, `${rows} ${condition}`)];
      },
      hasOneSession: pglite !== undefined,
      inTransaction,
      hidesRows: `row_security_active('${table}')`,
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
