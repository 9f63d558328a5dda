import { IdGenError, quote } from '../errors.js';
import { isTimeZone, type Values } from '../id/pattern/index.js';
import type { IdType } from '../id/run.js';
import { MAX_ID } from '../id/layout.js';
import { DEFAULT_TAG, NAME_RULE, toName } from './names.js';
import { tidy, toBigInt } from './values.js';

export const MAX_COUNT = 1_000_000;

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
}

export interface NextManyOptions<As extends IdType = IdType> extends NextOptions {
  /** Default: `'string'`. */
  as?: As;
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
  /** The option `scope` is there, and is `undefined`. */
  readonly lacksScope?: boolean;
}

const OPTION_NAMES = new Set(['scope', 'atLeast', 'partition', 'transaction', 'date', 'timeZone', 'values']);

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

export function readWhole(name: string, value: unknown, max: bigint): bigint {
  const whole = toBigInt(value) ?? -1n;
  if (whole >= 0n && whole <= max) return whole;
  throw wrongArgument(
    name,
    `a whole number from 0 to ${max}${max === MAX_ID ? ', as text above 2^53' : ''}`,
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
  throw wrongArgument('timeZone', 'a zone such as "Europe/Berlin"', value);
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

/** `alsoTakes` names one more option of the method, which it reads itself. */
export function readCall(options: NextOptions | undefined, alsoTakes?: string): Call {
  if (options === undefined) return NO_OPTIONS;
  if (typeof options !== 'object' || options === null) throw wrongArgument('options', 'an object', options);
  for (const name in options) {
    if (!OPTION_NAMES.has(name) && name !== alsoTakes) {
      throw wrongArgument('An option', [...OPTION_NAMES].join(' or '), name);
    }
  }
  const { partition, scope, atLeast, transaction, date, timeZone, values } = options;
  return {
    partition: partition === undefined ? undefined : readWhole('partition', partition, MAX_ID),
    scope: scope === undefined ? undefined : readScope(scope),
    atLeast: atLeast === undefined ? undefined : readWhole('atLeast', atLeast, MAX_ID),
    transaction,
    date,
    timeZone: timeZone === undefined ? undefined : readTimeZone(timeZone),
    values,
    lacksScope: scope === undefined && 'scope' in options,
  };
}
