// Counters with many requests in flight, and under an operator's changes.
import { testLedger } from '../counters/support.js';
import { useRedis } from '../support/use-redis.js';
import { type SimProcess, SimServer, World } from './world.js';

const SEEDS = Array.from({ length: Number(process.env.MODEL_SEEDS ?? 4) }, (_, at) => at + 1);
const SCOPES = ['a', 'b', 'c'];

const redis = useRedis();
let world: World;
afterEach(() => world.close());

const pick = <T>(items: readonly T[]) => items[Math.floor(world.random() * items.length)];

/** Keeps what each call got, and checks that the calls of one app and scope got their numbers in call order. */
function recorder() {
  const streams = new Map<SimProcess, Record<string, Promise<string[]>[]>>();
  return {
    call(app: SimProcess, tolerated: string[] = []) {
      const [scope, own] = [pick(SCOPES), streams.get(app) ?? {}];
      streams.set(app, own);
      const call = app.ids.nextMany('t', pick([1, 1, 1, 2, 7]), { scope });
      (own[scope] ??= []).push(
        call.catch((error) => (tolerated.includes(error.code) ? [] : Promise.reject(error))),
      );
    },
    async numbers() {
      const byScope: Record<string, number[]> = {};
      for (const [scope, calls] of [...streams.values()].flatMap(Object.entries)) {
        const own = (await world.time.finish(Promise.all<string[]>(calls))).flat().map(Number);
        expect(own).toEqual(own.toSorted((a, b) => a - b));
        (byScope[scope] ??= []).push(...own);
      }
      return Object.values(byScope).map((all) => all.sort((a, b) => a - b));
    },
  };
}

const slowly = () => world.random() * 10;
const NETWORKS = {
  'replies overtake each other': { delayMs: () => 2, replyDelayMs: slowly },
  // Over one connection, replies keep the order in which the commands ran.
  'requests run late, as after NOSCRIPT': { delayMs: slowly, replyDelayMs: () => 2 },
};

async function steadyCalls(seed: number, network: object, options: object, onStep?: () => Promise<void>) {
  world = Object.assign(new World(redis.client, seed), network);
  const boot = () =>
    world.time.finish(world.boot({ generators: { t: { strategy: 'counter' } }, ...options }));
  const [apps, calls] = [[await boot(), await boot()], recorder()];
  for (let step = 0; step < 600; step++) {
    calls.call(pick(apps));
    await onStep?.();
    await world.time.run(world.random() * 0.5);
  }
  return calls.numbers();
}

describe.each(SEEDS)('with seed %i', (seed) => {
  it.each(Object.entries(NETWORKS))('stays dense and in call order while %s', async (_, network) => {
    for (const all of await steadyCalls(seed, network, {})) expect(all).toEqual(all.map((_, at) => at + 1));
    await world.close();
    for (const all of await steadyCalls(seed, network, { ledger: 'redis' }))
      expect(all).toEqual(all.map((_, at) => at + 1));
  });

  it('stays dense and in call order over several connections, through failovers of Redis that lose writes', async () => {
    let snapshot = new Map();
    const failOver = async () => {
      if (world.random() < 0.02) snapshot = await world.snapshot();
      if (world.random() > 0.01) return;
      const next = new SimServer();
      await world.load(next, snapshot);
      world.primary = next;
    };
    const scopes = await steadyCalls(seed, { delayMs: slowly, replyDelayMs: slowly }, {}, failOver);
    for (const all of scopes) expect(all).toEqual(all.map((_, at) => at + 1));
  });

  it('repeats nothing through a change of ledger, restores, other strategies and patterns, and flushes', async () => {
    world = new World(redis.client, seed);
    world.delayMs = () => world.random() * 3;
    const [ledger, calls, apps] = [testLedger(), recorder(), [] as SimProcess[]];
    ledger.before = () => new Promise((resolve) => world.time.later(world.delayMs(), () => resolve(0)));
    const deploy = async (t: object, ledger: unknown) => {
      const app = await world.time.finish(world.boot({ generators: { t }, ledger }));
      if (apps.push(app) > 3) await world.time.finish(apps.shift()!.runtime.close());
    };
    const traffic = async (count: number) => {
      for (let call = 0; call < count; call++, await world.time.run(world.random() * 4)) {
        calls.call(pick(apps), ['STATE_MISMATCH']);
      }
    };
    const SAME_SERIES = [
      { strategy: 'counter' },
      { strategy: 'counter', step: 3 },
      { strategy: 'serial', pattern: '{seq:4}' },
    ];

    await deploy(SAME_SERIES[0], 'redis');
    await traffic(40);
    for (let app = 0; app < 3; app++) await deploy(pick(SAME_SERIES), ledger).then(() => traffic(40));
    let restore = ledger.backUp();
    const changes = [
      () => void (restore = ledger.backUp()),
      // No try spans the restore, and Redis keeps its state until each counter has been called.
      () =>
        world.time
          .run(200)
          .then(restore)
          .then(() => traffic(40))
          .then(() => world.time.run(1200)),
      () => world.load(world.primary, new Map()),
      () => deploy(pick(SAME_SERIES), ledger),
      () =>
        expect(deploy({ strategy: 'serial', pattern: '{yy}{seq}', timeZone: 'UTC' }, ledger)).rejects.toThrow(
          /could repeat/,
        ),
    ];
    for (let step = 0; step < 25; step++) await traffic(30).then(pick(changes));
    for (const all of await calls.numbers()) expect(all).toEqual([...new Set(all)]);
  });
});

it("numbers a backdated call right after its day's last number, whatever Redis has lost", async () => {
  world = new World(redis.client);
  const t = { strategy: 'serial', pattern: '{yyyyMMdd}-{seq}', timeZone: 'UTC' };
  const { ids } = await world.time.finish(world.boot({ generators: { t } }));
  const next = (date?: string) => world.time.finish(ids.next('t', { date }));
  for (const day of [10, 11, 12]) {
    world.time.nowMs = Date.parse(`2030-06-${day}T12:00:00Z`);
    await next().then(() => next());
  }
  await world.time.finish(ids.raise('t', 9, { date: '2030-06-11' }));
  const all = [];
  for (const day of [10, 10, 11, 12, 13]) all.push(await next(`2030-06-${day}`));
  expect(all).toEqual(['20300610-3', '20300610-4', '20300611-10', '20300612-3', '20300613-1']);

  const snapshot = await world.snapshot();
  await next('2030-06-10');
  world.primary = new SimServer();
  await world.load(world.primary, snapshot);
  const other = await world.time.finish(world.boot({ generators: { t } }));
  expect(await world.time.finish(other.ids.next('t', { date: '2030-06-10' }))).toBe('20300610-6');
  world.time.nowMs = Date.parse('2030-06-13T12:00:00Z');
  expect(await next()).toBe('20300613-2');
});
