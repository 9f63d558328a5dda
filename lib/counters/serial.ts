import { z } from 'zod';
import { quote } from '../errors.js';
import {
  CHECK_NAMES,
  isTimeZone,
  parsePattern,
  PatternError,
  RESETS,
  zoneProblem,
} from '../id/pattern/index.js';
import type { Id } from '../id/run.js';
import { fields, invalid, matching, mustBe, oneOf, tidied } from '../options/values.js';
import type { Counting } from './counting.js';
import { COUNT_OPTIONS } from './strategies.js';
import { Periods } from './periods.js';
import { defineStrategy } from '../generators/strategy.js';

const NAMES = mustBe("an array of names, such as ['branch']");

/** A pattern around a counter, for invoice and order numbers. */
export const serial = defineStrategy({
  name: 'serial',
  options: fields({
    pattern: tidied(
      z.string(mustBe('text such as "INV-{yyyyMMdd}-{seq:6}"')).max(128, 'is over 128 characters'),
    ),
    timeZone: matching(/./, 'text').default(''),
    /** `MM-dd`. With it, years and quarters are counted from that day. */
    fiscalYearStart: matching(
      /^(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])$/,
      'a month and a day up to 28, such as "04-01"',
    ),
    /** When the count restarts. Default: with the finest date part shown. */
    reset: oneOf(RESETS),
    /** The names of the pattern's parts that each call gives, in its option `values`. */
    values: tidied(
      z
        .array(tidied(z.string(NAMES)), NAMES)
        .readonly()
        .optional(),
    ).optional(),
    /** What `{check}` prints. */
    check: oneOf(CHECK_NAMES),
    ...COUNT_OPTIONS,
  }),
  needs: 'ledger',
  takes: ['scope', 'atLeast', 'date', 'timeZone', 'values'],
  check(settings, _layout, path) {
    const { timeZone } = settings;
    try {
      if (!parsePattern(settings).showsDate || isTimeZone(timeZone)) return;
    } catch (error) {
      throw error instanceof PatternError ? invalid(`${path}.${error.option}`, error.message) : error;
    }
    const problem = timeZone ? `is ${quote(timeZone)}, which is ${zoneProblem(timeZone)}` : 'is missing';
    throw invalid(
      `${path}.timeZone`,
      `${problem}. Name the zone whose dates the numbers show: "Asia/Shanghai", "UTC"`,
    );
  },
  pinned(settings) {
    const { shape, space } = parsePattern(settings);
    const { pattern, reset, fiscalYearStart } = settings;
    return { option: 'pattern', value: pattern, encoding: 'decimal', reset, fiscalYearStart, shape, space };
  },
  format(settings) {
    const pattern = parsePattern(settings);
    const normalize = (id: Id): string | undefined =>
      typeof id === 'string' && pattern.matches(id) ? id : undefined;
    return {
      prefix: '',
      stored: 'text',
      caseSensitive: false,
      showsScope: pattern.showsScope,
      formatter: (call) => pattern.formatter(call),
      normalize,
      encode: normalize,
      decode: normalize,
    };
  },
  create(settings, tag, counting: Counting) {
    const { showsDate, reset, space, years } = parsePattern(settings);
    counting.warnOfTwin(tag, settings, space);
    const periods = showsDate ? new Periods(reset, settings.timeZone, years) : undefined;
    return counting.counter(tag, settings, periods);
  },
});
