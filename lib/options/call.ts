import { IdGenError, quote } from '../errors.js';
import { type CheckName, isTimeZone, type Reset, type Values, zoneProblem } from '../id/pattern/index.js';
import type { IdType } from '../id/run.js';
import { MAX_ID } from '../id/layout.js';
import { DEFAULT_TAG, NAME_RULE, toName } from './names.js';
import { tidy, toBigInt } from './values.js';

export const MAX_COUNT = 1_000_000;

/** A tenant's own settings for a `serial`. Each replaces the tag's for the call's scope. An empty one is as good as none. */
export interface SeriesOptions {
  pattern?: string | null;
  timeZone?: string | null;
  fiscalYearStart?: string | null;
  // Any text is let in, as these come from a form or a table.
  reset?: Reset | (string & {}) | null;
  check?: CheckName | (string & {}) | null;
  start?: number | string | bigint | null;
}

export const SERIES_FIELDS = ['pattern', 'timeZone', 'fiscalYearStart', 'reset', 'check', 'start'] as const;

export interface NextOptions {
  /** For a layout with `partitionBits`: what `id % 2^partitionBits` will be. */
  partition?: number | bigint | string;
  /** For `counter` and `serial`: the tenant or branch to count in. */
  scope?: string | number | bigint;
  /** For `counter` and `serial`: gives this number if it is above the last one, and else the next. */
  atLeast?: string | number | bigint;
  /** For a `gapless` tag: the database transaction to draw the number in. Other tags ignore it. */
  transaction?: object;
  /** For `serial`: the document's date, if it is not now. A `Date`, or ISO text. */
  date?: Date | string;
  /** For `serial`: the zone of this call's date, in place of the tag's. */
  timeZone?: string;
  /** For `serial`: the text of the pattern's named parts. */
  values?: Values;
  /** For `serial`: this scope's own pattern, zone, fiscal year, reset, check and start. */
  series?: SeriesOptions | null;
}

export interface NextManyOptions<As extends IdType = IdType> extends NextOptions {
  /** Default: `'string'`. */
  as?: As;
}

/** Which counter of a tag is meant. `values` only fills the text that `peek` shows. */
export type CounterOptions = Pick<NextOptions, 'scope' | 'date' | 'timeZone' | 'values' | 'series'>;

export type RaiseOptions = CounterOptions & Pick<NextOptions, 'transaction'>;

export interface AuditOptions extends Pick<NextOptions, 'scope' | 'series'> {
  /** Audits only the period that this date lies in. */
  date?: Date | string;
  /** The first number that is expected, or its sequence in the first period. Default: the series' start. */
  from?: string | number | bigint;
}

export interface CountersOptions extends Pick<NextOptions, 'scope' | 'series'> {
  /** The `after` of the page before. */
  after?: string;
  /** From 1 to 1,000. Default: 100. */
  limit?: number | string;
}

/** `CountersOptions`, checked. */
export interface Page {
  readonly after: string | undefined;
  readonly limit: number;
}

export type IdOf<As extends IdType> = { string: string; bigint: bigint; number: number }[As];

/** `NextOptions`, checked. */
export interface Call {
  readonly partition?: bigint;
  readonly scope?: string;
  readonly atLeast?: bigint;
  readonly transaction?: unknown;
  readonly date?: unknown;
  readonly timeZone?: string;
  readonly values?: Values;
  /** Its values are checked by the tag. */
  readonly series?: SeriesOptions;
  /** The option `scope` is there, and is `undefined`. */
  readonly lacksScope?: boolean;
}

const OPTION_NAMES = new Set([
  'scope',
  'atLeast',
  'partition',
  'transaction',
  'date',
  'timeZone',
  'values',
  'series',
]);
const SERIES_NAMES = new Set<string>(SERIES_FIELDS);

export const NO_OPTIONS: Call = {};

export function wrongArgument(name: string, rule: string, value: unknown): IdGenError {
  return new IdGenError('INVALID_ARGUMENT', `${name} must be ${rule}, not ${quote(value)}.`, {
    argument: name,
  });
}

export function readTag(tag: unknown): string {
  const name = tag === undefined ? DEFAULT_TAG : toName(tag);
  if (!name) throw wrongArgument('tag', NAME_RULE, tag);
  return name;
}

