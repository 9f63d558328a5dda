// All that this folder needs of MikroORM beyond its public API. `fillGeneratedIds` fails if any of it has changed.
import {
  type ChangeSet,
  ChangeSetType,
  type Dictionary,
  EntityManager,
  type EntityMetadata,
  type EntityProperty,
  EventType,
  helper,
  type LockMode,
  type MikroORM,
  type QueryResult,
  RawQueryFragment,
  type UnitOfWork,
  Utils,
} from '@mikro-orm/core';
import { internalsOf } from '../../entities/internals.js';
import { UnstoredNumbers } from '../../entities/unstored.js';

export type Rows = Dictionary | Dictionary[];
export type Change = ChangeSet<object>;

export interface Options {
  ctx?: object;
  schema?: string;
  upsert?: boolean;
  /** False where the rows were copied from entities, and so hold database values. */
  convertCustomTypes?: boolean;
  onConflictAction?: 'merge' | 'ignore';
  onConflictFields?: string[];
  onConflictMergeFields?: string[];
}

export type Insert = [entity: string, rows: Rows, options?: Options, ...rest: unknown[]];
export type Update = [entity: string, where: unknown, rows: Rows, options?: Options, ...rest: unknown[]];

export type Write<Args extends unknown[]> = (...args: Args) => Promise<QueryResult>;

interface Builder {
  withSchema(schema: string | undefined): Builder;
  select(fields: string): Builder;
  where(condition: object): Builder;
  orderBy(order: object[]): Builder;
  setLockMode(mode: LockMode): Builder;
  execute(method: 'all', mapResults: false): Promise<Dictionary[]>;
}

export interface SqlDriver {
  createQueryBuilder(entity: unknown, ctx: object | undefined, type: 'write', convert: false): Builder;
}

export function isSqlDriver(driver: object): driver is SqlDriver {
  return 'createQueryBuilder' in driver;
}

const { replace, unsupported } = internalsOf('MikroORM');

/** MikroORM 6 lists its entities in an object, and 7 in a map. */
export function entitiesOf(orm: MikroORM): EntityMetadata[] {
  const all: object = orm.getMetadata().getAll();
  return (
    Symbol.iterator in all ? [...(all as Map<unknown, unknown>).values()] : Object.values(all)
  ) as EntityMetadata[];
}

/** In MikroORM 7 a subclass may have a table of its own, without the columns that it inherits. */
export function isInTable(meta: EntityMetadata, prop: EntityProperty): boolean {
  const own = Reflect.get(meta, 'ownProps') as EntityProperty[] | undefined;
  return !own || prop.primary === true || own.some(({ name }) => name === prop.name);
}

export function hasParentTable(meta: EntityMetadata): boolean {
  return Boolean(Reflect.get(meta, 'tptParent'));
}

export function isRaw(value: unknown): boolean {
  return value instanceof RawQueryFragment;
}

/** Passes a new key on to the rows of the flush that refer to it. */
export function announceKey({ entity, meta }: Change, property: string, stored: unknown): void {
  const identifiers: ({ setValue(key: unknown): void } | undefined)[] = [helper(entity).__identifier].flat();
  identifiers[meta.primaryKeys.findIndex((key) => key === property)]?.setValue(stored);
}

/** A flush is about to write the rows of one class. */
export interface FlushWrite {
  changeSets: Change[];
  ctx?: object;
  run(): Promise<void>;
  /** Runs an entity's `beforeCreate` or `beforeUpdate` hooks now, and not when the flush comes to its class. */
  runHooksEarly(changeSet: Change): Promise<void>;
}

/** No event comes after every `beforeCreate` or `beforeUpdate` hook of a class, and inside the flush's transaction. */
export function hookFlush(
  uow: UnitOfWork,
  onInsert: (insert: FlushWrite) => Promise<void>,
  onUpdate: (update: FlushWrite) => Promise<void>,
): void {
  const early = new WeakSet<Change>();
  const hooksBefore = ({ type }: Change): EventType =>
    type === ChangeSetType.CREATE ? EventType.beforeCreate : EventType.beforeUpdate;
  replace(uow, 'runHooks', (run, args: [EventType, Change, boolean?]): Promise<void> =>
    args[0] === hooksBefore(args[1]) && early.has(args[1]) ? Promise.resolve() : run(...args),
  );
  const runHooksEarly = async (changeSet: Change): Promise<void> => {
    await uow['runHooks'](hooksBefore(changeSet), changeSet, true);
    early.add(changeSet);
  };
  type Args = [changeSets: Change[], options?: { ctx?: object }, withSchema?: boolean];
  replace(uow.getChangeSetPersister(), 'executeInserts', (run, args: Args): Promise<void> => {
    const [changeSets, options, withSchema] = args;
    // It calls itself again for each schema.
    if (withSchema) return run(...args);
    return onInsert({ changeSets, ctx: options?.ctx, runHooksEarly, run: () => run(...args) });
  });
  type UpdateArgs = [changeSets: Change[], batched: boolean, options?: Options, withSchema?: boolean];
  replace(uow.getChangeSetPersister(), 'executeUpdates', (run, args: UpdateArgs): Promise<void> => {
    const [changeSets, , options, withSchema] = args;
    return withSchema
      ? run(...args)
      : onUpdate({ changeSets, ctx: options?.ctx, runHooksEarly, run: () => run(...args) });
  });
}

