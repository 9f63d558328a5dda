import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { parseArgs } from 'node:util';
import { chart } from './chart.js';
import { duration, short } from './figures.js';
import { readFlags } from '../scripts/flags.js';
import { GOALS } from './goals.js';
import type { RaceResult } from './measure.js';
import { PROBES, type ProbeResult } from './memory.js';
import { writeSection } from '../scripts/page.js';
import { racesOf } from './races.js';
import { details, summary } from './report.js';
import { describeRun, roundTripMs, withDelay, withServers } from './servers.js';
import { STRATEGY_NAMES } from './strategies.js';
import type { Job } from './worker.js';

const USAGE = `Usage: npm run bench -- [options]
  --quick             Shows that everything runs. Its figures mean little.
  --only <regex>      Runs the races whose name matches, such as "ordered next x64 loopback" or "memory".
  --profile <folder>  Writes a CPU profile of each measured process there.
  --write             Puts the results into docs/benchmarks.md, and draws its chart.`;

function namesOf(part: Job['part']): string[] {
  const items = part === 'memory' ? PROBES : [...racesOf(part, 'loopback'), ...racesOf(part, '1ms')];
  return items.map(({ id }) => id);
}

const flags = readFlags(USAGE, () => {
  const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
  const { values } = parseArgs({
    options: { quick: flag, only: text, profile: text, write: flag, help: flag },
  });
  if (values.write && values.only) throw new Error('--write needs the whole run, so it cannot take --only.');
  const only = new RegExp(values.only ?? '');
  const parts = [...STRATEGY_NAMES, 'memory' as const].filter((part) =>
    namesOf(part).some((id) => only.test(id)),
  );
  if (parts.length === 0) throw new Error(`No race matches ${only}.`);
  return { ...values, parts };
});

const races: RaceResult[] = [];
const probes: ProbeResult[] = [];

async function runJob(job: Job): Promise<void> {
  const profiling = flags.profile ? ['--cpu-prof', `--cpu-prof-dir=${flags.profile}`] : [];
  const execArgv = [...process.execArgv, '--expose-gc', ...profiling];
  const child = fork(new URL('worker.ts', import.meta.url), [JSON.stringify(job)], {
    execArgv,
    serialization: 'advanced',
  });
  child.on('message', (result: RaceResult | ProbeResult) => {
    if ('ours' in result) races.push(result);
    else probes.push(result);
    console.error(result.id, 'ours' in result ? `${short(result.ours.rate)}/s` : '');
  });
  const [code, signal] = (await once(child, 'close')) as [number | null, string | null];
  if (code !== 0) throw new Error(`The process for ${job.part} ended with ${code ?? signal}.`);
}

const setting = await withServers((loopback) =>
  withDelay(loopback, async (delayed) => {
    const [nearMs, farMs] = [await roundTripMs(loopback.redis), await roundTripMs(delayed.redis)];
    const urls = { loopback, '1ms': delayed };
    for (const part of flags.parts)
      await runJob({ part, urls, only: flags.only ?? '', isQuick: !!flags.quick });
    return `${await describeRun('bench', loopback)}
A \`PING\` took ${duration(nearMs)} on loopback, and ${duration(farMs)} with the added latency.`;
  }),
);

const lost = flags.only ? undefined : GOALS.find(({ race }) => !races.some(({ id }) => id === race));
if (lost) throw new Error(`A goal needs the race "${lost.race}", and there is none.`);

console.log(['', setting, ...details(races, probes), ...summary(races, probes)].join('\n\n'));
if (flags.write) {
  await writeFile(new URL('../docs/benchmarks.svg', import.meta.url), chart(races));
  const image = '![IDs a second of this package and its peers](benchmarks.svg)';
  await writeSection('benchmarks.md', 'results', [
    setting,
    image,
    ...summary(races, probes),
    ...details(races, probes),
  ]);
}
