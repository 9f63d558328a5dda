import { type Layout, MAX_ID, originsOf } from '../id/layout.js';
import type { Scheme } from '../id/scheme.js';
import { WORD } from '../id/words.js';

const DATE_DIGITS = 15;

/** `yyMMddHHmmssSSS`, which a number holds exactly. */
function digitsOf(localMs: number): number {
  const date = new Date(localMs);
  const day = ((date.getUTCFullYear() % 100) * 100 + date.getUTCMonth() + 1) * 100 + date.getUTCDate();
  const second = (date.getUTCHours() * 100 + date.getUTCMinutes()) * 100 + date.getUTCSeconds();
  return day * 1e9 + second * 1000 + date.getUTCMilliseconds();
}

function timeOf(digits: number): number {
  const pair = (shift: number): number => Math.floor(digits / shift) % 100;
  return Date.UTC(
    2000 + pair(1e13),
    pair(1e11) - 1,
    pair(1e9),
    pair(1e7),
    pair(1e5),
    pair(1e3),
    digits % 1000,
  );
}

/**
 * The date as digits, then a suffix that is shared out among the origins. From 2010 the year has no leading zero,
 * and until the end of 2092 nineteen digits fit a signed 64-bit column.
 */
export function dateScheme(layout: Layout, digits: number, offsetMs: number): Scheme {
  const divisor = 10 ** (digits - DATE_DIGITS);
  const suffixes = BigInt(divisor);
  const shards = originsOf(layout);
  const sequences = Math.floor(divisor / shards);
  const [startMs, endMs] = [Date.UTC(2010, 0) - offsetMs, Date.UTC(2093, 0) - offsetMs];
  return {
    stream: `timestamp${digits}`,
    startMs,
    endMs,
    shards,
    sequences,
    partitions: 1,
    maxId: MAX_ID,
    orderedShard: ({ origin }) => origin,
    compose: (timestamp, shard, sequence) =>
      BigInt(digitsOf(timestamp + offsetMs)) * suffixes + BigInt(shard * sequences + sequence),
    decompose({ high, low }) {
      // Long division, a word at a time.
      const rest = (high % divisor) * WORD + low;
      const [date, suffix] = [Math.floor(high / divisor) * WORD + Math.floor(rest / divisor), rest % divisor];
      const timestamp = timeOf(date) - offsetMs;
      const shard = Math.floor(suffix / sequences);
      const valid = digitsOf(timestamp + offsetMs) === date && timestamp >= startMs && timestamp < endMs;
      return valid && shard < shards
        ? { timestamp, shard, sequence: suffix % sequences, partition: 0 }
        : undefined;
    },
  };
}
