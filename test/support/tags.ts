// What the apps under test call: one tag for each strategy, and two controls that have no defence against faults.
import { createHash, randomInt } from 'node:crypto';
import type { CounterOptions, GeneratorOptions } from '../../lib/index.js';
import { COUNT_DIGITS } from './gaps.js';
import type { TagRule } from './history.js';
import { nowMs } from './wait.js';

/** The options of one call, and what follows from them. */
export interface Choice {
  options: CounterOptions;
  /** The scope and period, as digits, unless the product's clock decides the period. */
  series?: string;
  /** How each ID must begin. */
  prefix?: string;
}

interface Tag extends TagRule {
  generator?: GeneratorOptions;
  isSync?: boolean;
  /** For a tag whose large batches would only be more work. */
  maxBatch?: number;
  /** Whether it takes `atLeast` and `raise`. */
  takesSkips?: boolean;
  choose?(mayGiveDate: boolean): Choice;
  /** The checker takes numbers. Two IDs must get the same one if they are the same. */
  toNumber?(id: string, series?: string): bigint;
}

const NEW_SCOPE_EVERY_MS = 200;
const HOUR_MS = 3_600_000;
/** Each zone's hours ahead of UTC. None has summer time, and the first is the tag's own. */
const ZONES = Object.entries({ UTC: 0, 'Asia/Kolkata': 5.5, 'Etc/GMT-14': 14, 'Etc/GMT+12': -12 });
const DAYS_BACK = [0, 0, 1, 5, 400];

const NEW_TENANT_EVERY_MS = 1000;
const NEW_DAY_EVERY_MS = 50;
const CODE_CHARACTERS = '0123456789ABCDEFGHJKMNPQRSTVWXYZ';
/** With the branch 'PUNE', it leaves room for the numbers up to 99. */
export const DATED_LENGTH = '1000000/PUNE/20270101/99'.length;

const oneOf = <T>(items: T[]) => items[randomInt(items.length)];

export const numbered = (series: string | undefined, count: string) =>
  BigInt(series + count.padStart(COUNT_DIGITS, '0'));

function serialToNumber(id: string): bigint {
  const [, day, count] = id.split('-');
  return numbered(day, count);
}

/** One of the three latest scopes, which are the same in every process. So the apps race to be a scope's first. */
function chooseScope(): Choice {
  const scope = String((Math.floor(nowMs() / NEW_SCOPE_EVERY_MS) - randomInt(3)) % 1e8);
  return { options: { scope }, series: scope };
}

/** Calls reach the same day in several ways: with no date, with the day as text, and with a moment in a zone. */
function chooseInvoice(mayGiveDate: boolean): Choice {
  const [scope, branch] = [oneOf(['1', '2']), oneOf(['GOA', 'PUNE'])];
  const [timeZone, hours] = mayGiveDate && randomInt(2) ? oneOf(ZONES) : ZONES[0];
  const options = { scope, values: { branch }, ...(timeZone !== 'UTC' && { timeZone }) };
  if (!mayGiveDate || randomInt(3) === 0) return { options, prefix: `${scope}/${branch}/` };
  const moment = new Date(Date.now() - oneOf(DAYS_BACK) * 24 * HOUR_MS);
  const day = new Date(moment.getTime() + hours * HOUR_MS).toISOString().slice(0, 10);
  const digits = day.replaceAll('-', '');
  return {
    options: { ...options, date: oneOf([moment, day]) },
    series: scope + digits,
    prefix: `${scope}/${branch}/${digits}/`,
  };
}

function invoiceToNumber(id: string): bigint {
  const [scope, , day, count] = id.split('/');
  return numbered(scope + day, count);
}

/** A tenant's days pass quickly, from ten days ago on. Many calls lag behind, and some give no date. */
function chooseDated(): Choice {
  const tenant = Math.floor(nowMs() / NEW_TENANT_EVERY_MS) - randomInt(2);
  const days = Math.floor((nowMs() - tenant * NEW_TENANT_EVERY_MS) / NEW_DAY_EVERY_MS) - randomInt(10, 14);
  const date = randomInt(20) > 0 ? new Date(Date.now() + days * 24 * HOUR_MS) : undefined;
  const scope = String(1e6 + (tenant % 1e6));
  return { options: { scope, date, values: { branch: oneOf(['GOA', 'PUNE', 'DELHI']) } }, series: scope };
}

const codeToNumber = (id: string) =>
  [...id.replace('-', '')].reduce((sum, one) => 32n * sum + BigInt(CODE_CHARACTERS.indexOf(one)), 0n);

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
  counter: {
    generator: { strategy: 'counter' },
    space: 'counter',
    order: 'shared',
    isCounter: true,
    takesSkips: true,
    choose: () => ({ options: {}, series: '0' }),
  },
  segment: { generator: { strategy: 'segment' }, space: 'segment', order: 'process' },
  serial: {
    generator: { strategy: 'serial', pattern: 'INV-{yyyyMMdd}-{seq:6}', timeZone: 'UTC' },
    space: 'serial',
    order: 'shared',
    isCounter: true,
    toNumber: serialToNumber,
  },
  invoice: {
    generator: {
      strategy: 'serial',
      pattern: '{scope}/{branch}/{yyyyMMdd}/{seq}',
      timeZone: 'UTC',
      values: ['branch'],
    },
    space: 'invoice',
    order: 'shared',
    isCounter: true,
    hasSeries: true,
    takesSkips: true,
    choose: chooseInvoice,
    toNumber: invoiceToNumber,
  },
  scoped: {
    generator: { strategy: 'counter' },
    space: 'scoped',
    order: 'shared',
    isCounter: true,
    hasSeries: true,
    takesSkips: true,
    choose: chooseScope,
    toNumber: (id, scope) => numbered(scope, id),
  },
  dated: {
    generator: {
      strategy: 'serial',
      pattern: '{scope}/{branch}/{yyyyMMdd}/{seq}',
      timeZone: 'UTC',
      reset: 'never',
      values: ['branch'],
      gapless: true,
      chronological: true,
      maxLength: DATED_LENGTH,
    },
    space: 'dated',
    order: 'shared',
    hasSeries: true,
    choose: chooseDated,
    toNumber: (id, scope) => numbered(scope, id.split('/')[3]),
  },
  code: {
    generator: { strategy: 'code', key: 'the key of the fault tests, no secret' },
    space: 'code',
    order: 'none',
    maxBatch: 5,
    toNumber: codeToNumber,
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

/** For histories with the release at commit bfb3c43, which counts calls with a `date` apart from the others. */
export const UPGRADE_TAGS: typeof TAGS = { ...TAGS, invoice: { ...TAGS.invoice, order: 'none' } };

export const TIMED_TAGS = ['ordered', 'snowflake', 'timestamp'];
export const COUNTED_TAGS = ['counter', 'segment', 'serial', 'invoice', 'scoped', 'code'];
export const CONTROL_TAGS = ['baseline', 'incr'];
