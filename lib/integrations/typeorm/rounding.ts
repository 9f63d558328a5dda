import type { ObjectLiteral } from 'typeorm';
import type { GeneratedField } from '../../entities/generated-id.decorator.js';
import { IdGenError } from '../../errors.js';
import type { Mark } from './marks.js';

/** Gives the value back, unless it is a number that has lost digits. */
export function exact<T>({ label }: GeneratedField, value: T): T {
  if (!isRounded(value)) return value;
  throw new IdGenError(
    'UNSAFE_NUMBER',
    `${label} would be rounded as it loads. Use a string or bigint field, and a text column where the driver reads integers as numbers.`,
    { field: label },
  );
}

/** Raw results, and the keys that TypeORM selects first for a page of entities, pass through no transformer. */
export function checkRawRows(rows: ObjectLiteral[], sql: () => string, columns: readonly Mark[]): void {
  const others = new Set<string>();
  for (const row of rows) {
    for (const name in row) {
      if (!isRounded(row[name]) || others.has(name)) continue;
      const field = fieldBehind(name, sql().replace(/["`[\]]/g, ''), columns);
      if (field) exact(field, row[name]);
      others.add(name);
    }
  }
}

/** The mark behind a result that is selected as `Order.id AS name`, `MAX(id) AS name` or `Order_id AS name`. */
function fieldBehind(name: string, sql: string, columns: readonly Mark[]): GeneratedField | undefined {
  const words = sql.split(/[\s,.()]+/);
  const source = words.find((_, at) => words[at + 1] === 'AS' && words[at + 2] === name) ?? name;
  return columns.find(
    ({ column: { databaseName, entityMetadata } }) =>
      `_${source}`.endsWith(`_${databaseName}`) && words.includes(entityMetadata.tableName),
  )?.field;
}

function isRounded(value: unknown): boolean {
  return typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}
