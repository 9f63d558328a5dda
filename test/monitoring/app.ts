import type { ModuleMetadata } from '@nestjs/common';
import type { IdGenOptions } from 'nestjs-idgen';
import { startRedis } from '../../scripts/servers/index.js';
import { bootApp } from '../support/app.js';

const cleanups: (() => Promise<unknown>)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

export async function redisServers(count: number) {
  const servers = await Promise.all(Array.from({ length: count }, () => startRedis()));
  cleanups.push(...servers.map((server) => server.stop));
  return servers;
}

export async function boot(options: IdGenOptions, metadata: ModuleMetadata) {
  const { app, close } = await bootApp(options, metadata);
  cleanups.push(close);
  return app;
}
