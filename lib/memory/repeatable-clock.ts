import { createHash } from 'node:crypto';
import { v4, v7, type Version7Options } from 'uuid';
import type { Clock } from '../plumbing/clock.js';

/** Time moves only when a generator waits, and chance comes from the seed. It sets no timers. */
export function repeatableClock(seed: number, startMs: () => number): Clock {
  let [waitedMs, draws, uuids] = [0, 0, 0];
  const bytes = (): Buffer => createHash('sha256').update(`${seed}:${draws++}`).digest();
  const wallMs = (): number => startMs() + Math.floor(waitedMs);
  const nextV7 = (): Version7Options => ({ msecs: wallMs(), seq: uuids++, random: bytes() });
  return {
    wallMs,
    monotonicMs: () => waitedMs,
    sleep: async (ms) => void (waitedMs += ms),
    block: (ms) => void (waitedMs += ms),
    later: () => () => undefined,
    random: (limit) => bytes().readUInt32BE() % limit,
    uuid: (version) => (version === 7 ? v7(nextV7()) : v4({ random: bytes().subarray(0, 16) })),
    fillUuid7: (into) => v7(nextV7(), into),
  };
}
