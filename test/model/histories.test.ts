// Several Redis histories at once: another Redis, and restarts and promotions on both sides of a split.
import { useRedis } from '../support/use-redis.js';
import { type SimProcess, SimServer, type Snapshot, World } from './world.js';

const redis = useRedis();
let world: World;
beforeEach(() => void (world = new World(redis.client)));
afterEach(() => world.close());

const WINDOW_MS = 2 ** 17;
const OPTIONS = { generators: { stamp: { strategy: 'timestamp' } } };
const SNOWFLAKE = { default: { strategy: 'snowflake' } };

const boot = (server: SimServer, options: object = OPTIONS, process: Partial<SimProcess> = {}) =>
  world.time.finish(world.boot(options, { server, ...process }));
const partsOf = async ({ ids }: SimProcess, tag?: string) =>
  ids.parseId(await world.time.finish(ids.next(tag)), tag);
const wait = (ms: number) => world.time.run(ms);
const without = (guard: string, replacement: string) => (source: string) =>
  source.replace(guard, replacement);

/** A new server process, empty or with a copy of some state. */
async function start(snapshot: Snapshot = new Map()) {
  const server = new SimServer();
  await world.load(server, snapshot);
  return server;
}

/** The shard that `ordered` has on a server, as a newly booted app finds it. */
async function shardOn(server: SimServer, options: object = {}) {
  const process = await boot(server, options);
  const { shard } = await partsOf(process);
  await process.runtime.close();
  return shard;
}

/** The share of all pairs that are equal. */
function oddsOfSharing(shards: number[]) {
  const counts = new Map<number, number>();
  for (const shard of shards) counts.set(shard, (counts.get(shard) ?? 0) + 1);
  const pairs = (count: number) => count * (count - 1);
  return [...counts.values()].reduce((sum, count) => sum + pairs(count), 0) / pairs(shards.length);
}

async function sample(count: number, make: () => Promise<SimServer>) {
  const shards = [];
  while (shards.length < count) {
    await wait(world.random() * WINDOW_MS);
    shards.push(await shardOn(await make()));
  }
  return oddsOfSharing(shards);
}

/** A restart or a promotion: another process goes on with this state. */
async function succeed(server: SimServer) {
  const next = await start(await world.snapshot(server));
  await wait(world.random() * WINDOW_MS);
  return next;
}

it('gives two unrelated servers the same shard in under 1 case of 500', async () => {
  expect(await sample(400, start)).toBeLessThan(1 / 500);
}, 120_000);

it('would in every other case without the slots', async () => {
  world.edit = without('candidate > spare', 'false');
  expect(await sample(20, start)).toBeGreaterThan(0.4);
});

it('does the same for the two sides of a split, after any restarts on either', async () => {
  const root = await start();
  await shardOn(root);
  const side = async () => {
    let server = await succeed(root);
    for (; world.random() < 0.5; server = await succeed(server)) await shardOn(server);
    return server;
  };
  expect(await sample(300, side)).toBeLessThan(1 / 500);
}, 120_000);

it.each([true, false])(
  'parts a primary that got its first replica from that replica, restarted (%s)',
  async (hasGuard) => {
    if (!hasGuard) world.edit = without('then moved = false end', 'then end');
    const primary = await start();
    await shardOn(primary);
    primary.replid = new SimServer().replid;
    const promoted = await succeed(primary);
    await shardOn(promoted);
    const restarted = await succeed(promoted);
    const options = { generators: { event: { strategy: 'snowflake' } } };
    const apps = await world.time.finish(
      Promise.all([primary, restarted].map((server) => world.boot(options, { server }))),
    );
    const shards = [];
    for (const app of apps)
      for (const tag of ['order', 'event']) shards.push((await partsOf(app, tag)).shard);
    expect(new Set(shards).size).toBe(hasGuard ? 4 : 2);
  },
);

describe('the shards of the histories before', () => {
  /** Each history begins a whole window after the last, so the time alone would give them all one slot. */
  async function lineage(length: number) {
    const [startMs, shards] = [world.time.nowMs, [] as number[]];
    for (
      let server = await start();
      shards.length < length;
      server = await start(await world.snapshot(server))
    ) {
      await wait(startMs + shards.length * WINDOW_MS - world.time.nowMs);
      shards.push(await shardOn(server));
    }
    return new Set(shards).size;
  }

  it('are never taken, eight back', async () => expect(await lineage(9)).toBe(9));

  it('would be without that guard', async () => {
    world.edit = without('and isFree(candidate)', '');
    expect(await lineage(9)).toBe(2);
  });
});

it("keeps off the released format's shard, however often it is restarted, also where tickets are far apart", async () => {
  const layout = { shardBits: 8 };
  const first = await start();
  await shardOn(first, { layout });
  const { slot, slotFrom, ...old } = (await world.snapshot(first)).get('idgen:clock')!;
  expect([slot, slotFrom]).not.toContain(undefined);
  let server = await start(new Map([['idgen:clock', { ...old, format: '1', lane: '0' }]]));
  for (let restarts = 0; restarts < 8; restarts++, server = await succeed(server)) {
    expect(await shardOn(server, { layout })).not.toBe(0);
  }
});

it('takes the other lane on an empty server, when a running app has come from another', async () => {
  for (let moves = 0; moves < 10; moves++) {
    const process = await boot(await start());
    const before = await partsOf(process, 'stamp');
    process.server = await start();
    expect((await partsOf(process, 'stamp')).shard).not.toBe(before.shard);
  }
});

