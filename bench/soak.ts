// Keeps every strategy busy, and shows whether memory, handles or Redis keys grow.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startApp, type App } from './app.js';
import { megabytes, short, whole } from './figures.js';
import { readFlags } from '../scripts/flags.js';
import { heldBytes, NOISE_BYTES } from './memory.js';
import { paddedTable } from '../scripts/table.js';
import { describeRun, withServers } from './servers.js';
import { STRATEGIES, STRATEGY_NAMES } from './strategies.js';

const USAGE = `Usage: npm run bench:soak -- [options]
  --minutes <n>  How long to run. Default: 10.`;

const SAMPLES = 10;
const CALLERS = 64;
const SCOPES = 100;

interface Gauge {
  name: string;
  read(app: App): number | Promise<number>;
  show(value: number): string;
  /** How far the second half may rise above the first. */
  slack: number;
}

const GAUGES: Gauge[] = [
  { name: 'Heap', read: heldBytes, show: megabytes, slack: NOISE_BYTES },
  // The allocator keeps freed pages for a while.
  { name: 'Resident', read: () => process.memoryUsage.rss(), show: megabytes, slack: 20e6 },
  // The report lists all handles, also those that do not keep the process alive. The ledger's comes and goes.
  {
    name: 'Handles',
    read: () => (process.report.getReport() as { libuv: [] }).libuv.length,
    show: whole,
    slack: 1,
  },
  // Midnight starts a new period of the serial.
  { name: 'Redis keys', read: ({ clients }) => clients.plain.dbsize(), show: whole, slack: 1 },
];

const flags = readFlags(USAGE, () => {
  const flag = { type: 'boolean' } as const;
  const { values } = parseArgs({ options: { minutes: { type: 'string' }, help: flag } });
  const minutes = Number(values.minutes ?? 10);
  if (!(minutes > 0 && minutes < Infinity)) throw new Error('--minutes takes a number above 0.');
  return { ...values, minutes };
});

/** Gives the number of IDs made. */
async function mixedCalls({ ids }: App, turn: number): Promise<number> {
  const results = await Promise.all([
    ...STRATEGY_NAMES.flatMap((tag) => [
      ...Array.from({ length: CALLERS }, () => ids.next(tag)),
      ids.nextMany(tag, 100),
    ]),
    ids.next(`tag-${turn}`),
    ids.next('counter', { scope: `tenant-${turn % SCOPES}` }),
  ]);
  await nextTurn();
  return results.flat().length;
}

const samples: number[][] = [];
const rows = [['Minute', 'IDs so far', ...GAUGES.map(({ name }) => name)]];

const setting = await withServers(async (urls) => {
  const app = await startApp(urls, { generators: STRATEGIES });
  const startMs = performance.now();
  let [turn, issued] = [0, 0];
  for (let sample = 1; sample <= SAMPLES; sample++) {
    const minute = (flags.minutes * sample) / SAMPLES;
    while (performance.now() - startMs < minute * 60_000) issued += await mixedCalls(app, turn++);
    const values = await Promise.all(GAUGES.map(async (gauge) => gauge.read(app)));
    samples.push(values);
    rows.push([whole(minute), short(issued), ...GAUGES.map(({ show }, i) => show(values[i] ?? NaN))]);
    console.error(rows.at(-1)?.join('  '));
  }
  await app.close();
  return describeRun('bench:soak', urls);
});

const flat = GAUGES.map(({ slack }, i) => {
  const values = samples.map((sample) => sample[i] ?? NaN);
  return Math.max(...values.slice(SAMPLES / 2)) <= Math.max(...values.slice(0, SAMPLES / 2)) + slack;
});
const blocks = [
  setting,
  paddedTable([...rows, ['', '', ...flat.map((isFlat) => (isFlat ? 'flat' : '**grows**'))]]),
];
console.log(['', ...blocks].join('\n\n'));
if (flat.includes(false)) process.exitCode = 1;
