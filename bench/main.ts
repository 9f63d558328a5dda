import { fork } from 'node:child_process';
import { once } from 'node:events';
import { parseArgs } from 'node:util';
import { readFlags } from '../scripts/flags.js';
import { duration } from './figures.js';
import { GOALS } from './goals.js';
import { HEADLINES, writePage } from './page.js';
import { report } from './report.js';
import { PARTS } from './rows.js';
import { describeRun, roundTripMs, withDelay, withServers } from './servers.js';
import type { Job, RowResult } from './worker.js';

const USAGE = `Usage: npm run bench -- [options]
  --quick             Shows that everything runs. Its figures mean little.
  --list              Prints the names of the rows.
  --only <name>       Runs the row of that name, or else every row with that in its name. Repeat it for more rows.
  --profile <folder>  Writes a CPU profile of each measured process there.
  --write             Puts the results into docs/benchmarks.md, and draws its chart.`;

/** Far more than any part needs, so that a run ends even if a part hangs. */
const PART_LIMIT_MS = 240_000;

const ALL_ROWS = PARTS.flatMap(({ rows }) => rows.map(({ id }) => id));

function rowsLike(name: string): string[] {
  const ids = ALL_ROWS.includes(name) ? [name] : ALL_ROWS.filter((id) => id.includes(name));
  if (ids.length === 0) throw new Error(`No row is named like "${name}".`);
  return ids;
}

const flags = readFlags(USAGE, () => {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
  const { values } = parseArgs({
    options: {
      quick: flag,
      list: flag,
      only: { ...text, multiple: true },
      profile: text,
      write: flag,
      help: flag,
    },
  });
  if (values.write && values.only) throw new Error('--write needs the whole run, so it cannot take --only.');
  const wanted = values.only?.flatMap(rowsLike) ?? ALL_ROWS;
  const ids = ALL_ROWS.filter((id) => wanted.includes(id));
  return { ...values, ids };
});

if (flags.list) {
  console.log(flags.ids.join('\n'));
  process.exit();
}

const results: RowResult[] = [];

async function runJob(name: string, job: Job): Promise<void> {
  const profiling = flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
  const child = fork(new URL('worker.ts', import.meta.url), [JSON.stringify(job)], {
    execArgv: [...process.execArgv, '--expose-gc', ...profiling],
    serialization: 'advanced',
    timeout: PART_LIMIT_MS,
  });
  child.on('message', (result: RowResult) => {
    results.push(result);
    console.error(`${process.uptime().toFixed(0).padStart(4)} s  ${result.id}`, result.failure ?? '');
  });
  const [code, signal] = (await once(child, 'close')) as [number | null, string | null];
  if (code !== 0)
    results.push({ id: name, figures: [], failure: `Its process ended with ${code ?? signal}.` });
}

const setting = await withServers((loopback) =>
  withDelay(loopback, 1, async (delayed) => {
    const pingMs = await roundTripMs(loopback.redis);
    // A quick run saves the time that a new process for each part takes.
    const parts = flags.quick
      ? [{ name: 'quick', rows: PARTS.flatMap(({ rows }): { id: string }[] => rows) }]
      : PARTS;
    for (const { name, rows } of parts) {
      const ids = rows.map(({ id }) => id).filter((id) => flags.ids.includes(id));
      if (ids.length > 0)
        await runJob(name, { ids, urls: { loopback, '1ms': delayed }, isQuick: !!flags.quick });
    }
    return `${await describeRun('bench', loopback)} A \`PING\` took ${duration(pingMs)}.`;
  }),
);

const figures = new Map(results.flatMap((result) => result.figures).map((figure) => [figure.id, figure]));
console.log(['', setting, ...report(results, figures)].join('\n\n'));
if (flags.write) await writePage(setting, results, figures);

const needed = flags.only ? [] : [...Object.keys(HEADLINES), ...GOALS.map(({ figure }) => figure)];
const problems = [
  ...results.flatMap(({ id, failure }) => (failure ? `${id} failed: ${failure}` : [])),
  ...needed.flatMap((id) => (figures.has(id) ? [] : `No row measured "${id}".`)),
];
if (problems.length > 0) {
  console.error(`\n${problems.join('\n')}`);
  process.exitCode = 1;
}
