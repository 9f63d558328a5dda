import { z } from 'zod';
import { defineStrategy } from '../generators/strategy.js';
import { PatternError } from '../id/pattern/index.js';
import type { Id } from '../id/run.js';
import { fields, flag, invalid, mustBe, tidied, whole } from '../options/values.js';
import { parseSerial } from './audit.js';
import type { Counting } from './counting.js';
import { SERIES_OPTIONS, SeriesCache } from './series.js';
import { COUNT_OPTIONS } from './strategies.js';

const NAMES = mustBe("an array of names, such as ['branch']");

/** A pattern around a counter, for invoice and order numbers. */
export const serial = defineStrategy({
  name: 'serial',
  options: fields({
    pattern: tidied(
      z.string(mustBe('text such as "INV-{yyyyMMdd}-{seq:6}"')).max(128, 'is over 128 characters'),
    ),
    ...SERIES_OPTIONS,
    /** The names of the pattern's parts that each call gives, in its option `values`. */
    values: tidied(
      z
        .array(tidied(z.string(NAMES)), NAMES)
        .readonly()
        .optional(),
    ).optional(),
    /** For a gapless tag: refuses a `date` before the last day that the counter has numbered. */
    chronological: flag.default(false),
    /** Refuses longer text. A gapless tag takes no number for it. */
    maxLength: whole(1, 1000),
    ...COUNT_OPTIONS,
  }),
  needs: 'ledger',
  takes: ['scope', 'atLeast', 'date', 'timeZone', 'values', 'series'],
  check(settings, _layout, path) {
    if (settings.chronological && !settings.gapless)
      throw invalid(
        `${path}.chronological`,
        "needs gapless: true. Only the caller's transaction can keep numbers in the order of their dates",
      );
    try {
      SeriesCache.of(settings);
    } catch (error) {
      throw error instanceof PatternError ? invalid(`${path}.${error.option}`, error.message) : error;
    }
  },
  pinned: (settings) => SeriesCache.of(settings).own.setting,
  format(settings) {
    const cache = SeriesCache.of(settings);
    const { pattern } = cache.own;
    const normalize = (id: Id): string | undefined =>
      typeof id === 'string' && pattern.matches(id) ? id : undefined;
    return {
      prefix: '',
      stored: 'text',
      caseSensitive: false,
      showsScope: pattern.showsScope,
      formatter: (call) => cache.seriesOf(call).formatter(call),
      parseSerial: (text, call) => parseSerial(text, cache.seriesOf(call).pattern),
      normalize,
      encode: normalize,
      decode: normalize,
    };
  },
  create: (settings, tag, counting: Counting) => counting.counter(tag, settings, SeriesCache.of(settings)),
});
