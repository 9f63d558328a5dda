import fc from 'fast-check';
import { canPair, faultNamed, type Fault } from '../support/faults/fault.js';

export interface Plan {
  /** The faults that are always caused. `a + b` is two at once. */
  always: string[];
  /** How many of the other faults are, and how many pairs of any. */
  others: number;
  pairs: number;
  /** Fewer calls to counters, so that other rows can run beside this one. */
  countersEveryMs?: number;
}

export interface Episode {
  faults: Fault[];
  holdMs: number;
}

const draw = <T>(arbitrary: fc.Arbitrary<T>, seed: number, numRuns = 1) =>
  fc.sample(arbitrary, { seed, numRuns, unbiased: true });

/** Up to `count` of the items, in an order that follows from the seed. */
export function sample<T>(items: T[], count: number, seed: number): T[] {
  const length = Math.min(count, items.length);
  return draw(fc.shuffledSubarray(items, { minLength: length, maxLength: length }), seed)[0];
}

/** Faults alone and in pairs, in an order and for times that follow from the seed. */
export function schedule(faults: Fault[], plan: Plan, seed: number): Episode[] {
  const fixed = plan.always.map((names) => names.split(' + ').map((name) => faultNamed(faults, name)));
  const rest = faults.filter(({ name }) => !plan.always.includes(name));
  const singles = sample(rest, plan.others, seed).map((fault) => [fault]);
  const pairs = faults.flatMap((first) =>
    faults.filter((second) => canPair(first, second)).map((second) => [first, second]),
  );
  const groups = sample([...fixed, ...singles, ...sample(pairs, plan.pairs, seed)], Infinity, seed);
  const holds = draw(fc.integer({ min: 200, max: 1500 }), seed, groups.length);
  const rank = ([{ traits }]: Fault[]) => Number(traits.includes('last'));
  return groups.sort((a, b) => rank(a) - rank(b)).map((group, at) => ({ faults: group, holdMs: holds[at] }));
}
