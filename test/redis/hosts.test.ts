import { setImmediate } from 'node:timers/promises';
import { systemClock } from '../../lib/plumbing/clock.js';
import { countStalls } from '../support/deadlines.js';
import { until } from '../support/wait.js';
import { boot, redisServer, refusal } from './server.js';

const twoHosts = () => Promise.all([redisServer(), redisServer()]);
const hostOfNext = async (ids: any) => ids.parseId(await ids.next()).host;

it('passes over a dead host, returns to it, and logs each change once', async () => {
  const servers = await twoHosts();
  const { ids, logs } = await boot({ redis: servers.map(({ url }) => url) });
  const all = [await ids.next()];
  await servers[0].kill();
  for (let call = 0; call < 50; call++) all.push(await ids.next());
  await until('the host is reported', () => logs.some(({ message }) => message.includes('unavailable')));
  expect((await ids.health()).hosts.map(({ up }) => up)).toEqual([false, true]);
  await servers[0].restart();
  await until('host 0 serves', async () => ids.parseId(all[all.push(await ids.next()) - 1]).host === 0);

  expect(all).toEqual([...new Set(all)].sort());
  expect(ids.parseId(all[1]).host).toBe(1);
  expect(ids.stats()).toMatchObject({ hostChanges: 2, fences: 1, errors: {} });
  const count = (text: string) => logs.filter(({ message }) => message.includes(text)).length;
  expect(['unavailable', 'is back', 'lost state', 'now come from'].map(count)).toEqual([1, 1, 1, 2]);
});

it('has the next host go on from the time that the IDs have reached, in a few requests', async () => {
  const servers = await twoHosts();
  const { ids } = await boot({ redis: servers.map(({ url }) => url), timeoutMs: 30_000 });
  await servers[0].admin.hset('idgen:clock', 'clock', Date.now() + 3_600_000);
  const last = await ids.nextBigInt();
  await servers[0].kill();
  await until('host 0 is down', async () => !(await ids.health()).hosts[0].up);
  const { storeCalls } = ids.stats();
  expect(await ids.nextBigInt()).toBeGreaterThan(last);
  // Otherwise the app would ask for each position up to there, and drop it.
  expect(ids.stats().storeCalls - storeCalls).toBeLessThan(100);
});

it('boots while one host is up, and passes over one that is frozen', async () => {
  const servers = await Promise.all([redisServer(), redisServer(), redisServer()]);
  await servers[0].kill();
  const { ids } = await boot({ redis: servers.map(({ url }) => url) });
  expect(await hostOfNext(ids)).toBe(1);
  servers[1].pause();
  expect(await hostOfNext(ids)).toBe(2);
  servers[1].resume();
});

it('takes hosts in turn for round-robin, without running ahead of the clock', async () => {
  const { ids } = await boot({ redis: (await twoHosts()).map(({ url }) => url), balance: 'round-robin' });
  const parts = [];
  for (let call = 0; call < 300; call++) parts.push(ids.parseId((await ids.nextMany('a', 700))[699]));
  expect(new Set(parts.map(({ host }) => host))).toEqual(new Set([0, 1]));
  expect(parts.map(({ timestamp }) => timestamp)).toEqual(parts.map(({ timestamp }) => timestamp).sort());
  expect(parts[299].timestamp - Date.now()).toBeLessThan(6);
});

it('refuses hosts in another order, and one host listed twice', async () => {
  const [a, b] = (await twoHosts()).map(({ url }) => url);
  await boot({ redis: [a, b] });
  for (const redis of [[b, a], [b], [a, a]]) {
    await expect(boot({ redis })).rejects.toEqual(refusal('STATE_MISMATCH', /was host number/));
  }
});

it('fails at once without retries, and else by the deadline', async () => {
  const server = await redisServer();
  const apps = [
    await boot({ redis: server.url, retries: 0, timeoutMs: 3_600_000 }),
    await boot({ redis: server.url, timeoutMs: 1000 }),
  ];
  await server.kill();
  for (const { ids } of apps)
    await expect(ids.next()).rejects.toEqual(refusal('STORE_UNAVAILABLE', /Redis host 0/));
  expect(apps[1].ids.stats().errors).toEqual({ STORE_UNAVAILABLE: 1 });
});

it("keeps the counters of ledger: 'redis' on the first host, and resumes them above a gap", async () => {
  const servers = await twoHosts();
  const options = { ledger: 'redis', default: { strategy: 'counter' }, retries: 0 };
  const { ids } = await boot({ redis: servers.map(({ url }) => url), ...options });
  expect(await ids.nextMany('a', 2)).toEqual(['1', '2']);
  await servers[0].kill();
  await expect(ids.next('a')).rejects.toEqual(refusal('STORE_UNAVAILABLE'));
  await servers[0].restart();
  expect(await until('it counts', () => ids.next('a'))).toBe('10003');
});

it('keeps a reply that came while the event loop was blocked', async () => {
  const { url } = await redisServer();
  const { ids } = await boot({
    redis: url,
    ledger: 'redis',
    default: { strategy: 'counter' },
    timeoutMs: 3000,
  });
  await ids.next();
  countStalls();
  const [second] = await Promise.all([ids.next(), setImmediate().then(() => systemClock.block(1100))]);
  expect([second, ids.stats().retries]).toEqual(['2', 0]);
});

it("goes on with other tags when one counter's key is unusable", async () => {
  const { admin, url } = await redisServer();
  await admin.set('idgen:counter:["bad","",""]', 'x');
  const { ids } = await boot({
    redis: url,
    ledger: 'redis',
    generators: { bad: { strategy: 'counter' } },
    retries: 0,
  });
  await expect(ids.next('bad')).rejects.toEqual(refusal('STATE_MISMATCH'));
  expect(await ids.next()).toMatch(/^\d{19}$/);
});
