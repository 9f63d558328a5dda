import { createHash } from 'node:crypto';
import { v4, v7 } from 'uuid';
import type { Clock } from '../../batching/clock.js';

/** Time moves only when a generator waits, and chance comes from the seed. It sets no timers. */
export function repeatableClock(seed: number, startMs: () => number): Clock {
  let [waitedMs, draws, uuids] = [0, 0, 0];
  const bytes = (): Buffer => createHash('sha256').update(`${seed}:${draws++}`).digest();
  const wallMs = (): number => startMs() + Math.floor(waitedMs);
  return {
    wallMs,
    monotonicMs: () => waitedMs,
    sleep: async (ms) => void (waitedMs += ms),
    block: (ms) => void (waitedMs += ms),
    later: () => () => undefined,
    random: (limit) => bytes().readUInt32BE() % limit,
    uuid: (version) =>
      version === 7
        ? v7({ msecs: wallMs(), seq: uuids++, random: bytes() })
        : v4({ random: bytes().subarray(0, 16) }),
  };
}
