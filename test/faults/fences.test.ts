// Guards of timed IDs that others mostly cover for, each in a case where no other can. Time is simulated.
import { type SimProcess, SimServer, type Snapshot, World } from '../model/world.js';
import { useRedis } from '../support/use-redis.js';

const redis = useRedis();
let world: World;
beforeEach(() => void (world = new World(redis.client)));
afterEach(() => world.close());

const options = { generators: { stamp: { strategy: 'timestamp' } } };
const boot = (wallOffsetMs = 0) => world.time.finish(world.boot(options, { wallOffsetMs }));
const timeOf = async ({ ids }: SimProcess) => ids.parseId(await world.time.finish(ids.next())).timestamp;

async function restartRedis(offsetMs: number, snapshot: Snapshot = new Map()) {
  world.primary = Object.assign(new SimServer(), { offsetMs });
  await world.load(world.primary, snapshot);
}

it("takes a new app's clock, when Redis's is 3 s back", async () => {
  const before = await timeOf(await boot());
  await restartRedis(-3000);
  expect(await timeOf(await boot())).toBeGreaterThan(before);
});

it('leaves a margin for clocks that are all 240 ms back, at any moment of a ticket', async () => {
  for (let round = 0; round < 4; round++) {
    await restartRedis(0);
    const app = await boot();
    await world.time.run(2048 + 64 * round);
    const before = await timeOf(app);
    await restartRedis(-240);
    expect(await timeOf(await boot(-240))).toBeGreaterThan(before);
  }
});

it('takes the clock of a snapshot that lacks the last 100 ms, when all clocks are 5 s back', async () => {
  const app = await boot();
  await timeOf(app);
  const snapshot = await world.snapshot();
  await world.time.run(100);
  const before = await timeOf(app);
  await restartRedis(-5000, snapshot);
  expect(await timeOf(await boot(-5000))).toBeGreaterThan(before);
});

it('takes what a running app has seen, although a new app sets the fence first', async () => {
  const running = await boot();
  const before = await timeOf(running);
  await restartRedis((running.wallOffsetMs = -5000));
  const delaysMs = [60_000];
  world.replyDelayMs = () => delaysMs.pop() ?? 0.1;
  const late = running.ids.next('stamp');
  await world.time.run(10);
  expect(await timeOf(await boot(-5000))).toBeGreaterThan(before);
  await world.time.run(60_000);
  await world.time.finish(late);
});

it('takes no time from the commands of an earlier fence, which arrive again', async () => {
  world.echoMs = () => 5000;
  const app = await boot();
  world.echoMs = () => undefined;
  await world.time.run(4000);
  const before = await timeOf(app);
  await restartRedis(-3000);
  await world.time.run(1100);
  expect(await timeOf(await boot())).toBeGreaterThan(before);
});

it('gives no ticket the spare slot, in a whole round of tickets', async () => {
  const snowflake = { layout: { shardBits: 8 }, default: { strategy: 'snowflake' } };
  const slots = new Set<number>();
  for (let boots = 0; boots < 40; boots++) {
    const { ids, runtime } = await world.time.finish(world.boot(snowflake));
    slots.add(ids.parseId(ids.nextSync()).shard >> 3);
    await runtime.close();
  }
  expect([slots.size, slots.has(0)]).toEqual([30, false]);
});

it('makes no `snowflake` ID once the time of the layout has ended, although it holds a ticket', async () => {
  const layout = { timeBits: 39, epoch: Math.floor(world.time.nowMs) - 2 ** 39 + 10_000 };
  const { ids } = await world.time.finish(world.boot({ layout, default: { strategy: 'snowflake' } }));
  ids.nextSync();
  await world.time.run(10_000);
  expect(() => ids.nextSync()).toThrow(expect.objectContaining({ code: 'TIME_EXHAUSTED' }));
});

describe('the slot of `ordered` after a fence', () => {
  const slotOf = (shard: number) => shard >> 3;
  const partsOf = async ({ ids }: SimProcess) => ids.parseId(await world.time.finish(ids.next()));

  it('is the spare one until the last ticket of its own slot has ended', async () => {
    // 32 slots, whose tickets are 4,096 ms apart.
    const app = await world.time.finish(world.boot({ layout: { shardBits: 8 } }));
    const slots = [];
    for (let round = 0; round < 8; round++) {
      await world.time.run(4096 + 512);
      await restartRedis(0);
      const { shard, timestamp } = await partsOf(app);
      slots.push(slotOf(shard));
      expect([0, Math.floor(timestamp / 4096) % 32]).toContain(slotOf(shard));
    }
    expect(slots).toContain(0);
  });

  it('stays the spare one without INFO, where a snapshot can come back unnoticed', async () => {
    const app = await world.time.finish(world.boot({}, { skipInfo: true }));
    await world.time.run(10_000);
    expect(slotOf((await partsOf(app)).shard)).toBe(0);
  });
});
