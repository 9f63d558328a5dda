// Timed IDs where Redis servers and the ledger take over from each other.
import { jest } from '@jest/globals';
import { memoryStore } from '../../lib/memory/index.js';
import { systemClock } from '../../lib/plumbing/clock.js';
import { sleep, until } from '../support/wait.js';
import { atEnd, boot, flakyLedger, redisServer, refusal } from './server.js';

const HOUR_MS = 3_600_000;
const generators = { stamp: { strategy: 'timestamp' }, event: { strategy: 'snowflake' } };
const TAGS = ['order', 'stamp', 'event'];
const partsOf = async ({ ids }: any, tag?: string) => ids.parseId(await ids.next(tag), tag);
const aheadMs = async (app: any, tag?: string) => (await partsOf(app, tag)).timestamp - Date.now();

it('keeps the shard and does not pause when a primary gets its first replica', async () => {
  const [primary, replica] = await Promise.all([redisServer(), redisServer()]);
  const app = await boot({ redis: primary.url });
  const replid = () => primary.admin.info('replication').then((info) => /master_replid:(\w+)/.exec(info)![1]);
  const [before, firstReplid] = [await partsOf(app), await replid()];
  await replica.admin.replicaof('127.0.0.1', primary.port);
  await until('the ID changes', async () => (await replid()) !== firstReplid);
  expect((await partsOf(app)).shard).toBe(before.shard);
  expect(app.ids.stats().fences).toBe(0);

  // One that has been a replica itself may have lost writes.
  await primary.admin.replicaof('127.0.0.1', 1);
  await primary.admin.replicaof('NO', 'ONE');
  expect((await partsOf(app)).shard).not.toBe(before.shard);
});

it('gives an empty Redis the other lane than the last one had, in every move of apps with a ledger', async () => {
  const [{ url }, ledger] = [await redisServer(), flakyLedger()];
  const shards = [];
  for (let db = 0; db < 8; db++) {
    const app = await boot({ redis: `${url}/${db}`, ledger, generators: { stamp: generators.stamp } });
    shards.push((await partsOf(app, 'stamp')).shard);
  }
  expect(shards).toEqual(shards.map((_, at) => shards[at % 2]));
  expect(shards[0]).not.toBe(shards[1]);
});

it('does not wait for a ledger that is down when Redis is flushed', async () => {
  const [{ url, admin }, ledger] = [await redisServer(), flakyLedger()];
  const app = await boot({ redis: url, ledger });
  ledger.reserve = () => new Promise(() => undefined);
  await admin.flushall();
  expect(await partsOf(app)).toMatchObject({ host: 0 });
  expect(await partsOf(await boot({ redis: `${url}/1`, ledger, timeoutMs: 3_600_000 }))).toMatchObject({
    host: 0,
  });
});

it("tells the true time through a blip of Redis, when the fallback's clock is 8 h ahead", async () => {
  const server = await redisServer();
  const ledger = Object.assign(flakyLedger(), { now: async () => Date.now() + 8 * HOUR_MS });
  const options = { redis: server.url, ledger, fallback: 'ledger', generators };
  const running = await boot(options);
  await server.kill();
  const booted = await boot(options);
  expect(await partsOf(running)).toMatchObject({ host: 3 });
  for (const app of [running, booted])
    for (const tag of TAGS) expect(await aheadMs(app, tag)).toBeLessThan(1000);
  await server.restart();
  await until('Redis serves', async () => (await partsOf(running)).host === 0);
  expect(await aheadMs(running)).toBeLessThan(1000);
});

it("keeps the fallback's own time where the app's clock agrees with it, and Redis is 3 s behind", async () => {
  const [server, trueMs] = [await redisServer(), () => Date.now() + 3000];
  const wall = jest.spyOn(systemClock, 'wallMs').mockImplementation(trueMs);
  atEnd(() => wall.mockRestore());
  const ledger = Object.assign(flakyLedger(), { now: async () => trueMs() });
  const app = await boot({ redis: server.url, ledger, fallback: 'ledger' });
  await server.kill();
  await app.ids.next();
  await sleep(700);
  const calledMs = trueMs();
  expect((await partsOf(app)).timestamp).toBeGreaterThan(calledMs - 50);
});

