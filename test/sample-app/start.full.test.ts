import { existsSync } from 'node:fs';
import { Redis } from 'ioredis';
import { freePort, startRedis } from '../../scripts/servers/index.js';
import { usePostgres } from '../support/use-database.js';
import { type App, checkout, cleanUp, launch, ORDER_ID_KEYS, placeOrder } from './launch.js';

afterEach(cleanUp);

const postgres = usePostgres();
/** PGlite takes longer to start than the app does. */
const withDatabase = (variables = {}) => ({ DATABASE_URL: postgres.url, ORDER_ID_KEYS, ...variables });

async function ask(url: string, ...[command, ...args]: string[]): Promise<any> {
  const client = new Redis(url, { retryStrategy: () => null }).on('error', () => undefined);
  return client.call(command, ...args).finally(() => client.disconnect());
}

it.each([
  ['Ctrl-C', (app: App) => app.signalGroup('SIGINT')],
  ['SIGTERM to npm', (app: App) => app.child.kill('SIGTERM')],
])('starts a private Redis, and leaves nothing of it after %s', async (_, stop) => {
  const app = await launch().ready();
  const url = /private Redis at (\S+)\./.exec(app.output)![1];
  await placeOrder(app);
  expect(await ask(url, 'KEYS', '*')).toContain('sample:clock');
  const [, folder] = await ask(url, 'CONFIG', 'GET', 'dir');

  stop(app);
  const { code, output } = await app.ended;
  expect(output).not.toMatch(/error/i);
  expect(code).toBe(0);
  expect(existsSync(folder)).toBe(false);
  await expect(ask(url, 'PING')).rejects.toThrow('closed');
});

it('uses the REDIS_URL of a .env file, and leaves that Redis running', async () => {
  const redis = await startRedis({ args: ['--requirepass', 'hunter2'] });
  try {
    const url = redis.url.replace('//', '//:hunter2@');
    const dotEnv = `\uFEFFREDIS_URL = " ${url} "\r\nDATABASE_URL=\r\n`;
    const app = await launch({}, checkout({ dotEnv })).ready();
    await placeOrder(app);
    expect((await app.signalGroup('SIGINT')).output).not.toMatch(/private|hunter2/);
    expect(await ask(url, 'KEYS', '*')).toContain(`${/begin with (\S+)/.exec(app.output)![1]}sample:clock`);

    // The next start has a new database and new keys, and the same Redis.
    const again = await launch({}, checkout({ dotEnv })).ready();
    expect((await placeOrder(again)).invoice).toMatch(/-00001$/);

    const refused = await launch(withDatabase({ REDIS_URL: url.replace('hunter2', 'hunter3') })).ended;
    expect(refused).toMatchObject({ code: 1, output: expect.stringMatching(/did not start: .*password/) });
    expect(refused.output).not.toContain('hunter3');
  } finally {
    await redis.stop();
  }
});

it('uses the memory store where no Redis can be had, and says so', async () => {
  const command = [process.execPath, '--import', 'tsx', 'scripts/start.ts'];
  const app = await launch(
    withDatabase({ PATH: '/nonexistent' }),
    checkout({ hasServers: false }),
    command,
  ).ready();
  expect(app.output).toMatch(/no Redis could be started.*apt-get install.*memory store, not Redis/s);
  expect(await placeOrder(app)).toMatchObject({ invoice: expect.stringMatching(/-00001$/) });
  expect((await app.http.get('/health').expect(200)).body.info.ids.hosts ?? []).toEqual([]);
});

it('fails when the given Redis is down, instead of using another store', async () => {
  const { code, output } = await launch(withDatabase({ REDIS_URL: `redis://127.0.0.1:${await freePort()}` }))
    .ended;
  expect(code).toBe(1);
  expect(output).toMatch(/did not start: .*Redis/);
});

it('names a wrong setting, and a port that is taken', async () => {
  expect(await launch({ PORT: 'eighty' }).ended).toMatchObject({
    code: 1,
    output: expect.stringContaining('did not start: PORT must be a whole number'),
  });
  const holder = await startRedis();
  expect(await launch(withDatabase({ PORT: String(holder.port) })).ended.finally(holder.stop)).toMatchObject({
    code: 1,
    output: expect.stringContaining('Choose another PORT'),
  });
});
