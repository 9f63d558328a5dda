// A series is how a `serial` numbers one scope: by the tag's own settings, or by those that a call gives.
import { z } from 'zod';
import { IdGenError, quote } from '../errors.js';
import {
  CHECK_NAMES,
  isTimeZone,
  parsePattern,
  type Pattern,
  PatternError,
  type PatternOptions,
  RESETS,
  zoneProblem,
} from '../id/pattern/index.js';
import { type Formatter, Run } from '../id/run.js';
import type { CounterRule } from '../ledger/counter-row.js';
import { type Call, SERIES_FIELDS, type SeriesOptions } from '../options/call.js';
import { fields, matching, mustBe, oneOf, tidied } from '../options/values.js';
import type { Setting } from '../pins/pin.js';
import { getOrAdd, LruCache } from '../plumbing/lru-cache.js';
import { Periods } from './periods.js';
import { START } from './strategies.js';

const MAX_PATTERN_LENGTH = 64;
/** A tag keeps at least this many of its latest series ready, and at most twice as many. */
const RECENT_SERIES = 10_000;
/** A time with the shortest date that a pattern can print. */
const ANY_TIME = '202701010000';

/** The options that a tag and a call's `series` share, besides the pattern and the start. */
export const SERIES_OPTIONS = {
  timeZone: matching(/^.{1,64}$/, 'the name of a zone'),
  /** `MM-dd`. With it, years and quarters are counted from that day. */
  fiscalYearStart: matching(
    /^(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])$/,
    'a month and a day up to 28, such as "04-01"',
  ),
  /** When the count restarts. Default: with the finest date part shown. */
  reset: oneOf(RESETS),
  /** What `{check}` prints. */
  check: oneOf(CHECK_NAMES),
};

const GIVEN = fields({
  pattern: tidied(
    z
      .string(mustBe('text such as "INV-{yyyy}-{seq:5}"'))
      .max(MAX_PATTERN_LENGTH, `is over ${MAX_PATTERN_LENGTH} characters`)
      .regex(/^[^\p{C}\p{Zl}\p{Zp}]*$/u, 'has a line break or an invisible character')
      .normalize()
      .optional(),
  ).optional(),
  ...SERIES_OPTIONS,
  start: START,
});

const LABELS: Record<string, string> = {
  timeZone: 'time zone',
  fiscalYearStart: 'start of the fiscal year',
  start: 'first number',
};

export interface SerialSettings extends PatternOptions, CounterRule {
  readonly timeZone?: string | undefined;
  readonly chronological: boolean;
  /** Set where `start` must not move a count that has begun: that would be a gap. */
  readonly startsOnce?: boolean;
  readonly gapless: boolean;
  readonly maxLength?: number | undefined;
}

export class Series {
  readonly pattern: Pattern;
  /** Left out where the date does not matter. */
  readonly periods: Periods | undefined;
  readonly rule: CounterRule;
  /** What is remembered of it. */
  readonly setting: Setting;
  /** Whether its text has a limit that a number can outgrow. */
  readonly mayRefuse: boolean;

  /** Throws a `PatternError`. `isGiven` is set for a call's series. */
  constructor(
    readonly settings: SerialSettings,
    readonly isGiven: boolean,
  ) {
    const { timeZone = '', reset, fiscalYearStart, check, start, step } = settings;
    const pattern = (this.pattern = parsePattern(settings));
    if (pattern.showsDate || settings.chronological || (isGiven && timeZone)) {
      const problem = timeZone ? `is ${quote(timeZone)}, which is ${zoneProblem(timeZone)}` : 'is missing';
      if (!isTimeZone(timeZone))
        throw new PatternError(
          'timeZone',
          `${problem}. Name the zone whose dates the numbers show: "Asia/Shanghai", "UTC"`,
        );
    }
    const isDated = pattern.showsDate || settings.chronological;
    this.periods = isDated ? new Periods(pattern.reset, timeZone, pattern.years) : undefined;
    this.rule = settings.startsOnce
      ? { start: ((start - 1n) % BigInt(step)) + 1n, step, first: start }
      : { start, step };
    const { shape, space } = pattern;
    this.setting = {
      option: 'pattern',
      value: settings.pattern,
      encoding: 'decimal',
      reset,
      fiscalYearStart,
      check,
      shape,
      space,
    };
    this.mayRefuse = pattern.hasLimit;
    const problem = pattern.problemOf(new Run(start, 1, 1, ANY_TIME));
    if (problem) throw new PatternError('pattern', problem);
  }

