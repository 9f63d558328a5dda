// The methods of TypeORM that this folder replaces, and the private fields of builders that it reads. `installHooks`
// fails if they have changed.
// TypeORM is an optional peer of the main entry, so the folder imports its types only.
import type {
  DataSource,
  EntityManager,
  EntityMetadata,
  EntityTarget,
  InsertQueryBuilder,
  InsertResult,
  ObjectLiteral,
  QueryBuilder,
  QueryRunner,
  SaveOptions,
} from 'typeorm';
import { baseOf, hookOnce, internalsOf } from '../../entities/internals.js';

export type Column = EntityMetadata['columns'][number];
export type Relation = EntityMetadata['relations'][number];
export type Builder = QueryBuilder<ObjectLiteral>;
export type Insert = InsertQueryBuilder<ObjectLiteral>;
export type Row = [metadata: EntityMetadata, entity: ObjectLiteral];

/** TypeORM's `BroadcasterResult`: what the listeners of one write have returned. */
export interface Announcement {
  count: number;
  promises: Promise<unknown>[];
  /** Set by `announceEarly`, whose caller fills the rows. */
  isEarly?: boolean;
}

export interface Save {
  manager: EntityManager;
  target?: EntityTarget<ObjectLiteral>;
  entities: ObjectLiteral[];
  options: SaveOptions;
  run(): Promise<unknown>;
  /** Starts the save anew, in a transaction. */
  inTransaction(): Promise<unknown>;
}

/** What is done for one DataSource. Each `run` does what TypeORM would have done. */
export interface Hooks {
  /** The listeners and subscribers of any event are due. */
  listen(run: () => unknown): unknown;
  /** The `@BeforeInsert` listeners and subscribers of a row are due. */
  announce(runner: QueryRunner, announcement: Announcement, row: Row, run: () => void): void;
  /** The `@BeforeUpdate` listeners of a saved row have been started. `loaded` is what `save` compares it with. */
  announcedUpdate(runner: QueryRunner, announcement: Announcement, row: Row, loaded: ObjectLiteral): void;
  save(save: Save): Promise<unknown>;
  insert(builder: Insert, run: () => Promise<InsertResult>): Promise<InsertResult>;
  /** MongoDB has no builders, and its `insert` calls no listeners. */
  beforeMongoInsert(rows: Row[]): Promise<void>;
  /** Any builder makes its statement. Gives the SQL and its named parameters. */
  statement(builder: Builder): [string, ObjectLiteral];
  /** Gives the `where` for TypeORM to convert. */
  where(where: unknown): unknown;
  /** Gives the builder in which TypeORM will load a relation. It brings one only for `relationLoadStrategy: 'query'`. */
  relationQuery(relation: Relation, runner?: QueryRunner, builder?: Builder): Builder;
  /** A select has listed the relations whose IDs it will load, each by a query of its own. */
  relationIds(builder: Builder): void;
  /** Any select is about to read its raw rows. */
  select(builder: Builder, run: () => Promise<ObjectLiteral[]>): Promise<ObjectLiteral[]>;
  /** TypeORM copies what RETURNING gives to the objects, through no transformer. */
  returned(metadata: EntityMetadata, row: ObjectLiteral): ObjectLiteral;
}

const HOOKS = Symbol.for('nestjs-idgen:hooks');

export const { replace, unsupported } = internalsOf('TypeORM');

export function isDataSource(value: unknown): value is DataSource {
  // An own property, read without a getter: some providers are proxies that answer to any name.
  return Object.getOwnPropertyDescriptor(Object(value), '@instanceof')?.value === Symbol.for('DataSource');
}

/** Each `initialize()` reads the entities before its migrations run, and has its tables only after them. */
export function watchInitialisation(
  dataSource: DataSource,
  onEntities: () => void,
  onTables: () => Promise<void>,
): void {
  replace(dataSource, 'buildMetadatas', (run: () => Promise<void>) => run().then(onEntities));
  replace(dataSource, 'initialize', (run: () => Promise<DataSource>) =>
    run()
      .then(onTables)
      .then(() => dataSource),
  );
}

/**
 * The methods are replaced on TypeORM's classes, because libraries such as typeorm-transactional replace those of a
 * DataSource. They do nothing for a DataSource that has no hooks.
 */
