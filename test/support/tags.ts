// What the apps under test call: one tag for each strategy, and two controls that have no defence against faults.
import { createHash, randomInt } from 'node:crypto';
import type { GeneratorOptions } from '../../lib/index.js';
import type { TagRule } from './history.js';
import { nowMs } from './wait.js';

interface Tag extends TagRule {
  generator?: GeneratorOptions;
  isSync?: boolean;
  scope?(): string;
  /** The checker takes numbers. Two IDs must get the same one if they are the same. */
  toNumber?(id: string, scope?: string): bigint;
}

/** A serial's day, or a counter's scope, stands before the last ten digits of its number. */
export const COUNT_DIGITS = 10;

const NEW_SCOPE_EVERY_MS = 200;

const numbered = (series: string | undefined, count: string) =>
  BigInt(series + count.padStart(COUNT_DIGITS, '0'));

function serialToNumber(id: string): bigint {
  const [, day, count] = id.split('-');
  return numbered(day, count);
}

export const TAGS: Record<string, Tag> = {
  ordered: { generator: { strategy: 'ordered' }, space: 'ordered and snowflake', order: 'shared' },
  snowflake: { generator: { strategy: 'snowflake' }, space: 'ordered and snowflake', order: 'process' },
  snowflakeSync: {
    generator: { strategy: 'snowflake' },
    space: 'ordered and snowflake',
    order: 'process',
    isSync: true,
  },
  timestamp: { generator: { strategy: 'timestamp' }, space: 'timestamp', order: 'shared' },
  counter: { generator: { strategy: 'counter' }, space: 'counter', order: 'shared' },
  segment: { generator: { strategy: 'segment' }, space: 'segment', order: 'process' },
  serial: {
    generator: { strategy: 'serial', pattern: 'INV-{yyyyMMdd}-{seq:6}', timeZone: 'UTC' },
    space: 'serial',
    order: 'shared',
    toNumber: serialToNumber,
  },
  scoped: {
    generator: { strategy: 'counter' },
    space: 'scoped',
    order: 'none',
    // One of the three latest, which are the same in every process. So the apps race to be a scope's first.
    scope: () => String((Math.floor(nowMs() / NEW_SCOPE_EVERY_MS) - randomInt(3)) % 1e8),
    toNumber: (id, scope) => numbered(scope, id),
  },
  uuid: {
    generator: { strategy: 'uuid' },
    space: 'uuid',
    order: 'none',
    toNumber: (id) => createHash('sha256').update(id).digest().readBigInt64BE(),
  },
  baseline: { space: 'baseline', order: 'none' },
  incr: { space: 'incr', order: 'none' },
};

export const TIMED_TAGS = ['ordered', 'snowflake', 'timestamp'];
export const COUNTED_TAGS = ['counter', 'segment', 'serial', 'scoped'];
export const CONTROL_TAGS = ['baseline', 'incr'];
