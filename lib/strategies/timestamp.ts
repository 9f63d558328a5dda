import type { Batcher } from '../batching/batcher.js';
import { dateScheme } from '../id/date-scheme.js';
import { bitsOf, type Layout } from '../id/layout.js';
import type { Scheme } from '../id/scheme.js';
import { fields, invalid, matching, oneOf } from '../options/values.js';
import { offsetSetting } from '../pins/pin.js';
import { GrantGenerator } from './grant-generator.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from './number-format.js';
import { type Context, defineStrategy } from './strategy.js';

const OFFSET = /^(?:Z|UTC|(?:UTC)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)$/i;
const OFFSET_RULE = 'a fixed offset such as "+08:00" (a zone with summer time would repeat an hour)';

function toMinutes(offset: string): number {
  const [, sign, hours = 0, minutes = 0] = OFFSET.exec(offset) ?? [];
  return (sign === '-' ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) || 0;
}

function schemeOf({ digits, utcOffset }: { digits: number; utcOffset: number }, layout: Layout): Scheme {
  return dateScheme(layout, digits, utcOffset * 60_000);
}

/** Pins the offset before the first ID. The tags of one declaration share that pin, and so a batcher. */
class TimestampGenerator extends GrantGenerator {
  constructor(context: Context, scheme: Scheme, declaration: object) {
    const { pins } = context.safeguards;
    const owner = pins.ownerOf(context.tag);
    super(context, scheme, declaration, () => (pins.isBound(owner) ? undefined : pins.bind(owner)));
  }

  protected override batcherFor(count: number): Batcher {
    const { safeguards, tag } = this.context;
    const refusal = !safeguards.pins.isBound(tag) && safeguards.pins.refusalOf(tag);
    if (refusal) throw refusal;
    return super.batcherFor(count);
  }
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
  create: (settings, context) =>
    new TimestampGenerator(context, schemeOf(settings, context.layout), settings),
});
