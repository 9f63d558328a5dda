// Recognises the transactions of drivers and ORMs by their public members, so that none of them is imported.
import { IdGenError, quote } from '../../errors.js';
import type { CallersTransaction } from './dialect.js';
import { isDrizzleOpen } from './drizzle.js';

/** An app may have given pg parsers of its own, for a connection or for the whole process. */
export const KEEP_TEXT = { getTypeParser: (): StringConstructor => String };

/** An open transaction of any SQL library, as the `transaction` of a gapless call. */
export interface SqlTransaction {
  /**
   * Sends one statement, which has no parameters, to the transaction's connection at once. Gives the result of pg or
   * mysql2, or the rows as objects or arrays. It should fail once the transaction has ended.
   */
  runSql(sql: string): PromiseLike<unknown>;
}

export function notInTransaction(
  what = 'This one is not in a transaction, or its transaction has ended',
): IdGenError {
  return new IdGenError(
    'INVALID_ARGUMENT',
    `A gapless number needs an open transaction as its "transaction" option. ${what}. No number was taken.`,
  );
}

type Method = (...args: unknown[]) => unknown;

/** Whether a value has all the named members as methods. */
function has<Name extends string>(value: unknown, ...names: Name[]): value is Record<Name, Method> {
  return names.every((name) => typeof member(value, name) === 'function');
}

function member(value: unknown, name: string): unknown {
  return Object(value)[name];
}

const isRow = (value: unknown): boolean => typeof value === 'object' && !ArrayBuffer.isView(value);

/** The rows in a result of pg or Kysely (`{ rows }`), or of mysql2 (`[rows, fields]`), or rows as they are. */
function rowsOf(result: unknown): unknown {
  if (!Array.isArray(result)) return member(result, 'rows') ?? result;
  const [first] = result;
  const isPair = Array.isArray(first) ? first.every(isRow) : member(first, 'serverStatus') !== undefined;
  return isPair ? first : result;
}

/** The columns of each row as text, whether the driver gives rows as objects or as arrays. */
export function valuesOf(rows: unknown): string[][] {
  if (Array.isArray(rows) && rows.every(isRow)) return rows.map((row) => Object.values(row).map(String));
  throw new IdGenError(
    'INVALID_ARGUMENT',
    `The transaction's runSql gave ${quote(rows)}, not a statement's rows. Roll back, and make it return them.`,
  );
}

/** The first column of each row. */
export function cellsOf(rows: unknown): string[] {
  return valuesOf(rows).map(([cell = '']) => cell);
}

function refuse(what: string): never {
  throw notInTransaction(what);
}

/** `isOpen` is asked before each statement, because the transaction may end between two. */
function adapt(run: (sql: string) => unknown, isOpen = (): unknown => true): CallersTransaction {
  return {
    isCustom: false,
    run: (sql) =>
      new Promise((resolve, reject) => {
        if (!isOpen()) throw notInTransaction();
        const result = run(sql);
        // Prisma, Knex and Drizzle send nothing until `then` is called, which `await` would do only later.
        if (has(result, 'then')) result.then((reply: unknown) => resolve(rowsOf(reply)), reject);
        else resolve(rowsOf(result));
      }),
  };
}

type Adapter = (value: unknown) => CallersTransaction | undefined;

const ADAPTERS: Record<string, Adapter> = {
  pg(client) {
    if (!has(client, 'query', 'escapeIdentifier')) return undefined;
    return adapt((text) => client.query({ text, rowMode: 'array', types: KEEP_TEXT }));
  },

  Prisma(client) {
    if (!has(client, '$queryRawUnsafe')) return undefined;
    if (has(client, '$connect'))
      refuse("This is Prisma's client; pass the one that $transaction gives its callback");
    return adapt((sql) => client.$queryRawUnsafe(sql));
  },

  TypeORM(value) {
    const isManager = has(value, 'getRepository', 'createQueryBuilder', 'query');
    const runner = isManager ? member(value, 'queryRunner') : value;
    if (!has(runner, 'startTransaction', 'query')) {
      return isManager ? refuse('Pass the EntityManager that transaction() gives its callback') : undefined;
    }
    return adapt(
      (sql) => runner.query(sql),
      () => member(runner, 'isTransactionActive'),
    );
  },

  MikroORM(manager) {
    if (!has(manager, 'isInTransaction', 'execute')) return undefined;
    return adapt(
      (sql) => manager.execute(sql, [], 'all'),
      () => manager.isInTransaction(),
    );
  },

  // The transaction context of MikroORM 6.
  Knex(transaction) {
    if (!has(transaction, 'raw', 'isCompleted')) return undefined;
    return adapt(
      (sql) => transaction.raw(sql),
      () => transaction.isCompleted() === false,
    );
  },

  // The transaction context of MikroORM 7.
  Kysely(transaction) {
    if (!has(transaction, 'executeQuery', 'selectFrom')) return undefined;
    const compiled = (sql: string): object => ({
      sql,
      parameters: [],
      query: { kind: 'RawNode', sqlFragments: [sql], parameters: [] },
      queryId: { queryId: 'nestjs-idgen' },
    });
    return adapt(
      (sql) => transaction.executeQuery(compiled(sql)),
      () => member(transaction, 'isTransaction'),
    );
  },

  Drizzle(transaction) {
    if (!has(transaction, 'execute', 'select', 'transaction')) return undefined;
    if (!has(transaction, 'rollback'))
      refuse("This is Drizzle's database; pass what transaction() gives its callback");
    // The proxy of nestjs-cls is one object for all transactions. Its `valueOf` gives the one that it stands for now.
    const own: object = transaction.valueOf();
    return adapt(
      (sql) => transaction.execute(sql),
      () => isDrizzleOpen(own),
    );
  },

  Sequelize(transaction) {
    const sequelize = member(transaction, 'sequelize');
    if (!has(transaction, 'afterCommit') || !has(sequelize, 'query')) return undefined;
    return adapt(
      (sql) => sequelize.query(sql, { transaction, raw: true, type: 'RAW' }),
      () => !member(transaction, 'finished'),
    );
  },

  pools(pool) {
    const isPool = has(pool, 'getConnection', 'query') || typeof member(pool, 'totalCount') === 'number';
    return isPool ? refuse('This is a pool; take a connection from it, and begin a transaction') : undefined;
  },

  mysql2(value) {
    const connection: unknown = has(value, 'promise', 'beginTransaction') ? value.promise() : value;
    if (!has(connection, 'query', 'beginTransaction')) return undefined;
    // The connection may have a typeCast of its own.
    const typeCast = (field: { string(): unknown }): unknown => field.string();
    return adapt((sql) => connection.query({ sql, rowsAsArray: true, nestTables: false, typeCast }));
  },
};

const adapters = Object.values(ADAPTERS);

export function readTransaction(value: unknown): CallersTransaction {
  if (has(value, 'runSql')) return { ...adapt((sql) => value.runSql(sql)), isCustom: true };
  for (const adapter of adapters) {
    const transaction = adapter(value);
    if (transaction) return transaction;
  }
  return refuse(
    `Got ${quote(value)}. Pass a connection of pg or mysql2, a transaction of TypeORM, MikroORM, Prisma, Drizzle, ` +
      'Sequelize, Knex or Kysely, or an SqlTransaction',
  );
}
