// A condition that is written as text, such as `order.id = :id`, passes through no transformer. Apps write such
// conditions, and so does TypeORM for relations. MySQL would read `ord_...` in one as the number 0.
import type { ObjectLiteral } from 'typeorm';
import type { IdColumn } from './id-columns.js';

const NAME = '["`[]?([\\w$]+)["`\\]]?';
const PARAMETER = ':(?:\\.\\.\\.)?[\\w.]+';
const OPERATOR = '(?:[<>!]?=|<>?|>|(?:NOT\\s+)?(?:IN|BETWEEN)\\b)';
const START = '(?<![\\w$:])';
/** The alias, the column, and the parameters that it is compared with. */
const COMPARISON = new RegExp(
  `${START}(?:${NAME}\\.)?${NAME}\\s*${OPERATOR}\\s*(?:ANY\\s*)?\\(?\\s*(${PARAMETER}(?:\\s*(?:,|AND)\\s*${PARAMETER})*)`,
  'gi',
);
/** A table, and the word after it, which may be its alias. */
const TABLE = new RegExp(
  `(?:\\b(?:FROM|JOIN|UPDATE)\\s|[,(])\\s*(?:${NAME}\\.)*${NAME}(?=(?:\\s+(?:AS\\s+)?${NAME})?)`,
  'gi',
);

/** Gives each parameter that the statement compares with one of these columns its stored form. */
export function storeParameters(
  sql: string,
  parameters: ObjectLiteral,
  columns: readonly IdColumn[],
): [string, ObjectLiteral] {
  const added: ObjectLiteral = {};
  let tables: { table?: string; alias?: string }[] | undefined;
  const converted = sql.replace(
    COMPARISON,
    (comparison, alias: string | undefined, name: string, list: string) => {
      const named = columns.filter(({ column }) => column.databaseName === name);
      if (named.length === 0) return comparison;
      tables ??= [...sql.matchAll(TABLE)].map(([, , table, alias]) => ({ table, alias }));
      // With no alias it is the statement's first table, as in UPDATE and DELETE.
      const table = alias ? (tables.find((each) => each.alias === alias)?.table ?? alias) : firstTableOf(sql);
      const column = named.find(({ column }) => column.entityMetadata.tableName === table);
      if (!column) return comparison;
      // Under a new name, because the same parameter may be compared with a text column too.
      const renamed = list.replace(/(?<=:(?:\.\.\.)?)\w[\w.]*/g, (key) => {
        const value: unknown = parameters[key];
        const stored = Array.isArray(value)
          ? value.map((each) => column.store(each, false))
          : column.store(value, false);
        if (stored === value) return key;
        const newKey = `${key}_stored_${columns.indexOf(column)}`;
        added[newKey] = stored;
        return newKey;
      });
      return comparison.slice(0, -list.length) + renamed;
    },
  );
  return [converted, converted === sql ? parameters : { ...parameters, ...added }];
}

const FIRST_TABLE = new RegExp(`\\b(?:FROM|UPDATE)\\s+(?:${NAME}\\.)*${NAME}`, 'i');

function firstTableOf(sql: string): string | undefined {
  return FIRST_TABLE.exec(sql)?.[2];
}
