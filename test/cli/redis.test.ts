import { useRedis } from '../support/use-redis.js';
import { config, idgen, jsonRows } from './idgen.js';

const redis = useRedis();
const run = (...args: string[]) => idgen(args, { env: { REDIS_URL: redis.server.url } });

it('issues rising IDs from Redis, which doctor then finds healthy', async () => {
  const { code, lines, stderr } = await run('next', 'order', '--count', '5000');
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(lines).toHaveLength(5000);
  expect(lines.filter((id, at) => !/^\d{19}$/.test(id) || id <= (lines[at - 1] ?? ''))).toEqual([]);

  const doctor = await run('doctor', '--json');
  expect(doctor.code).toBe(0);
  expect(jsonRows(doctor.stdout)).toMatchObject([
    { status: 'ok', check: 'connection', host: 0, address: `127.0.0.1:${redis.server.port}` },
    { status: 'ok', check: 'version', version: expect.stringMatching(/^\d+\.\d+\.\d+$/) },
    { status: 'ok', check: 'permissions' },
    { status: 'ok', check: 'layout', stored: 'default' },
    { status: 'ok', check: 'clock', skewMs: expect.any(Number) },
    { status: 'ok', check: 'set-up', timed: 'redis', counters: 'redis' },
    { status: 'ok', check: 'lifetime', end: '2084-09-06T15:47:35.552Z' },
  ]);
});

it('leaves an empty Redis empty', async () => {
  const { code, stdout } = await run('doctor', ...config({ default: { strategy: 'timestamp' } }));
  expect(code).toBe(0);
  expect(stdout).toMatch(/^ok +host 0 +layout +None stored yet/m);
  expect(await redis.client.dbsize()).toBe(0);
});
