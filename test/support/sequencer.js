// Jest begins with the largest files. A short file that takes long would then run last, with one core idle.
import Sequencer from '@jest/test-sequencer';

const SLOW =
  /test\/(faults|model|sample-app|cli)\/|floods|ledger\/(prisma|transactions)|docs\/examples|package\/manifest/;

export default class extends Sequencer {
  /** Slow files take turns with the others: many start processes of their own, so they must not all run at once. */
  sort(tests) {
    const sorted = super.sort(tests);
    const [slow, others] = [true, false].map((kind) => sorted.filter(({ path }) => SLOW.test(path) === kind));
    return sorted.flatMap((_, at) => [slow[at], others[at]]).filter(Boolean);
  }
}
