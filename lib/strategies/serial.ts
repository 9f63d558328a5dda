import { z } from 'zod';
import { quote } from '../errors.js';
import { isTimeZone, parsePattern, PatternError } from '../id/pattern/index.js';
import { fields, invalid, matching, mustBe, tidied } from '../options/values.js';
import { counterSetup, CountingGenerator } from './counting/generator.js';
import { COUNT_OPTIONS } from './counting/options.js';
import { Periods } from './counting/periods.js';
import { defineStrategy } from './strategy.js';

/** A pattern around a counter, for invoice and order numbers. */
export const serial = defineStrategy({
  name: 'serial',
  options: fields({
    pattern: tidied(
      z.string(mustBe('text such as "INV-{yyyyMMdd}-{seq:6}"')).max(128, 'is over 128 characters'),
    ),
    timeZone: matching(/./, 'text').default(''),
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
    const problem = timeZone ? `is ${quote(timeZone)}, which is not a known zone` : 'is missing';
    throw invalid(
      `${path}.timeZone`,
      `${problem}. Name the zone whose dates the numbers show: "Asia/Shanghai", "UTC"`,
    );
  },
  format(settings) {
    const pattern = parsePattern(settings);
    return {
      prefix: '',
      stored: 'text',
      caseSensitive: false,
      formatter: (call) => pattern.formatter(call),
      normalize: (id) => (typeof id === 'string' && pattern.matches(id) ? id : undefined),
    };
  },
  create(settings, context) {
    const { showsDate, reset } = parsePattern(settings);
    const periods = showsDate ? new Periods(reset, settings.timeZone) : undefined;
    return new CountingGenerator(context, counterSetup(context, settings, periods));
  },
});
