import { bitScheme } from '../id/scheme.js';
import { fields } from '../options/values.js';
import type { TimedIds } from './timed-ids.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from '../generators/number-format.js';
import { defineStrategy } from '../generators/strategy.js';

/** Time, shard and sequence, put in order across all processes by a host's clock. */
export const ordered = defineStrategy({
  name: 'ordered',
  options: fields(NUMBER_OPTIONS).superRefine(checkKeys),
  needs: 'clock',
  format: (settings, layout, tag) => numberFormat(settings, tag, bitScheme(layout)),
  create: (_settings, tag, timed: TimedIds) => timed.granted(tag, bitScheme(timed.layout)),
});
