import { dateScheme } from './date-scheme.js';
import { bitsOf, type Layout } from '../id/layout.js';
import type { Scheme } from '../id/scheme.js';
import { fields, invalid, matching, oneOf } from '../options/values.js';
import { offsetSetting } from '../pins/pin.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from '../generators/number-format.js';
import { defineStrategy } from '../generators/strategy.js';
import type { TimedIds } from './timed-ids.js';

const OFFSET = /^(?:Z|UTC|(?:UTC)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)$/i;
const OFFSET_RULE = 'a fixed offset such as "+08:00" (a zone with summer time would repeat an hour)';

function toMinutes(offset: string): number {
  const [, sign, hours = 0, minutes = 0] = OFFSET.exec(offset) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) || 0;
}

function schemeOf({ digits, utcOffset }: { digits: number; utcOffset: number }, layout: Layout): Scheme {
  return dateScheme(layout, digits, utcOffset * 60_000);
}

/** The date and time as digits, then a suffix. In order as `ordered` is. */
export const timestamp = defineStrategy({
  name: 'timestamp',
  options: fields({
    ...NUMBER_OPTIONS,
    digits: oneOf([17, 19]).default(19),
    utcOffset: matching(OFFSET, OFFSET_RULE).default('Z').transform(toMinutes),
  }).superRefine(checkKeys),
  needs: 'clock',
  check(settings, layout, path) {
    if (bitsOf(layout) <= 53) {
      throw invalid(
        path,
        "is a timestamp, whose IDs are above 2^53, and the layout promises IDs below that. Use 'ordered'",
      );
    }
    if (schemeOf(settings, layout).sequences === 0) {
      throw invalid(`${path}.digits`, `leaves no room for ${layout.hostBits} host bits. Use 19`);
    }
  },
  pinned: ({ utcOffset }) => offsetSetting(`${utcOffset} min`),
  format: (settings, layout, tag) => numberFormat(settings, tag, schemeOf(settings, layout)),
  create: (settings, tag, timed: TimedIds) => timed.granted(tag, schemeOf(settings, timed.layout), true),
});
