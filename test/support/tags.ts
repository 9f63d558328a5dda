// What the apps under test call: one tag for each strategy, and two controls that have no defence against faults.
import type { GeneratorOptions } from '../../lib/index.js';
import type { TagRule } from './history.js';

interface Tag extends TagRule {
  generator?: GeneratorOptions;
  isSync?: boolean;
  toNumber?(id: string): bigint;
}

function serialToNumber(id: string): bigint {
  const [, day, count] = id.split('-');
  return BigInt(day + count.padStart(10, '0'));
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
  baseline: { space: 'baseline', order: 'none' },
  incr: { space: 'incr', order: 'none' },
};

export const TIMED_TAGS = ['ordered', 'snowflake', 'timestamp'];
export const COUNTED_TAGS = ['counter', 'segment', 'serial'];
export const CONTROL_TAGS = ['baseline', 'incr'];
