import { Redis } from 'ioredis';
import { startRedis, type RedisServer, type RedisServerOptions } from '../../scripts/servers/index.js';

/** One Redis for a file or a `describe`, emptied before each test. Its members are set once the tests run. */
export function useRedis(options?: RedisServerOptions) {
  const redis = {} as { server: RedisServer; client: Redis };
  beforeAll(async () => {
    redis.server = await startRedis(options);
    redis.client = new Redis(redis.server.url);
  });
  beforeEach(() => redis.client.flushall());
  afterAll(async () => {
    redis.client.disconnect();
    await redis.server.stop();
  });
  return redis;
}
