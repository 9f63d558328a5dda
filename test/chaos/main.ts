// npm run chaos: see docs/faults.md.
import { parseArgs } from 'node:util';
import { readFlags } from '../../scripts/flags.js';
import { writeSection } from '../../scripts/page.js';
import { stopIdleProcesses } from '../support/app-process.js';
import { nowMs } from '../support/wait.js';
import { longMatrix, shortMatrix } from './matrix.js';
import { CONTROLS, controlTotal, details, summary } from './report.js';
import { problemsOf, type RowResult } from './row.js';

const USAGE =
  'Usage: npm run chaos -- [--long] [--seed <integer>] [--only <part of the name of a row or a change>] [--write]';

/** A row keeps about half a core busy. The long matrix still runs one at a time, because its times are published. */
const SIDE_BY_SIDE = 3;

const secondsSince = (startMs: number) => Math.round((nowMs() - startMs) / 1000);

const { long, write, only, seed, rows } = readFlags(USAGE, () => {
  const [flag, text] = [{ type: 'boolean' }, { type: 'string' }] as const;
  const { values } = parseArgs({ options: { long: flag, write: flag, seed: text, only: text } });
  const { long, write, only = '' } = values;
  const seed = Number(values.seed ?? 1);
  if (!Number.isSafeInteger(seed)) throw new Error('--seed takes an integer.');
  if (only && write) throw new Error('--write takes the whole matrix, so it does not go with --only.');

  // A row's seed follows from its place in the whole matrix, so that --only replays the same schedule.
  const rows = (long ? longMatrix(only) : shortMatrix(only))
    .map((row, index) => ({ ...row, seed: seed * 1000 + index }))
    .filter(({ name }) => name.includes(only));
  if (rows.length === 0) throw new Error(`No row or change is named like "${only}".`);
  return { long, write, only, seed, rows };
});

async function runRow(row: (typeof rows)[number]): Promise<RowResult> {
  // Rows that run side by side print when they end.
  const lines: string[] = [];
  const print = long ? console.log : (line: string) => lines.push(line);
  print(row.name);
  const startMs = nowMs();
  const outcome = await row
    .run(row.seed, (line) => print(`  ${line}`))
    .catch((error) => ({
      verdicts: [],
      controls: {},
      episodes: [],
      failures: [`It did not start: ${error}`],
    }));
  for (const text of problemsOf(outcome)) print(`  FAILED ${text}`);
  for (const line of lines) console.log(line);
  return { ...row, ...outcome, seconds: secondsSince(startMs) };
}

const startMs = nowMs();
const results: RowResult[] = [];
// The changes take longest, so they begin first.
const waiting = rows.toSorted((a, b) => Number(b.group === 'changes') - Number(a.group === 'changes'));
await Promise.all(
  Array.from({ length: long ? 1 : SIDE_BY_SIDE }, async () => {
    for (let row; (row = waiting.shift());) results[rows.indexOf(row)] = await runRow(row);
  }),
);
await stopIdleProcesses();

const problems = results.flatMap((result) => problemsOf(result).map((text) => `${result.name}: ${text}`));
for (const control of only ? [] : Object.keys(CONTROLS)) {
  if (controlTotal(results, control) === 0)
    problems.push(`The control "${control}" did not fail, so this run proves nothing.`);
}

const blocks = summary(
  results,
  `npm run chaos -- ${long ? '--long ' : ''}--seed ${seed}`,
  secondsSince(startMs),
);
console.log(['', ...details(results), ...blocks].join('\n\n'));
if (write) await writeSection('faults.md', 'results', blocks);
if (problems.length > 0) {
  console.error(`\n${problems.join('\n')}`);
  process.exitCode = 1;
}