it("takes no ID from a fallback whose row is 8 h ahead, so Redis's clock stays right", async () => {
  const [server, ledger] = [await redisServer(), flakyLedger()];
  const app = await boot({ redis: server.url, ledger, fallback: 'ledger' });
  await ledger.reserve('["idgen",null,"host","ordered"]', {
    floor: BigInt(Date.now() + 8 * HOUR_MS) * 1024n,
    size: 0n,
  });
  await server.kill();
  await expect(app.ids.next()).rejects.toEqual(refusal('CLOCK_SKEW', /the ledger is \d+ s ahead/));
  await server.restart();
  expect(await until('Redis serves', async () => [await aheadMs(app)])).toEqual([expect.closeTo(0, -3)]);
});

it.each(['failover', 'round-robin'])(
  'takes no ID from a second Redis that is 8 h ahead, with %s',
  async (balance) => {
    const [first, second] = await Promise.all([redisServer(), redisServer()]);
    const app = await boot({ redis: [first.url, second.url], balance, timeoutMs: 1500 });
    await second.admin.hset('idgen:clock', 'clock', Date.now() + 8 * HOUR_MS);
    for (let call = 0; call < 4; call++) expect(await aheadMs(app)).toBeLessThan(1000);
    await first.kill();
    await expect(app.ids.next()).rejects.toThrow(/Redis host 1 .* ahead of the hosts before it/);
    await first.restart();
    expect(await until('it serves', async () => [await aheadMs(app)])).toEqual([expect.closeTo(0, -3)]);
  },
);

it.each(['a second Redis', 'the ledger'])(
  'goes on above its own IDs on %s at once, when the first Redis was 9 s ahead',
  async (next) => {
    const [first, second] = await Promise.all([redisServer(), redisServer()]);
    const app = await boot(
      next === 'the ledger'
        ? { redis: first.url, ledger: flakyLedger(), fallback: 'ledger' }
        : { redis: [first.url, second.url] },
    );
    // Its slot is the highest, so the next host has no higher ID in the same millisecond.
    await first.admin.hset('idgen:clock', { clock: Date.now() + 9000, slot: 511 });
    const before = await app.ids.nextBigInt();
    await first.kill();
    expect(await app.ids.nextBigInt()).toBeGreaterThan(before);
  },
);

it('refuses one of two apps that boot together, and give the last host number to the ledger and to a Redis', async () => {
  const [{ url }, ledger] = [await redisServer(), flakyLedger()];
  const boots = await Promise.allSettled([boot({ ledger }), boot({ ledger, redis: url, firstHost: 3 })]);
  expect(boots).toContainEqual({ status: 'rejected', reason: refusal('STATE_MISMATCH', /host number 3/) });
});

it('has tickets for the option default beside a tag named default', async () => {
  const options = { default: generators.event, generators: { default: { strategy: 'uuid' } } };
  const { ids } = await boot({ store: memoryStore(), ...options });
  expect([ids.nextSync('x'), ids.nextSync()]).toEqual([
    expect.stringMatching(/^\d{19}$/),
    expect.stringContaining('-'),
  ]);
  expect((await ids.health()).coverMs).toBeGreaterThan(0);
});

it.each(['order', 'n', 'range'])(
  'gives each caller of %s that times out an error of its own',
  async (tag) => {
    const ledger = flakyLedger();
    const counting = { n: { strategy: 'counter' }, range: { strategy: 'segment' } };
    const { ids } = await boot({ ledger, generators: counting, timeoutMs: 1000 });
    ledger.reserve = () => new Promise(() => undefined);
    const count = tag === 'range' ? 50_000 : 1;
    const errors = await Promise.all([1, 2].map(() => ids.nextMany(tag, count).catch((error: any) => error)));
    expect(errors).toEqual([refusal('LEDGER_UNAVAILABLE'), refusal('LEDGER_UNAVAILABLE')]);
    expect(errors[0]).not.toBe(errors[1]);
    expect(ids.stats().errors).toEqual({ LEDGER_UNAVAILABLE: 2 });
  },
);

it('has health() say what a boot would, when another deploy has bound a pattern that clashes', async () => {
  const [{ url }, ledger] = [await redisServer(), flakyLedger()];
  const deploy = (pattern: string) =>
    boot({ redis: url, ledger, generators: { t: { strategy: 'serial', pattern } } });
  const [winner, loser] = [await deploy('A{seq}'), await deploy('A1{seq}')];
  expect((await loser.ids.health()).refused).toBeUndefined();
  await winner.ids.next('t');
  expect((await winner.ids.health()).refused).toBeUndefined();
  expect((await loser.ids.health()).refused).toEqual({ code: 'STATE_MISMATCH', tag: 't' });
  await expect(loser.ids.next('t')).rejects.toEqual(refusal('STATE_MISMATCH'));
  await expect(deploy('A1{seq}')).rejects.toEqual(refusal('STATE_MISMATCH'));
});
