// The model test can fail: each guard is taken out of the scripts in turn.
import { LUA } from '../../lib/redis/lua.generated.js';
import { useRedis } from '../support/use-redis.js';
import { play } from './scenario.js';

const STEPS = 300;

const redis = useRedis();

it.each([
  ['the fence', 'floor = max(clock, wall) + FENCE_MS', 'floor = clock - 5000'],
  ['the lane', 'lane = 1 - lane', ''],
  ['the wait for a slot', 'firstSlot + ticket % slots', 'firstSlot + (ticket - 3) % slots'],
])(
  'finds a repeat without %s',
  async (_, guard, replacement) => {
    expect(Object.values(LUA).join()).toContain(guard);
    const edit = (source: string) => source.replace(guard, replacement);
    let found = false;
    for (let seed = 1; seed <= 60 && !found; seed++) {
      found = (await play(redis.client, seed, STEPS, edit)).problems.some((problem) =>
        problem.includes('repeat'),
      );
    }
    expect(found).toBe(true);
  },
  300_000,
);
