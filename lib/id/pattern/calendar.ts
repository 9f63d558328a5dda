import type { LocalTime } from './local-time.js';

export const DAY_MS = 86_400_000;

/** From the coarsest. */
export const UNIT_NAMES = ['year', 'quarter', 'month', 'week', 'day', 'hour', 'minute'] as const;
export type UnitName = (typeof UNIT_NAMES)[number];

/** A way to cut time into periods, each with a count of its own. Tokens and labels are stored: never change one. */
export interface Unit {
  /** Names the unit in a counter's key. */
  readonly token: string;
  readonly longestMs: number;
  /** The period's label: digits, as many for every period, that rise with time. */
  periodOf(time: LocalTime): string;
  startOf(period: string): LocalTime;
}

const pad = (value: number, length: number): string => String(value).padStart(length, '0');
const numberAt = (text: string, from: number, to: number): number => Number(text.slice(from, to));

/** Days since 1970. */
function dayOf(time: LocalTime): number {
  return Date.UTC(numberAt(time, 0, 4), numberAt(time, 4, 6) - 1, numberAt(time, 6, 8)) / DAY_MS;
}

export function startOfDay(day: number): LocalTime {
  const date = new Date(day * DAY_MS);
  return `${(date.getUTCFullYear() * 100 + date.getUTCMonth() + 1) * 100 + date.getUTCDate()}0000`;
}

/** The label is the local time, cut off after `length` digits. */
function plainUnit(token: string, length: number, longestMs: number): Unit {
  return {
    token,
    longestMs,
    periodOf: (time) => time.slice(0, length),
    startOf: (period) => period + '000001010000'.slice(length),
  };
}

export const YEAR = plainUnit('yyyy', 4, 366 * DAY_MS);
export const MONTH = plainUnit('MM', 6, 31 * DAY_MS);
export const DAY = plainUnit('dd', 8, DAY_MS);
export const HOUR = plainUnit('HH', 10, 3_600_000);
export const MINUTE = plainUnit('mm', 12, 60_000);

/** Day 0 was a Thursday. Days before it are negative, and so are their remainders. */
const mondayOf = (day: number): number => day - ((((day + 3) % 7) + 7) % 7);

/** ISO 8601: a week belongs to the year of its Thursday. Labels have seven digits, so that none is a month's. */
export const WEEK: Unit = {
  token: 'WW',
  longestMs: 7 * DAY_MS,
  periodOf(time) {
    const thursday = mondayOf(dayOf(time)) + 3;
    const year = new Date(thursday * DAY_MS).getUTCFullYear();
    return year + pad(Math.floor((thursday - Date.UTC(year, 0) / DAY_MS) / 7) + 1, 3);
  },
  startOf: (period) =>
    startOfDay(mondayOf(dayOf(`${period.slice(0, 4)}0104`)) + 7 * (numberAt(period, 4, 7) - 1)),
};

export const WEEK_YEAR: Unit = {
  token: 'GGGG',
  longestMs: 53 * WEEK.longestMs,
  periodOf: (time) => WEEK.periodOf(time).slice(0, 4),
  startOf: (period) => WEEK.startOf(`${period}001`),
};

export const NEW_YEAR = '01-01';

/** The year that begins on `start`, which is `MM-dd`, and its quarters. It is named after the year it begins in. */
export function fiscalUnits(start: string): { year: Unit; quarter: Unit } {
  const [firstMonth, firstDay] = [numberAt(start, 0, 2), numberAt(start, 3, 5)];
  const quarter: Unit = {
    token: start === NEW_YEAR ? 'Q' : 'FQ',
    longestMs: 92 * DAY_MS,
    periodOf(time) {
      const month = numberAt(time, 4, 6) - (numberAt(time, 6, 8) < firstDay ? 1 : 0);
      const months = numberAt(time, 0, 4) * 12 + month - firstMonth;
      return `${Math.floor(months / 12)}${Math.floor((months % 12) / 3) + 1}`;
    },
    startOf(period) {
      const month = firstMonth - 1 + 3 * (numberAt(period, 4, 5) - 1);
      return startOfDay(Date.UTC(numberAt(period, 0, 4), month, firstDay) / DAY_MS);
    },
  };
  const year: Unit = {
    token: 'FY',
    longestMs: YEAR.longestMs,
    periodOf: (time) => quarter.periodOf(time).slice(0, 4),
    startOf: (period) => quarter.startOf(`${period}1`),
  };
  return { year: start === NEW_YEAR ? YEAR : year, quarter };
}