/** The gapless numbers of a transaction or a savepoint, by the object that MikroORM calls its context. */
export type UnstoredIn = (ctx: object | undefined) => UnstoredNumbers | undefined;

/** MikroORM's events do not tell of savepoints, but its connection sees them. */
export function followTransactions(orm: MikroORM): UnstoredIn {
  const all = new WeakMap<object, UnstoredNumbers>();
  const unstoredIn: UnstoredIn = (ctx) => ctx && all.get(ctx);
  const connection = orm.em.getConnection('write');
  replace(connection, 'begin', async (run, [options]: [{ ctx?: object }?]): Promise<object> => {
    const ctx = await run(options);
    all.set(ctx, new UnstoredNumbers(unstoredIn(options?.ctx)));
    return ctx;
  });
  replace(connection, 'commit', async (run, args: [object]): Promise<void> => {
    unstoredIn(args[0])?.checkCommit();
    await run(...args);
    unstoredIn(args[0])?.committed();
  });
  replace(connection, 'rollback', (run, args: [object]) => {
    unstoredIn(args[0])?.rolledBack();
    return run(...args);
  });
  return unstoredIn;
}

/** `em.insert` has no hooks, and `beforeUpsert` cannot keep a stored key. The driver sees both statements whole. */
export function hookWrites(
  orm: MikroORM,
  hooks: {
    insert(run: Write<Insert>, args: Insert): Promise<QueryResult>;
    update(run: Write<Update>, args: Update): Promise<QueryResult>;
    clone(run: Write<Update>, args: Update): Promise<QueryResult>;
  },
): void {
  const driver = orm.em.getDriver();
  for (const name of ['nativeInsert', 'nativeInsertMany']) replace(driver, name, hooks.insert.bind(hooks));
  for (const name of ['nativeUpdate', 'nativeUpdateMany']) replace(driver, name, hooks.update.bind(hooks));
  // MikroORM 7 copies a row inside the database.
  if ('nativeClone' in driver) replace(driver, 'nativeClone', hooks.clone.bind(hooks));
}

export interface BuilderChecks {
  insert(rows: Rows): void;
  /** The data of `update()`, or the data or the fields of `merge()`. */
  update(changes: object): void;
  /** `merge()` with no list of fields, after `onConflict(matched)`. */
  mergeAll(matched: unknown[]): void;
}

/** The query builder has no hooks. `probe` is an entity to try this with. */
export function hookQueryBuilders(
  orm: MikroORM,
  probe: EntityMetadata,
  checksFor: (meta: EntityMetadata) => BuilderChecks | undefined,
): void {
  // MongoDB has none.
  if (!isSqlDriver(orm.em.getDriver())) return;
  let isHooked = false;
  replace(orm.em.getDriver(), 'createQueryBuilder', (create, args: [string]): object => {
    isHooked = true;
    const builder = create(...args);
    const meta = orm.getMetadata().find(args[0]);
    const checks = meta && checksFor(meta);
    if (!checks) return builder;
    let matched: unknown[] = [];
    replace(builder, 'insert', (run, [rows]: [Rows]) => {
      checks.insert(rows);
      return run(rows);
    });
    replace(builder, 'onConflict', (run, [fields]: [unknown]) => {
      matched = [fields].flat();
      return run(fields);
    });
    replace(builder, 'merge', (run, [fields]: [unknown]) => {
      if (!fields || (Array.isArray(fields) && fields.length === 0)) checks.mergeAll(matched);
      else checks.update(fields);
      return run(fields);
    });
    replace(builder, 'update', (run, args: [object]) => {
      checks.update(args[0]);
      return run(...args);
    });
    return builder;
  });
  (orm.em.fork() as unknown as { createQueryBuilder(entity: unknown): object }).createQueryBuilder(
    probe.class,
  );
  if (!isHooked) throw unsupported('makes query builders without its driver');
}

/**
 * Converts the IDs in a condition or a key. `text` takes only an ID's text. `key` and `condition` leave what has been
 * converted already, and a `condition` may be converted again.
 */
export type Convert = (value: unknown, meta: EntityMetadata, kind: 'text' | 'key' | 'condition') => unknown;

