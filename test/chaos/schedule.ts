import fc from 'fast-check';
import { canPair, type Fault } from '../support/faults/fault.js';

export interface Episode {
  faults: Fault[];
  holdMs: number;
}

const shuffled = <T>(items: T[], count = items.length) =>
  fc.shuffledSubarray(items, { minLength: count, maxLength: count });

/** Every fault alone and some pairs, in an order and for times that follow from the seed. */
export function schedule(faults: Fault[], pairCount: number, seed: number): Episode[] {
  const draw = <T>(arbitrary: fc.Arbitrary<T>, numRuns = 1) =>
    fc.sample(arbitrary, { seed, numRuns, unbiased: true });
  const pairs = faults.flatMap((first) =>
    faults.filter((second) => canPair(first, second)).map((second) => [first, second]),
  );
  const [chosen] = draw(shuffled(pairs, Math.min(pairCount, pairs.length)));
  const [groups] = draw(shuffled([...faults.map((fault) => [fault]), ...chosen]));
  const holds = draw(fc.integer({ min: 200, max: 1500 }), groups.length);
  const rank = ([{ traits }]: Fault[]) => Number(traits.includes('last'));
  return groups.sort((a, b) => rank(a) - rank(b)).map((group, at) => ({ faults: group, holdMs: holds[at] }));
}
