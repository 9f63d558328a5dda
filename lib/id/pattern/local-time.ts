import { types } from 'node:util';
import { z } from 'zod';
import { IdGenError, quote } from '../../errors.js';
import { LruCache } from '../../plumbing/lru-cache.js';

/** What a clock on the wall shows in some zone, as `yyyyMMddHHmm`. Text order is time order. */
export type LocalTime = string;

const MINUTE_MS = 60_000;
const RECENT_ZONES = 500;
const TWO = '2-digit';
const FIELDS = { year: 'numeric', month: TWO, day: TWO, hour: TWO, minute: TWO } as const;

/** A formatter is slow to make and to use, so each is kept with its last answer. */
interface Zone {
  readonly format: Intl.DateTimeFormat;
  minute: number;
  time: LocalTime;
}

const zones = new LruCache<Zone>(RECENT_ZONES);

/** Throws a `RangeError` for an unknown zone. */
function zoneOf(timeZone: string): Zone {
  return zones.get(timeZone, () => {
    const format = new Intl.DateTimeFormat('en-US', { ...FIELDS, hourCycle: 'h23', timeZone });
    return { format, minute: NaN, time: '' };
  });
}

export function localTime(timeMs: number, timeZone: string): LocalTime {
  const zone = zoneOf(timeZone);
  const minute = Math.floor(timeMs / MINUTE_MS);
  if (minute !== zone.minute) {
    const parts = zone.format.formatToParts(timeMs);
    const values = Object.keys(FIELDS).map((field) => parts.find(({ type }) => type === field)?.value);
    [zone.minute, zone.time] = [minute, values.join('')];
  }
  return zone.time;
}

/** `Intl` reads BST as Bangladesh, IST as India, and EST as a zone with no summer time. These others have one meaning. */
const AMBIGUOUS = /^(?!UTC|UCT|GMT|[CEMW]ET|JST|HST|PRC|RO[CK])[a-z]{3}$/i;

/** For a value that `isTimeZone` has refused. */
export function zoneProblem(value: string): string {
  return AMBIGUOUS.test(value) ? 'a short name that can mean several zones' : 'not a known zone';
}

export function isTimeZone(value: unknown): value is string {
  if (typeof value !== 'string' || AMBIGUOUS.test(value)) return false;
  try {
    zoneOf(value);
    return true;
  } catch {
    return false;
  }
}

export type Years = readonly [first: number, last: number];

export const ALL_YEARS: Years = [1900, 2999];
/** Less than a century, so that a year in two digits names one period. */
export const SHORT_YEARS: Years = [2000, 2090];
const ISO = z.union([z.iso.date(), z.iso.datetime({ offset: true, local: true })]);
const HAS_OFFSET = /T.*[Z+-]/;

/** Databases write a space for the `T`, and `+02` for `+02:00`. ISO also has `+0200`, and times with no seconds. */
function respell(text: string): string {
  return text
    .trim()
    .replace(/[T ](\d\d:\d\d)(:\d\d)?/, (_, time: string, seconds = ':00') => `T${time}${seconds}`)
    .replace(
      /(?<=:[\d.]{2,12})([+-]\d\d)(\d\d)?$/,
      (_, hours: string, minutes = '00') => `${hours}:${minutes}`,
    );
}

function toLocalTime(date: unknown, timeZone: string): LocalTime | undefined {
  if (types.isDate(date)) return date.getUTCFullYear() > 0 ? localTime(date.getTime(), timeZone) : undefined;
  const text = ISO.safeParse(typeof date === 'string' ? respell(date) : date).data;
  if (text === undefined) return undefined;
  if (HAS_OFFSET.test(text)) return toLocalTime(new Date(text), timeZone);
  return text.replace(/\D/g, '').padEnd(12, '0').slice(0, 12);
}

/** Reads a call's `date`. Text with no offset is already a time in the zone, and with no time, the day's start. */
export function readDate(date: unknown, timeZone: string, [first, last] = ALL_YEARS): LocalTime {
  const time = toLocalTime(date, timeZone);
  const year = Number(time?.slice(0, -8));
  if (time !== undefined && year >= first && year <= last) return time;
  throw new IdGenError(
    'INVALID_ARGUMENT',
    `date must be a Date, or text such as 2027-03-31 or 2027-03-31T18:00:00Z, in the years ${first} to ` +
      `${last}, not ${quote(types.isDate(date) ? (date.toJSON() ?? 'Invalid Date') : date)}.`,
    { argument: 'date' },
  );
}
