// Whether memory stays flat as IDs, tags and scopes pile up.
import type { IdGenService } from 'nestjs-idgen';
import type { App } from './app.js';
import { whole, type Figure } from './figures.js';

export interface Probe {
  id: string;
  unit: string;
  count: number;
  /** The app has a tag named after each strategy. */
  call(ids: IdGenService, index: number): Promise<string>;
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
  probe('ordered', 'IDs', 5_000_000, (ids) => ids.next('ordered')),
  probe('snowflake', 'IDs', 5_000_000, (ids) => ids.next('snowflake')),
  probe('ordered', 'tags', 500_000, (ids, i) => ids.next(`tag-${i}`)),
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

/** A bounded cache rises and falls, so each half is looked at `looks` times and counts with its peak. */
export async function runProbe(
  { ids }: App,
  { id, unit, count, call }: Probe,
  looks: number,
): Promise<Figure> {
  const held = [heldBytes()];
  let index = 0;
  for (let step = 1; step <= 2 * looks; step++) {
    const caller = async (): Promise<void> => {
      while (index < (count * step) / (2 * looks)) await call(ids, index++);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    held.push(heldBytes());
  }
  const value = Math.max(...held) - Math.max(...held.slice(0, looks + 1));
  return { id, what: `Memory gained in the second half of ${whole(count)} ${unit}`, unit: 'bytes', value };
}
