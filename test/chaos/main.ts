// npm run chaos: see docs/faults.md.
import { parseArgs } from 'node:util';
import { nowMs } from '../support/wait.js';
import { LONG, runRow, SHORT, type RowResult } from './matrix.js';
import { report, total, writeReport } from './report.js';

const USAGE = 'Usage: npm run chaos -- [--long] [--seed <integer>] [--only <part of a row name>] [--write]';
const LONG_MIN_IDS = 100_000_000;

function refuse(reason: string): never {
  console.error(`${reason}\n${USAGE}`);
  process.exit(2);
}

function readFlags() {
  const [flag, text] = [{ type: 'boolean' }, { type: 'string' }] as const;
  try {
    return parseArgs({ options: { long: flag, write: flag, seed: text, only: text } }).values;
  } catch (error) {
    return refuse((error as Error).message);
  }
}

const { long, write, seed: seedText = '1', only = '' } = readFlags();
const seed = Number(seedText);
if (!Number.isSafeInteger(seed)) refuse('--seed takes an integer.');
if (only && write) refuse('--write takes the whole matrix, so it does not go with --only.');

// A row's seed follows from its place in the whole matrix, so that --only replays the same schedule.
const rows = (long ? LONG : SHORT)
  .map((row, index) => ({ row, name: `${row.topology} on ${row.engine}`, seed: seed * 1000 + index }))
  .filter(({ name }) => name.includes(only));
if (rows.length === 0) refuse(`No row is named like "${only}".`);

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
  await writeReport(text);
}
