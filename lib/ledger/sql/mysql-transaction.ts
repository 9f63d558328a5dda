// MySQL and MariaDB show an ordinary user no transaction ID. So a transaction is known by its connection, and by how
// many transactions that connection has begun and ended.
import type { TransactionIdentity, RunSql } from './dialect.js';
import { cellsOf, notInTransaction, valuesOf } from './transaction.js';

export const IN_MARIADB_TRANSACTION = '(@@in_transaction OR NOT @@autocommit)';

const BOUNDARIES = `variable_name IN ('Com_begin', 'Com_commit', 'Com_rollback', 'Com_rollback_to_savepoint')`;
const ROLLBACKS = `variable_name IN ('Handler_rollback', 'Handler_savepoint_rollback')`;

/** Bits of `serverStatus`. */
const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;

const countOf = (schema: string, events: string): string =>
  `CONCAT(CONNECTION_ID(), ':', (SELECT SUM(variable_value) FROM ${schema}.session_status WHERE ${events}))`;

function identityOf(expression: string, cell: string | undefined): TransactionIdentity {
  const [, connection] = /^(\d+):\d+$/.exec(cell ?? '') ?? [];
  if (!connection) throw notInTransaction();
  return { condition: `${expression} = '${cell}'`, isOpen: true, connection };
}

export async function identifyOnMariaDb(run: RunSql): Promise<TransactionIdentity> {
  const expression = `IF(${IN_MARIADB_TRANSACTION}, ${countOf('information_schema', BOUNDARIES)}, '')`;
  return identityOf(expression, cellsOf(await run(`SELECT ${expression} AS \`id\``))[0]);
}

/** On MySQL a write can test only for rollbacks. Commits show in SHOW STATUS, and a transaction in a reply's status. */
export async function identifyOnMysql(run: RunSql, table: string | undefined): Promise<TransactionIdentity> {
  const expression = countOf('performance_schema', ROLLBACKS);
  const boundaries = async (): Promise<string> =>
    valuesOf(await run(`SHOW SESSION STATUS WHERE ${BOUNDARIES}`)).join();
  const [rows, before, reply] = await Promise.all([
    // A rollback is counted only if its transaction has opened a table. A disposable one may be missing.
    run(`SELECT ${expression} AS id, (SELECT 1 FROM ${table ?? 'DUAL'} WHERE false) AS opened`),
    boundaries(),
    run('DO 0'),
  ]);
  // Prisma hides the status, and checks for itself.
  if ((Object(reply).serverStatus & (IN_TRANSACTION | AUTOCOMMIT)) === AUTOCOMMIT) {
    throw notInTransaction(
      'This one is not in a transaction, or its transaction has ended, as any CREATE or ALTER ends one on MySQL',
    );
  }
  return {
    ...identityOf(expression, cellsOf(rows)[0]),
    hasEnded: async () => (await boundaries()) !== before,
  };
}
