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
  /** At the start, and after each quarter. */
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
  probe('segment', 'scopes', 100_000, (ids, i) => ids.next('segment', { scope: `tenant-${i}` })),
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

export async function runProbe({ ids, clients }: App, { call, ...probe }: Probe): Promise<ProbeResult> {
  const keysBefore = await clients.plain.dbsize();
  const samples = [heldBytes()];
  let index = 0;
  for (let quarter = 1; quarter <= 4; quarter++) {
    const caller = async (): Promise<void> => {
      while (index < (probe.count * quarter) / 4) await call(ids, index++);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    samples.push(heldBytes());
  }
  return { ...probe, heldBytes: samples, newRedisKeys: (await clients.plain.dbsize()) - keysBefore };
}
