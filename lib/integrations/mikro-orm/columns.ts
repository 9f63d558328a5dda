import {
  BigIntType,
  type EntityMetadata,
  type EntityProperty,
  type MikroORM,
  type Type,
  UuidType,
} from '@mikro-orm/core';
import { columnKindOf, showsText } from '../../entities/columns.js';
import { misuse } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import { entitiesOf, type Mark, marksOf } from './marks.js';
import { around } from './patch.js';
import { exactly, ExactType, TextType } from './types.js';

type Row = Record<string, unknown>;

/** Makes each marked column, and each foreign key to one, load exactly or fail. */
export function mapColumns(orm: MikroORM, source: IdService): void {
  const entities = entitiesOf(orm);
  const marked = new Map(entities.flatMap(marksOf).map((mark) => [mark.prop, mark]));
  const types = new Map([...marked].map(([prop, mark]) => [prop, typeFor(mark, source)]));
  const labels = new Map<string, string>();
  for (const prop of entities.flatMap((meta) => Object.values(meta.properties))) {
    const keys = keysBehind(prop);
    keys.forEach((key, index) => {
      const [mark, type] = [marked.get(key), types.get(key)];
      const column = prop.fieldNames?.[index];
      if (mark && column && columnKindOf(sqlTypeOf(mark)) === 'number') labels.set(column, mark.label);
      if (type && keys.length === 1) prop.customType = type;
      else if (type && prop.customTypes) prop.customTypes[index] = type;
    });
  }
  if (labels.size > 0) checkResults(orm, labels);
  if ([...types.values()].some(Boolean)) decodeLookups(orm);
}

export function sqlTypeOf({ prop }: Mark): string {
  return prop.columnTypes?.[0] ?? '';
}

function typeFor(mark: Mark, source: IdService): Type<unknown, unknown> | undefined {
  const { prop } = mark;
  // MySQL has no column type for a UUID.
  const isUuid = prop.type === 'uuid' || prop.customType instanceof UuidType;
  const isText = showsText(mark, source.describe(mark.tag), isUuid ? 'uuid' : sqlTypeOf(mark));
  const declared: Type<unknown, unknown> | undefined = prop.customType;
  if (!declared) {
    if (!isText) return undefined;
    // MikroORM has compiled its conversions by now, and left out the properties that have no type.
    const type = isUuid ? 'UuidType' : 'BigIntType';
    throw misuse(mark.label, `to show the tag's text, its column needs { type: new ${type}() }.`);
  }
  // A type of the user's own decides what is stored.
  const replaceable: unknown[] = isText ? [BigIntType, UuidType] : [BigIntType];
  if (!replaceable.includes(declared.constructor)) return undefined;
  const type = isText ? new TextType(source, mark, sqlTypeOf(mark)) : new ExactType(mark);
  return Object.assign(type, { platform: declared.platform, meta: declared.meta, prop });
}

/** The scalar properties whose values the columns of a property hold: itself, or the keys that it refers to. */
function keysBehind(prop: EntityProperty): EntityProperty[] {
  if (prop.kind === 'scalar') return [prop];
  const target: EntityMetadata | undefined = prop.targetMeta;
  return target && prop.kind !== 'embedded' ? target.getPrimaryProps().flatMap(keysBehind) : [];
}

/** After an upsert, MikroORM may look its rows up, and convert neither the condition nor what it finds. */
function decodeLookups(orm: MikroORM): void {
  type Find = [entity: string, where: Row, options?: Row];
  const decoded = (where: Row, meta: EntityMetadata | undefined): Row =>
    Object.fromEntries(
      Object.entries(where).map(([name, value]) => {
        if (name === '$or') return [name, (value as Row[]).map((part) => decoded(part, meta))];
        const type = meta?.properties[name]?.customType;
        return [name, type instanceof TextType ? type.toStored(value) : value];
      }),
    );
  const lookedUp = new WeakSet<object>();
  around<Find, Promise<Row[]>>(orm.em.getDriver(), 'find', async (find, entity, where, options) => {
    if (options?.convertCustomTypes !== true || options.connectionType !== 'write')
      return find(entity, where, options);
    const rows = await find(entity, decoded(where, orm.getMetadata().find(entity)), options);
    if (!options.populate) for (const row of rows) lookedUp.add(row);
    return rows;
  });
  around<unknown[], void>(orm.em.getHydrator(), 'hydrate', (hydrate, ...args) => {
    // The third argument is the row, and the seventh says whether to convert it.
    if (lookedUp.has(args[2] as object)) args[6] = true;
    hydrate(...args);
  });
}

/** The query builder and raw SQL give rows that no type converts. */
function checkResults(orm: MikroORM, labels: ReadonlyMap<string, string>): void {
  const checked = new WeakSet<object>();
  const checkRows = (rows: Row[]): void => {
    for (const name of Object.keys(rows[0] ?? {})) {
      // A joined column is named `alias__column`.
      const label = labels.get(name) ?? labels.get(name.replace(/^.*?__/, ''));
      if (label) for (const row of rows) exactly(row[name], label);
    }
  };
  // Each read replica has a connection of its own.
  around<unknown[], object>(orm.em.getDriver(), 'getConnection', (getConnection, ...args) => {
    const connection = getConnection(...args);
    if (checked.has(connection)) return connection;
    checked.add(connection);
    around<unknown[], Promise<Row | Row[] | undefined>>(connection, 'execute', async (execute, ...query) => {
      const result = await execute(...query);
      if (result) checkRows([query[2] === 'run' ? ((result as Row).rows ?? []) : result].flat() as Row[]);
      return result;
    });
    return connection;
  });
}
