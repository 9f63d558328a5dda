// Apps that boot at once with other ledgers or other patterns, and that pause at any step.
import { testLedger } from '../counters/support.js';
import { useRedis } from '../support/use-redis.js';
import { type SimProcess, World } from './world.js';

const SEEDS = Array.from({ length: Number(process.env.MODEL_SEEDS ?? 8) }, (_, at) => at + 1);
const REFUSALS = ['STATE_MISMATCH', 'INVALID_SERIES'];

const redis = useRedis();
let world: World;
afterEach(() => world.close());

const pick = <T>(items: readonly T[]) => items[Math.floor(world.random() * items.length)];
const unlessRefused = (error: any) => (REFUSALS.includes(error.code) ? undefined : Promise.reject(error));

type Database = ReturnType<typeof testLedger> & { address: string };
const database = (address: string, rows?: Database['rows']) => ({ ...testLedger(new Map(rows)), address });

type App = Partial<SimProcess> & { pattern?: string; takesSeries?: boolean };
type Issued = { id: string; pattern?: string };

/** For the tag `t`, or for the option `default`. */
const declared = (strategy: string) => pick([{ generators: { t: { strategy } } }, { default: { strategy } }]);

/** Runs apps side by side, and keeps all that they issue. */
function fleet(seed: number) {
  world = new World(redis.client, seed);
  world.delayMs = () => world.random() * 3;
  const [processes, work, issued] = [[] as App[], [] as unknown[], [] as Issued[]];

  /** A statement runs after a delay, and its reply waits for a process that is paused. */
  const connect = (process: Partial<SimProcess>, to: Database) => {
    const ask = (run: () => Promise<unknown>) =>
      new Promise((resolve) =>
        world.time.later(world.delayMs(), async () => {
          const reply = await run();
          world.later(process, world.delayMs(), () => resolve(reply));
        }),
      );
    return {
      reserve: (name: string, reservation: any) => ask(() => to.reserve(name, reservation)),
      list: (prefix: string, page: any) => ask(() => to.list(prefix, page)),
      place: () => ask(async () => to.address),
    };
  };

  const call = ({ ids, pausedUntilMs = 0, pattern }: App, options?: any) => {
    if (!ids || world.time.nowMs < pausedUntilMs) return;
    const keep = (id: string) => issued.push({ id, pattern: options?.series?.pattern ?? pattern });
    work.push(ids.next('t', options).then(keep, unlessRefused));
  };
  return {
    deploy(to: Database | 'redis', options: any) {
      const { prefix, pattern = `${prefix}{seq}` } = options.generators?.t ?? options.default;
      const process: App = { pattern, takesSeries: options.generators?.t?.strategy === 'serial' };
      const ledger = to === 'redis' ? to : connect(process, to);
      work.push(world.boot({ ...options, ledger }, process).catch(unlessRefused));
      processes.push(process);
      return process;
    },
    /** Most often one of the latest, which may still be booting. */
    pause() {
      const process = pick(world.random() < 0.7 ? processes.slice(-2) : processes);
      process.pausedUntilMs = Math.max(process.pausedUntilMs ?? 0, world.time.nowMs + pick([30, 700, 5000]));
    },
    callAll: (options?: (app: App) => object) => processes.forEach((app) => call(app, options?.(app))),
    finish: () => world.time.finish(Promise.all(work)).then(() => issued),
  };
}

function expectNoRepeat(issued: Issued[]) {
  const ids = issued.map(({ id }) => id);
  expect(ids.filter((id, at) => ids.indexOf(id) !== at)).toEqual([]);
  expect(ids.length).toBeGreaterThan(5);
}

describe.each(SEEDS)('with seed %i', (seed) => {
  it('repeats nothing while copies of the ledger, and strangers, take a tag from each other', async () => {
    const apps = fleet(seed);
    const options = declared(pick(['counter', 'counter', 'segment']));
    const databases = [database('0')];
    const first = apps.deploy(databases[0], options);
    await world.time.run(500);
    // The ledger is older than this Redis, so a copy can be there from the start.
    if (seed % 2) {
      first.pausedUntilMs = world.time.nowMs + 5000;
      await world.load(world.primary, new Map());
    }
    for (let round = 0; round < 4; round++) {
      const rows = world.random() < 0.85 ? pick(databases.slice(-2)).rows : undefined;
      databases.push(database(`${databases.length}`, rows));
      for (const one of databases.slice(-2)) apps.deploy(one, options);
      for (let step = 0; step < 30; step++) {
        apps.callAll();
        if (world.random() < 0.1) apps.pause();
        if (world.random() < 0.03) apps.deploy(pick(databases), options);
        await world.time.run(step < 15 ? world.random() * 15 : world.random() * 700);
      }
    }
    expectNoRepeat(await apps.finish());
  });

  it("repeats nothing while apps with ledger: 'redis' and with a database boot in any order", async () => {
    const apps = fleet(seed);
    const [strategy, ledgers] = [pick(['counter', 'segment']), ['redis', database('0')] as const];
    for (let step = 0; step < 80; step++) {
      if (step < 2 || world.random() < 0.1) apps.deploy(pick(ledgers), declared(strategy));
      apps.callAll();
      if (world.random() < 0.15) apps.pause();
      await world.time.run(world.random() < 0.9 ? world.random() * 10 : world.random() * 2000);
    }
    expectNoRepeat(await apps.finish());
  });

  it.each(['a database', 'redis'])('lets no two patterns that clash both serve, in %s', async (where) => {
    const apps = fleet(seed);
    const ledger = where === 'redis' ? where : database('0');
    // The first two clash, as do the last two.
    const PREFIXES = ['A', 'A1', 'B', 'B1'];
    const serial = () => ({ strategy: 'serial', pattern: `${pick(PREFIXES)}{seq}` });
    const any = () =>
      pick([serial(), serial(), { strategy: pick(['counter', 'segment']), prefix: pick(PREFIXES) }]);
    const series = ({ takesSeries }: App) =>
      ledger !== 'redis' && takesSeries && world.random() < 0.3
        ? { series: { pattern: serial().pattern } }
        : {};
    const ofDefault = { default: any() };
    const [byDefault, byTag] = [() => ({ default: any() }), () => ({ generators: { t: any() } })];
    const byEither = () => pick([ofDefault, { ...ofDefault, ...byTag() }]);
    const options = [byDefault, byTag, byTag, byEither][seed % 4];
    // Until a tag has its first number, nothing shows that the default is about to serve it.
    if (options === byEither) {
      apps.deploy(ledger, options());
      await apps.finish();
      apps.callAll();
      await apps.finish();
    }
    for (let step = 0; step < 60; step++) {
      if (step < 3 || world.random() < 0.1) apps.deploy(ledger, options());
      apps.callAll(series);
      if (world.random() < 0.15) apps.pause();
      await world.time.run(world.random() < 0.9 ? world.random() * 10 : world.random() * 2000);
    }
    const served = [...new Set((await apps.finish()).map(({ pattern }) => pattern))];
    expect(served.sort().join(' ')).toMatch(/^(A\S+|B\S+|A\S+ B\S+)$/);
  });
});
