import { ENGINES, type Engine } from '../../scripts/servers/index.js';
import type { Verdict } from '../support/history.js';
import { startCluster } from '../support/topologies/cluster.js';
import { startHosts } from '../support/topologies/hosts.js';
import { startSentinel } from '../support/topologies/sentinel.js';
import { startSingle } from '../support/topologies/single.js';
import { Trial } from '../support/trial.js';
import { schedule } from './schedule.js';

const TOPOLOGIES = {
  'one Redis': (engine: Engine) => startSingle({ engine, fakeClock: true }),
  'one Redis, TLS': (engine: Engine) => startSingle({ engine, fakeClock: true, tls: true }),
  'independent hosts': (engine: Engine) => startHosts({ engine, fakeClock: true }),
  Sentinel: (engine: Engine) => startSentinel({ engine }),
  Cluster: (engine: Engine) => startCluster({ engine }),
};

export interface Row {
  topology: keyof typeof TOPOLOGIES;
  engine: Engine;
  pairs: number;
}

export interface RowResult extends Row {
  product: Verdict;
  controls: Record<string, Verdict>;
  episodes: { names: string[]; recoveryMs: number }[];
  /** Why the row ended early: service did not come back, say. */
  failure?: string;
}

export const SHORT: Row[] = [
  { topology: 'one Redis', engine: 'redis-8', pairs: 5 },
  { topology: 'one Redis, TLS', engine: 'redis-7.0', pairs: 1 },
  { topology: 'independent hosts', engine: 'valkey', pairs: 2 },
  { topology: 'Sentinel', engine: 'redis-6.2', pairs: 1 },
  { topology: 'Cluster', engine: 'redis-8', pairs: 2 },
];

export const LONG: Row[] = [
  ...ENGINES.map((engine): Row => ({ topology: 'one Redis', engine, pairs: 12 })),
  { topology: 'one Redis, TLS', engine: 'redis-8', pairs: 4 },
  ...(['independent hosts', 'Sentinel', 'Cluster'] as const).flatMap((topology) =>
    ENGINES.map((engine) => ({ topology, engine, pairs: 4 })),
  ),
];

/** Shorter than many of the faults, so that calls do reach their deadline. */
const TIMEOUT_MS = 1000;

export async function runRow(row: Row, seed: number, log: (line: string) => void): Promise<RowResult> {
  const trial = await Trial.start(TOPOLOGIES[row.topology](row.engine), {
    fakeAppClocks: row.topology === 'one Redis',
    withControls: true,
    job: { options: { timeoutMs: TIMEOUT_MS } },
  });
  const { fleet } = trial;
  const episodes: RowResult['episodes'] = [];
  let doing = 'boot';
  let failure: string | undefined;
  try {
    fleet.boot();
    await fleet.served();
    for (const { faults, holdMs } of schedule(trial.faults, row.pairs, seed)) {
      const names = faults.map(({ name }) => name);
      doing = names.join(' + ');
      const recoveryMs = Math.round(await trial.suffer(faults, holdMs));
      episodes.push({ names, recoveryMs });
      log(`${doing}, for ${holdMs} ms: back in ${recoveryMs} ms`);
    }
    doing = 'shutdown';
    await fleet.finish();
  } catch (error) {
    failure = `${doing}: ${(error as Error).message}`;
  } finally {
    await trial.stop();
  }
  const controls = Object.entries(fleet.controls).map(([tag, history]) => [tag, history.verdict()]);
  return {
    ...row,
    product: fleet.history.verdict(),
    controls: Object.fromEntries(controls),
    episodes,
    failure,
  };
}
