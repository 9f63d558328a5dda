/** How the bits of an `ordered` or `snowflake` ID are spent, from the highest: time, shard, sequence, partition. */
export interface Layout {
  readonly epochMs: number;
  readonly timeBits: number;
  readonly shardBits: number;
  readonly sequenceBits: number;
  readonly partitionBits: number;
  /** The lowest bits of the shard. Above them come one lane bit, and then the slot. */
  readonly hostBits: number;
  /** Shards below this number are left to another issuer. */
  readonly reservedShards: number;
  /** The first Unix ms that the time bits cannot hold. */
  readonly endMs: number;
}

/** The highest value of a signed 64-bit column. */
export const MAX_ID = 2n ** 63n - 1n;

const LAST_DATE_MS = 8.64e15;

export function defineLayout(parts: Omit<Layout, 'endMs'>): Layout {
  return Object.freeze({ ...parts, endMs: Math.min(parts.epochMs + 2 ** parts.timeBits, LAST_DATE_MS) });
}

const DEFAULT = {
  epochMs: Date.UTC(2015, 0, 1),
  timeBits: 41,
  shardBits: 12,
  sequenceBits: 10,
  partitionBits: 0,
  hostBits: 2,
  reservedShards: 0,
};

export const LAYOUTS = {
  default: defineLayout(DEFAULT),
  unix: defineLayout({ ...DEFAULT, epochMs: 0, reservedShards: 16 }),
  twitter: defineLayout({ ...DEFAULT, epochMs: 1_288_834_974_657, shardBits: 10, sequenceBits: 12 }),
  'safe-integer': defineLayout({ ...DEFAULT, shardBits: 3, sequenceBits: 9 }),
};

export type LayoutName = keyof typeof LAYOUTS;

export function bitsOf(layout: Layout): number {
  return layout.timeBits + layout.shardBits + layout.sequenceBits + layout.partitionBits;
}

/** An origin is a host and a lane: `lane * hosts + host`. No two primaries serve from the same one. */
export function originsOf(layout: Layout): number {
  return 2 ** (layout.hostBits + 1);
}

export function slotsOf(layout: Layout): number {
  return 2 ** layout.shardBits / originsOf(layout);
}

/** The lowest slot that is not reserved. It is never a ticket's, so `ordered` can always use it. */
export function spareSlotOf(layout: Layout): number {
  return Math.ceil(layout.reservedShards / originsOf(layout));
}

/** The host number of the ledger. */
export function lastHostOf(layout: Layout): number {
  return 2 ** layout.hostBits - 1;
}

/** The layout as Redis remembers it. */
export function describeLayout(layout: Layout): string {
  const { epochMs, timeBits, shardBits, sequenceBits, partitionBits, hostBits, reservedShards } = layout;
  return `${epochMs}/${timeBits}/${shardBits}/${sequenceBits}/${partitionBits}/${hostBits}/${reservedShards}`;
}
