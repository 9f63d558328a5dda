import { slotsOf } from '../../id/layout.js';
import { MIN_SLOTS, scheduleOf } from '../schedule.js';
import { bitScheme } from '../../id/scheme.js';
import { fields, invalid, whole } from '../../options/values.js';
import { checkKeys, NUMBER_OPTIONS, numberFormat } from '../../generators/number-format.js';
import { defineStrategy } from '../../generators/strategy.js';
import type { TimedIds } from '../timed-ids.js';

/** The IDs of `ordered`, made in memory under a ticket. */
export const snowflake = defineStrategy({
  name: 'snowflake',
  options: fields({
    ...NUMBER_OPTIONS,
    /** How far a burst may run ahead of the clock. */
    maxBorrowMs: whole(0, 10_000).default(1000),
  }).superRefine(checkKeys),
  needs: 'clock',
  check(_settings, layout, path) {
    if (scheduleOf(layout).slots >= MIN_SLOTS) return;
    if (slotsOf(layout) >= MIN_SLOTS) {
      throw invalid(path, `is a snowflake, which needs ${MIN_SLOTS} slots, and reservedShards leaves fewer`);
    }
    const needed = Math.log2(MIN_SLOTS) + layout.hostBits + 1;
    throw invalid(
      path,
      `is a snowflake, which needs ${needed} shard bits, and the layout has ${layout.shardBits}. Use 'ordered'`,
    );
  },
  format: (settings, layout, tag) => numberFormat(settings, tag, bitScheme(layout)),
  create: ({ maxBorrowMs }, tag, timed: TimedIds) => timed.snowflake(tag, maxBorrowMs),
});
