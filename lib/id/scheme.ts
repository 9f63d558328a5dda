import { bitsOf, type Layout, originsOf, spareSlotOf } from './layout.js';
import { WORD, type Words } from './words.js';

export interface IdParts {
  /** Unix ms. */
  timestamp: number;
  shard: number;
  sequence: number;
  partition: number;
}

/** A way to pack time, shard and sequence into one number, such that later IDs are higher. */
export interface Scheme {
  /** The stream of the clock script that its positions come from. */
  readonly stream: string;
  /** It holds the times from `startMs` up to, but not including, `endMs`. */
  readonly startMs: number;
  readonly endMs: number;
  /** How many values each part has. */
  readonly shards: number;
  readonly sequences: number;
  readonly partitions: number;
  readonly maxId: bigint;
  /** The shard of IDs that the store puts in order. Slot 0 stands for the spare slot. */
  orderedShard(from: { origin: number; slot: number }): number;
  /** The ID in partition 0. Each further sequence number adds `partitions` to it. */
  compose(timestamp: number, shard: number, sequence: number): bigint;
  /** Gives `undefined` for a number that `compose` cannot make. */
  decompose(id: Words): IdParts | undefined;
}

export function bitScheme(layout: Layout): Scheme {
  const { epochMs, endMs, shardBits, sequenceBits, partitionBits } = layout;
  const [sequences, partitions] = [2 ** sequenceBits, 2 ** partitionBits];
  // Below the time there are at most 33 bits, which a number holds exactly.
  const lowBits = shardBits + sequenceBits + partitionBits;
  const [timeShift, lowValues, perLow] = [BigInt(lowBits), 2 ** lowBits, 2 ** -lowBits];
  const [spareSlot, origins] = [spareSlotOf(layout), originsOf(layout)];
  return {
    stream: 'ordered',
    startMs: epochMs,
    endMs,
    shards: 2 ** shardBits,
    sequences,
    partitions,
    maxId: 2n ** BigInt(bitsOf(layout)) - 1n,
    orderedShard: ({ origin, slot }) => Math.max(slot, spareSlot) * origins + origin,
    compose: (timestamp, shard, sequence) =>
      (BigInt(timestamp - epochMs) << timeShift) + BigInt((shard * sequences + sequence) * partitions),
    decompose({ high, low }) {
      // Each factor is a power of two, so nothing is rounded. `%` on numbers this large would be slow.
      const [fromHigh, fromLow] = [Math.floor(high * WORD * perLow), Math.floor(low * perLow)];
      const timestamp = fromHigh + fromLow + epochMs;
      if (timestamp >= endMs) return undefined;
      const rest = high * WORD - fromHigh * lowValues + (low - fromLow * lowValues);
      const position = Math.floor(rest / partitions);
      const shard = Math.floor(position / sequences);
      return {
        timestamp,
        shard,
        sequence: position - shard * sequences,
        partition: rest - position * partitions,
      };
    },
  };
}