export function installHooks(dataSource: DataSource, hooks: Hooks): void {
  Object.defineProperty(dataSource, HOOKS, { value: hooks, configurable: true });
  const runner = dataSource.createQueryRunner();
  hookOnce(Object.getPrototypeOf(runner.broadcaster), hookListeners);
  // It has not connected, so there is nothing to fail or to wait for.
  void runner.release();
  if (dataSource.options.type === 'mongodb')
    return hookOnce(Object.getPrototypeOf(dataSource.manager), hookMongo);
  const select = dataSource.createQueryBuilder();
  const selects: object = Object.getPrototypeOf(select);
  const inserts: object = Object.getPrototypeOf(select.insert());
  hookOnce(inserts, () => {
    checkBuilder(dataSource);
    hookInserts(inserts);
  });
  hookOnce(selects, hookSelects);
  hookOnce(Object.getPrototypeOf(selects), hookBuilders);
  hookOnce(baseOf(dataSource.manager, 'save'), hookSave);
  hookOnce(dataSource.relationLoader, (loader) => hookRelationLoader(loader, hooks));
  hookOnce(dataSource.driver, (driver) => hookDriver(driver, hooks));
}

/** TypeORM 0.3 calls the DataSource `connection`. */
export function dataSourceOf(owner: object): DataSource & { [HOOKS]?: Hooks } {
  return Reflect.get(owner, 'dataSource') ?? Reflect.get(owner, 'connection');
}

function hooksOf(owner: object): Hooks | undefined {
  return dataSourceOf(owner)?.[HOOKS];
}

/** This folder reads and changes these parts of a builder. */
function checkBuilder(dataSource: DataSource): void {
  const row = {};
  const builder = dataSource.createQueryBuilder().insert().into('probe table', ['a']).values(row);
  builder.orUpdate(['b'], ['c']).orIgnore().callListeners(false).addCommonTableExpression('d', 'e');
  const { insertColumns, valuesSet, onUpdate, onIgnore, callListeners, commonTableExpressions } =
    builder.expressionMap;
  const found = [
    insertColumns,
    onUpdate?.overwrite,
    onUpdate?.conflict,
    commonTableExpressions?.[0]?.queryBuilder,
    onIgnore,
    callListeners,
    valuesSet === row,
    'queryRunner' in builder && 'getInsertedColumns' in builder,
    dataSourceOf(builder) === dataSource,
  ];
  if (found.join() !== 'a,b,c,d,true,false,true,true,true') throw unsupported('has another insert builder');
}

/** A subscriber would do, but it cannot wait for the listeners, nor tell which rows belong to one write. */
function hookListeners(broadcasters: object): void {
  for (const name of Object.getOwnPropertyNames(broadcasters).filter((name) => name.endsWith('Event'))) {
    replace(broadcasters, name, (run, args, { queryRunner }: { queryRunner: QueryRunner }) => {
      const hooks = hooksOf(queryRunner);
      return hooks ? hooks.listen(() => run(...args)) : run(...args);
    });
  }
  type Args = [Announcement, EntityMetadata, ObjectLiteral | undefined];
  replace(
    broadcasters,
    'broadcastBeforeInsertEvent',
    (run, args: Args, { queryRunner }: { queryRunner: QueryRunner }) => {
      const [announcement, metadata, entity] = args;
      const hooks = hooksOf(queryRunner);
      if (hooks && entity) hooks.announce(queryRunner, announcement, [metadata, entity], () => run(...args));
      else run(...args);
    },
  );
  replace(
    broadcasters,
    'broadcastBeforeUpdateEvent',
    (run, args: [...Args, ObjectLiteral?, ...unknown[]], { queryRunner }: { queryRunner: QueryRunner }) => {
      const [announcement, metadata, entity, loaded] = args;
      run(...args);
      if (entity && loaded)
        hooksOf(queryRunner)?.announcedUpdate(queryRunner, announcement, [metadata, entity], loaded);
    },
  );
}

/** Runs the `@BeforeInsert` listeners and subscribers of these rows, ahead of their write. */
export async function announceEarly(runner: QueryRunner, rows: Row[]): Promise<void> {
  const announcement: Announcement = { count: 0, promises: [], isEarly: true };
  for (const row of rows) runner.broadcaster.broadcastBeforeInsertEvent(announcement as never, ...row);
  await Promise.all(announcement.promises);
}

function hookSave(managers: object): void {
  replace(managers, 'save', (run: (...args: unknown[]) => Promise<unknown>, args, manager: EntityManager) => {
    const [first] = args;
    const isSchema = Object(first)['@instanceof'] === Symbol.for('EntitySchema');
    const hasTarget = args.length > 1 && (typeof first !== 'object' || isSchema);
    const [target, given, options] = (hasTarget ? args : [undefined, ...args]) as [
      Save['target'],
      object,
      SaveOptions?,
    ];
    const hooks = hooksOf(manager);
    if (!hooks) return run(...args);
    return hooks.save({
      manager,
      target,
      entities: [given].flat(),
      options: options ?? {},
      run: () => run(...args),
      inTransaction: () => manager.transaction((inner) => inner.save(...(args as [object]))),
    });
  });
}

