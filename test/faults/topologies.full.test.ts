import { startCluster } from '../support/topologies/cluster.js';
import { startHosts } from '../support/topologies/hosts.js';
import { startSentinel } from '../support/topologies/sentinel.js';
import { Trial } from '../support/trial.js';
import { survives } from './survives.js';

describe('every strategy on independent hosts', () => {
  survives(
    () => Trial.start(startHosts({ fakeClock: true })),
    ['restart, empty', 'frozen server', 'flush', 'Redis clock back 1 s', 'Redis clock back 1 h + flush'],
  );
});

describe('every strategy on Sentinel', () => {
  survives(
    () => Trial.start(startSentinel({})),
    ['automatic failover with lost writes', 'SENTINEL FAILOVER', 'frozen primary replaced, then thawed'],
  );
});

describe('every strategy on Cluster', () => {
  survives(
    () => Trial.start(startCluster({})),
    [
      'flush',
      'script flush',
      'resharding',
      'automatic failover with lost writes',
      'CLUSTER FAILOVER TAKEOVER',
    ],
  );
});
