// Faults on the apps' side of Redis.
import type { Fleet } from '../fleet.js';
import type { Fault } from './fault.js';

export function appFaults(fleet: Fleet): Fault[] {
  const [first] = fleet.processes;
  return [
    {
      name: 'app paused',
      traits: ['app'],
      async start() {
        first.pause();
        return () => first.resume();
      },
    },
    { name: 'all apps restart', traits: ['app'], start: async () => fleet.boot() },
  ];
}

/** Half of the processes die with no chance to clean up, and new ones take their place. */
export function killFault(fleet: Fleet): Fault {
  const indexes = [...fleet.processes.keys()].slice(0, fleet.processes.length >> 1);
  return {
    name: 'apps killed',
    traits: ['app'],
    async start() {
      await Promise.all(indexes.map((index) => fleet.processes[index].kill()));
      const spawned = Promise.all(indexes.map((index) => fleet.processes[index].spawn()));
      return () => spawned.then(() => fleet.boot(indexes));
    },
  };
}

/** Every app's clock steps: those that go on running, and those that boot during the fault. */
export function appClockFaults(fleet: Fleet): Fault[] {
  const setClocks = (offsetMs: number) => Promise.all(fleet.processes.map((app) => app.setClock(offsetMs)));
  return Object.entries({ 'back 1 s': -1000, 'back 1 h': -3_600_000, 'forward 1 h': 3_600_000 }).map(
    ([name, offsetMs]) => ({
      name: `app clock ${name}`,
      traits: ['app'],
      async start() {
        await setClocks(offsetMs);
        return () => setClocks(0);
      },
    }),
  );
}