function hookMongo(managers: object): void {
  type Args = [EntityTarget<ObjectLiteral>, ObjectLiteral | ObjectLiteral[]];
  replace(
    managers,
    'insert',
    async (run: (...args: Args) => Promise<unknown>, args, manager: EntityManager) => {
      const metadata = dataSourceOf(manager).getMetadata(args[0]);
      await hooksOf(manager)?.beforeMongoInsert([args[1]].flat().map((entity) => [metadata, entity]));
      return run(...args);
    },
  );
}

/** The functions that are known to lead to our `execute`. Another library may wrap it in its turn. */
const leadToHook = new WeakSet<object>();

function hookInserts(inserts: object): void {
  replace(inserts, 'execute', (run: () => Promise<InsertResult>, _, builder: Insert) => {
    leadToHook.add(builder.execute);
    return hooksOf(builder)?.insert(builder, run) ?? run();
  });
  leadToHook.add(Reflect.get(inserts, 'execute'));
}

export function checkInsertHook(builder: Insert): void {
  if (!leadToHook.has(builder.execute))
    throw unsupported('had InsertQueryBuilder.execute replaced by another library');
}

function hookSelects(selects: object): void {
  replace(selects, 'buildWhere', aroundWhere);
  replace(
    selects,
    'loadRawResults',
    (run: (...args: unknown[]) => Promise<ObjectLiteral[]>, args, builder: Builder) =>
      hooksOf(builder)?.select(builder, () => run(...args)) ?? run(...args),
  );
  replace(selects, 'executeEntitiesAndRawResults', (run, args, builder: Builder) => {
    // It has made that list by the time that it returns its promise.
    const result = run(...args);
    hooksOf(builder)?.relationIds(builder);
    return result;
  });
}

function hookRelationLoader(loader: object, hooks: Hooks): void {
  type Args = [Relation, unknown, QueryRunner | undefined, Builder | undefined, ...unknown[]];
  replace(loader, 'load', (run, [relation, entities, runner, builder, ...rest]: Args) =>
    run(relation, entities, runner, hooks.relationQuery(relation, runner, builder), ...rest),
  );
}

function hookDriver(driver: object, hooks: Hooks): void {
  replace(
    driver,
    'createGeneratedMap',
    (run, [metadata, row, ...rest]: [EntityMetadata, unknown, ...unknown[]]) =>
      run(metadata, typeof row === 'object' && row ? hooks.returned(metadata, row) : row, ...rest),
  );
}

function hookBuilders(builders: object): void {
  replace(builders, 'getWhereCondition', aroundWhere);
  replace(builders, 'getQueryAndParameters', (run: () => [string, unknown[]], _, builder: Builder) => {
    const hooks = hooksOf(builder);
    if (!hooks) return run();
    // TypeORM 0.3 has native parameters too.
    const native: unknown = Reflect.get(builder.expressionMap, 'nativeParameters');
    const args = [...hooks.statement(builder), native] as unknown as [string, ObjectLiteral];
    return dataSourceOf(builder).driver.escapeQueryWithParameters(...args);
  });
}

/** Finds and builders each have a method of their own that turns a `where` into SQL. */
function aroundWhere(
  run: (...args: unknown[]) => unknown,
  [where, ...rest]: unknown[],
  builder: Builder,
): unknown {
  return run(hooksOf(builder)?.where(where) ?? where, ...rest);
}

/** TypeORM compares keys in two places where it calls no transformer. */
export function hookComparisons(
  column: Column,
  loaded: (stored: unknown) => unknown,
  usualSpelling?: (entity: object, text: string) => string,
): void {
  // TypeORM 0.3 compares entities with raw rows under `relationLoadStrategy: 'query'`.
  replace(column, 'compareEntityValue', (run, [entity, value]: [object, unknown]) =>
    run(entity, loaded(value)),
  );
  if (!usualSpelling) return;
  // `save` matches objects with loaded rows by these maps, and would take another spelling for another row.
  replace(column, 'getEntityValueMap', (run: (entity: object) => ObjectLiteral | undefined, args) => {
    const map = run(...args);
    const text: unknown = map?.[column.propertyName];
    if (map && typeof text === 'string') map[column.propertyName] = usualSpelling(args[0], text);
    return map;
  });
}

/** The query runner that a builder was given, if any. */
export function runnerOf(builder: Builder): QueryRunner | undefined {
  return builder['queryRunner'];
}

export function setRunner(builder: Insert, runner: QueryRunner | undefined): void {
  builder['queryRunner'] = runner;
}

export function insertedColumnsOf(builder: Insert): Column[] {
  return builder['getInsertedColumns']();
}

/** The SQL that TypeORM 0.3's `onConflict()` takes. */
export function rawConflictOf({ expressionMap }: Insert): string {
  return String(Reflect.get(expressionMap, 'onConflict') ?? '');
}
