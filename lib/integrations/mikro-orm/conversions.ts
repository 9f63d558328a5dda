// In a few places MikroORM sends an ID, or loads one, without asking the column's type. This file converts it there.
import {
  type Dictionary,
  EntityManager,
  type EntityMetadata,
  type EntityProperty,
  helper,
  type MikroORM,
  Utils,
} from '@mikro-orm/core';
import { hookOnce } from '../../entities/internals.js';
import { isSix, isSqlDriver, type Options, replace, type Rows } from './internals.js';
import { keysBehind } from './marks.js';
import { CompositeType, TextType } from './types.js';

/**
 * What is being converted. `text` comes from the app, and must be an ID's text. A `key` or a `condition` may have been
 * converted already, and MikroORM may convert a `condition` once more.
 */
type Kind = 'text' | 'key' | 'condition';

export function hookConversions(orm: MikroORM): void {
  hookFinds(orm);
  if (!isSqlDriver(orm.em.getDriver())) return;
  hookPivotTables(orm);
  // MikroORM 7 converts the condition of a cursor itself, and takes bigints in the keys of its cache.
  if (!isSix) return;
  hookOnce(EntityManager.prototype, hookCacheKeys);
  replace(orm.em.getDriver(), 'processCursorOptions', (run, args: [EntityMetadata]): { where: unknown } => {
    const cursor = run(...args);
    return { ...cursor, where: toStored(cursor.where, args[0], 'text') };
  });
}

/**
 * After an upsert, MikroORM may look its rows up, and convert neither the condition nor what it finds. Nor does it
 * convert the composite keys of the rows that it populates.
 */
function hookFinds(orm: MikroORM): void {
  const lookedUp = new WeakSet<object>();
  type Find = [entity: string, where: unknown, options?: Dictionary];
  replace(orm.em.getDriver(), 'find', async (find, [entity, where, options]: Find): Promise<object[]> => {
    const meta = orm.getMetadata().find(entity);
    if (!meta) return find(entity, where, options);
    const isLookup = options?.convertCustomTypes === true && options.connectionType === 'write';
    // MikroORM 7 does not convert `populateWhere` for a join.
    if (options && Utils.isPlainObject(options.populateWhere))
      options = { ...options, populateWhere: toStored(options.populateWhere, meta, 'condition') };
    const rows = await find(entity, toStored(where, meta, 'condition'), options);
    if (isLookup && !options?.populate) for (const row of rows) lookedUp.add(row);
    return rows;
  });
  replace(orm.em.getHydrator(), 'hydrate', (hydrate, args: unknown[]) => {
    // The third argument is the row, and the seventh says whether to convert it.
    if (lookedUp.has(args[2] as object)) args[6] = true;
    return hydrate(...args);
  });
}

function hookPivotTables(orm: MikroORM): void {
  const driver = orm.em.getDriver();
  // It writes their rows, when `insert` or `nativeUpdate` is given a list of keys.
  type Pivot = [
    meta: EntityMetadata | undefined,
    key: unknown,
    lists: Dictionary<unknown[]>,
    clear: boolean,
    options?: Options,
  ];
  replace(driver, 'processManyToMany', (run, [meta, key, lists, clear, options]: Pivot) => {
    if (!meta || Object.keys(lists).length === 0) return run(meta, key, lists, clear, options);
    const stored = toStored(
      lists,
      meta,
      options?.convertCustomTypes === false ? 'key' : 'text',
    ) as Dictionary<unknown[]>;
    return run(meta, toStored(key, meta, 'key'), stored, clear, options);
  });

  // It reads their rows, by their owners. Its callers give and look up an owner's key in either form.
  type Load = [prop: EntityProperty, owners: unknown[][], ...rest: unknown[]];
  replace(driver, 'loadFromPivotTable', async (run, [prop, owners, ...rest]: Load): Promise<Dictionary> => {
    const owner = orm.getMetadata().get(prop.pivotEntity).relations[prop.owner ? 0 : 1]?.targetMeta;
    const stored = owner ? (toStored(owners, owner, 'key') as unknown[][]) : owners;
    const rows = await run(prop, isSix ? stored : owners, ...rest);
    const hashOf = (key: unknown[] = []): string => Utils.getPrimaryKeyHash(key as string[]);
    for (const [at, key] of stored.entries()) rows[hashOf(key)] ??= rows[hashOf(owners[at])];
    return rows;
  });
}

/** The result cache makes its keys with JSON.stringify, which fails on the bigints of a converted condition. */
function hookCacheKeys(managers: object): void {
  type Args = [entity: unknown, cache: unknown, key: unknown, ...rest: unknown[]];
  replace(managers, 'tryCache', (run, args: Args, em: EntityManager) => {
    if (args[1] ?? em.config.get('resultCache').global) {
      args[2] = JSON.parse(
        JSON.stringify(args[2], (_, part: unknown) => (typeof part === 'bigint' ? String(part) : part)),
      );
    }
    return run(...args);
  });
}

/** MikroORM writes the key of a composite relation as it is given. */
export function withStoredRelations(rows: Rows, meta: EntityMetadata | undefined): Rows {
  const names = meta?.relations
    .filter(({ customType }) => customType instanceof CompositeType)
    .map(({ name }) => name);
  if (!meta || !names?.length) return rows;
  const convert = (row: Dictionary): Dictionary => {
    const keys = Object.entries(row).filter(([name, key]) => names.includes(name) && key);
    return { ...row, ...(toStored(Object.fromEntries(keys), meta, 'key') as Dictionary) };
  };
  return Array.isArray(rows) ? rows.map(convert) : convert(rows);
}

/** Converts a condition on an entity, or its key. */
function toStored(value: unknown, meta: EntityMetadata, kind: Kind): unknown {
  const convert = (
    value: unknown,
    properties: Dictionary<EntityProperty | undefined>,
    keys: EntityProperty[],
  ): unknown => {
    if (Array.isArray(value)) {
      const isKey = keys.length > 1 && value.every((part) => typeof part !== 'object');
      return value.map((part, at) => convert(part, properties, isKey ? keys.slice(at, at + 1) : keys));
    }
    if (!Utils.isPlainObject(value)) {
      const type = keys[0]?.customType;
      if (!(type instanceof TextType) || typeof value === 'object') return value;
      return kind === 'text'
        ? type.convertToDatabaseValue(value)
        : type.toStored(value, kind === 'condition');
    }
    const entries = Object.entries(value as Dictionary).map(([name, part]): [string, unknown] => {
      if (name.startsWith('$')) return [name, convert(part, properties, keys)];
      // A composite key has the names of its parts, joined.
      const props = Utils.splitPrimaryKeys(name).flatMap((each) => properties[each] ?? []);
      // The dataloader compares a column of a pivot table with an entity.
      if (!props[0]) return [name, Utils.isEntity(part) ? helper(part).getPrimaryKey(true) : part];
      const inner = props[0].embeddedProps ?? props[0].targetMeta?.properties ?? {};
      return [name, convert(part, inner, props.flatMap(keysBehind))];
    });
    // A raw fragment may be a key, as a symbol.
    return { ...value, ...Object.fromEntries(entries) };
  };
  return convert(value, meta.properties, meta.getPrimaryProps().flatMap(keysBehind));
}
