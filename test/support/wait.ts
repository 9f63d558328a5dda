import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** The machine's monotonic clock: the same in every process, and untouched by a step of the wall clock. */
export const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

/** Polls until `probe` gives a truthy value. A probe that throws counts as "not yet". */
export async function until<T>(what: string, probe: () => T | Promise<T>, limitMs = 45_000) {
  const deadlineMs = nowMs() + limitMs;
  let cause: unknown;
  do {
    try {
      const value = await probe();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    await sleep(20);
  } while (nowMs() < deadlineMs);
  throw new Error(`Gave up waiting until ${what}.`, { cause });
}
