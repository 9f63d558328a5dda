// `npm start`: runs the sample app, with a private Redis and database for those that its settings do not name.
import { randomBytes } from 'node:crypto';
import { ConfigModule } from '@nestjs/config';
import { readSettings, type Settings } from '../sample-app/settings.js';
import { startRedis, type Server } from './servers/index.js';
import { startPglite } from './servers/pglite.js';

const APP = new URL('../sample-app/dist/main.js', import.meta.url);

async function provideRedis({ REDIS_URL, ID_STORE }: Settings): Promise<Server | undefined> {
  if (REDIS_URL || ID_STORE === 'memory') return undefined;
  try {
    const redis = await startRedis();
    process.env.REDIS_URL = redis.url;
    console.log(`REDIS_URL is not set, so this copy has a private Redis at ${redis.url}.`);
    return redis;
  } catch (error) {
    console.error(`REDIS_URL is not set, and no Redis could be started. ${(error as Error).message}`);
    process.env.ID_STORE = 'memory';
    return undefined;
  }
}

/** Redis ties each counter to its database. So a database that lasts for one run gets keys of its own there. */
function withOwnKeys(redisUrl: string): string {
  const url = new URL(redisUrl);
  const prefix = `${url.searchParams.get('keyPrefix') ?? ''}sample:run-${randomBytes(4).toString('hex')}:`;
  url.searchParams.set('keyPrefix', prefix);
  console.log(`This run's keys in Redis begin with ${prefix}`);
  return url.href;
}

async function provideDatabase({
  DATABASE_URL,
  ORDER_ID_KEYS,
  REDIS_URL,
}: Settings): Promise<Server | undefined> {
  if (DATABASE_URL) return undefined;
  const database = await startPglite();
  process.env.DATABASE_URL = database.url;
  // The orders end with this process, so their key may too.
  if (!ORDER_ID_KEYS) process.env.ORDER_ID_KEYS = randomBytes(32).toString('hex');
  console.log('DATABASE_URL is not set, so orders are kept in memory (PGlite) until the app stops.');
  if (REDIS_URL) process.env.REDIS_URL = withOwnKeys(REDIS_URL);
  return database;
}

try {
  await ConfigModule.forRoot(); // adds .env to the environment, as the app will
  const settings = readSettings(process.env);
  const servers = [await provideRedis(settings), await provideDatabase(settings)];
  await import('../sample-app/build.js');
  await import(APP.href); // settles when the app has closed
  for (const server of servers) await server?.stop();
} catch (error) {
  console.error(`The sample app did not start: ${(error as Error).message}`);
  process.exit(1);
}
