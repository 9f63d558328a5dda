// The rows of the short matrix and of the long one.
import type { Engine } from '../../scripts/servers/index.js';
import { startCluster } from '../support/topologies/cluster.js';
import { startHosts } from '../support/topologies/hosts.js';
import { startSentinel } from '../support/topologies/sentinel.js';
import { startSingle } from '../support/topologies/single.js';
import { runBilling, type Size } from './billing/bill.js';
import { CHANGES } from './changes/changes.js';
import { runChanges } from './changes/play.js';
import type { Row } from './row.js';
import type { Plan } from './schedule.js';
import { FAILOVERS, GAP_CONTROL, GAPLESS, SETUPS } from './setups.js';
import { sqlRow } from './sql.js';
import { DEFAULT_TIMEOUT, runTrial } from './trials.js';

const ALL = Infinity;
/** For the short matrix's rows that are not about counters alone. */
const LIGHT = { countersEveryMs: 150 };
const AUTOMATIC = 'automatic failover with lost writes';

/** Each with the faults that no row of it goes without. */
const TOPOLOGIES = {
  'one Redis': {
    start: (engine: Engine) => startSingle({ engine, fakeClock: true }),
    always: [
      'restart from an old snapshot',
      'failover with lost writes',
      'two primaries',
      'Redis clock back 1 s',
    ],
  },
  'one Redis, TLS': {
    start: (engine: Engine) => startSingle({ engine, fakeClock: true, tls: true }),
    always: ['restart, empty'],
  },
  'independent hosts': {
    start: (engine: Engine) => startHosts({ engine, fakeClock: true }),
    always: ['restart, empty', 'frozen server', 'Redis clock back 1 s', 'Redis clock back 1 h + flush'],
  },
  Sentinel: {
    start: (engine: Engine) => startSentinel({ engine }),
    always: [AUTOMATIC, 'SENTINEL FAILOVER', 'frozen primary replaced, then thawed'],
  },
  Cluster: {
    start: (engine: Engine) => startCluster({ engine }),
    always: [AUTOMATIC, 'resharding', 'CLUSTER FAILOVER TAKEOVER', 'script flush + flush'],
  },
};

function faultRow(
  topology: keyof typeof TOPOLOGIES,
  engine: Engine,
  others: number,
  pairs: number,
  more?: Partial<Plan>,
): Row {
  const { start, always } = TOPOLOGIES[topology];
  const setup = {
    start: () => start(engine),
    fakeAppClocks: topology === 'one Redis',
    withControls: true,
    // test/faults runs one Redis with the default timeout.
    ...(!topology.startsWith('one Redis') && DEFAULT_TIMEOUT),
  };
  const run: Row['run'] = (seed, log) => runTrial(setup, { always, others, pairs, ...more }, seed, log);
  return { group: 'faults', name: `${topology} on ${engine}`, run };
}

function setupRows(
  group: Row['group'],
  entries: typeof SETUPS,
  others: number,
  pairs: number,
  more?: Partial<Plan>,
): Row[] {
  return entries.map(([name, setup, always]) => ({
    group,
    name,
    run: (seed, log) => runTrial(setup, { always, others, pairs, ...more }, seed, log),
  }));
}

/** One row, so that the changes share their processes. `only` narrows it to the changes with that in their name. */
function changeRows(pairs: number, controls: number, only: string): Row[] {
  const named = CHANGES.filter(({ name }) => name.includes(only));
  const isNarrowed = named.length > 0 && named.length < CHANGES.length;
  const name = isNarrowed ? `operator changes: ${only}` : 'operator changes';
  return [
    {
      group: 'changes',
      name,
      run: (seed, log) => runChanges(isNarrowed ? named : CHANGES, { pairs, controls }, seed, log),
    },
  ];
}

const billingRow = (size: Size): Row => ({
  group: 'billing',
  name: `billing ${size.tenants} tenants`,
  run: (seed, log) => runBilling(size, seed, log),
});

export const shortMatrix = (only: string): Row[] => [
  faultRow('one Redis', 'redis-8', 0, 3, LIGHT),
  faultRow('one Redis, TLS', 'redis-7.0', 0, 1, LIGHT),
  faultRow('independent hosts', 'valkey', 0, 1, LIGHT),
  faultRow('Sentinel', 'redis-6.2', 0, 0, LIGHT),
  faultRow('Cluster', 'redis-8', 0, 0, LIGHT),
  ...setupRows('setups', SETUPS, 0, 0, LIGHT),
  ...changeRows(3, 3, only),
  ...setupRows('gapless', GAPLESS, 0, 0),
  ...setupRows('failovers', FAILOVERS, 0, 0),
  ...setupRows('faults', [GAP_CONTROL], 0, 0),
  sqlRow(0, 0),
  billingRow({ tenants: 20, drafts: 120, kills: 1 }),
];

export const longMatrix = (only: string): Row[] => [
  faultRow('one Redis', 'redis-8', ALL, 6),
  ...(['redis-6.2', 'redis-7.0', 'valkey'] as const).map((engine) => faultRow('one Redis', engine, 3, 3)),
  faultRow('one Redis, TLS', 'redis-8', 4, 2),
  faultRow('independent hosts', 'valkey', ALL, 3),
  faultRow('Sentinel', 'redis-6.2', ALL, 2),
  faultRow('Sentinel', 'valkey', 1, 1),
  faultRow('Cluster', 'redis-8', ALL, 2),
  faultRow('Cluster', 'redis-7.0', 1, 1),
  ...setupRows('setups', SETUPS, 3, 2),
  ...changeRows(12, ALL, only),
  ...setupRows('gapless', GAPLESS, 3, 2),
  ...setupRows('failovers', FAILOVERS, ALL, 6),
  ...setupRows('faults', [GAP_CONTROL], 0, 0),
  sqlRow(2, 2),
  billingRow({ tenants: 2000, drafts: 5000, kills: 5 }),
];
