// The hooks lie on TypeORM's classes, because libraries such as typeorm-transactional replace the methods of a
// DataSource. They do nothing for a DataSource that has no `Link`.
import type {
  DataSource,
  EntityMetadata,
  InsertResult,
  ObjectLiteral,
  QueryBuilder,
  QueryRunner,
} from 'typeorm';
import { columnKindOf } from '../../entities/columns.js';
import { storeParameters } from './conditions.js';
import { prepareCommonTable } from './conflict.js';
import { type Announcement, fillAfterListeners, fillCells } from './fill.js';
import { IdColumn } from './id-columns.js';
import { execute, onMerge, onStatement } from './insert.js';
import { Link } from './link.js';
import { cellsOf, type Insert, tableOf } from './marks.js';
import { withOwnOperators } from './operators.js';
import { checkRawRows } from './rounding.js';
import { brokenHook, wrap } from './wrap.js';

type Builder = QueryBuilder<ObjectLiteral>;

const HOOKED = Symbol.for('nestjs-idgen:hooked');

export function installHooks(link: Link): void {
  const { dataSource } = link;
  const runner = dataSource.createQueryRunner();
  once(Object.getPrototypeOf(runner.broadcaster), hookListeners);
  // It has not connected, so there is nothing to fail or to wait for.
  void runner.release();
  if (dataSource.options.type === 'mongodb')
    return once(dataSource.manager, (manager) => hookMongo(manager, link));
  const select = dataSource.createQueryBuilder();
  const selects: object = Object.getPrototypeOf(select);
  once(selects, hookSelects);
  once(Object.getPrototypeOf(selects), hookBuilders);
  once(Object.getPrototypeOf(select.insert()), (inserts) => hookInserts(inserts, dataSource));
  once(ownerOf(dataSource.manager, 'merge'), hookMerge);
  once(dataSource.driver, (driver) => hookDriver(driver, link));
}

function once(owner: object, hook: (owner: object) => void): void {
  if (Object.hasOwn(owner, HOOKED)) return;
  hook(owner);
  Object.defineProperty(owner, HOOKED, { value: true });
}

function ownerOf(object: object, method: string): object {
  const parent: object | null = Object.getPrototypeOf(object);
  return parent && method in parent ? ownerOf(parent, method) : object;
}

/** TypeORM 0.3 calls the DataSource `connection`. */
function linkOf(owner: object): Link | undefined {
  const dataSource: DataSource | undefined =
    Reflect.get(owner, 'dataSource') ?? Reflect.get(owner, 'connection');
  return dataSource && Link.of(dataSource);
}

function hookListeners(broadcasters: object): void {
  type Args = [Announcement, EntityMetadata, ObjectLiteral | undefined];
  wrap(broadcasters, 'broadcastBeforeInsertEvent', (self: { queryRunner: QueryRunner }, args: Args, run) => {
    run(...args);
    const [announcement, metadata, row] = args;
    const link = linkOf(self.queryRunner);
    if (link && row) fillAfterListeners(link, self.queryRunner, announcement, metadata, row);
  });
}

function hookInserts(inserts: object, dataSource: DataSource): void {
  checkInternals(dataSource);
  // Another library may wrap `execute` in its turn. These are the functions that are known to lead here.
  const leadHere = new WeakSet<object>();
  wrap(inserts, 'execute', (builder: Insert, _: [], run: () => Promise<InsertResult>) => {
    leadHere.add(builder.execute);
    const link = linkOf(builder);
    const table = link && tableOf(builder);
    return table ? execute(link, builder, table, run) : run();
  });
  leadHere.add(Reflect.get(inserts, 'execute'));
  wrap(inserts, 'getQueryAndParameters', (builder: Insert, _: [], run) => {
    onStatement.get(builder)?.();
    if (!leadHere.has(builder.execute) && linkOf(builder) && tableOf(builder)) {
      throw brokenHook('InsertQueryBuilder.execute was replaced');
    }
    return run();
  });
}

