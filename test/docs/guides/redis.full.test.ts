import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Test } from '@nestjs/testing';
import { IdGenService } from 'nestjs-idgen';
import { startPostgres } from '../../../scripts/servers/index.js';
import { atEnd, redisServer } from '../../redis/server.js';
import { section } from '../guide.js';

const [MOVING, HOSTED] = ['docs/guides/moving-redis.md', 'docs/guides/hosted-redis.md'];

async function deploy(module: any): Promise<IdGenService> {
  const app = await Test.createTestingModule({ imports: [module] }).compile();
  atEnd(() => app.close());
  return app.get(IdGenService);
}

const hostOfNext = async (ids: IdGenService) => ids.parseId(await ids.next()).host;

it('moves to another Redis while both serve', async () => {
  const [old, fresh] = await Promise.all([redisServer(), redisServer()]);
  const replace = { 'redis://old.internal': old.url, 'redis://new.internal': fresh.url };
  await section(MOVING, 'Check the new Redis').shell({ replace });
  const { values } = await section(MOVING, 'Deploy').run({ replace });
  const apps = await Promise.all(values.map(deploy));
  const all = [];
  for (let round = 0; round < 100; round++) {
    all.push(...(await Promise.all(apps.map((ids) => ids.nextMany('order', 100)))).flat());
  }
  expect(new Set(all).size).toBe(20_000);
  await old.kill();
  expect(await hostOfNext(apps[1])).toBe(1);
});

it('serves from the ledger alone, and as the fallback', async () => {
  const [redis, database] = await Promise.all([redisServer(), startPostgres()]);
  atEnd(database.stop);
  const replace = { 'redis://cache.internal': redis.url, 'postgres://db.internal/shop': database.url };
  const { values } = await section(HOSTED, 'The ledger as a host').run({ replace });
  const apps = await Promise.all(values.map(deploy));
  expect(await Promise.all(apps.map(hostOfNext))).toEqual([3, 0]);
  await redis.kill();
  expect(await Promise.all(apps.map(hostOfNext))).toEqual([3, 3]);
});

it('reads the password from a file', async () => {
  const { admin, folder, port } = await redisServer();
  await admin.acl('SETUSER', 'ids', 'on', '>token', '~*', '+@all');
  await writeFile(join(folder, 'token'), 'token');
  const replace = {
    "'cache.internal', port: 6379": `'127.0.0.1', port: ${port}`,
    '/run/secrets/redis-token': join(folder, 'token'),
  };
  const { values } = await section(HOSTED, 'Passwords that rotate').run({ replace });
  expect(await hostOfNext(await deploy(values[0]))).toBe(0);
});
