import { Global, Inject, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { IdGenModule, IdGenService } from '../../lib/index.js';
import { never, site } from '../counters/support.js';
import { redisServer, refusal } from '../redis/server.js';
import { sleep } from '../support/wait.js';

const generators = { t: { strategy: 'counter' } } as const;

it.each(['first', 'last'])(
  'serves the shutdown hooks of a global module that is imported %s',
  async (place) => {
    const got: string[] = [];
    @Injectable()
    class Worker {
      constructor(@Inject(IdGenService) private readonly ids: IdGenService) {}
      onModuleDestroy = () => this.drain();
      beforeApplicationShutdown = () => this.drain();
      onApplicationShutdown = () => this.drain();
      private async drain() {
        await sleep(20);
        got.push(await this.ids.next('t').catch((error) => error.code));
      }
    }
    @Global()
    @Module({ providers: [Worker] })
    class Workers {}

    const imports = [
      Workers,
      IdGenModule.forRoot({ redis: (await redisServer()).url, ledger: 'redis', generators }),
    ];
    if (place === 'last') imports.reverse();
    const app = await NestFactory.createApplicationContext(
      { module: class App {}, imports },
      { logger: false },
    );
    await app.close();
    expect(got).toEqual(['1', '2', '3']);
  },
);

it('lets the calls in flight finish, so that they leave no gap', async () => {
  const { deploy, ledger } = await site({ generators });
  const { ids, close } = await deploy();
  ledger.delayMs = 100;
  const calls = [ids.next('t'), ids.nextMany('t', 150), ids.next()];
  await close();
  expect(await Promise.all(calls)).toEqual(['1', expect.arrayContaining(['2', '151']), expect.any(String)]);
  await expect(ids.next('t')).rejects.toEqual(refusal('CLOSED'));
  expect(await (await deploy()).ids.next('t')).toBe('152');
});

it('ends although the ledger hangs', async () => {
  const { deploy, ledger } = await site({ generators, timeoutMs: 1000 });
  const { ids, close } = await deploy();
  await ids.nextMany('t', 100);
  ledger.before = never;
  const call = ids.next('t').catch((error) => error.code);
  await close();
  expect(await call).toBe('LEDGER_UNAVAILABLE');
});
