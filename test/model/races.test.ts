// Orders of events that real processes meet only by chance.
import { useRedis } from '../support/use-redis.js';
import { type SimProcess, World } from './world.js';

const redis = useRedis();
let world: World;
beforeEach(() => void (world = new World(redis.client)));
afterEach(() => world.close());

const options = { generators: { stamp: { strategy: 'timestamp' }, ticket: { strategy: 'counter' } } };
const boot = (wallOffsetMs = 0) => world.time.finish(world.boot(options, { wallOffsetMs }));
const next = ({ ids }: SimProcess, tag: string) => ids.nextBigInt(tag);

it('learns from a running app how late it was, when all clocks go back and the state is lost', async () => {
  const running = await boot();
  const before = await world.time.finish(next(running, 'order'));
  world.primary.offsetMs = running.wallOffsetMs = -5000;
  await world.load(world.primary, new Map());
  // This tag has had no ID, so only the host's latest clock can tell.
  await world.time.finish(next(running, 'stamp'));
  expect(await world.time.finish(next(await boot(-5000), 'order'))).toBeGreaterThan(before);
});

it('gives a later call the higher ID, when its reply overtakes that of an earlier call', async () => {
  const app = await boot();
  const delaysMs = [50];
  world.replyDelayMs = () => delaysMs.pop() ?? 0.1;
  const earlier = next(app, 'order');
  await world.time.run(5);
  const [first, second] = await world.time.finish(Promise.all([earlier, next(app, 'order')]));
  expect(second).toBeGreaterThan(first);
});

it('leaves no gap when several apps call at once, and the ledger is slow to answer the first', async () => {
  const apps = [await boot(), await boot(), await boot()];
  const { reserve } = world.ledger;
  const delaysMs = [50];
  world.ledger.reserve = async (...args) => {
    const high = await reserve(...args);
    await new Promise((resolve) => world.time.later(delaysMs.pop() ?? 0, () => resolve(0)));
    return high;
  };
  const numbers = await world.time.finish(Promise.all(apps.map((app) => next(app, 'ticket'))));
  expect(new Set(numbers)).toEqual(new Set([1n, 2n, 3n]));
});
