import {
  BigIntType,
  type Dictionary,
  type EntityMetadata,
  type EntityProperty,
  type MikroORM,
  type Type,
  UuidType,
} from '@mikro-orm/core';
import {
  BETWEEN_CONDITIONS,
  columnKindOf,
  exact,
  showsText,
  unconverted,
  wordsOf,
} from '../../entities/columns.js';
import { generatedField, misuse } from '../../entities/generated-id.decorator.js';
import type { IdService } from '../../entities/source.js';
import { hookConversions } from './conversions.js';
import { entitiesOf, hookResults } from './internals.js';
import { keysBehind, type Mark, marksOf } from './marks.js';
import { CompositeType, ExactType, IdColumnType, PivotType, TextType } from './types.js';

/** A column of a table, with the type that shows its text if it has one. */
interface Column {
  table: string;
  name: string;
  type?: TextType;
}

/** Makes each column of IDs, foreign keys included, show its tag's text, and load exactly or fail. */
export function mapColumns(orm: MikroORM, source: IdService): void {
  const entities = entitiesOf(orm);
  const marked = new Map(
    [...entities.flatMap(declaredIn), ...entities.flatMap(marksOf)].map((mark) => [mark.prop, mark]),
  );
  const types = new Map([...marked].map(([prop, mark]) => [prop, typeFor(mark, source)]));
  const labels = new Map<string, string>();
  const columns: Column[] = [];
  for (const meta of entities) {
    for (const prop of Object.values(meta.properties)) {
      const keys = keysBehind(prop);
      keys.forEach((key, index) => {
        const [mark, type] = [marked.get(key), types.get(key)];
        if (type && keys.length === 1) prop.customType = type;
        else if (type && prop.customTypes) prop.customTypes[index] = type;
        const name = prop.fieldNames?.[index];
        if (!name) return;
        if (mark && columnKindOf(sqlTypeOf(mark)) === 'number') labels.set(name, mark.label);
        if (meta.tableName)
          columns.push({ table: meta.tableName, name, type: type instanceof TextType ? type : undefined });
      });
      const texts = keys.map((key) => types.get(key)).filter((type) => type instanceof TextType);
      if (texts[0] && keys.length > 1) prop.customType = new CompositeType(texts);
      else if (texts[0] && prop.kind === 'm:n' && orm.em.getPlatform().usesPivotTable())
        prop.customType = new PivotType(texts[0]);
    }
  }
  if (labels.size > 0) hookResults(orm, (rows) => checkRows(rows, labels));
  if (!columns.some(({ type }) => type)) return;
  hookConversions(orm);
  const onQuery = orm.config.get('onQuery');
  const platform = orm.em.getPlatform();
  orm.config.set('onQuery', (sql: string, params: unknown[]) => {
    if (!sql.startsWith('insert')) refuseTexts(platform.formatQuery(sql, params), columns);
    return onQuery(sql, params);
  });
}

/** The properties that have an `IdColumnType`. */
function declaredIn(meta: EntityMetadata): Mark[] {
  return Object.values<EntityProperty>(meta.properties).flatMap((prop) => {
    if (prop.kind !== 'scalar' || !(prop.customType instanceof IdColumnType)) return [];
    const place = { label: `${meta.className}.${prop.name}`, property: prop.name, type: String };
    return [{ ...generatedField(place, prop.customType.tag, {}), prop }];
  });
}

export function sqlTypeOf({ prop }: Mark): string {
  return prop.columnTypes?.[0] ?? '';
}

function typeFor(mark: Mark, source: IdService): Type<unknown, unknown> | undefined {
  const { prop } = mark;
  // MySQL has no column type for a UUID.
  const declared: Type<unknown, unknown> | undefined = prop.customType;
  const isUuid =
    prop.type === 'uuid' ||
    declared instanceof UuidType ||
    (declared instanceof IdColumnType && declared.stored === 'uuid');
  const isText = showsText(mark, source.describe(mark.tag), isUuid ? 'uuid' : sqlTypeOf(mark));
  if (!declared) {
    if (!isText) return undefined;
    // MikroORM has compiled its conversions by now, and left out the properties that have no type.
    const type = isUuid ? 'UuidType' : 'BigIntType';
    throw misuse(mark.label, `to show the tag's text, its column needs { type: new ${type}() }.`);
  }
  // A type of the user's own decides what is stored.
  const replaceable: unknown[] = isText ? [BigIntType, UuidType] : [BigIntType];
  const isDeclared = declared instanceof IdColumnType;
  if (!isDeclared && !replaceable.includes(declared.constructor)) return undefined;
  const type = isText ? new TextType(source, mark, sqlTypeOf(mark)) : new ExactType(mark);
  return Object.assign(type, { platform: declared.platform, meta: declared.meta, prop });
}

/**
 * No type converts a value in a raw fragment, or in a condition that is written as SQL. So an ID's text is refused
 * in a condition that names its column, unless a table of the statement has a text column of that name too.
 */
function refuseTexts(sql: string, columns: Column[]): void {
  const start = sql.search(/\b(?:where|on|having)\b/i);
  if (start < 0) return;
  let allWords: Set<string> | undefined;
  for (const condition of sql.slice(start).split(BETWEEN_CONDITIONS)) {
    const texts = condition.split("'").filter((part, at) => at % 2 === 1 && /\D/.test(part));
    if (texts.length === 0) continue;
    const [words, tables] = [wordsOf(condition), (allWords ??= wordsOf(sql))];
    const named = columns.filter(({ table, name }) => words.has(name) && tables.has(table));
    for (const { name, type } of named) {
      if (!type || named.some((other) => other.name === name && !other.type)) continue;
      if (texts.some((text) => type.isText(text))) {
        throw unconverted(type.mark, 'Write the condition as an object, such as { id }');
      }
    }
  }
}

function checkRows(rows: Dictionary[], labels: ReadonlyMap<string, string>): void {
  for (const name of Object.keys(rows[0] ?? {})) {
    // A joined column is named `alias__column`.
    const label = labels.get(name) ?? labels.get(name.replace(/^.*?__/, ''));
    if (label) for (const row of rows) exact(label, row[name]);
  }
}
