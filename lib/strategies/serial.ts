import { z } from 'zod';
import { IdGenError, quote } from '../errors.js';
import { calendar, parsePattern } from '../id/pattern.js';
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
  takes: ['scope', 'atLeast'],
  check({ pattern, timeZone }, _layout, path) {
    try {
      const { unit } = parsePattern(pattern);
      if (unit) calendar(unit, timeZone);
    } catch (error) {
      if (error instanceof SyntaxError) throw invalid(`${path}.pattern`, error.message);
      const problem = timeZone ? `is ${quote(timeZone)}, which is not a known zone` : 'is missing';
      throw invalid(
        `${path}.timeZone`,
        `${problem}. Name the zone whose dates the numbers show: "Asia/Shanghai", "UTC"`,
      );
    }
  },
  format(settings) {
    const pattern = parsePattern(settings.pattern);
    return {
      prefix: '',
      stored: 'text',
      caseSensitive: false,
      formatter({ scope = '' }) {
        if (scope || !pattern.showsScope) return pattern.formatter(scope);
        throw new IdGenError(
          'INVALID_ARGUMENT',
          "This tag's pattern shows {scope}. Call next(tag, { scope }).",
        );
      },
      normalize: (id) => (typeof id === 'string' && pattern.shape.test(id) ? id : undefined),
    };
  },
  create(settings, context) {
    const { unit } = parsePattern(settings.pattern);
    const periods = unit && new Periods(unit, settings.timeZone);
    return new CountingGenerator(context, counterSetup(context, settings, periods));
  },
});
