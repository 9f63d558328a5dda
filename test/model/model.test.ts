import { useRedis } from '../support/use-redis.js';
import { play } from './scenario.js';

const STEPS = 300;
/** `MODEL_SEEDS=1000 npm run jest -- test/model/model` looks further. */
const SEEDS = Number(process.env.MODEL_SEEDS ?? 9);

const redis = useRedis();

it.each(Array.from({ length: SEEDS }, (_, at) => at + 1))('keeps its promises with seed %i', async (seed) => {
  const { problems, issued } = await play(redis.client, seed, STEPS);
  expect(problems).toEqual([]);
  expect(issued).toBeGreaterThan(100);
});
