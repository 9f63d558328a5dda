import type { Verdict } from '../support/history.js';
import type { Topology } from '../support/topologies/topology.js';
import { Trial, type TrialOptions } from '../support/trial.js';

const HOLD_MS = 1200;

export function expectClean(verdict: Verdict) {
  expect(verdict).toMatchObject({ findings: [], repeats: 0, outOfOrder: 0, defects: 0 });
  expect(verdict.ids).toBeGreaterThan(0);
}

/** Runs `test` on a trial of its own, and then demands a clean history. */
export async function withTrial(
  topology: Promise<Topology>,
  options: TrialOptions,
  test: (trial: Trial) => Promise<void>,
) {
  const trial = await Trial.start(topology, options);
  try {
    await test(trial);
    expectClean(await trial.fleet.finish());
  } finally {
    await trial.stop();
  }
}

/** One test for each fault, in turn on one running trial. `a + b` causes two at once. */
export function survives(start: () => Promise<Trial>, names: string[], holdMs = HOLD_MS) {
  let trial: Trial;

  beforeAll(async () => {
    trial = await start();
    trial.fleet.boot();
    await trial.fleet.served();
  }, 120_000);
  afterAll(() => trial?.stop());

  it.each(names)(
    'survives %s',
    async (name) => {
      const faults = name.split(' + ').map((part) => trial.fault(part));
      await trial.suffer(faults, holdMs);
      expectClean(trial.fleet.history.verdict());
    },
    120_000,
  );

  it('ends every call and shuts down', async () => expectClean(await trial.fleet.finish()));
}
