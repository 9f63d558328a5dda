// Runs a row in which one set-up suffers a schedule of faults.
import type { Fault } from '../support/faults/fault.js';
import type { Verdict } from '../support/history.js';
import type { Topology } from '../support/topologies/topology.js';
import { Trial, type TrialOptions } from '../support/trial.js';
import type { Outcome, Row } from './row.js';
import { schedule, type Plan } from './schedule.js';

/** Shorter than many of the faults, so that calls do reach their deadline. */
export const TIMEOUT_MS = 1000;

/** Calls outlast most faults. */
export const DEFAULT_TIMEOUT = { job: { options: { timeoutMs: 5000 } } };

export interface Setup extends TrialOptions {
  start(): Promise<Topology>;
  /** Which faults the promises of this set-up cover. By default, all. */
  covers?(fault: Fault): boolean;
  /** Makes the row a control of this name: its gaps are counted, and fail nothing. */
  gapControl?: string;
  /** Runs before the apps boot. */
  prepare?(trial: Trial): Promise<unknown>;
  /** Run while each fault lasts, and when it has ended. They throw if a promise is broken. */
  during?(trial: Trial): Promise<unknown>;
  after?(trial: Trial): Promise<unknown>;
  /** Adds to the outcome, once the apps have shut down. */
  judge?(trial: Trial, outcome: Outcome): unknown;
}

export async function runTrial(setup: Setup, plan: Plan, ...[seed, log]: Parameters<Row['run']>) {
  const { countersEveryMs } = plan;
  const job = { countersEveryMs, ...setup.job, options: { timeoutMs: TIMEOUT_MS, ...setup.job?.options } };
  const trial = await Trial.start(setup.start(), { ...setup, job });
  const { fleet } = trial;
  const outcome: Outcome = { verdicts: [], controls: {}, episodes: [], failures: [] };
  let doing = 'boot';
  let verdict: Verdict | undefined;
  try {
    await setup.prepare?.(trial);
    fleet.boot();
    await fleet.served();
    const covered = trial.faults.filter((fault) => setup.covers?.(fault) ?? true);
    for (const { faults, holdMs } of schedule(covered, plan, seed)) {
      const names = faults.map(({ name }) => name);
      doing = names.join(' + ');
      const recoveryMs = Math.round(await trial.suffer(faults, holdMs, async () => setup.during?.(trial)));
      await setup.after?.(trial);
      outcome.episodes.push({ names, recoveryMs });
      log(`${doing}, for ${holdMs} ms: back in ${recoveryMs} ms`);
    }
    doing = 'shutdown';
    verdict = await fleet.finish();
    await setup.judge?.(trial, outcome);
  } catch (error) {
    outcome.failures.push(`${doing}: ${(error as Error).message}`);
  } finally {
    await trial.stop();
  }
  verdict ??= fleet.history.verdict();
  if (setup.gapControl) return { ...outcome, episodes: [], controls: { [setup.gapControl]: verdict.gaps } };
  outcome.verdicts.push(verdict);
  for (const [tag, history] of setup.withControls ? Object.entries(fleet.controls) : []) {
    outcome.controls[tag] = history.verdict().repeats;
  }
  return outcome;
}
