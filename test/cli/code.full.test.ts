import { useRedis } from '../support/use-redis.js';
import { config, idgen } from './idgen.js';

const KEY = 'a key that only this test ever uses';
const redis = useRedis();

it('issues, shows, raises and reads codes, and keeps their key out of Redis', async () => {
  const run = (args: string[], key = KEY) =>
    idgen([
      ...args,
      ...config({
        redis: redis.server.url,
        ledger: 'redis',
        generators: { gift: { strategy: 'code', key } },
      }),
    ]);
  expect(await run(['raise', 'gift', '500'])).toMatchObject({ code: 0 });
  const [next] = (await run(['peek', 'gift'])).lines;
  expect(next).toMatch(/^\w{4}-\w{4}$/);
  expect((await run(['next', 'gift'])).lines).toEqual([next]);
  expect((await run(['decode', next.toLowerCase(), '--tag', 'gift'])).lines).toEqual([next]);

  const refused = await run(['next', 'gift'], `${KEY}!`);
  expect(refused).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('another key') });
  const stored = await Promise.all((await redis.client.keys('*')).map((key) => redis.client.hgetall(key)));
  expect(JSON.stringify(stored)).toContain('fingerprint');
  expect(JSON.stringify([stored, refused])).not.toContain(KEY);
});
