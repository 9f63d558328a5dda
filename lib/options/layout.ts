import { z } from 'zod';
import { quote } from '../errors.js';
import { bitsOf, defineLayout, type Layout, type LayoutName, LAYOUTS } from '../id/layout.js';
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

const CUSTOM = fields({
  epoch: z
    .custom((value) => tidy(value) === undefined || (toTimeMs(value) ?? -1) >= 0, mustBe(TIME_RULE))
    .optional(),
  timeBits: whole(30, 52),
  shardBits: whole(1, 24),
  sequenceBits: whole(1, 22),
  hostBits: whole(0, 8),
  partitionBits: whole(0, 20),
});

function readCustom(value: unknown): Layout {
  const given = read(CUSTOM, value, 'layout');
  const base = LAYOUTS.default;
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
  return layout;
}

export function readLayout(value: unknown): Layout {
  if (typeof value === 'object' && value !== null) return readCustom(value);
  return LAYOUTS[read(oneOf(Object.keys(LAYOUTS) as LayoutName[]), value, 'layout') ?? 'default'];
}