/** The hooks read and change these parts of a builder, which are not public. */
function checkInternals(dataSource: DataSource): void {
  const row = {};
  const builder = dataSource.createQueryBuilder().insert().into('probe table', ['a']).values(row);
  builder.orUpdate(['b'], ['c']).orIgnore().callListeners(false);
  const { insertColumns, valuesSet, onUpdate, onIgnore, callListeners, mainAlias } = builder.expressionMap;
  const found = [
    insertColumns,
    onUpdate?.overwrite,
    onUpdate?.conflict,
    onIgnore,
    callListeners,
    mainAlias?.hasMetadata,
  ];
  if (
    found.join() !== 'a,b,c,true,false,false' ||
    valuesSet !== row ||
    !('queryRunner' in builder) ||
    !linkOf(builder)
  ) {
    throw brokenHook('its insert builder has changed');
  }
}

function hookSelects(selects: object): void {
  wrap(selects, 'buildWhere', copyOperators);
  wrap(
    selects,
    'loadRawResults',
    async (builder: Builder, args: unknown[], run: (...args: unknown[]) => Promise<ObjectLiteral[]>) => {
      const link = linkOf(builder);
      if (!link) return run(...args);
      const columns = link.columns.filter(({ sqlType }) => columnKindOf(sqlType) !== 'text');
      if (!link.service.now()) {
        const { aliases } = builder.expressionMap;
        const read = aliases.flatMap((alias) => (alias.hasMetadata ? alias.metadata.columns : []));
        if (columns.some(({ column }) => read.includes(column))) await link.waitToRead();
      }
      const rows = await run(...args);
      checkRawRows(rows, () => builder.getQuery(), columns);
      return rows;
    },
  );
}

function hookBuilders(builders: object): void {
  wrap(builders, 'getWhereCondition', copyOperators);
  wrap(builders, 'addCommonTableExpression', (builder: Builder, args: [Insert | Builder | string], run) => {
    const [inner] = args;
    const link = linkOf(builder);
    if (link && typeof inner !== 'string' && isInsert(inner)) {
      const table = tableOf(inner);
      if (table) prepareCommonTable(link.dataSource, inner, table);
    }
    return run(...args);
  });
}

function isInsert(builder: Builder): builder is Insert {
  return builder.expressionMap.queryType === 'insert';
}

function copyOperators(
  builder: Builder,
  [where, ...rest]: unknown[],
  run: (...args: unknown[]) => unknown,
): unknown {
  return run(linkOf(builder) ? withOwnOperators(where) : where, ...rest);
}

function hookMerge(managers: object): void {
  wrap(managers, 'merge', (_, args: [unknown, ObjectLiteral, ObjectLiteral], run) => {
    onMerge.get(args[2])?.(args[1]);
    return run(...args);
  });
}

function hookDriver(driver: object, link: Link): void {
  type Args = [string, ObjectLiteral, ...unknown[]];
  wrap(driver, 'escapeQueryWithParameters', (_, [sql, parameters, ...rest]: Args, run) => {
    const columns = link.columns.filter((column) => column.mayShowText());
    if (columns.length === 0 || !parameters) return run(sql, parameters, ...rest);
    return run(...storeParameters(sql, parameters, columns), ...rest);
  });
  // TypeORM copies what RETURNING gives to the objects as it is.
  wrap(
    driver,
    'createGeneratedMap',
    (_, [metadata, returned, ...rest]: [EntityMetadata, unknown, ...unknown[]], run) => {
      if (typeof returned !== 'object' || returned === null) return run(metadata, returned, ...rest);
      const loaded = metadata.columns.flatMap((column) => {
        const idColumn = column.databaseName in returned && IdColumn.of(column);
        return idColumn
          ? [[column.databaseName, idColumn.from(Reflect.get(returned, column.databaseName))]]
          : [];
      });
      return run(
        metadata,
        loaded.length > 0 ? { ...returned, ...Object.fromEntries(loaded) } : returned,
        ...rest,
      );
    },
  );
}

/** MongoDB has no builders, and its `insert` calls no listeners. */
function hookMongo(manager: object, link: Link): void {
  type Args = [Parameters<DataSource['getMetadata']>[0], ObjectLiteral | ObjectLiteral[]];
  for (const method of ['insertOne', 'insertMany']) {
    wrap(manager, method, async (_, args: Args, run: (...args: Args) => Promise<unknown>) => {
      const metadata = link.dataSource.getMetadata(args[0]);
      await fillCells(
        link,
        undefined,
        [args[1]].flat().flatMap((row) => cellsOf(metadata, row)),
      );
      return run(...args);
    });
  }
}
