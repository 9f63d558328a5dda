// A condition that is written as text, such as `order.id = :id`, passes through no transformer. Apps write such
// conditions, and so does TypeORM for relations. MySQL would read `ord_...` in one as the number 0.
// So a plain comparison is converted, and an ID's text anywhere else is refused.
import type { ObjectLiteral } from 'typeorm';
import { BETWEEN_CONDITIONS, isTextOf, unconverted, wordsOf } from '../../entities/columns.js';
import type { IdColumn } from './columns.js';
import type { Builder } from './internals.js';
import type { Link } from './link.js';
import { isOwnParameter, OWN_PARAMETER } from './own-parameters.js';

const NAME = '["`[]?([\\w$]+)["`\\]]?';
const PARAMETER = ':(?:\\.\\.\\.)?[\\w.]+';
const OPERANDS = [
  `(?:[<>!]?=|<>?|>|(?:NOT\\s+)?I?LIKE)\\s*(?:(?:ANY|ALL)\\s*)?\\(?\\s*${PARAMETER}`,
  `(?:NOT\\s+)?IN\\s*\\(\\s*${PARAMETER}(?:\\s*,\\s*${PARAMETER})*`,
  `(?:NOT\\s+)?BETWEEN\\s+${PARAMETER}\\s+AND\\s+${PARAMETER}`,
];
/** Captures the alias, the column, and the operator with its parameters. */
const COMPARISON = new RegExp(`(?<![\\w$:])(?:${NAME}\\.)?${NAME}\\s*(${OPERANDS.join('|')})`, 'gi');
/** Captures a parameter's name, or a quoted text. */
const VALUE = /(?<!:):(?:\.\.\.)?(\w[\w.]*)|'([^']*)'/g;
const APP_PARAMETER = new RegExp(`:(?!${OWN_PARAMETER})`);
/** Captures a schema, a table, and the word after it, which may be its alias. */
const TABLE = `\\s*(?:${NAME}\\.)*${NAME}(?=(?:\\s+(?:AS\\s+)?${NAME})?)`;
const ANY_TABLE = new RegExp(`(?:\\b(?:FROM|JOIN|UPDATE)\\s|,)${TABLE}`, 'gi');
const MAIN_TABLE_OR_BRACKET = new RegExp(`[()]|\\b(?:FROM|UPDATE)\\s${TABLE}`, 'gi');

/** Gives each parameter that the statement compares with one of these columns its stored form. */
export function storeParameters(builder: Builder, link: Link): [string, ObjectLiteral] {
  const sql = builder.getQuery();
  // The values of an insert have passed their transformers. `getParameters` would only copy them, which is slow.
  const isPlainInsert = sql.startsWith('INSERT') && !sql.includes('SELECT') && !APP_PARAMETER.test(sql);
  if (isPlainInsert) return [sql, builder.expressionMap.parameters];
  const parameters = builder.getParameters();
  const columns = link.columns.filter(
    (each) => each.mayShowText() && sql.includes(each.column.entityMetadata.tableName),
  );
  if (columns.length === 0) return [sql, parameters];
  const added: ObjectLiteral = {};
  const tables = new Tables(sql);
  const entities = link.dataSource.entityMetadatas;
  let [rest, end] = ['', 0];
  const convert = (
    comparison: string,
    alias: string | undefined,
    name: string,
    operands: string,
    at: number,
  ): string => {
    const names = tables.of(alias, at);
    const found = entities.flatMap((entity) =>
      names.includes(entity.tableName) ? (entity.findColumnWithDatabaseName(name) ?? []) : [],
    );
    if (found.length === 0) return comparison;
    [rest, end] = [rest + sql.slice(end, at), at + comparison.length];
    const column = columns.find(({ column }) => found.includes(column));
    if (!column) return comparison;
    // Under a new name, because the same parameter may be compared with a text column too.
    const renamed = operands.replace(/(?<=:(?:\.\.\.)?)\w[\w.]*/g, (key) => {
      const value: unknown = parameters[key];
      const store = (each: unknown): unknown => column.store(each, !isOwnParameter(builder, key, value));
      const stored = Array.isArray(value) ? value.map(store) : store(value);
      if (stored === value) return key;
      const newKey = `${key}_stored_${columns.indexOf(column)}`;
      added[newKey] = stored;
      return newKey;
    });
    return comparison.slice(0, -operands.length) + renamed;
  };
  const converted = sql.replace(COMPARISON, convert);
  if (link.service.now()) refuseOtherTexts(sql, rest + sql.slice(end), parameters, columns, link);
  return [converted, converted === sql ? parameters : { ...parameters, ...added }];
}

/**
 * `sql` is what is left of the `whole` statement without its plain comparisons. An ID's text is refused in a condition that
 * names a column of its tag, or no known column at all. A search such as `LOWER(name) = LOWER(:text)` takes any text.
 */
function refuseOtherTexts(
  whole: string,
  sql: string,
  parameters: ObjectLiteral,
  columns: IdColumn[],
  link: Link,
): void {
  let tables: Set<string> | undefined;
  for (const condition of sql.split(BETWEEN_CONDITIONS)) {
    const values = [...condition.matchAll(VALUE)].flatMap(([, name, text]): unknown =>
      name === undefined ? text : name.startsWith(OWN_PARAMETER) ? [] : parameters[name],
    );
    if (!values.some((value) => typeof value === 'string')) continue;
    const words = wordsOf(condition);
    const namesColumn = link.dataSource.entityMetadatas.some(({ columns }) =>
      columns.some(({ databaseName }) => words.has(databaseName)),
    );
    for (const { column, field } of columns.filter((column) => column.showsText())) {
      if (!(tables ??= wordsOf(whole)).has(column.entityMetadata.tableName)) continue;
      const isSuspect = namesColumn ? words.has(column.databaseName) : link.ids.describe(field.tag).prefix;
      if (isSuspect && values.some((value) => isTextOf(link.ids, field, value))) {
        throw unconverted(field, 'Write the condition as `column = :id`, with the column alone on the left');
      }
    }
  }
}

/** Which table a column of a statement belongs to. */
class Tables {
  private aliased?: RegExpExecArray[];
  private readonly tokens: Iterator<RegExpExecArray, undefined>;
  private next?: RegExpExecArray;
  /** The main table at each depth of brackets. */
  private readonly open: (string | undefined)[] = [undefined];

  constructor(private readonly sql: string) {
    this.tokens = sql.matchAll(MAIN_TABLE_OR_BRACKET);
  }

  /** A column with no alias belongs to the main table of its query. Ask in the order of the text. */
  of(alias: string | undefined, position: number): (string | undefined)[] {
    if (alias) {
      this.aliased ??= [...this.sql.matchAll(ANY_TABLE)].filter((match) => match[3]);
      const tables = this.aliased.filter((match) => match[3] === alias).map((match) => match[2]);
      return tables.length > 0 ? tables : [alias];
    }
    while ((this.next ??= this.tokens.next().value) && this.next.index < position) {
      const [text, , table] = this.next;
      if (text === '(') this.open.push(this.open.at(-1));
      else if (text === ')') this.open.pop();
      else this.open.splice(-1, 1, table);
      this.next = undefined;
    }
    return this.open.slice(-1);
  }
}
