import { randomInt } from 'node:crypto';
import { ROUTINE_NOTE, type Description, type Dialect, type Statements } from './dialect.js';
import { loadMysql } from './mysql-driver.js';
import { identifyOnMariaDb, identifyOnMysql, IN_MARIADB_TRANSACTION } from './mysql-transaction.js';
import { FORMAT_VERSION } from '../rows.js';
import type { Entry } from './rows.js';
import type { SqlSettings } from './settings.js';

const quoted = (table: string): string => table.replace(/\w+/g, '`$&`');
const bytes = (hex: string): string => `X'${hex}'`;

/** The entries as a table. `fresh` is the `high` that a new row gets. */
function wanted(entries: readonly Entry[]): string {
  const rows = entries.map(({ nameHex, floor, size }, place) =>
    place === 0
      ? `SELECT 0 AS place, ${bytes(nameHex)} AS id, ${floor + size} AS fresh, ${size} AS size`
      : `SELECT ${place}, ${bytes(nameHex)}, ${floor + size}, ${size}`,
  );
  return `(${rows.join(' UNION ALL ')}) AS wanted`;
}

/** UNIX_TIMESTAMP(NOW()) goes through local time, which repeats an hour each autumn. */
const NOW = `CAST(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000 AS CHAR)`;

function statements(
  { table: name, disposable }: SqlSettings,
  { mariadb, returning, snapshots, cluster }: Description,
): Statements {
  const table = quoted(name);
  const cell = `CONCAT(${table}.format, ':', ${table}.high)`;
  const hasReturning = returning !== undefined;
  const isMariaDb = mariadb !== undefined;
  // Newer MariaDB refuses to lock a row that changed after the transaction's first read.
  const latest = snapshots !== undefined ? 'SET STATEMENT innodb_snapshot_isolation = OFF FOR ' : '';
  // A Galera node would read before it has the other nodes' writes. After a conflict it would also run a statement
  // again, and send the rows of both runs.
  const begin = cluster ? 'SET SESSION wsrep_sync_wait = 1, wsrep_retry_autocommit = 0;' : '';
  const scratch = quoted(name.replace(/\w+$/, `idgen_scratch_${randomInt(2 ** 47)}`));

  // By key, one row at a time: a scan would wait for every locked row of the table.
  const stored = (entries: readonly Entry[]): string =>
    `${wanted(entries)} STRAIGHT_JOIN ${table} FORCE INDEX (PRIMARY) ON ${table}.name = id`;

  function upsert(entries: readonly Entry[], guard = ''): string[] {
    const insert = `${latest}INSERT INTO ${table} (name, high, format)
      SELECT id, fresh, ${FORMAT_VERSION} FROM ${wanted(entries)} ${guard} ORDER BY place
      ON DUPLICATE KEY UPDATE ${table}.high =
        IF(${table}.format = ${FORMAT_VERSION}, GREATEST(${table}.high + size, fresh), ${table}.high)`;
    if (hasReturning) return [`${insert} RETURNING ${cell}`];
    // FOR UPDATE reads past the transaction's snapshot.
    return [insert, `SELECT ${cell} FROM ${stored(entries)} ${guard} ORDER BY place FOR UPDATE`];
  }

  /** A write can only wait for whole seconds. This finds a locked row sooner, and keeps no lock. */
  function probe(entries: readonly Entry[], waitMs: number): string {
    const limitMs = waitMs + Math.ceil(entries.length / 10);
    const rows = `COUNT(*) FROM ${stored(entries)} FOR UPDATE`;
    return isMariaDb
      ? `SET STATEMENT max_statement_time = ${limitMs / 1000} FOR SELECT ${rows}`
      : `SELECT /*+ MAX_EXECUTION_TIME(${limitMs}) */ ${rows}`;
  }

  return {
    create: `CREATE TABLE IF NOT EXISTS ${table} (
        name VARBINARY(2048) PRIMARY KEY, high DECIMAL(38, 0) NOT NULL, format SMALLINT NOT NULL
      ) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,
    // Not a function: with the binary log on, that would need SUPER.
    createRoutine: `CREATE PROCEDURE ${table}() COMMENT '${ROUTINE_NOTE}' DO 0`,
    dropRoutine: `DROP PROCEDURE ${table}`,
    rehearseRoutine: `CREATE PROCEDURE ${scratch}() DO 0; DROP PROCEDURE ${scratch}`,
    beginRead: begin,
    select: (condition, limit) =>
      `SELECT CONCAT(LOWER(HEX(name)), ':', ${cell}) AS cell
       FROM ${table} FORCE INDEX (PRIMARY) WHERE ${condition} ORDER BY name LIMIT ${limit}`,
    bytes,
    // One key at a time: with a list, the server may choose a scan.
    delete: (names) =>
      `${begin} START TRANSACTION; ${names.map((hex) => `DELETE FROM ${table} WHERE name = ${bytes(hex)};`).join('')}
       COMMIT AND NO CHAIN NO RELEASE`,
    write(entries, lockWaitMs) {
      const steps = upsert(entries);
      const script = hasReturning ? steps : ['START TRANSACTION', ...steps, 'COMMIT AND NO CHAIN NO RELEASE'];
      return begin + [probe(entries, lockWaitMs), ...script].join(';');
    },
    writeIn(entries, proofHex, condition) {
      const proven =
        proofHex === undefined
          ? 'true'
          : `EXISTS (SELECT 1 FROM ${table} AS proof WHERE proof.name = ${bytes(proofHex)})`;
      return upsert(entries, `WHERE ${condition} AND ${proven}`);
    },
    inTransaction: () => (hasReturning ? IN_MARIADB_TRANSACTION : undefined),
    identify: ({ run }) =>
      isMariaDb ? identifyOnMariaDb(run) : identifyOnMysql(run, disposable ? undefined : table),
    hasOneSession: false,
    // When the transaction that inserted a row rolls back, InnoDB deadlocks those that were waiting for it.
    createsRowsFirst: true,
  };
}

export const mysql: Dialect = {
  loadDriver: loadMysql,

  failures: {
    1045: 'AUTH_FAILED', // ER_ACCESS_DENIED_ERROR
    1698: 'AUTH_FAILED', // ER_ACCESS_DENIED_NO_PASSWORD_ERROR
    1130: 'AUTH_FAILED', // ER_HOST_NOT_PRIVILEGED
    1820: 'AUTH_FAILED', // ER_MUST_CHANGE_PASSWORD
    1862: 'AUTH_FAILED', // ER_MUST_CHANGE_PASSWORD_LOGIN
    PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED: 'AUTH_FAILED', // MySQL's default login needs TLS, or the server's key
    AUTH_SWITCH_PLUGIN_ERROR: 'AUTH_FAILED',
    1044: 'PERMISSION_DENIED', // ER_DBACCESS_DENIED_ERROR
    1142: 'PERMISSION_DENIED', // ER_TABLEACCESS_DENIED_ERROR
    1143: 'PERMISSION_DENIED', // ER_COLUMNACCESS_DENIED_ERROR
    1370: 'PERMISSION_DENIED', // ER_PROCACCESS_DENIED_ERROR
    1049: 'INVALID_OPTIONS', // ER_BAD_DB_ERROR
    1046: 'STATE_MISMATCH', // ER_NO_DB_ERROR
    1146: 'NO_TABLE', // ER_NO_SUCH_TABLE
    1054: 'STATE_MISMATCH', // ER_BAD_FIELD_ERROR
    42601: 'STATE_MISMATCH', // PostgreSQL's syntax error, in a transaction of the wrong database
    1205: 'LOCKED', // ER_LOCK_WAIT_TIMEOUT
    1213: 'LOCKED', // ER_LOCK_DEADLOCK, which is also a conflict between Galera's nodes
    1969: 'LOCKED', // MariaDB's ER_STATEMENT_TIMEOUT, from the probe
    3024: 'LOCKED', // MySQL's ER_QUERY_TIMEOUT, from the probe
  },

  rollback: 'ROLLBACK AND NO CHAIN NO RELEASE',

  now: `SELECT ${NOW}`,

  describe({ table, tableName: name, tableSchema: schema, disposable }) {
    const database = schema ? `'${schema}'` : 'DATABASE()';
    const where = `table_schema = ${database} AND table_name = '${name}'`;
    // Without the key, an upsert here would add rows in silence. PostgreSQL refuses it.
    const key = `SELECT 1 FROM information_schema.columns
      WHERE ${where} AND column_name = 'name' AND column_key = 'PRI'`;
    // MariaDB keeps no identity in its data, so its machine and its folder stand for one.
    const server = `/*!50700 @@server_uuid */ /*M! CONCAT_WS(' ', @@hostname, @@port, @@server_id, HEX(@@datadir)) */`;
    const rehearse = `INSERT INTO ${quoted(table)} (name, high, format) SELECT 0, 0, 0 FROM DUAL WHERE false
      ON DUPLICATE KEY UPDATE high = high`;
    // Only MariaDB, from the version given, runs a comment that starts with M!. Only MySQL runs one with !50700.
    // The routine is read first, because another app that boots now makes it last.
    return `SELECT 'routine=' FROM information_schema.routines
        WHERE routine_schema = ${database} AND routine_name = '${name}' AND routine_type = 'PROCEDURE';
      SELECT IF(engine = 'InnoDB' AND EXISTS (${key}), 'table=safe', 'table=unsafe')
        FROM information_schema.tables WHERE ${where};
      SELECT IF(COUNT(*) AND ${!disposable}, '${rehearse}', 'DO 0') INTO @idgen
        FROM information_schema.tables WHERE ${where};
      PREPARE idgen FROM @idgen; EXECUTE idgen; DEALLOCATE PREPARE idgen;
      SELECT CONCAT('server=', ${server})
        /*M! UNION SELECT CONCAT('cluster=', variable_value) FROM information_schema.global_status
          WHERE variable_name = 'wsrep_cluster_state_uuid' */;
      SELECT CONCAT('database=', ${database})
        /*M!100200 UNION SELECT 'mariadb=' */ /*M!100500 UNION SELECT 'returning=' */
        /*M!100600 UNION SELECT 'snapshots=' FROM information_schema.session_variables
          WHERE variable_name = 'innodb_snapshot_isolation' */;
      SELECT CONCAT('now=', ${NOW})`;
  },

  statements,
};
