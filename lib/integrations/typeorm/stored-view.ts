import type { DataSource, EntityMetadata, ObjectLiteral } from 'typeorm';
import type { Column } from './internals.js';
import type { Cell } from './marks.js';

/** The columns that a row's insert lists, as in `into(Order, ['note'])`. */
export const listedColumns = new WeakMap<object, string[]>();

/**
 * The object as it would load again, for `scope` and the like to read: with its columns' transformers and plain
 * defaults applied. `path` leads from the row to an embedded object.
 */
export function storedView(metadata: EntityMetadata, row: ObjectLiteral, object = row, path = ''): object {
  return new Proxy(Object.create(Object.getPrototypeOf(object)), {
    has: (_, key) => key in object,
    ownKeys: () => Object.keys(object),
    getOwnPropertyDescriptor: (_, key) =>
      Object.hasOwn(object, key) ? { enumerable: true, configurable: true } : undefined,
    get(_, key, view) {
      const value: unknown = onViewOrObject((self) => Reflect.get(object, key, self), view, object);
      if (typeof key !== 'string') return value;
      const relation = metadata.findRelationWithPropertyPath(path + key);
      const column = !relation && metadata.findColumnWithPropertyPathStrict(path + key);
      if (column && !column.isVirtualProperty) {
        const isSent = listedColumns.get(row)?.includes(column.propertyPath) ?? true;
        return reloaded(column, isSent ? column.getEntityValue(row) : undefined);
      }
      if (typeof value === 'function' && key !== 'constructor') {
        return (...args: unknown[]) => onViewOrObject((self) => value.apply(self, args), view, object);
      }
      if (typeof value !== 'object' || value === null) return value;
      if (relation && !relation.isLazy && !Array.isArray(value)) {
        return storedView(relation.inverseEntityMetadata, value);
      }
      const isEmbedded = metadata.findEmbeddedWithPropertyPath(path + key);
      return isEmbedded ? storedView(metadata, row, value, `${path}${key}.`) : value;
    },
  });
}

/** A getter or a method reads the view too, unless it needs a `#private` field, which only the object has. */
function onViewOrObject<T>(run: (self: object) => T, view: object, object: object): T {
  try {
    return run(view);
  } catch {
    return run(object);
  }
}

function reloaded(column: Column, value: unknown): unknown {
  if (typeof value === 'function') return value;
  const transformers = [column.transformer ?? []].flat();
  let stored = transformers.reduce((result, transformer) => transformer.to(result), value);
  if (stored === undefined && typeof column.default !== 'function') stored = column.default;
  if (stored === undefined) return stored;
  return transformers.reduceRight((result, transformer) => transformer.from(result), stored);
}

/** A column that is left out stores null, unless the database makes its value. That of a SQL expression is not known. */
export function willStore(
  metadata: EntityMetadata,
  path: string,
  value: unknown,
  partly: (related: object) => object,
): unknown {
  if (metadata.findRelationWithPropertyPath(path))
    return typeof value === 'object' && value && !Array.isArray(value) ? partly(value) : value;
  const column = metadata.findColumnWithPropertyPathStrict(path);
  if (!column) return value;
  if (value !== undefined) return typeof value === 'function' ? undefined : value;
  const isMade = column.default !== undefined || column.asExpression || column.relationMetadata;
  return column.isNullable && !isMade ? null : undefined;
}

/** The day that the row stores for a `Date`, if only columns of the type `date` hold it. */
export function storedDay(
  { driver }: DataSource,
  { metadata, entity }: Cell,
  date: Date | string,
): string | undefined {
  const holders = metadata.columns.filter((column) => column.getEntityValue(entity) === date);
  if (!holders[0] || holders.some(({ type }) => type !== 'date')) return undefined;
  const day: unknown = driver.preparePersistentValue(date, holders[0]);
  return typeof day === 'string' ? day : undefined;
}
