// Errors name their true cause, and credentials may change.
import { Redis } from 'ioredis';
import { until } from '../support/wait.js';
import { atEnd, boot, redisServer, refusal } from './server.js';

it.each([
  ['maxmemory', /OOM.*raise its maxmemory/],
  ['maxclients', /max number of clients.*raise its maxclients/],
  ['min-replicas-to-write', /NOREPLICAS/],
])('names the cause when %s is 1', async (setting, cause) => {
  const { admin, url } = await redisServer();
  await admin.config('SET', setting, '1');
  const error = await boot({ redis: url, timeoutMs: 1000 }).catch((error) => error);
  expect(error).toEqual(refusal('STORE_UNAVAILABLE', cause));
  expect(error.message).not.toContain('Check that Redis runs');
});

it('calls damaged text a mismatch, and keeps the host up if only a counter has it', async () => {
  const { admin, url } = await redisServer();
  const { ids } = await boot({
    redis: url,
    ledger: 'redis',
    generators: { n: { strategy: 'counter' } },
    retries: 0,
  });
  await ids.next('n');
  await admin.hset('idgen:counter:["n","",""]', 'last', 'text');
  await expect(ids.next('n')).rejects.toEqual(refusal('STATE_MISMATCH'));
  expect(await ids.next()).toMatch(/^\d{19}$/);
  await admin.hset('idgen:clock', 'clock', 'text');
  await expect(ids.next()).rejects.toEqual(refusal('STATE_MISMATCH', /damaged/));
});

it("does not warn of the app's own client while that connects", async () => {
  const { url, pause, resume } = await redisServer();
  const other = await redisServer();
  pause();
  const client = new Redis(url);
  atEnd(() => client.disconnect());
  setTimeout(resume, 100);
  const { logs } = await boot({ redis: [client, other.url], timeoutMs: 30_000 });
  expect(logs.filter(({ level, message }) => level === 'warn' || message.includes('is back'))).toEqual([]);
});

it('asks a function for the password of each new connection', async () => {
  const { admin, host, port } = await redisServer();
  let password = 'first';
  await admin.acl('SETUSER', 'app', 'on', '>first', '~*', '+@all');
  const { ids } = await boot({ redis: { host, port, username: 'app', password: async () => password } });
  await admin.acl('SETUSER', 'app', 'resetpass', `>${(password = 'second')}`);
  await admin.client('KILL', 'USER', 'app');
  expect(await ids.next()).toMatch(/^\d{19}$/);

  await admin.acl('SETUSER', 'app', 'resetpass', '>third');
  await admin.client('KILL', 'USER', 'app');
  await until('it is refused', () =>
    ids.next().then(
      () => false,
      (error) => error.code === 'AUTH_FAILED',
    ),
  );
  password = 'third';
  await until('it is served', () => ids.next());
});

it('names a password function that fails', async () => {
  const { host, port } = await redisServer();
  const failing = () => Promise.reject(new Error('the vault is sealed'));
  await expect(boot({ redis: { host, port, password: failing }, timeoutMs: 500 })).rejects.toEqual(
    refusal('STORE_UNAVAILABLE', /vault is sealed/),
  );
  await expect(boot({ redis: { host, port, password: () => undefined } })).rejects.toEqual(
    refusal('AUTH_FAILED', /no text/),
  );
});
