// What filling needs of MikroORM beyond its public API. `conversions.ts` has what showing an ID's text needs.
// `fillGeneratedIds` fails if any of it has changed.
import {
  type ChangeSet,
  ChangeSetType,
  type Dictionary,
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
import { baseOf, hookOnce, internalsOf } from '../../entities/internals.js';
import { UnstoredNumbers } from '../../entities/unstored.js';

export const isSix = Utils.getORMVersion().startsWith('6.');

const CHECKS = Symbol.for('nestjs-idgen:builder-checks');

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
  onConflictWhere?: object;
}

export type Insert = [entity: string, rows: Rows, options?: Options, ...rest: unknown[]];
export type Update = [entity: string, where: unknown, rows: Rows, options?: Options, ...rest: unknown[]];

export type Write<Args extends unknown[]> = (...args: Args) => Promise<QueryResult>;

interface Builder {
  driver: { [CHECKS]?: (entity: string) => BuilderChecks | undefined };
  mainAlias: { entityName: string };
  insert(rows: Rows): Builder;
  onConflict(field: string): Builder;
  merge(): Builder;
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

export const { replace, unsupported } = internalsOf('MikroORM');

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
  /** `merge()` with no list of fields, after `onConflict()` with these columns. */
  mergeAll(matched: unknown[]): void;
}

/** The query builder has no hooks. `probe` is an entity to try ours with. */
export function hookQueryBuilders(
  orm: MikroORM,
  probe: EntityMetadata,
  checksFor: (meta: EntityMetadata) => BuilderChecks | undefined,
): void {
  const driver: object = orm.em.getDriver();
  // MongoDB has none.
  if (!isSqlDriver(driver)) return;
  const builder = driver.createQueryBuilder(probe.class, undefined, 'write', false);
  hookOnce(baseOf(builder, 'merge'), hookBuilders);

  const seen: unknown[] = [];
  const note = (value: unknown): void => void seen.push(value);
  Reflect.set(driver, CHECKS, () => ({ insert: note, update: note, mergeAll: note }));
  builder.insert({}).onConflict('probe column').merge();
  if (JSON.stringify(seen) !== '[{},["probe column"]]') throw unsupported('has another query builder');

  Reflect.set(driver, CHECKS, (entity: string) => {
    const meta = orm.getMetadata().find(entity);
    return meta && checksFor(meta);
  });
}

/** The methods are replaced on the class, so that a builder's clones are checked too. */
function hookBuilders(builders: object): void {
  const checksOf = ({ driver, mainAlias }: Builder): BuilderChecks | undefined =>
    driver?.[CHECKS]?.(mainAlias.entityName);
  // `insert()` and `update()` both begin here.
  replace(builders, 'init', (run, args: [type: string, data: Rows], builder: Builder) => {
    if (args[0] === 'INSERT') checksOf(builder)?.insert(args[1]);
    if (args[0] === 'UPDATE') checksOf(builder)?.update(args[1]);
    return run(...args);
  });
  replace(builders, 'merge', (run, [fields]: [object?], builder: Builder) => {
    // As MikroORM 6 and 7 keep it.
    const conflicts: { fields: unknown }[] | undefined =
      Reflect.get(builder, '_onConflict') ?? Reflect.get(builder, 'state')?.onConflict;
    if (fields && !(Array.isArray(fields) && fields.length === 0)) checksOf(builder)?.update(fields);
    else checksOf(builder)?.mergeAll([conflicts?.at(-1)?.fields].flat());
    return run(fields);
  });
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
