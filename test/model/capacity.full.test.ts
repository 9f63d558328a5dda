import { useRedis } from '../support/use-redis.js';
import { type SimProcess, World } from './world.js';

const redis = useRedis();
let world: World;

afterEach(() => world.close());

const snowflakes = (layout = {}) => ({ layout, default: { strategy: 'snowflake' } });
const next = ({ ids }: SimProcess) => ids.nextSync();

/** A Redis that has served the namespace for a minute. */
async function runningWorld(layout = {}) {
  world = new World(redis.client);
  await world.time.finish(world.boot({ layout }));
  await world.time.run(60_000);
}

function bootMany(count: number, layout = {}) {
  return world.time.finish(Promise.all(Array.from({ length: count }, () => world.boot(snowflakes(layout)))));
}

/** All processes make an ID in the same millisecond, every five seconds. Returns the least cover that one had. */
async function runTogether(processes: SimProcess[], durationMs: number) {
  let leastCoverMs = Infinity;
  for (let ranMs = 0; ranMs < durationMs; ranMs += 5000) {
    await world.time.run(5000);
    const parts = processes.map((process) => process.runtime.inspector.parse(next(process), undefined));
    expect(new Set(parts.map(({ shard }) => shard)).size).toBe(processes.length);
    expect(parts.filter(({ timestamp }) => Math.abs(timestamp - world.time.nowMs) > 2)).toEqual([]);
    for (const { runtime } of processes)
      leastCoverMs = Math.min(leastCoverMs, (await runtime.health()).coverMs!);
  }
  return leastCoverMs;
}

it('boots 100 processes together without a wait', async () => {
  await runningWorld();
  const startMs = world.time.nowMs;
  await bootMany(100);
  expect(world.time.nowMs - startMs).toBeLessThan(5);
});

it('runs 200 processes on one host, each with a minute of cover', async () => {
  await runningWorld();
  expect(await runTogether(await bootMany(200), 200_000)).toBeGreaterThan(60_000);
});

it('runs 1,000 processes with 15 shard bits', async () => {
  const layout = { shardBits: 15, sequenceBits: 7 };
  await runningWorld(layout);
  expect(await runTogether(await bootMany(1000, layout), 140_000)).toBeGreaterThan(60_000);
});

it('turns away one process too many, and keeps the others running', async () => {
  const layout = { shardBits: 9 };
  await runningWorld(layout);
  const processes: SimProcess[] = [];
  const fill = async () => {
    while (processes.length < 100) processes.push(...(await bootMany(1, layout)));
  };
  await expect(fill()).rejects.toMatchObject({
    code: 'NO_TICKET',
    message: expect.stringContaining('more shard bits'),
  });
  expect(processes.length).toBeGreaterThanOrEqual(30);
  expect(await runTogether(processes, 600_000)).toBeGreaterThan(0);
});

it('is not used up by a crash loop', async () => {
  await runningWorld();
  const ids = new Set();
  for (let crashes = 0; crashes < 1500; crashes++) {
    const [process] = await bootMany(1);
    ids.add(next(process));
    await process.runtime.close();
  }
  expect(ids.size).toBe(1500);
});

it('takes more slots under sustained demand, and never borrows more than allowed', async () => {
  const layout = { sequenceBits: 3 };
  await runningWorld(layout);
  const app = await world.time.finish(
    world.boot({ layout, default: { strategy: 'snowflake', maxBorrowMs: 100 } }),
  );
  const startMs = world.time.nowMs;
  const ids = await world.time.finish(app.ids.nextMany(undefined, 100_000));
  const parts = ids.map((id) => app.ids.parseId(id));
  expect(ids).toEqual([...new Set(ids)].sort());
  expect(new Set(parts.map(({ shard }) => shard)).size).toBe(40);
  expect(parts.at(-1)!.timestamp - world.time.nowMs).toBeLessThanOrEqual(100);
  expect(world.time.nowMs - startMs).toBeLessThan(1000);
});

it("returns to Redis's time after that leapt forward and came back", async () => {
  await runningWorld();
  const [process] = await bootMany(1);
  const aheadMs = () =>
    process.runtime.inspector.parse(next(process), undefined).timestamp - world.time.nowMs;
  world.primary.offsetMs = 600_000;
  await world.time.run(70_000);
  expect(aheadMs()).toBeGreaterThan(599_990);
  world.primary.offsetMs = 0;
  for (let minute = 0; minute < 14; minute++) {
    await world.time.run(60_000);
    expect(aheadMs()).toBeGreaterThan(-3);
  }
  expect(aheadMs()).toBeLessThan(3);
});
