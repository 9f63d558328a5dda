import { Redis } from 'ioredis';
import { type RedisServerOptions, startRedis } from '../../scripts/servers/index.js';
import { memoryStore } from '../../lib/memory/index.js';
import { bootApp } from '../support/app.js';
import { ignoreStalls } from '../support/deadlines.js';

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

export function atEnd(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

/** A Redis for this test, and a client to look into it with. */
export async function redisServer(options?: RedisServerOptions) {
  const server = await startRedis(options);
  const admin = new Redis(server.url, { lazyConnect: true }).on('error', () => undefined);
  atEnd(() => (admin.disconnect(), server.stop()));
  return { ...server, admin };
}

export async function boot(...args: [options: any, extra?: any]) {
  // The memory store tells the time by the same clock.
  if (!args[0]?.store) ignoreStalls();
  const app = await bootApp(...args);
  atEnd(app.close);
  return app;
}

/** A ledger in memory that has only `reserve` and `list`, as a user's own may. */
export function flakyLedger() {
  const { ledger } = memoryStore();
  const flaky = {
    isDown: false,
    list: (prefix: string, page: any) =>
      flaky.isDown ? Promise.reject(new Error('down')) : ledger.list(prefix, page),
    reserve: (name: string, reservation: any) =>
      flaky.isDown ? Promise.reject(new Error('down')) : ledger.reserve(name, reservation),
  };
  return flaky;
}

export const refusal = (code: string, message = /./) =>
  expect.objectContaining({ code, message: expect.stringMatching(message) });
