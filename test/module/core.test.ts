import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { Test } from '@nestjs/testing';
import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { ID_GEN_STORE, IdGenerator, IdGenModule, IdGenService } from '../../lib/index.js';
import { testLedger } from '../counters/support.js';
import { atEnd, boot, redisServer, refusal } from '../redis/server.js';

const generators = { t: { strategy: 'counter', prefix: 't_' } } as const;

it('serves a script that loads no Nest, and lets it end', async () => {
  const program = `
    const { createIdGen } = require('nestjs-idgen/core');
    require('nestjs-idgen/typeorm');
    createIdGen({ redis: process.argv[1] }).then(async (ids) => {
      const id = await ids.next();
      await ids.close();
      console.log(id.length, Object.keys(require.cache).filter((file) => file.includes('@nestjs')).length);
    });`;
  // Loaded as CommonJS, every file is in require.cache.
  const args = [
    '--no-experimental-require-module',
    '--input-type=commonjs',
    '--eval',
    program,
    (await redisServer()).url,
  ];
  expect((await promisify(execFile)(process.execPath, args)).stdout).toBe('19 0\n');
});

it("has the service's methods, and close", async () => {
  const ids = await createIdGen({ store: memoryStore(), generators });
  expect([await ids.next('t'), await ids.peek('t')]).toEqual(['t_1', 't_2']);
  await ids.close();
  await expect(ids.next('t')).rejects.toEqual(refusal('CLOSED'));
});

it('gives IdGenerator every method of the service that takes a tag', () => {
  const methodsOf = (prototype: object) => Object.getOwnPropertyNames(prototype).sort();
  const all = [
    ...methodsOf(IdGenerator.prototype),
    'assign',
    'health',
    'join',
    'observe',
    'scopeOf',
    'stats',
  ].sort();
  expect(methodsOf(Object.getPrototypeOf(IdGenService.prototype))).toEqual(all);
});

it.each([false, 'false', ' False '])('refuses undeclared tags with default: %j', async (value) => {
  const { ids } = await boot({ store: memoryStore(), generators, default: value });
  expect(await ids.next(' t ')).toBe('t_1');
  for (const call of [
    () => ids.next('invoice'),
    () => ids.next(),
    async () => ids.normalizeId('1', 'invoice'),
  ]) {
    await expect(call()).rejects.toEqual(refusal('INVALID_ARGUMENT', /is not declared/));
  }
  const feature = { imports: [IdGenModule.forFeature(['invoice'])] };
  await expect(boot({ store: memoryStore(), default: false }, feature)).rejects.toEqual(
    refusal('INVALID_ARGUMENT'),
  );
});

it('keeps the generators, and uses neither Redis nor the ledger, when ID_GEN_STORE is overridden', async () => {
  const [redis, ledger] = [await redisServer(), testLedger()];
  const root = IdGenModule.forRoot({
    redis: redis.url,
    ledger,
    fallback: 'ledger',
    firstHost: 1,
    generators,
  });
  const app = await Test.createTestingModule({ imports: [root] })
    .overrideProvider(ID_GEN_STORE)
    .useValue(memoryStore())
    .compile();
  atEnd(() => app.close());
  expect([await app.get(IdGenService).next('t'), await redis.admin.dbsize(), ledger.rows.size]).toEqual([
    't_1',
    0,
    0,
  ]);
});