export function readWhole(name: string, value: unknown, max: bigint, min = 0n): bigint {
  const whole = toBigInt(value) ?? -1n;
  if (whole >= min && whole <= max) return whole;
  throw wrongArgument(
    name,
    `a whole number from ${min} to ${max}${max === MAX_ID ? ', as text above 2^53' : ''}`,
    value,
  );
}

export function readCount(count: unknown): number {
  const isPlain = typeof count === 'number' && Number.isInteger(count) && count >= 0 && count <= MAX_COUNT;
  return isPlain ? count : Number(readWhole('count', count, BigInt(MAX_COUNT)));
}

function readTimeZone(value: unknown): string {
  const zone = tidy(value);
  if (isTimeZone(zone)) return zone;
  const message = `timeZone is ${quote(value)}, which is ${zoneProblem(String(zone))}. Give one such as "Europe/Berlin".`;
  throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'timeZone' });
}

export function readScope(scope: unknown): string {
  const name = toName(typeof scope === 'string' ? scope : toBigInt(scope)?.toString());
  if (!name) throw wrongArgument('scope', `${NAME_RULE}, or a whole number`, scope);
  return name;
}

export function readType(options: NextManyOptions | undefined): IdType {
  const as = options?.as ?? 'string';
  if (as === 'string' || as === 'bigint' || as === 'number') return as;
  throw wrongArgument('as', 'string, bigint or number', as);
}

function readSeries(series: unknown): SeriesOptions {
  if (typeof series !== 'object' || series === null || Array.isArray(series))
    throw wrongArgument('series', 'an object', series);
  // An ORM's object has more than its columns, so only a plain one can show a misspelt name.
  if (series.constructor?.name !== 'Object') return series;
  for (const name in series) {
    if (SERIES_NAMES.has(name)) continue;
    const message = `A series has no field ${quote(name)}. Its fields are ${SERIES_FIELDS.join(', ')}.`;
    throw new IdGenError('INVALID_SERIES', message, { field: name.slice(0, 64) });
  }
  return series;
}

/** `alsoTakes` names one more option of the method, which it reads itself. */
export function readCall(options: NextOptions | undefined, alsoTakes?: string): Call {
  if (options === undefined) return NO_OPTIONS;
  if (typeof options !== 'object' || options === null) throw wrongArgument('options', 'an object', options);
  for (const name in options) {
    if (!OPTION_NAMES.has(name) && name !== alsoTakes) {
      throw wrongArgument('An option', [...OPTION_NAMES].join(' or '), name);
    }
  }
  const { partition, scope, atLeast, transaction, date, timeZone, values, series } = options;
  return {
    partition: partition === undefined ? undefined : readWhole('partition', partition, MAX_ID),
    scope: scope === undefined ? undefined : readScope(scope),
    atLeast: atLeast === undefined ? undefined : readWhole('atLeast', atLeast, MAX_ID),
    transaction,
    date,
    timeZone: timeZone === undefined ? undefined : readTimeZone(timeZone),
    values,
    series: series === undefined || series === null ? undefined : readSeries(series),
    lacksScope: scope === undefined && 'scope' in options,
  };
}

/** For the methods that issue nothing. `names` are the options that the method takes. */
export function readCallOf(options: object | undefined, ...names: string[]): Call {
  if (options === undefined) return NO_OPTIONS;
  if (typeof options !== 'object' || options === null) throw wrongArgument('options', 'an object', options);
  const given = Object.entries(options);
  for (const [name, value] of given) {
    const isLeftOut = value === undefined && OPTION_NAMES.has(name);
    if (!names.includes(name) && !isLeftOut) throw wrongArgument('An option', names.join(' or '), name);
  }
  return readCall(Object.fromEntries(given.filter(([name]) => OPTION_NAMES.has(name))));
}

export function readPage({ after, limit = 100 }: CountersOptions = {}): Page {
  if (after !== undefined && (typeof after !== 'string' || after.length > 2048)) {
    throw wrongArgument('after', 'the after of the page before', after);
  }
  return { after: after || undefined, limit: Number(readWhole('limit', limit, 1000n, 1n)) };
}