  /** Refuses a scope or values that leave no room for the first number, before any is taken. */
  formatter(call: Call): Formatter {
    const { pattern } = this;
    const problem =
      this.mayRefuse &&
      pattern.hasGivenText &&
      pattern.problemOf(new Run(this.settings.start, 1, 1, ANY_TIME), call);
    if (problem)
      throw new IdGenError('INVALID_ARGUMENT', `With this scope and these values, the pattern ${problem}.`, {
        argument: 'values',
      });
    return pattern.formatter(call);
  }
}

/** One declaration's own series, and those that its calls have given lately. */
export class SeriesCache {
  private static readonly all = new WeakMap<SerialSettings, SeriesCache>();
  readonly own: Series;
  private readonly given = new LruCache<Series>(RECENT_SERIES);
  /** One call is looked up several times. */
  private last: { call: Call; series: Series } | undefined = undefined;

  static of(settings: SerialSettings): SeriesCache {
    return getOrAdd(this.all, settings, () => new SeriesCache(settings));
  }

  private constructor(settings: SerialSettings) {
    this.own = new Series(settings, false);
  }

  /** Throws `INVALID_SERIES`, in words that an app can show to the person who typed it. */
  seriesOf(call: Call): Series {
    const given = call.series;
    if (given === undefined) return this.own;
    if (this.last?.call === call) return this.last.series;
    const key = keyOf(given);
    const series = key === undefined ? this.read(given) : this.given.get(key, () => this.read(given));
    this.last = { call, series };
    return series;
  }

  private read(given: SeriesOptions): Series {
    const { data, error } = GIVEN.safeParse(
      Object.fromEntries(SERIES_FIELDS.map((name) => [name, given[name]])),
    );
    const [issue] = error?.issues ?? [];
    if (!data) {
      const field = String(issue?.path[0]);
      throw invalidSeries(
        field,
        field === 'start' ? 'must be a whole number from 1, of up to 18 digits' : (issue?.message ?? ''),
      );
    }
    const own = this.own.settings;
    const { pattern = own.pattern, timeZone = own.timeZone, start = own.start } = data;
    // A pattern of its own takes from the tag only what it shows.
    const inherits = (part: RegExp): boolean => data.pattern === undefined || part.test(pattern);
    try {
      const series = new Series(
        {
          ...own,
          pattern,
          timeZone,
          start,
          reset: data.reset ?? (data.pattern === undefined ? own.reset : undefined),
          fiscalYearStart: data.fiscalYearStart ?? (inherits(/\{[^{}]*FY/) ? own.fiscalYearStart : undefined),
          check: data.check ?? (inherits(/\{\s*check\s*\}/) ? own.check : undefined),
          mayOmitValues: true,
          startsOnce: own.gapless && (start > 1n || own.start > 1n),
        },
        true,
      );
      // A scope is often an internal key, which only the app may choose to show.
      if (series.pattern.showsScope && !this.own.pattern.showsScope)
        throw new PatternError('pattern', 'cannot show {scope}');
      return series;
    } catch (error) {
      throw error instanceof PatternError ? invalidSeries(error.option, error.message) : error;
    }
  }
}

function invalidSeries(field: string, problem: string): IdGenError {
  return new IdGenError('INVALID_SERIES', `The ${LABELS[field] ?? field} ${problem}.`, { field });
}

/** Gives `undefined` for values whose text could stand for others. */
function keyOf({
  pattern,
  timeZone,
  fiscalYearStart,
  reset,
  check,
  start,
}: SeriesOptions): string | undefined {
  const isPlain =
    isShort(pattern) && isShort(timeZone) && isShort(fiscalYearStart) && isShort(reset) && isShort(check);
  if (!isPlain || !(isShort(start) || typeof start === 'bigint' || Number.isSafeInteger(start)))
    return undefined;
  return `${pattern ?? ''}\n${timeZone ?? ''}\n${fiscalYearStart ?? ''}\n${reset ?? ''}\n${check ?? ''}\n${start ?? ''}`;
}

function isShort(value: unknown): boolean {
  return typeof value === 'string'
    ? value.length <= 2 * MAX_PATTERN_LENGTH && !value.includes('\n')
    : value === undefined || value === null;
}
