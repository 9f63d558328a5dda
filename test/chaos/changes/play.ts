// Rolls each change out under traffic: alone, with a fault, and with the oldest release as the control.
import { buildReleased, RELEASES, type Release } from '../../../scripts/released.js';
import { startPostgres, type DatabaseServer } from '../../../scripts/servers/index.js';
import { REFUSAL } from '../../support/app-process.js';
import type { Fault } from '../../support/faults/fault.js';
import { Fleet } from '../../support/fleet.js';
import { History, type Call } from '../../support/history.js';
import { startAll } from '../../support/parts.js';
import { runSql } from '../../support/sql.js';
import { TAGS, UPGRADE_TAGS } from '../../support/tags.js';
import { admin } from '../../support/topologies/nodes.js';
import { sleep } from '../../support/wait.js';
import type { Outcome, Row } from '../row.js';
import { sample } from '../schedule.js';
import type { Change } from './changes.js';
import { OTHER_DATABASE, Site } from './site.js';

const OLD = [0, 1];
const NEW = [2, 3];
const [RUN_MS, TOGETHER_MS, HOLD_MS] = [200, 500, 600];
/** Two histories repeat an ID only if both are called in one millisecond. */
const DENSE_MS = 25;

interface Stage {
  fleet: Fleet;
  database: DatabaseServer;
}

interface Take {
  release?: Release;
  /** Chooses the fault that goes with the change. */
  faultSeed?: number;
}

function chooseFault(site: Site, { needsRedisState, hasOdds }: Change, seed: number): Fault {
  // The odds are those of two histories that begin at unrelated moments.
  const covered = site.faults.filter(
    ({ traits }) => !((needsRedisState || hasOdds) && traits.includes('loses')),
  );
  return sample(covered, 1, seed)[0];
}

/** Runs old and new apps side by side. Gives whether the new ones were refused. */
async function runTogether(site: Site, change: Change): Promise<boolean> {
  const apps = NEW.map((index) => site.fleet.processes[index]);
  let isRefused = false;
  const listener = (app: string, { code }: Call) =>
    (isRefused ||= code === REFUSAL && apps.some((process) => process.app === app));
  site.fleet.listeners.add(listener);
  await (change.meanwhile?.(site) ?? sleep(TOGETHER_MS));
  site.fleet.listeners.delete(listener);
  return isRefused || apps.some((process) => process.isRefused);
}

async function rollOut(site: Site, change: Change, fault?: Fault) {
  const { fleet } = site;
  const [before, after] = [change.before?.(site), change.after?.(site)];
  site.deploy(undefined, before);
  await fleet.served();
  await (change.first?.(site) ?? sleep(RUN_MS));

  const cure = await fault?.start();
  site.deploy(NEW, after);
  if (fault) await sleep(HOLD_MS);
  await cure?.();
  const waitsMs = await Promise.all([
    fleet.served(OLD, { orRefused: change.mayRefuse === 'old' }),
    fleet.served(NEW, { orRefused: change.mayRefuse === 'new' }),
  ]);
  const isRefused = await runTogether(site, change);

  await Promise.all(OLD.map((index) => fleet.processes[index].shutDown()));
  if (!isRefused) await fleet.served(NEW);

  // Damage that Redis hides comes out after a flush. A deploy that was refused is rolled back.
  await fleet.finish();
  for (const server of site.servers) await admin(server, 'FLUSHALL');
  site.deploy(undefined, isRefused ? before : after);
  await fleet.served();
  await sleep(RUN_MS);
  return { verdict: await fleet.finish(), isRefused, recoveryMs: Math.round(Math.max(...waitsMs)) };
}

async function play({ fleet, database }: Stage, change: Change, { release, faultSeed }: Take) {
  fleet.history = new History(change.isUpgrade ? UPGRADE_TAGS : TAGS);
  // Apps with different settings promise each other no order.
  fleet.history.split(0);
  const site = await Site.start(
    fleet,
    database,
    { tags: change.tags, release, ...(change.hasOdds && { everyMs: DENSE_MS }) },
    change.fakeClock,
  );
  const fault = faultSeed === undefined ? undefined : chooseFault(site, change, faultSeed);
  const names = [change.name, ...(fault ? [fault.name] : [])];
  try {
    return { names, ...(await rollOut(site, change, fault)) };
  } catch (error) {
    await fleet.finish();
    throw new Error(`${names.join(' + ')}: ${(error as Error).message}`, { cause: error });
  } finally {
    await site.stop();
  }
}

async function playProduct(stage: Stage, change: Change, take: Take, outcome: Outcome): Promise<string> {
  let result = await play(stage, change, take);
  const { repeats, findings } = result.verdict;
  // Odds of 1 in 500 must not fail a run. A fault would repeat again, and chance does so once in 250,000 runs.
  if (change.hasOdds && repeats > 0 && findings.every((text) => text.startsWith(TAGS.ordered.space))) {
    outcome.repeatsByChance = (outcome.repeatsByChance ?? 0) + repeats;
    result = await play(stage, change, take);
  }
  const { names, verdict, isRefused, recoveryMs } = result;
  const name = names.join(' + ');
  outcome.verdicts.push({ ...verdict, findings: verdict.findings.map((text) => `${name}: ${text}`) });
  outcome.episodes.push({ names, recoveryMs });
  return `${name}: ${isRefused ? 'refused' : 'served'} in ${recoveryMs} ms, ${verdict.repeats} repeats`;
}

async function playControl(stage: Stage, change: Change, outcome: Outcome): Promise<string> {
  const { repeats } = (await play(stage, change, { release: RELEASES[0] })).verdict;
  outcome.controls.released = (outcome.controls.released ?? 0) + repeats;
  return `  the release at commit ${RELEASES[0]}: ${repeats} repeats`;
}

/** Each change alone, `pairs` of them once more with a fault, and the control for up to `controls` of them. */
export async function runChanges(
  changes: Change[],
  { pairs, controls }: { pairs: number; controls: number },
  ...[seed, log]: Parameters<Row['run']>
) {
  for (const release of RELEASES) await buildReleased(release);
  const [database, fleet] = await startAll([
    startPostgres(),
    Fleet.start({ size: 4, job: () => ({ tags: [] }) }),
  ]);
  const stage = { fleet, database };
  const outcome: Outcome = { verdicts: [], controls: {}, episodes: [], failures: [] };
  const attempt = (playing: Promise<string>) =>
    playing.then(log, (error) => outcome.failures.push(error.message));
  const paired = sample(changes, pairs, seed);
  // The control repeats only by chance where a change has odds.
  const controlled = changes
    .filter(({ hasControl }) => hasControl)
    .toSorted((a, b) => Number(!!a.hasOdds) - Number(!!b.hasOdds))
    .slice(0, controls);
  try {
    await runSql(database.url, `CREATE DATABASE ${OTHER_DATABASE}`);
    for (const [index, change] of changes.entries()) {
      await attempt(playProduct(stage, change, {}, outcome));
      if (controlled.includes(change)) await attempt(playControl(stage, change, outcome));
      if (paired.includes(change))
        await attempt(playProduct(stage, change, { faultSeed: seed * 100 + index }, outcome));
    }
  } finally {
    await fleet.stop();
    await database.stop();
  }
  return outcome;
}
