// Whether memory stays flat as IDs, tags and scopes pile up.
import type { IdGenService } from 'nestjs-idgen';
import type { App, Setup } from './app.js';
import { whole, type Figure } from './figures.js';
import { seriesOf } from './series.js';
import { STRATEGIES, type Strategy } from './strategies.js';

export interface Probe {
  id: string;
  unit: string;
  count: number;
  setup: Setup;
  call(ids: IdGenService, index: number): Promise<string>;
}

/** What compiled code and the collector's bookkeeping come and go by. */
export const NOISE_BYTES = 1e6;

const CALLERS = 1024;

/** The app's tag `id` has the strategy. */
const probe = (strategy: Strategy, unit: string, count: number, call: Probe['call']): Probe => ({
  id: `memory ${strategy} ${unit}`,
  unit: `\`${strategy}\` ${unit}`,
  count,
  setup: { generators: { id: STRATEGIES[strategy] } },
  call,
});

const inNewScope: Probe['call'] = (ids, i) => ids.next('id', { scope: `tenant-${i}` });

export const PROBES: Probe[] = [
  probe('ordered', 'IDs', 4_000_000, (ids) => ids.next('id')),
  probe('snowflake', 'IDs', 4_000_000, (ids) => ids.next('id')),
  probe('ordered', 'tags', 400_000, (ids, i) => ids.next(`tag-${i}`)),
  probe('counter', 'scopes', 400_000, inNewScope),
  probe('serial', 'scopes', 200_000, inNewScope),
  // Its first quarter must fill the cache of series, which holds up to 20,000.
  probe('serial', 'series', 120_000, (ids, i) =>
    ids.next('id', { scope: `tenant-${i}`, series: seriesOf(i) }),
  ),
  {
    id: 'memory redis-ledger scopes',
    unit: "`counter` scopes with `ledger: 'redis'`",
    count: 200_000,
    setup: { generators: { id: STRATEGIES.counter }, servers: 'redis' },
    call: inNewScope,
  },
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

/**
 * Compares the first quarter of the calls with the rest. A bounded cache rises and falls, so each of the two counts
 * with its peak. Each quarter is looked at `looks` times.
 */
export async function runProbe(
  { ids }: App,
  { id, unit, count, call }: Probe,
  looks: number,
): Promise<Figure[]> {
  const held: number[] = [];
  let index = 0;
  for (let step = 1; step <= 4 * looks; step++) {
    const caller = async (): Promise<void> => {
      while (index < (count * step) / (4 * looks)) await call(ids, index++);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    held.push(heldBytes());
  }
  const [early, late] = [Math.max(...held.slice(0, looks)), Math.max(...held.slice(looks))];
  const [quarter, all] = [whole(count / 4), whole(count)];
  return [
    { id: `${id}: early`, what: `Heap by ${quarter} ${unit}`, unit: 'bytes', value: early },
    { id: `${id}: late`, what: `Heap by ${all} ${unit}`, unit: 'bytes', value: late },
    {
      id,
      what: `Heap gained from ${quarter} to ${all} ${unit}`,
      unit: 'bytes',
      value: Math.max(0, late - early),
    },
  ];
}
