// The model test can fail: each guard is taken out of the scripts in turn.
import { useRedis } from '../support/use-redis.js';
import { play } from './scenario.js';

const STEPS = 300;

const redis = useRedis();

it.each([
  ['the fence', 'floor = max(clock, wall) + FENCE_MS', 'floor = 0'],
  ["the caller's clock", 'floor = max(clock, wall) + FENCE_MS', 'floor = clock + FENCE_MS'],
  ['the token of a doubt', 'argv[10] ~= token', 'false'],
  ['the lane', 'lane = 1 - lane', ''],
  ["a counter's look at the replication ID", '(not replid or replid == state[2])', 'true'],
  ["a block's token", "argv[15] == call('HGET', key, 'token') and", ''],
])(
  'finds a repeat without %s',
  async (_, guard, replacement) => {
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
