import { baselineClient } from '../../scripts/baseline.js';
import { boot, redisServer } from './server.js';

it("shares a Redis with the Spring service's script under the unix layout", async () => {
  const { admin, url } = await redisServer();
  const { ids } = await boot({
    redis: url,
    layout: 'unix',
    generators: { event: { strategy: 'snowflake' } },
  });
  const [theirs, ours] = [[] as string[], [] as string[]];
  for (let round = 0; round < 20; round++) {
    const spring = Array.from({ length: 16 }, (_, shard) => baselineClient(admin, shard).next());
    const own = [ids.nextMany('order', 3000), ids.nextMany('event', 3000)];
    theirs.push(...(await Promise.all(spring)));
    ours.push(...(await Promise.all(own)).flat());
  }
  const shardsOf = (all: string[]) => [...new Set(all.map((id) => ids.parseId(id).shard))];
  expect(Math.max(...shardsOf(theirs))).toBe(15);
  expect(Math.min(...shardsOf(ours))).toBeGreaterThanOrEqual(16);
  expect(new Set([...theirs, ...ours]).size).toBe(20 * 6016);
});
