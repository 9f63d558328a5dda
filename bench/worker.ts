// The measured process. Each strategy gets a new one, so that what ran before leaves no mark on its code or heap.
import { startApp } from './app.js';
import { GOALS } from './goals.js';
import { runRace, type Network, type Pace, type Race } from './measure.js';
import { PROBES, runProbe } from './memory.js';
import { racesOf } from './races.js';
import type { Urls } from './servers.js';
import { generatorsOf, STRATEGIES, type Strategy } from './strategies.js';

export interface Job {
  part: Strategy | 'memory';
  urls: Record<Network, Urls>;
  only: string;
  isQuick: boolean;
}

const QUICK: Pace = { warmUpMs: 5, rounds: 1, roundMs: 15 };
const USUAL: Pace = { warmUpMs: 150, rounds: 3, roundMs: 130 };
const FOR_A_GOAL: Pace = { warmUpMs: 500, rounds: 7, roundMs: 300 };
const QUICK_SHARE = 0.02;

const job = JSON.parse(process.argv[2] as string) as Job;
const isWanted = ({ id }: { id: string }): boolean => new RegExp(job.only).test(id);

function paceOf({ id, pace }: Race): Pace {
  if (job.isQuick) return QUICK;
  return pace ?? (GOALS.some(({ race }) => race === id) ? FOR_A_GOAL : USUAL);
}

if (job.part === 'memory') {
  for (const probe of PROBES.filter(isWanted)) {
    const app = await startApp(job.urls.loopback, STRATEGIES);
    const [count, looks] = job.isQuick ? [probe.count * QUICK_SHARE, 1] : [probe.count, 4];
    process.send?.(await runProbe(app, { ...probe, count }, looks));
    await app.close();
  }
} else {
  for (const network of ['loopback', '1ms'] as const) {
    const races = racesOf(job.part, network).filter(isWanted);
    if (races.length === 0) continue;
    const app = await startApp(job.urls[network], generatorsOf(job.part));
    for (const race of races) process.send?.(await runRace(app, race, paceOf(race)));
    await app.close();
  }
}
