import { Global, Injectable, Module } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import {
  getIdGeneratorToken,
  IdGenerator,
  IdGenModule,
  IdGenService,
  InjectIdGenerator,
} from '../../lib/index.js';
import { memoryStore } from '../../lib/memory/index.js';
import { atEnd, redisServer, refusal } from '../redis/server.js';

async function compile(imports: any[], providers: any[] = []) {
  const app = await Test.createTestingModule({ imports, providers }).compile();
  atEnd(() => app.close());
  return app.init();
}

const root = (options = {}) => IdGenModule.forRoot({ store: memoryStore(), ...options });
const moduleOf = (metadata: object) => ({ module: class Feature {}, ...metadata });

@Injectable()
class OptionsFactory {
  constructor(private readonly config: ConfigService) {}

  createIdGenOptions() {
    return { redis: this.config.getOrThrow('ID_REDIS'), retries: this.config.get('ID_RETRIES') };
  }
}

@Global()
@Module({ providers: [OptionsFactory], exports: [OptionsFactory] })
class OptionsModule {}

it.each([
  [
    'useFactory',
    {
      inject: [ConfigService],
      useFactory: async (config: any) => new OptionsFactory(config).createIdGenOptions(),
    },
  ],
  ['useClass', { useClass: OptionsFactory }],
  ['useExisting', { imports: [OptionsModule], useExisting: OptionsFactory }],
])('takes its options from ConfigService with %s', async (_, options) => {
  const { url } = await redisServer();
  const config = ConfigModule.forRoot({
    isGlobal: true,
    ignoreEnvFile: true,
    load: [() => ({ ID_REDIS: url, ID_RETRIES: '2' })],
  });
  const app = await compile([config, IdGenModule.forRootAsync(options)]);
  expect(await app.get(IdGenService).next()).toMatch(/^\d{19}$/);
});

it('is global unless told otherwise, and ready when it is injected', async () => {
  const provider = {
    provide: 'id',
    inject: [IdGenService],
    useFactory: (ids: IdGenService) => ids.nextSync(),
  };
  const options = { default: { strategy: 'snowflake' } };
  const app = await compile([moduleOf({ providers: [provider] }), root(options)]);
  expect(app.get('id')).toMatch(/^\d{19}$/);
  await expect(compile([moduleOf({ providers: [provider] }), root({ isGlobal: false })])).rejects.toThrow(
    /IdGenService/,
  );
});

it('shares nothing between two apps', async () => {
  const apps = await Promise.all(
    [1, 100].map((start) => compile([root({ default: { strategy: 'counter', start } })])),
  );
  const [first, second] = apps.map((app) => app.get(IdGenService));
  expect(await first.next()).toBe('1');
  await apps[0].close();
  expect(await second.next()).toBe('100');
  expect(second.stats().issued.counter).toBe(1);
});

describe('forFeature', () => {
  const ticket = { strategy: 'counter', start: 7 } as const;
  const feature = (generators: any) => moduleOf({ imports: [IdGenModule.forFeature(generators)] });

  it('declares generators to inject, which every module sees from the start', async () => {
    @Injectable()
    class Desk {
      constructor(@InjectIdGenerator('ticket') readonly tickets: IdGenerator) {}
    }
    const early = {
      provide: 'early',
      inject: [IdGenService],
      useFactory: (ids: IdGenService) => ids.next('ticket'),
    };
    const desk = moduleOf({ imports: [IdGenModule.forFeature({ ticket })], providers: [Desk] });
    const app = await compile([root(), desk, feature({ ticket: { ...ticket, step: '1' } })], [early]);
    const { tickets } = app.get(Desk);
    const rest = [tickets.next(), tickets.nextBigInt(), tickets.nextNumber(), tickets.nextMany(1)];
    expect([app.get('early'), ...(await Promise.all(rest))]).toEqual(['7', '8', 9n, 10, ['11']]);
  });

  it('injects a tag that is declared in forRoot', async () => {
    const app = await compile([
      root({ generators: { event: { strategy: 'snowflake', prefix: 'e_' } } }),
      feature(['event']),
    ]);
    const events = app.get<IdGenerator>(getIdGeneratorToken('event'));
    const id = events.nextSync();
    const { date } = events.parseId(id);
    const { min, max } = events.idRange(date, date);
    expect([max, id, min].sort()).toEqual([min, id, max]);
  });

  it('stops the boot for two declarations that differ, and without a root', async () => {
    const twice = refusal('INVALID_OPTIONS', /ticket is declared twice/);
    await expect(compile([root(), feature({ ticket }), feature({ ticket: {} })])).rejects.toEqual(twice);
    await expect(compile([root({ generators: { ticket: {} } }), feature({ ticket })])).rejects.toEqual(twice);
    await expect(compile([feature({ ticket })])).rejects.toEqual(refusal('INVALID_OPTIONS', /forRoot/));
  });

  it('refuses a new declaration from a lazy module', async () => {
    const app = await compile([root()]);
    const loading = app.get(LazyModuleLoader).load(() => feature({ ticket }));
    await expect(loading).rejects.toEqual(refusal('INVALID_OPTIONS', /after the boot/));
  });
});
