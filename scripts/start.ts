// `npm start`: runs the sample app on REDIS_URL, else on a private Redis that ends with it.
import { ConfigModule } from '@nestjs/config';
import { readSettings } from '../sample-app/settings.js';
import { startRedis, type Server } from './servers/index.js';

const APP = new URL('../sample-app/dist/main.js', import.meta.url);

/** Sets the variables that give the app a store, if its settings name none. */
async function provideStore(): Promise<Server | undefined> {
  await ConfigModule.forRoot(); // adds .env to the environment, as the app will
  const { REDIS_URL, ID_STORE } = readSettings(process.env);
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

try {
  const redis = await provideStore();
  await import('../sample-app/build.js');
  await import(APP.href); // settles when the app has closed
  await redis?.stop();
} catch (error) {
  console.error(`The sample app did not start: ${(error as Error).message}`);
  process.exit(1);
}
