import { getOrAdd, LruCache } from '../../plumbing/lru-cache.js';
import {
  DAY,
  DAY_MS,
  fiscalUnits,
  HOUR,
  MINUTE,
  MONTH,
  NEW_YEAR,
  startOfDay,
  type Unit,
  UNIT_NAMES,
  type UnitName,
  WEEK,
  WEEK_YEAR,
  YEAR,
} from './calendar.js';
import { PatternError } from './error.js';
import type { LocalTime } from './local-time.js';

/** A part of a pattern that shows the date, in a fixed number of characters. Only `M` can be shorter. */
export interface DatePart {
  readonly token: string;
  readonly unit: UnitName;
  readonly length: number;
  print(time: LocalTime): string;
}

export const RESETS = [...UNIT_NAMES, 'never'] as const;
export type Reset = (typeof RESETS)[number];

const MONTH_NAMES = 'Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec'.split(' ');
const monthOf = (time: LocalTime): number => Number(time.slice(4, 6));

/** Thousands of series share the few days on which a fiscal year can start. */
const partsByStart = new Map<string, DatePart[]>();

/** The date parts by their tokens. Of two tokens that begin alike, the longer comes first. */
export function dateParts(fiscalYearStart = NEW_YEAR): readonly DatePart[] {
  return getOrAdd(partsByStart, fiscalYearStart, () => newDateParts(fiscalYearStart));
}

function newDateParts(fiscalYearStart: string): DatePart[] {
  const { year, quarter } = fiscalUnits(fiscalYearStart);
  const lastYear = (time: LocalTime): string =>
    String(Number(year.periodOf(time)) + (fiscalYearStart === NEW_YEAR ? 0 : 1));
  const part = (token: string, unit: UnitName, length: number, label: Unit['periodOf']): DatePart => ({
    token,
    unit,
    length,
    print: (time) => label(time).slice(-length),
  });
  return [
    part('yyyy', 'year', 4, YEAR.periodOf),
    part('yy', 'year', 2, YEAR.periodOf),
    part('FYE:2', 'year', 2, lastYear),
    part('FYE', 'year', 4, lastYear),
    part('FY:2', 'year', 2, year.periodOf),
    part('FY', 'year', 4, year.periodOf),
    part('GGGG', 'year', 4, WEEK_YEAR.periodOf),
    part('GG', 'year', 2, WEEK_YEAR.periodOf),
    part('Q', 'quarter', 1, quarter.periodOf),
    part('MMM', 'month', 3, (time) => MONTH_NAMES[monthOf(time) - 1] ?? ''),
    part('MM', 'month', 2, MONTH.periodOf),
    part('M', 'month', 2, (time) => String(monthOf(time))),
    part('WW', 'week', 2, WEEK.periodOf),
    part('dd', 'day', 2, DAY.periodOf),
    part('HH', 'hour', 2, HOUR.periodOf),
    part('mm', 'minute', 2, MINUTE.periodOf),
  ];
}

/** Eight years in which weeks meet New Year in every way, and times of day for the hours and minutes. */
function* samples(): Generator<LocalTime> {
  yield* ['201901010001', '201901010100'];
  for (let day = Date.UTC(2019, 0) / DAY_MS; day < Date.UTC(2027, 0) / DAY_MS; day++) yield startOfDay(day);
}

/** Two times that the parts print alike, although each has a count of its own. */
function findClash(shown: readonly DatePart[], unit: Unit): [LocalTime, LocalTime] | undefined {
  const firsts = new Map<string, LocalTime>();
  for (const time of samples()) {
    const text = shown.reduce((all, part) => `${all}${part.print(time)} `, '');
    const first = firsts.get(text);
    if (first === undefined) firsts.set(text, time);
    else if (unit.periodOf(first) !== unit.periodOf(time)) return [first, time];
  }
  return undefined;
}

/** `findClash` takes a millisecond or more, and many patterns show the same parts. */
const verdicts = new LruCache<{ clash: ReturnType<typeof findClash> }>(1000);

/** The time of day matters only within one day. */
function inWords(times: readonly LocalTime[]): string {
  const form = new Set(times.map((time) => time.slice(0, 8))).size > 1 ? '$1-$2-$3' : '$1-$2-$3 $4:$5';
  return times.map((time) => time.replace(/(....)(..)(..)(..)(..)/, form)).join(' and ');
}

const shows = (shown: readonly DatePart[], start: string): boolean =>
  shown.some(({ token }) => token.startsWith(start));

function advice(shown: readonly DatePart[], unit: Unit): string {
  if (unit === WEEK || shows(shown, 'WW')) return 'Show a week as {WW} with its own year, {GGGG}';
  if (unit.token.startsWith('F') && !shows(shown, 'FY')) return 'Show the fiscal year as {FY}';
  const missing = [YEAR, MONTH, DAY, HOUR, MINUTE].find(
    ({ token }) => !shows(shown, token === 'MM' ? 'M' : token.slice(0, 2)),
  );
  return missing && shown.some(({ token }) => token === unit.token)
    ? `It shows ${unit.token} without ${missing.token}`
    : 'Show more of the date, or choose a longer reset, such as never';
}

/** Elsewhere `mm` is the month, and under a longer `reset` nothing else would show the slip. */
export function checkMinutes(shown: readonly DatePart[]): void {
  if (!shows(shown, 'mm') || shows(shown, 'HH')) return;
  throw new PatternError('pattern', 'shows mm without HH. mm is the minute, and MM is the month');
}

/** The unit with which the count restarts. Refuses one whose periods cannot be told apart by what is shown. */
export function resetUnit(
  shown: readonly DatePart[],
  reset?: Reset,
  fiscalYearStart?: string,
): Unit | undefined {
  const name = reset ?? UNIT_NAMES.findLast((name) => shown.some(({ unit }) => unit === name)) ?? 'never';
  if (name === 'never') return undefined;
  const { year, quarter } = fiscalUnits(fiscalYearStart ?? NEW_YEAR);
  const inWeeks = fiscalYearStart === undefined && shows(shown, 'GG') && !shows(shown, 'yy');
  const units = {
    year: inWeeks ? WEEK_YEAR : year,
    quarter,
    month: MONTH,
    week: WEEK,
    day: DAY,
    hour: HOUR,
    minute: MINUTE,
  };
  const key = `${[...new Set(shown.map(({ token }) => token))].sort().join()} ${units[name].token} ${fiscalYearStart}`;
  const { clash } = verdicts.get(key, () => ({ clash: findClash(shown, units[name]) }));
  if (!clash) return units[name];
  throw new PatternError(
    'pattern',
    `restarts its count each ${name}, but prints ${inWords(clash)} alike, so its numbers would ` +
      `come again. ${advice(shown, units[name])}`,
  );
}
