/**
 * What a fault does, as far as other faults care:
 * - `loses`: Redis forgets state.
 * - `splits`: two primaries serve at once.
 * - `moves`: another server takes over.
 * - `stops`: the server takes no command while the fault lasts.
 * - `clock`, `app`, `database`: it holds Redis's clock, an app's process, or the database's.
 * - `last`: IDs run ahead of true time after it, so no loss of state may follow.
 */
export type Trait = 'loses' | 'splits' | 'moves' | 'stops' | 'clock' | 'app' | 'database' | 'last';

export interface Fault {
  name: string;
  traits: Trait[];
  /** Causes the fault, and gives what ends it. When that has run, Redis is back. */
  start(): Promise<(() => unknown) | void>;
}

export function faultNamed(faults: Fault[], name: string): Fault {
  const fault = faults.find((candidate) => candidate.name === name);
  if (!fault) throw new Error(`There is no fault "${name}" here.`);
  return fault;
}

const EXCLUSIVE: Trait[] = ['moves', 'stops', 'clock', 'app', 'database'];

/** Whether the two can be caused together, `first` first, and stay inside the promises. */
export function canPair(first: Fault, second: Fault): boolean {
  const traits = [...first.traits, ...second.traits];
  return (
    first !== second &&
    !first.traits.includes('stops') &&
    !traits.includes('last') &&
    !(traits.includes('loses') && traits.includes('splits')) &&
    !EXCLUSIVE.some((trait) => first.traits.includes(trait) && second.traits.includes(trait))
  );
}
