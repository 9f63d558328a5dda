import { z } from 'zod';
import { quote } from '../errors.js';
import { bitsOf, defineLayout, type Layout, type LayoutName, LAYOUTS, originsOf } from '../id/layout.js';
import { fields, invalid, mustBe, oneOf, read, tidy, whole } from './values.js';

/** 1973 in ms, and the year 5138 in seconds. */
const LOWEST_LIKELY_MS = 1e11;
const isoTime = z.union([z.iso.date(), z.iso.datetime({ offset: true })]);

/** Unix ms from a Date, a number, or ISO text that means the same in every time zone. */
export function toTimeMs(given: unknown): number | undefined {
  const value = tidy(given);
  let time = typeof value === 'object' ? (value as Date).getTime?.() : value;
  if (typeof time === 'string') {
    if (/^\d+$/.test(time)) time = Number(time);
    else time = isoTime.safeParse(time).success ? Date.parse(time) : undefined;
  }
  return Number.isSafeInteger(time) ? (time as number) : undefined;
}

export const TIME_RULE = 'a Date, Unix milliseconds, or text such as 2020-01-01 or 2020-01-01T00:00:00Z';

const NAME = oneOf(Object.keys(LAYOUTS) as LayoutName[]);

const CUSTOM = fields({
  /** The layout that gives what is left out. */
  name: NAME,
  epoch: z
    .custom<Date | number | string>(
      (value) => tidy(value) === undefined || (toTimeMs(value) ?? -1) >= 0,
      mustBe(TIME_RULE),
    )
    .optional(),
  timeBits: whole(30, 52),
  shardBits: whole(1, 24),
  sequenceBits: whole(1, 22),
  /** The `redis` list can have 2^hostBits entries. */
  hostBits: whole(0, 8),
  /** Low bits that the caller chooses. They are taken from the shard, and then the sequence, unless those are given. */
  partitionBits: whole(0, 20),
  /** Shards below this number are left to another generator. */
  reservedShards: whole(0, 2 ** 24),
});

/** At most 63 bits in all. */
// An interface, so that an app's compiler shows and emits it by this name.
// eslint-disable-next-line @typescript-eslint/no-empty-object-type
export interface CustomLayout extends z.input<typeof CUSTOM> {}

function readCustom(value: unknown): Layout {
  const given = read(CUSTOM, value, 'layout');
  const base = LAYOUTS[given.name ?? 'default'];
  const { timeBits = base.timeBits, hostBits = base.hostBits, partitionBits = 0 } = given;
  const epochMs = toTimeMs(given.epoch) ?? base.epochMs;
  if (epochMs > 0 && epochMs < LOWEST_LIKELY_MS) {
    throw invalid(
      'layout.epoch',
      `is ${quote(given.epoch)}, which looks like seconds or a year. Give ${TIME_RULE}`,
    );
  }
  const fromShard =
    given.shardBits === undefined ? Math.min(partitionBits, base.shardBits - hostBits - 1) : 0;
  const { shardBits = base.shardBits - fromShard } = given;
  const room = 63 - timeBits - shardBits - partitionBits;
  const sequenceBits =
    given.sequenceBits ??
    (partitionBits > fromShard ? Math.max(1, Math.min(base.sequenceBits, room)) : base.sequenceBits);
  const layout = defineLayout({
    ...base,
    epochMs,
    timeBits,
    shardBits,
    sequenceBits,
    hostBits,
    partitionBits,
    reservedShards: given.reservedShards ?? base.reservedShards,
  });
  if (bitsOf(layout) > 63) {
    const sum = `${timeBits} of time, ${shardBits} of shard, ${sequenceBits} of sequence and ${partitionBits} of partition`;
    throw invalid('layout', `has ${bitsOf(layout)} bits (${sum}), and a signed 64-bit column holds 63`);
  }
  if (shardBits <= hostBits) {
    throw invalid(
      'layout.shardBits',
      `must be at least ${hostBits + 1}: hostBits, and one bit for a second primary`,
    );
  }
  const most = 2 ** shardBits - originsOf(layout);
  if (layout.reservedShards > most) {
    throw invalid(
      'layout.reservedShards',
      `must be at most ${most} with ${shardBits} shard bits, to leave one slot`,
    );
  }
  return layout;
}

export function readLayout(value: unknown): Layout {
  if (typeof value === 'object' && value !== null) return readCustom(value);
  return LAYOUTS[read(NAME, value, 'layout') ?? 'default'];
}
