// The rules that every ORM applies to the column of a marked field.
import { IdGenError, quote } from '../errors.js';
import { type GeneratedField, misuse } from './generated-id.decorator.js';
import type { IdService, TagFacts } from './source.js';

const INTEGER = /^(?:unsigned big int|(?:big|small|tiny|medium)?int(?:eger|\d+)?|numeric|decimal|number)\b/i;
const UUID = /^(?:uuid|uniqueidentifier)\b/i;
const DOUBLE = /^(?:double|float8)\b/i;
const FLOAT = /^(?:float\d*|double|real)\b/i;

/** What a column of this SQL type holds. */
export function columnKindOf(sqlType: string): 'number' | 'uuid' | 'float' | 'text' {
  if (INTEGER.test(sqlType)) return 'number';
  if (FLOAT.test(sqlType)) return 'float';
  return UUID.test(sqlType) ? 'uuid' : 'text';
}

/**
 * Whether the column stores the number or the UUID, while the field shows the tag's text. The ORM then decodes
 * what it writes and encodes what it loads. Refuses a column that cannot hold the tag's IDs.
 */
export function showsText(field: GeneratedField, tag: TagFacts, sqlType: string): boolean {
  const kind = columnKindOf(sqlType);
  // A pattern of digits alone fits a number column.
  if (kind === 'text' || (kind === 'number' && tag.stored === 'text' && tag.strategy !== 'code'))
    return false;
  // A number field takes safe integers only, which a double holds.
  if (field.as === 'number' && DOUBLE.test(sqlType)) return false;
  if (kind !== tag.stored) {
    const fitting = { number: 'bigint or text', uuid: 'uuid or text', text: 'text' }[tag.stored];
    throw misuse(field.label, `a ${sqlType} column cannot hold its IDs exactly. Use a ${fitting} column.`);
  }
  const isPlain = !tag.prefix && [undefined, 'decimal', 'uuid', 'hex'].includes(tag.encoding);
  return field.as === 'string' && !isPlain;
}

/** Whether the column holds text in which `a` and `A` are different IDs. If so, call `checkCollation`. */
export function needsCase(field: GeneratedField, tag: TagFacts, sqlType: string): boolean {
  return tag.caseSensitive && field.as === 'string' && columnKindOf(sqlType) === 'text';
}

/** The collation of a column, as `name`. It takes the database (NULL for the current one), table and column. */
export const MYSQL_COLLATION = `SELECT collation_name AS name FROM information_schema.columns
  WHERE table_schema = COALESCE(?, DATABASE()) AND table_name = ? AND column_name = ?`;

/** MySQL's and SQL Server's `_ci`, SQLite's `NOCASE` and PostgreSQL's type `citext`. */
const IGNORES_CASE = /_ci(?:_|$)|^nocase$|^citext$/i;

/** Refuses a collation under which two IDs would be equal. Give the one in force, which the database knows. */
export function checkCollation(field: GeneratedField, collation: string): void {
  if (!IGNORES_CASE.test(collation)) return;
  throw misuse(
    field.label,
    `its IDs differ by case, which ${collation} ignores. Give the column a binary collation ` +
      "(utf8mb4_bin on MySQL), store the number in a bigint column, or use the encoding 'base32'.",
  );
}

/** Whether a driver gave a JavaScript number for an integer that does not fit one. */
export function isRounded(value: unknown): boolean {
  return typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

/** Turns what a driver gives into the type of the field. */
export const CONVERT = { string: String, bigint: BigInt, number: Number };

/** Gives a loaded value back, unless it has lost digits. */
export function exact<T>(label: string, value: T): T {
  if (!isRounded(value)) return value;
  throw new IdGenError(
    'UNSAFE_NUMBER',
    `${label} was loaded as a JavaScript number, which rounds it. Type the field as a string, and have the ` +
      'driver give big integers exactly, or use a text column.',
    { field: label },
  );
}

/** Whether a value is the text of one of the field's IDs, and differs from what a number or uuid column stores. */
export function isTextOf(ids: IdService, { tag }: GeneratedField, value: unknown): boolean {
  if (typeof value !== 'string' || !value.startsWith(ids.describe(tag).prefix ?? '') || /^\d*$/.test(value))
    return false;
  try {
    return ids.decode(value, tag) !== value;
  } catch {
    return false;
  }
}

/** For an ID's text in SQL that the ORM does not convert. MySQL would read it as the number 0. */
export function unconverted({ label, tag }: GeneratedField, advice: string): IdGenError {
  return new IdGenError(
    'INVALID_ARGUMENT',
    `This SQL has the text of an ID where it is not converted, and ${label} stores no text. ` +
      `${advice}, or give it ids.decode(id${tag === undefined ? '' : `, '${tag}'`}).`,
    { field: label },
  );
}

/**
 * If a bare number found a row, anyone could count through the rows that opaque IDs are there to hide. So a query takes
 * the number only as a bigint, which no request holds.
 */
export function refuseBareNumber(ids: IdService, { label, tag }: GeneratedField): void {
  if (ids.describe(tag).encoding !== 'opaque') return;
  throw new IdGenError(
    'INVALID_ID',
    `${label} takes an opaque ID's text, and converts it itself. Leave { stored: true } off ParseIdPipe, ` +
      'or give a number that you trust as a bigint: BigInt(ids.decode(id, tag)).',
    { field: label },
  );
}

/** Checks the argument of `idTransformer` and its like, which declare a column that holds a tag's IDs. */
export function checkColumnTag(declaration: string, tag: unknown): void {
  if (typeof tag === 'string' && tag !== '') return;
  throw new IdGenError(
    'INVALID_OPTIONS',
    `${declaration} takes the tag of the column's IDs, not ${quote(tag)}.`,
  );
}

/** Such a column cannot convert anything until its ORM has been given the service. */
export function notConnected(declaration: string, tag: string): never {
  throw new IdGenError(
    'NOT_READY',
    `A column with ${declaration}(${quote(tag)}) was used before its ORM had the service. Call fillGeneratedIds first.`,
  );
}

/** A number or a UUID, as a column holds it. */
export const STORED_FORM = /^(?:0|[1-9]\d{0,18}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})$/i;

/**
 * Whether this is what the column stores, and not the tag's text. With no prefix, a base32 or base62 text can be all
 * digits. Read as text it is above 10^17, which only a timed ID reaches. Read as a number it is below 10^13, which only
 * a counter is.
 */
export function isStoredForm(ids: IdService, { tag }: GeneratedField, text: string): boolean {
  if (!STORED_FORM.test(text)) return false;
  if (text.length !== 11 && text.length !== 13) return true;
  const { prefix, encoding, strategy } = ids.describe(tag);
  const couldBeText = !prefix && encoding === (text.length === 11 ? 'base62' : 'base32');
  return !couldBeText || strategy === 'counter' || strategy === 'segment';
}

/** The names and keywords in a piece of SQL, without its quoted texts and its parameters. */
export function wordsOf(sql: string): Set<string> {
  return new Set(sql.replace(/'[^']*'|:[\w.]+/g, ' ').split(/[^\w$]+/));
}

/** Where one condition of a statement ends and the next may begin. */
export const BETWEEN_CONDITIONS = /\b(?:AND|OR|SELECT|FROM|WHERE|HAVING|ON|SET|ORDER BY|GROUP BY)\b/i;
