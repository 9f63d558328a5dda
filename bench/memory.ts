// Whether memory stays flat as IDs, tags and scopes pile up.
import type { IdGenService } from 'nestjs-idgen';
import type { App } from './app.js';

export interface Probe {
  id: string;
  unit: string;
  count: number;
  /** The app has a tag named after each strategy. */
  call(ids: IdGenService, index: number): Promise<string>;
}

export interface ProbeResult extends Omit<Probe, 'call'> {
  /** At the start, and at the peak of each quarter. */
  heldBytes: number[];
  newRedisKeys: number;
}

/** What compiled code and the collector's bookkeeping come and go by. */
export const NOISE_BYTES = 1e6;

const CALLERS = 1024;

const probe = (strategy: string, unit: string, count: number, call: Probe['call']): Probe => ({
  id: `memory ${strategy} ${unit}`,
  unit: `\`${strategy}\` ${unit}`,
  count,
  call,
});

export const PROBES = [
  probe('ordered', 'IDs', 10_000_000, (ids) => ids.next('ordered')),
  probe('snowflake', 'IDs', 10_000_000, (ids) => ids.next('snowflake')),
  probe('ordered', 'tags', 1_000_000, (ids, i) => ids.next(`tag-${i}`)),
  probe('counter', 'scopes', 100_000, (ids, i) => ids.next('counter', { scope: `tenant-${i}` })),
  probe('serial', 'scopes', 100_000, (ids, i) => ids.next('serial', { scope: `tenant-${i}` })),
];

/** The heap and its buffers, after a full collection. */
export function heldBytes(): number {
  if (!globalThis.gc) throw new Error('Run Node with --expose-gc.');
  // Buffers that one collection frees are counted out by the next.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

/** A bounded cache rises and falls, so each quarter is looked at `looks` times and counts with its peak. */
export async function runProbe(
  { ids, clients }: App,
  { call, ...probe }: Probe,
  looks: number,
): Promise<ProbeResult> {
  const keysBefore = await clients.plain.dbsize();
  const peaks = [heldBytes()];
  let index = 0;
  for (let step = 1; step <= 4 * looks; step++) {
    const caller = async (): Promise<void> => {
      while (index < (probe.count * step) / (4 * looks)) await call(ids, index++);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    const quarter = Math.ceil(step / looks);
    peaks[quarter] = Math.max(peaks[quarter] ?? 0, heldBytes());
  }
  return { ...probe, heldBytes: peaks, newRedisKeys: (await clients.plain.dbsize()) - keysBefore };
}
