import { TIMED_TAGS } from '../support/tags.js';
import { startSingle } from '../support/topologies/single.js';
import { Trial } from '../support/trial.js';
import { survives } from './survives.js';

describe('ordered, snowflake and timestamp in four processes', () => {
  survives(
    () => Trial.start(startSingle({}), { tags: TIMED_TAGS }),
    [
      'flush',
      'script flush',
      'eviction',
      'lost replies',
      'restart, empty',
      'restart from an old snapshot',
      'failover with lost writes',
      'two primaries',
    ],
    600,
  );
});
