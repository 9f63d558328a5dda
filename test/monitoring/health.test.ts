import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { IdGenHealthIndicator, type IdGenHealthOptions } from 'nestjs-idgen/terminus';
import { jest } from '@jest/globals';
import { memoryStore } from '../../lib/memory/index.js';
import { boot, flakyLedger, redisServer } from '../redis/server.js';
import { until } from '../support/wait.js';

async function bootChecked(redis: string[] | undefined, generators = {}, options = {}) {
  const imports = [TerminusModule.forRoot({ logger: false })];
  const { app } = await boot(
    { ...(redis && { redis }), generators, ...options },
    { imports, providers: [IdGenHealthIndicator] },
  );
  const indicator = app.get(IdGenHealthIndicator);
  /** The status code and the indicator's part of the body that a health route would answer. */
  return (options?: IdGenHealthOptions) =>
    app
      .get(HealthCheckService)
      .check([() => indicator.isHealthy('ids', options)])
      .then(
        ({ info }) => ({ code: 200, ...info!.ids }),
        (error) => ({ code: error.getStatus(), ...error.getResponse().error.ids }),
      );
}

afterEach(() => jest.restoreAllMocks());

it('is up while one host answers, down with none, and up again by itself', async () => {
  const [first, second] = await Promise.all([redisServer(), redisServer()]);
  const check = await bootChecked([first.url, second.url]);
  const answering = (host: number) => ({ host, up: true, skewMs: expect.any(Number) });
  await until('both hosts answer', async () => (await check()).hostsUp === 2);
  expect(await check()).toEqual({
    code: 200,
    status: 'up',
    hostsUp: 2,
    hosts: [answering(0), answering(1)],
  });

  await first.kill();
  expect(await check()).toMatchObject({ code: 200, hostsUp: 1, hosts: [{ up: false }, { up: true }] });

  await second.kill();
  const down = await check();
  expect(down).toMatchObject({ code: 503, status: 'down', hostsUp: 0, message: 'No Redis host answers.' });
  expect(JSON.stringify(down)).not.toContain(first.host);

  await first.restart();
  await until('it is up', async () => (await check()).code === 200);
});

it.each([
  ['maxmemory', 'full', 'Redis host 0 is out of memory or connections.'],
  ['min-replicas-to-write', 'read-only', 'Redis host 0 takes no writes.'],
])('tells the true state of a Redis whose %s is 1', async (setting, cause, message) => {
  const { url, admin, port } = await redisServer();
  const check = await bootChecked([url]);
  await admin.config('SET', setting, '1');
  const down = await check();
  expect(down).toMatchObject({ code: 503, message, hosts: [{ up: false, cause }] });
  expect(JSON.stringify(down)).not.toContain(`${port}`);
});

it('shows no host for the memory store', async () => {
  const check = await bootChecked(undefined, {}, { store: memoryStore() });
  expect(await check()).toMatchObject({ code: 200, hosts: [], message: expect.stringContaining('no Redis') });
});

it('is down without a ledger that counters need', async () => {
  const ledger = flakyLedger();
  const check = await bootChecked([(await redisServer()).url], { n: { strategy: 'counter' } }, { ledger });
  expect(await check()).toMatchObject({ code: 200, ledger: { up: true } });
  ledger.isDown = true;
  expect(await check()).toMatchObject({
    code: 503,
    ledger: { up: false },
    message: 'The ledger takes no writes.',
  });
});

it('needs one of Redis and the fallback', async () => {
  const [redis, ledger] = [await redisServer(), flakyLedger()];
  const check = await bootChecked([redis.url], {}, { ledger, fallback: 'ledger' });
  ledger.isDown = true;
  expect(await check()).toMatchObject({ code: 200, ledger: { up: false } });
  await redis.kill();
  expect(await check()).toMatchObject({ code: 503 });
  ledger.isDown = false;
  expect(await check()).toMatchObject({ code: 200, message: 'No Redis host answers.' });
});

it("reports snowflake's cover, and stays up on it only when asked to", async () => {
  const redis = await redisServer();
  const check = await bootChecked([redis.url], { event: { strategy: 'snowflake' } });
  await redis.kill();
  const { code, coverMs } = await check();
  expect(code).toBe(503);
  expect(coverMs).toBeGreaterThan(30_000);
  expect(await check({ minCoverMs: 10_000 })).toMatchObject({ code: 200, message: 'No Redis host answers.' });
  expect(await check({ minCoverMs: 3_600_000 })).toMatchObject({ code: 503 });
});

it.each([60_000, -60_000])(
  "reports skew, and holds it to a limit, with the app's clock off by %d ms",
  async (offsetMs) => {
    const redis = await redisServer();
    const check = await bootChecked([redis.url]);
    const { now } = Date;
    jest.spyOn(Date, 'now').mockImplementation(() => now() + offsetMs);
    const { code, hosts } = await check();
    expect(code).toBe(200);
    expect(hosts[0].skewMs / -offsetMs).toBeCloseTo(1, 1);
    expect(await check({ maxSkewMs: 120_000 })).toMatchObject({ code: 200 });
    expect(await check({ maxSkewMs: ' 30000 ' })).toMatchObject({
      code: 503,
      hostsUp: 1,
      message: "No Redis host's clock is within 30000 ms of this process's.",
    });
    expect(await check({ maxSkewMs: '' })).toMatchObject({ code: 200 });
  },
);

it.each([
  [
    { ledger: { up: false, standby: false, cause: 'replaced' } },
    { ledger: { up: false }, message: 'Another ledger has replaced the one that this app booted with.' },
  ],
  [
    { refused: { code: 'STATE_MISMATCH', tag: 'invoice' }, coverMs: 60_000 },
    {
      coverMs: 60_000,
      message: 'The app would now be refused at boot (STATE_MISMATCH). idgen doctor gives the cause.',
    },
  ],
])('is down while Redis is up, if health() gives %j', async (facts, shown) => {
  const hosts = [{ host: 0, up: true }];
  const indicator = new IdGenHealthIndicator({ health: async () => ({ hosts, ...facts }) } as any);
  expect(await indicator.isHealthy('ids', { minCoverMs: 0 })).toEqual({
    ids: { status: 'down', hostsUp: 1, hosts, ...shown },
  });
});

it.each([{ maxSkewMs: '1s' }, { minCoverMs: -1 }, { maxSkew: 5 }])(
  'refuses the options %j',
  async (options) => {
    const indicator = new IdGenHealthIndicator(undefined as any);
    await expect(indicator.isHealthy('ids', options as any)).rejects.toMatchObject({
      code: 'INVALID_OPTIONS',
      message: expect.stringContaining(Object.keys(options)[0]),
    });
  },
);
