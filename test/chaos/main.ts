// npm run chaos: see docs/faults.md.
import { parseArgs } from 'node:util';
import { readFlags } from '../../scripts/flags.js';
import { writeSection } from '../../scripts/page.js';
import { nowMs } from '../support/wait.js';
import { LONG, runRow, SHORT, type RowResult } from './matrix.js';
import { report, total } from './report.js';

const USAGE = 'Usage: npm run chaos -- [--long] [--seed <integer>] [--only <part of a row name>] [--write]';
const LONG_MIN_IDS = 100_000_000;

const { long, write, only, seed, rows } = readFlags(USAGE, () => {
  const [flag, text] = [{ type: 'boolean' }, { type: 'string' }] as const;
  const { values } = parseArgs({ options: { long: flag, write: flag, seed: text, only: text } });
  const { long, write, only = '' } = values;
  const seed = Number(values.seed ?? 1);
  if (!Number.isSafeInteger(seed)) throw new Error('--seed takes an integer.');
  if (only && write) throw new Error('--write takes the whole matrix, so it does not go with --only.');

  // A row's seed follows from its place in the whole matrix, so that --only replays the same schedule.
  const rows = (long ? LONG : SHORT)
    .map((row, index) => ({ row, name: `${row.topology} on ${row.engine}`, seed: seed * 1000 + index }))
    .filter(({ name }) => name.includes(only));
  if (rows.length === 0) throw new Error(`No row is named like "${only}".`);
  return { long, write, only, seed, rows };
});

const startMs = nowMs();
const results: RowResult[] = [];
const problems: string[] = [];

async function run({ row, name, seed }: (typeof rows)[number]) {
  console.log(name);
  const result = await runRow(row, seed, (line) => console.log(`  ${line}`));
  const found = [...result.product.findings, ...(result.failure ? [result.failure] : [])];
  for (const text of found) console.log(`  FAILED ${text}`);
  problems.push(...found.map((text) => `${name}: ${text}`));
  results.push(result);
}

for (const row of rows) await run(row);

if (!only) {
  const isShortOfIds = () => long && total(results, ({ product }) => product.ids) < LONG_MIN_IDS;
  while (isShortOfIds() && problems.length === 0)
    await run({ ...rows[0], seed: seed * 1000 + results.length });
  for (const control of ['baseline', 'incr']) {
    if (total(results, ({ controls }) => controls[control].repeats) > 0) continue;
    problems.push(`The control "${control}" showed no repeat, so this run proves nothing.`);
  }
}

const command = `npm run chaos -- ${long ? '--long ' : ''}--seed ${seed}`;
const text = await report(results, command, Math.round((nowMs() - startMs) / 1000));
console.log(`\n${text}`);
if (problems.length > 0) {
  console.error(problems.join('\n'));
  process.exitCode = 1;
} else if (write) {
  await writeSection('faults.md', 'results', [text.trimEnd()]);
}
