// Jest begins with the largest files. A short file that takes long would then run last, with one core idle.
import Sequencer from '@jest/test-sequencer';

/** Parts of the paths of files that take long, the longest first. */
const SLOW = [
  'ledger/transactions',
  'faults/single',
  'sample-app/start',
  'counters/floods',
  'ledger/prisma',
  'package/manifest',
  'counters/copies',
  'test/faults/',
  'test/model/',
  'test/sample-app/',
  'test/cli/',
  'docs/examples',
];

const rank = ({ path }) => SLOW.findIndex((part) => path.includes(part));

export default class extends Sequencer {
  /** Slow files take turns with the others: many start processes of their own, so they must not all run at once. */
  sort(tests) {
    const sorted = super.sort(tests);
    const slow = sorted.filter((test) => rank(test) >= 0).sort((a, b) => rank(a) - rank(b));
    const others = sorted.filter((test) => rank(test) < 0);
    return sorted.flatMap((_, at) => [slow[at], others[at]]).filter(Boolean);
  }
}