/** The places where MikroORM sends an ID, or loads one, without asking its custom type. */
export function hookConversions(orm: MikroORM, convert: Convert): void {
  const driver = orm.em.getDriver();

  // After an upsert, it may look its rows up, and convert neither the condition nor what it finds.
  // Nor does it convert the composite keys of the rows that it populates.
  const lookedUp = new WeakSet<object>();
  type Find = [entity: string, where: unknown, options?: Dictionary];
  replace(driver, 'find', async (find, [entity, where, options]: Find): Promise<object[]> => {
    const meta = orm.getMetadata().find(entity);
    if (!meta) return find(entity, where, options);
    const isLookup = options?.convertCustomTypes === true && options.connectionType === 'write';
    // MikroORM 7 does not convert `populateWhere` for a join.
    if (options && Utils.isPlainObject(options.populateWhere))
      options = { ...options, populateWhere: convert(options.populateWhere, meta, 'condition') };
    const rows = await find(entity, convert(where, meta, 'condition'), options);
    if (isLookup && !options?.populate) for (const row of rows) lookedUp.add(row);
    return rows;
  });
  replace(orm.em.getHydrator(), 'hydrate', (hydrate, args: unknown[]) => {
    // The third argument is the row, and the seventh says whether to convert it.
    if (lookedUp.has(args[2] as object)) args[6] = true;
    return hydrate(...args);
  });
  if (!isSqlDriver(driver)) return;

  // The rows of a pivot table, when `insert` or `nativeUpdate` is given a list of keys.
  type Pivot = [
    meta: EntityMetadata | undefined,
    key: unknown,
    lists: Dictionary<unknown[]>,
    clear: boolean,
    options?: Options,
  ];
  replace(driver, 'processManyToMany', (run, [meta, key, lists, clear, options]: Pivot) => {
    if (!meta || Object.keys(lists).length === 0) return run(meta, key, lists, clear, options);
    const stored = convert(lists, meta, options?.convertCustomTypes === false ? 'key' : 'text') as Dictionary<
      unknown[]
    >;
    return run(meta, convert(key, meta, 'key'), stored, clear, options);
  });

  // The rows of a pivot table, by their owners. Its callers give and look up an owner's key in either form.
  const isSix = Utils.getORMVersion().startsWith('6.');
  type Load = [prop: EntityProperty, owners: unknown[][], ...rest: unknown[]];
  replace(driver, 'loadFromPivotTable', async (run, [prop, owners, ...rest]: Load): Promise<Dictionary> => {
    const owner = orm.getMetadata().get(prop.pivotEntity).relations[prop.owner ? 0 : 1]?.targetMeta;
    const stored = owner ? (convert(owners, owner, 'key') as unknown[][]) : owners;
    const rows = await run(prop, isSix ? stored : owners, ...rest);
    const hashOf = (key: unknown[] = []): string => Utils.getPrimaryKeyHash(key as string[]);
    for (const [at, key] of stored.entries()) rows[hashOf(key)] ??= rows[hashOf(owners[at])];
    return rows;
  });

  // MikroORM 7 converts the condition of a cursor itself, and takes bigints in the keys of its cache.
  if (!isSix) return;
  hookCacheKeys();
  replace(driver, 'processCursorOptions', (run, args: [EntityMetadata]): { where: unknown } => {
    const cursor = run(...args);
    return { ...cursor, where: convert(cursor.where, args[0], 'text') };
  });
}

let hasCacheHook = false;

/** The result cache makes its keys with JSON.stringify, which fails on the bigints of a converted condition. */
function hookCacheKeys(): void {
  if (hasCacheHook) return;
  type Args = [entity: unknown, cache: unknown, key: unknown, ...rest: unknown[]];
  replace(EntityManager.prototype, 'tryCache', (run, args: Args, em: EntityManager) => {
    if (args[1] ?? em.config.get('resultCache').global) {
      args[2] = JSON.parse(
        JSON.stringify(args[2], (_, part: unknown) => (typeof part === 'bigint' ? String(part) : part)),
      );
    }
    return run(...args);
  });
  hasCacheHook = true;
}

/** The query builder and raw SQL give rows that no type converts. */
export function hookResults(orm: MikroORM, check: (rows: Dictionary[]) => void): void {
  const replicas: unknown = Reflect.get(orm.em.getDriver(), 'replicas');
  if (!Array.isArray(replicas)) throw unsupported('does not list its replicas');
  for (const connection of [orm.em.getConnection('write'), ...(replicas as object[])]) {
    replace(connection, 'execute', async (execute, args: unknown[]): Promise<Rows | undefined> => {
      const result = await execute(...args);
      const rows = args[2] === 'run' ? (result as { rows?: Rows } | undefined)?.rows : result;
      if (rows) check(Array.isArray(rows) ? rows : [rows]);
      return result;
    });
  }
}
