import { stopIdleProcesses } from '../support/app-process.js';
import type { Fleet } from '../support/fleet.js';
import type { Verdict } from '../support/history.js';
import type { Topology } from '../support/topologies/topology.js';
import { Trial, type TrialOptions } from '../support/trial.js';
import { nowMs } from '../support/wait.js';

const HOLD_MS = 1200;
const EPOCH_MS = Date.UTC(2015, 0, 1);
/** A burst may borrow 1 s, and on a busy machine a round trip can take as long. */
const TIME_TOLERANCE_MS = 2000;

afterAll(stopIdleProcesses);

export function expectClean(verdict: Verdict) {
  expect(verdict).toMatchObject({ findings: [], repeats: 0, outOfOrder: 0, gaps: 0, defects: 0 });
  expect(verdict.ids).toBeGreaterThan(0);
}

/** Gives a check that every `ordered` and `snowflake` ID from now on has shown the true time of its call. */
export function watchTimestamps(fleet: Fleet): () => void {
  const errorsMs = { count: 0, worst: 0 };
  fleet.listeners.add((_, { tag, startMs, endMs, stretches }) => {
    if (tag === 'timestamp' || stretches.length === 0) return;
    const shownMs = Number(stretches[0] >> 22n) + EPOCH_MS - (Date.now() - nowMs());
    errorsMs.count++;
    errorsMs.worst = Math.max(errorsMs.worst, startMs - shownMs, shownMs - endMs);
  });
  return () => {
    expect(errorsMs.count).toBeGreaterThan(0);
    expect(errorsMs.worst).toBeLessThan(TIME_TOLERANCE_MS);
  };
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
  });
  afterAll(() => trial?.stop());

  it.each(names)('survives %s', async (name) => {
    const faults = name.split(' + ').map((part) => trial.fault(part));
    await trial.suffer(faults, holdMs);
    expectClean(trial.fleet.history.verdict());
  });

  it('ends every call, shuts down, and has left no gap', async () => expectClean(await trial.fleet.finish()));
}
