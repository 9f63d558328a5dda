// Each fault of one Redis, and the pairs that matter most. The fault matrix has the other topologies.
import { startSingle } from '../support/topologies/single.js';
import { Trial } from '../support/trial.js';
import { survives } from './survives.js';

describe('every strategy on one Redis', () => {
  survives(
    () => Trial.start(startSingle({ fakeClock: true }), { fakeAppClocks: true }),
    [
      'flush',
      'script flush',
      'eviction',
      'restart, empty',
      'restart from an old snapshot',
      'lost replies',
      'slow network',
      'silent connections',
      'failover with lost writes',
      'two primaries',
      'frozen server',
      'app paused',
      'database down',
      'Redis clock back 1 s',
      'Redis clock back 1 h',
      'Redis clock forward 2 days',
      'app clock back 1 s',
      'app clock back 1 h',
      'app clock forward 1 h',
      'Redis clock back 1 s + flush',
      'Redis clock back 1 h + flush',
      'Redis clock back 1 s + restart from an old snapshot',
      'Redis clock back 1 s + failover with lost writes',
      'Redis clock back 1 s + two primaries',
      'Redis clock forward 2 days + flush',
      'app clock back 1 h + flush',
      'lost replies + flush',
      'slow network + flush',
      'database down + flush',
      'Redis clock forward 1 h',
    ],
  );
});
