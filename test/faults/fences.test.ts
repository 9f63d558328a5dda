// Each source of the time that IDs go on from after a loss of state, in a case where no other source can tell.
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
