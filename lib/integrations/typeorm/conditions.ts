// A condition that is written as text, such as `order.id = :id`, passes through no transformer. Apps write such
// conditions, and so does TypeORM for relations. MySQL would read `ord_...` in one as the number 0.
import type { ObjectLiteral } from 'typeorm';
import type { IdColumn } from './id-columns.js';

const NAME = '["`[]?([\\w$]+)["`\\]]?';
const PARAMETER = ':(?:\\.\\.\\.)?[\\w.]+';
const PARAMETERS = `${PARAMETER}(?:\\s*(?:,|AND)\\s*${PARAMETER})*`;
const OPERATOR = '(?:[<>!]?=|<>?|>|(?:NOT\\s+)?(?:IN|BETWEEN)\\b)\\s*(?:ANY\\s*)?\\(?';
/** Captures the alias, the column, and the parameters that it is compared with. */
const COMPARISON = new RegExp(`(?<![\\w$:])(?:${NAME}\\.)?${NAME}\\s*${OPERATOR}\\s*(${PARAMETERS})`, 'gi');
/** Captures a schema, a table, and the word after it, which may be its alias. */
const TABLE = `\\s*(?:${NAME}\\.)*${NAME}(?=(?:\\s+(?:AS\\s+)?${NAME})?)`;
const ANY_TABLE = new RegExp(`(?:\\b(?:FROM|JOIN|UPDATE)\\s|,)${TABLE}`, 'gi');
const MAIN_TABLE_OR_BRACKET = new RegExp(`[()]|\\b(?:FROM|UPDATE)\\s${TABLE}`, 'gi');

/** Gives each parameter that the statement compares with one of these columns its stored form. */
export function storeParameters(
  sql: string,
  parameters: ObjectLiteral,
  columns: readonly IdColumn[],
): [string, ObjectLiteral] {
  const added: ObjectLiteral = {};
  const tables = new Tables(sql);
  const convert = (
    comparison: string,
    alias: string | undefined,
    name: string,
    list: string,
    at: number,
  ): string => {
    const column = columns.find(
      ({ column }) =>
        column.databaseName === name && tables.of(alias, at).includes(column.entityMetadata.tableName),
    );
    if (!column) return comparison;
    // Under a new name, because the same parameter may be compared with a text column too.
    const renamed = list.replace(/(?<=:(?:\.\.\.)?)\w[\w.]*/g, (key) => {
      const value: unknown = parameters[key];
      const stored = Array.isArray(value) ? value.map((each) => column.store(each)) : column.store(value);
      if (stored === value) return key;
      const newKey = `${key}_stored_${columns.indexOf(column)}`;
      added[newKey] = stored;
      return newKey;
    });
    return comparison.slice(0, -list.length) + renamed;
  };
  const converted = sql.replace(COMPARISON, convert);
  return [converted, converted === sql ? parameters : { ...parameters, ...added }];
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
