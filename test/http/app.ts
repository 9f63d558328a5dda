import { runInThisContext } from 'node:vm';
import { jest } from '@jest/globals';
import { type ModuleMetadata, ValidationPipe, type ValidationPipeOptions } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { Test } from '@nestjs/testing';
import { IdGenModule, IdGenService } from 'nestjs-idgen';
import { memoryStore } from 'nestjs-idgen/memory';
import request from 'supertest';

// This plugin of Fastify's requires an ES module, which Jest cannot do before Node 24.9. Node itself loads it.
const nodeRequire = runInThisContext('process')
  .getBuiltinModule('module')
  .createRequire(import.meta.url);
jest.unstable_mockModule('@fastify/middie', () => ({ default: nodeRequire('@fastify/middie') }));
const { FastifyAdapter } = await import('@nestjs/platform-fastify');

export const PLATFORMS = ['express', 'fastify'] as const;

/** Above 2^53, and no double holds it. */
export const ID = '1589069132723232773';

export const GENERATORS = {
  order: { strategy: 'ordered', prefix: 'ord_', encoding: 'base32' },
  user: { strategy: 'snowflake', prefix: 'usr_', encoding: 'base62' },
  payment: { strategy: 'timestamp' },
  ticket: { strategy: 'counter', start: '9007199254740993' },
  row: { strategy: 'segment', prefix: 'row_' },
  invoice: { strategy: 'serial', pattern: 'INV-{yyyyMMdd}-{seq:6}', timeZone: 'UTC' },
  file: { strategy: 'uuid' },
} as const;

export async function serve(
  platform: (typeof PLATFORMS)[number],
  { imports = [], ...metadata }: ModuleMetadata,
  validation?: ValidationPipeOptions,
) {
  const idGen = IdGenModule.forRoot({ store: memoryStore(), generators: GENERATORS });
  const module = await Test.createTestingModule({ imports: [idGen, ...imports], ...metadata }).compile();
  const adapter = platform === 'express' ? new ExpressAdapter() : new FastifyAdapter();
  const app = module.createNestApplication(adapter, { logger: false });
  if (validation) app.useGlobalPipes(new ValidationPipe(validation));
  await app.listen(0, '127.0.0.1');
  return { app, ids: app.get(IdGenService), http: request(await app.getUrl()) };
}

export type Served = Awaited<ReturnType<typeof serve>>;