it.each(['default', 'unix', 'twitter', { name: 'twitter', reservedShards: 128 }, { shardBits: 6 }])(
  'is back within 800 ms of a flush, rising and outside the reserved shards, with the layout %j',
  async (layout) => {
    const process = await boot(world.primary, { layout });
    let last = await world.time.finish(process.ids.nextBigInt());
    for (let flushes = 0; flushes < 30; flushes++) {
      await wait(world.random() * WINDOW_MS);
      await world.load(world.primary, new Map());
      const id = await world.time.finish(process.ids.nextBigInt(), 800);
      expect(id).toBeGreaterThan(last);
      expect(process.ids.parseId((last = id)).shard).toBeGreaterThanOrEqual(
        process.ids.layout.reservedShards,
      );
    }
  },
);

it.each([{}, { name: 'twitter', reservedShards: 128 }])(
  "gives no ticket for ordered's shard or a reserved one, with the layout %j",
  async (layout) => {
    const ordered = await shardOn(world.primary, { layout });
    // Every ticket of more than a window, one after another.
    for (const endMs = world.time.nowMs + WINDOW_MS + 5000; world.time.nowMs < endMs;) {
      const { ids, runtime } = await world.time.finish(world.boot({ layout, ...SNOWFLAKE }), 3500);
      const { shard } = ids.parseId(ids.nextSync());
      expect(shard).not.toBe(ordered);
      expect(shard).toBeGreaterThanOrEqual(ids.layout.reservedShards);
      await runtime.close();
    }
  },
  120_000,
);

describe('after a Redis whose clock was 3 s ahead restarts empty with the right time', () => {
  async function stepBackMs() {
    world.primary.offsetMs = 3000;
    const [idle, busy] = [await boot(world.primary), await boot(world.primary)];
    await wait(10_000);
    const before = await partsOf(busy, 'stamp');
    idle.server = await start();
    return before.timestamp - (await partsOf(idle, 'stamp')).timestamp;
  }

  it('an app that has been idle goes on above all IDs', async () =>
    expect(await stepBackMs()).toBeLessThan(0));

  it('it would not without the time since it last heard', async () => {
    world.edit = without('clock = max(clock, argv[14] + 0)', '');
    expect(await stepBackMs()).toBeGreaterThan(2000);
  });
});

it.each([
  [true, 'max(clock, wall)'],
  [false, 'clock'],
])(
  'goes on above all IDs (%s) when a new app is first on an empty Redis that is behind, from %s',
  async (above, from) => {
    world.edit = without('floor = max(clock, wall)', `floor = ${from}`);
    const before = await partsOf(await boot(world.primary), 'stamp');
    const after = await partsOf(await boot(Object.assign(await start(), { offsetMs: -5000 })), 'stamp');
    expect(after.timestamp > before.timestamp).toBe(above);
  },
);

it.each([true, false])('takes no floor from an old command, thanks to the token (%s)', async (hasToken) => {
  const anyCaller =
    'for at, value in ipairs({ 0, 0, 256, 0, 512, 0 }) do argv[13 + at] = argv[13 + at] or value end';
  if (!hasToken) world.edit = without("if argv[10] ~= token then return { 'doubt', token } end", anyCaller);
  world.echoMs = () => 5000;
  const first = await boot(world.primary);
  world.echoMs = () => undefined;
  await wait(4000);
  const before = await partsOf(first, 'stamp');
  await first.runtime.close();
  await world.load(Object.assign(world.primary, { offsetMs: -5000 }), new Map());
  await wait(1500);
  const after = await partsOf(await boot(world.primary), 'stamp');
  expect(after.timestamp > before.timestamp).toBe(hasToken);
});

it('counts one fence, though replies overtake each other', async () => {
  const process = await boot(world.primary);
  await partsOf(process);
  const legsMs = [0, 2000];
  world.delayMs = () => legsMs.shift() ?? 0.1;
  const slow = process.ids.next('stamp');
  await wait(1);
  await world.load(world.primary, new Map());
  await partsOf(process);
  await world.time.finish(slow);
  await partsOf(process);
  expect(process.ids.stats().fences).toBe(1);
});

it('without INFO, grants no ticket twice through restarts from snapshots, however quick', async () => {
  const shards: number[] = [];
  const bootOne = async () => {
    const { ids } = await boot(world.primary, SNOWFLAKE, { skipInfo: true });
    shards.push(ids.parseId(ids.nextSync()).shard);
  };
  await bootOne();
  await wait(40_000);
  for (let restarts = 0; restarts < 20; restarts++) {
    const snapshot = await world.snapshot();
    for (let boots = 0; boots <= restarts % 3; boots++) await bootOne();
    await wait(world.random() * 20);
    world.primary = await start(snapshot);
  }
  expect(new Set(shards).size).toBe(shards.length);
});

it('lets the tickets of one process on each of two unrelated servers share a shard under 1% of the time', async () => {
  let [shared, looks] = [0, 0];
  for (let pair = 0; pair < 40; pair++) {
    const processes = [];
    while (processes.length < 2) {
      processes.push(await boot(await start(), SNOWFLAKE));
      await wait(world.random() * WINDOW_MS);
    }
    for (let round = 0; round < 20; round++, looks++) {
      await wait(20_000);
      const [a, b] = processes.map(({ ids }) => ids.parseId(ids.nextSync()).shard);
      if (a === b) shared++;
    }
    for (const { runtime } of processes) await runtime.close();
  }
  expect(shared / looks).toBeLessThan(0.01);
}, 120_000);
