// Every row of the benchmark. A full run gives each part a new process, so that none affects another's code or heap.
import { startApp, type App, type Setup } from './app.js';
import { ARRIVALS } from './arrivals.js';
import { COLD_START } from './cold-start.js';
import { FEATURES, GAPLESS } from './features.js';
import type { Figure } from './figures.js';
import { KEYS } from './keys.js';
import type { Network, Race } from './measure.js';
import { PROBES, runProbe } from './memory.js';
import { ORMS } from './orms.js';
import { PROCESSES } from './processes.js';
import { entriesOf, type Entry } from './races.js';
import { SCOPES } from './scopes.js';
import { SERIES } from './series.js';
import type { Urls } from './servers.js';
import { generatorsOf, STRATEGY_NAMES } from './strategies.js';

/** A row that is not a race, and sets up what it needs on empty servers. */
export interface Scenario {
  id: string;
  run(urls: Urls, isQuick: boolean): Promise<Figure[]>;
}

export type Part = { name: string } & (
  { setup: Setup; rows: Race[] } | { setup?: undefined; rows: Scenario[] }
);

const QUICK_SHARE = 0.002;

function racesOf(part: string, network: Network, entries: Entry[]): Race[] {
  return entries.flatMap(([ours, counts, peers = [], pace]) =>
    counts.map((callers) => ({
      id: `${part} ${ours.name} x${callers} ${network}`,
      part,
      network,
      callers,
      ours,
      peers,
      pace,
    })),
  );
}

function inApp(id: string, setup: Setup, run: (app: App, isQuick: boolean) => Promise<Figure[]>): Scenario {
  return {
    id,
    async run(urls, isQuick) {
      const app = await startApp(urls, setup);
      return run(app, isQuick).finally(() => app.close());
    },
  };
}

const memory = PROBES.map((probe) =>
  inApp(probe.id, probe.setup, (app, isQuick) =>
    isQuick ? runProbe(app, { ...probe, count: probe.count * QUICK_SHARE }, 1) : runProbe(app, probe, 6),
  ),
);

const gaplessWrite = inApp('gapless statements', GAPLESS, async ({ database, Marked }) => {
  const statements: string[] = [];
  database.logger.logQuery = (query) => statements.push(query);
  const rows = Array.from({ length: 1000 }, () => new Marked());
  await database.transaction((manager) => manager.insert(Marked, rows));
  const value = statements.filter((query) => query.includes('idgen_ledger')).length || NaN;
  return [
    { id: 'gapless statements', what: 'Statements that number a write of 1,000 rows', unit: 'count', value },
  ];
});

export const PARTS: Part[] = [
  ...STRATEGY_NAMES.map((name) => ({
    name,
    setup: { generators: generatorsOf(name) },
    rows: (['loopback', '1ms'] as const).flatMap((network) =>
      racesOf(name, network, entriesOf(name, network)),
    ),
  })),
  ...Object.entries({ ...FEATURES, series: SERIES, ...KEYS, ...ORMS }).map(
    ([name, { entries, ...setup }]) => ({
      name,
      setup,
      rows: racesOf(name, 'loopback', entries),
    }),
  ),
  { name: 'arrivals', rows: ARRIVALS },
  { name: 'scopes', rows: SCOPES },
  { name: 'cold start', rows: COLD_START },
  { name: 'processes', rows: PROCESSES },
  { name: 'counts', rows: [...memory, gaplessWrite] },
];
