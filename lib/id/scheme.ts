import { bitsOf, type Layout, orderedSlotOf, originsOf } from './layout.js';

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
  /** The shard of origin 0, for IDs that the clock script puts in order. */
  readonly orderedShard: number;
  /** The ID in partition 0. Each further sequence number adds `partitions` to it. */
  compose(timestamp: number, shard: number, sequence: number): bigint;
  /** Gives `undefined` for a number that `compose` cannot make. */
  decompose(id: bigint): IdParts | undefined;
}

export function bitScheme(layout: Layout): Scheme {
  const { epochMs, shardBits, sequenceBits, partitionBits } = layout;
  const [sequences, partitions] = [2 ** sequenceBits, 2 ** partitionBits];
  // Below the time there are at most 33 bits, which a number holds exactly.
  const lowBits = shardBits + sequenceBits + partitionBits;
  const timeShift = BigInt(lowBits);
  return {
    stream: 'ordered',
    startMs: epochMs,
    endMs: layout.endMs,
    shards: 2 ** shardBits,
    sequences,
    partitions,
    maxId: 2n ** BigInt(bitsOf(layout)) - 1n,
    orderedShard: orderedSlotOf(layout) * originsOf(layout),
    compose: (timestamp, shard, sequence) =>
      (BigInt(timestamp - epochMs) << timeShift) + BigInt((shard * sequences + sequence) * partitions),
    decompose(id) {
      const timestamp = Number(id >> timeShift) + epochMs;
      if (timestamp >= layout.endMs) return undefined;
      const low = Number(BigInt.asUintN(lowBits, id));
      const position = Math.floor(low / partitions);
      const shard = Math.floor(position / sequences);
      return { timestamp, shard, sequence: position % sequences, partition: low % partitions };
    },
  };
}
