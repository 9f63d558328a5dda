// Two Redis hosts and the ledger as their fallback, which go down and lose state while apps pause and clocks step.
import { useRedis } from '../support/use-redis.js';
import { Database } from './database.js';
import { type App, seeds, SimServer, Site } from './site.js';

/** Redis loses state only while one side's clocks are right, and the ledger only while all are. */
const WEATHERS = ['clocks right', 'hosts behind', 'apps wrong', 'all wrong, state kept'] as const;
const STEPS_MS = [0, 0, 5, 300, 3000, 9000, 20_000, 3_600_000];
const FAILURES = ['STORE_UNAVAILABLE', 'LEDGER_UNAVAILABLE', 'TIMEOUT', 'CLOCK_SKEW', 'NO_TICKET', 'CLOSED'];
// Four IDs a millisecond, so that time is used up and any overlap shows.
const OPTIONS = {
  fallback: 'ledger',
  layout: { sequenceBits: 2 },
  generators: {
    snowflake: { strategy: 'snowflake', maxBorrowMs: 50 },
    timestamp: { strategy: 'timestamp', digits: 17 },
  },
};
const TAGS = ['ordered', 'snowflake', 'timestamp'];

const redis = useRedis();
let site: Site;
afterEach(() => site.close());

it.each(seeds(8))('repeats no timed ID, keeps their order and resumes, with seed %i', async (seed) => {
  site = new Site(redis, seed, 2);
  const { world, time, hosts, random, pick } = site;
  const [weather, balance] = [WEATHERS[seed % 4], seed % 8 < 4 ? 'failover' : 'round-robin'];
  const losesState = weather !== 'all wrong, state kept';
  const database = new Database(site);
  const [apps, work, problems] = [[] as App[], [] as unknown[], [] as string[]];
  const calls: { app: App; tag: string; ids: string[] }[] = [];
  const backups = [{ rows: new Map<string, bigint>(), ofHosts: [new Map(), new Map()] }];
  const unexpected = (error: any) => void (FAILURES.includes(error.code) || problems.push(`${error}`));

  const deploy = async () => {
    const app: App = {};
    await site.boot(app, { ...OPTIONS, balance, ledger: database.ledgerOf(app) });
    if (apps.push(app) > 4) await apps.shift()!.runtime!.abort();
  };
  const call = async (app: App, tag: string, count: number) => {
    const made = { app, tag, ids: [] as string[] };
    calls.push(made);
    made.ids = await site.as(app, () => app.ids!.nextMany(tag, count));
  };
  const backUp = async () => {
    const ofHosts = await Promise.all(hosts.map(({ server }) => world.snapshot(server)));
    backups.push({ rows: new Map(database.rows), ofHosts });
  };
  const takeDown = (at: number) => {
    const host = hosts[at];
    if (host.outage) return;
    host.outage = pick(['refuses', 'refuses', 'silent'] as const);
    time.later(pick([5, 300, 3000, 8000]), async () => {
      if (losesState && random() < 0.7) {
        host.server = Object.assign(new SimServer(), { offsetMs: host.server.offsetMs });
        await world.load(host.server, pick([backups[0], ...backups.slice(-3)]).ofHosts[at]);
      }
      host.outage = undefined;
    });
  };
  const failOver = () => {
    if (database.isDown) return;
    database.isDown = true;
    time.later(pick([1000, 3000]), () => {
      if (weather === 'clocks right') database.rows = new Map(pick(backups.slice(1).slice(-3)).rows);
      database.isDown = false;
    });
  };
  const signs = { 'clocks right': [0], 'hosts behind': [-1] }[weather as string] ?? [-1, 1];
  const stepMs = () => pick(STEPS_MS) * pick(signs);
  const faults = [
    () => takeDown(pick([0, 1])),
    () => [0, 1].forEach(takeDown),
    () => losesState && world.load(pick(hosts).server, new Map()),
    () => [0, 1].forEach(takeDown),
    failOver,
    failOver,
    () => site.pause(pick(apps), pick([30, 700, 6000])),
    () => weather !== 'hosts behind' && (pick(apps).wallOffsetMs = stepMs()),
    () => weather !== 'apps wrong' && (pick(hosts).server.offsetMs = stepMs()),
    () => weather !== 'apps wrong' && (database.offsetMs = stepMs()),
  ];

  await time.finish(Promise.all([deploy(), deploy()]));
  await time.finish(call(apps[0], 'timestamp', 1));
  await backUp();
  // No statement is held for as long as a failover takes.
  database.ownDelayMs = () => Math.min(world.delayMs(), 900);
  world.delayMs = () => (random() < 0.02 ? random() * 2000 : random());
  for (let step = 0; step < 150; step++) {
    // These take real time, so they come while no app is at work.
    if (random() < 0.1) await backUp();
    if (random() < 0.2) await pick(faults)();
    for (const app of apps.filter(site.isAwake))
      if (random() < 0.5) work.push(call(app, pick(TAGS), pick([1, 3, 40])).catch(unexpected));
    if (random() < 0.05) work.push(deploy().catch(unexpected));
    // Now and then, long enough for tickets to be renewed.
    await time.run(random() < 0.01 ? 66_000 : pick([0, 0.3, 1, 3, 10, 60, 300, 1000]));
  }

  world.delayMs = random;
  await time.finish(Promise.all(work));
  for (const { server } of hosts) server.offsetMs = 0;
  for (const app of apps) app.wallOffsetMs = 0;
  database.offsetMs = 0;
  await time.run(12_000);
  const stuck = (error: unknown) => problems.push(`stuck: ${error}`);
  await time.finish(deploy().catch(stuck));
  await time.finish(Promise.all(apps.flatMap((app) => TAGS.map((tag) => call(app, tag, 2).catch(stuck)))));
  // The ledger would hide a Redis that is never used again.
  for (const { app, tag, ids } of calls.slice(-apps.length * TAGS.length))
    if (tag === 'ordered' && ids.some((id) => app.ids!.parseId(id).host === 3)) stuck('on the ledger');

  const [issued, lastOf] = [new Set<string>(), new Map<App, Record<string, bigint>>()];
  for (const { app, tag, ids } of calls) {
    const last = lastOf.get(app) ?? lastOf.set(app, {}).get(app)!;
    const inTurn = balance === 'round-robin' && tag !== 'snowflake';
    for (const id of ids) {
      const { timestamp, host } = app.ids!.parseId(id, tag);
      const [name, rank] = [`${tag === 'timestamp'} ${id}`, BigInt(inTurn ? timestamp : id)];
      if (issued.has(name)) problems.push(`repeat: ${tag} ${id} from host ${host}`);
      if (rank < last[tag]) problems.push(`order: ${tag} ${rank} after ${last[tag]}`);
      issued.add(name);
      last[tag] = rank;
    }
  }
  expect(problems.map((problem) => `${weather}, ${balance}: ${problem}`)).toEqual([]);
  expect(issued.size).toBeGreaterThan(500);
});
