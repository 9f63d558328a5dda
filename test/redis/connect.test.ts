import { inspect } from 'node:util';
import { Redis } from 'ioredis';
import { REDIS_POOLS } from '../../lib/index.js';
import { LEAST_ACL } from '../../lib/redis/failures.js';
import { freePort } from '../../scripts/servers/index.js';
import { until } from '../support/wait.js';
import { atEnd, boot, redisServer, refusal } from './server.js';

it('connects by URL and by options, into the chosen db', async () => {
  const { admin, host, port, url } = await redisServer();
  await boot({ redis: ` ${url.replace('redis', 'REDIS')}/3\n` });
  await boot({ redis: { host, port: `${port}`, db: '4', password: '' } });
  expect((await admin.info('keyspace')).match(/db\d+/g)).toEqual(['db3', 'db4']);
});

it('writes nothing to db 0 when the chosen db does not exist', async () => {
  const { admin, url } = await redisServer();
  await expect(boot({ redis: `${url}/99` })).rejects.toEqual(refusal('INVALID_OPTIONS', /DB index/));
  expect(await admin.dbsize()).toBe(0);
});

it('provides its pools, and closes them at shutdown', async () => {
  const { admin, url, port } = await redisServer();
  const { app, ids, close } = await boot({ redis: url, pool: { size: 3 } });
  const [pool] = app.get(REDIS_POOLS);
  expect(pool).toMatchObject({ host: 0, address: `127.0.0.1:${port}` });
  expect(await Promise.all(pool.clients.map((client: Redis) => client.ping()))).toEqual([
    'PONG',
    'PONG',
    'PONG',
  ]);
  const waiting = ids.next().catch((error) => error.code);
  await close();
  expect(await waiting).toMatch(/^(CLOSED|\d+)$/);
  await expect(ids.next()).rejects.toEqual(refusal('CLOSED'));
  await until('only one client is left', async () =>
    /connected_clients:1\b/.test(await admin.info('clients')),
  );
});

it.each([{}, { lazyConnect: true, stringNumbers: true, enableAutoPipelining: true }])(
  "uses the app's own client with %j, and leaves it open",
  async (options) => {
    const client = new Redis((await redisServer()).url, options);
    atEnd(() => client.disconnect());
    const { ids, close } = await boot({
      redis: client,
      ledger: 'redis',
      generators: { n: { strategy: 'counter' } },
    });
    expect([await ids.next(), await ids.next('n')]).toEqual([expect.stringMatching(/^\d{19}$/), '1']);
    await close();
    expect(await client.ping()).toBe('PONG');
  },
);

it('names a wrong or missing password, and never shows it', async () => {
  const { host, port } = await redisServer({ args: ['--requirepass', 'right/p@ss'] });
  for (const redis of [
    `redis://:hunter2@${host}:${port}`,
    { host, port, password: 'hunter2' },
    { host, port },
  ]) {
    const error = await boot({ redis }).catch((error) => error);
    expect(error).toEqual(refusal('AUTH_FAILED'));
    expect(inspect(error, { depth: 9, showHidden: true })).not.toContain('hunter2');
  }
  const { ids, logs } = await boot({ redis: `redis://:right%2Fp%40ss@${host}:${port}` });
  expect(inspect([await ids.health(), await ids.getId(), logs], { depth: 9 })).not.toContain('right');
});

it('keeps the password out of a service that is logged', async () => {
  const { host, port } = await redisServer({ args: ['--requirepass', 'hunter2'] });
  const { ids } = await boot({ redis: `redis://:hunter2@${host}:${port}` });
  expect(inspect(ids, { depth: 20 })).not.toContain('hunter2');
});

it('works with the least ACL, and names what a smaller one lacks', async () => {
  const { admin, host, port } = await redisServer();
  const as = async (username: string, rules: string) => {
    await admin.acl('SETUSER', username, 'on', '>secret', ...rules.split(' '));
    return { host, port, username, password: 'secret' };
  };
  const generators = {
    n: { strategy: 'serial', pattern: '{yy}-{seq}', timeZone: 'UTC' },
    t: { strategy: 'timestamp' },
  };
  const least = await boot({
    redis: await as('least', `~idgen:* ${LEAST_ACL}`),
    ledger: 'redis',
    generators,
  });
  expect(await least.ids.next('n')).toMatch(/-1$/);

  const noInfo = await as('noinfo', `~idgen:* ${LEAST_ACL} -info`);
  await expect(boot({ redis: noInfo })).rejects.toEqual(
    refusal('PERMISSION_DENIED', /\+info.*allowRepeatsAfterFailover/),
  );
  const blind = await boot({ redis: noInfo, allowRepeatsAfterFailover: 'true', ledger: 'redis', generators });
  expect([await blind.ids.next('n'), await blind.ids.next()]).toEqual([
    expect.stringMatching(/-2$/),
    expect.any(String),
  ]);

  for (const rules of [`~other:* ${LEAST_ACL}`, `~idgen:* ${LEAST_ACL} -time`]) {
    await expect(boot({ redis: await as(`u${rules.length}`, rules) })).rejects.toEqual(
      refusal('PERMISSION_DENIED', /\+time/),
    );
  }
});

it('stops the boot when no host answers', async () => {
  const port = await freePort();
  await expect(boot({ redis: `redis://127.0.0.1:${port}`, retries: 0 })).rejects.toEqual(
    refusal('STORE_UNAVAILABLE', new RegExp(`127.0.0.1:${port}.*ECONNREFUSED`)),
  );
});

it('tells a single server from a Cluster, and a replica from a primary', async () => {
  const { admin, url } = await redisServer();
  await expect(boot({ redis: { cluster: [url] } })).rejects.toEqual(
    refusal('INVALID_OPTIONS', /not a Cluster/),
  );
  await admin.config('SET', 'replica-read-only', 'no');
  await admin.replicaof('127.0.0.1', await freePort());
  await expect(boot({ redis: url, timeoutMs: 1000 })).rejects.toEqual(
    refusal('STORE_UNAVAILABLE', /replica/),
  );
});

it('serves concurrent calls with one script call, whatever their tags', async () => {
  const { admin, url } = await redisServer();
  const { ids } = await boot({ redis: url });
  await admin.config('RESETSTAT');
  await Promise.all(Array.from({ length: 500 }, (_, at) => ids.next(`tag${at}`)));
  expect(await admin.info('commandstats')).toContain('cmdstat_evalsha:calls=1,');
});
