import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { freePort } from '../../scripts/servers/index.js';
import { atEnd, boot, redisServer, refusal } from './server.js';

const twoHosts = () => Promise.all([redisServer(), redisServer()]);
const partsOfNext = async ({ ids }: any, tag?: string) => ids.parseId(await ids.next(tag), tag);

it('gives apps on an empty Redis another shard than those on the old one', async () => {
  const [old, fresh] = await twoHosts();
  const apps = [await boot({ redis: old.url }), await boot({ redis: fresh.url })];
  const [before, after] = await Promise.all(apps.map((app) => partsOfNext(app)));
  expect(after.shard).not.toBe(before.shard);
});

it('goes from [old, new] to [new] with firstHost, whose numbers wrap round', async () => {
  const [old, fresh] = await twoHosts();
  await boot({ redis: [old.url, fresh.url], firstHost: 3 });
  await expect(boot({ redis: old.url })).rejects.toEqual(refusal('STATE_MISMATCH', /number 3.*firstHost/));
  expect(await partsOfNext(await boot({ redis: old.url, firstHost: ' 3' }))).toMatchObject({ host: 3 });
  expect(await partsOfNext(await boot({ redis: fresh.url }))).toMatchObject({ host: 0 });
});

it('changes nothing when a boot is refused', async () => {
  const [old, fresh] = await twoHosts();
  await boot({ redis: old.url });
  const down = {
    reserve: () => Promise.reject(new Error('down')),
    list: () => Promise.reject(new Error('down')),
    open: () => Promise.reject(new Error('down')),
  };
  for (const [code, options] of [
    ['STATE_MISMATCH', { redis: [fresh.url, old.url] }],
    ['STATE_MISMATCH', { redis: [old.url, fresh.url], layout: 'twitter' }],
    ['TIME_EXHAUSTED', { redis: fresh.url, layout: { epoch: '2200-01-01' } }],
    ['LEDGER_UNAVAILABLE', { redis: fresh.url, ledger: down, retries: 0, default: { strategy: 'counter' } }],
  ] as const) {
    await expect(boot(options)).rejects.toEqual(refusal(code));
    expect(await fresh.admin.dbsize()).toBe(0);
  }
  await boot({ redis: [old.url, fresh.url] });
});

it('adopts reservedShards by a move to another db', async () => {
  const { url } = await redisServer();
  const generators = { event: { strategy: 'snowflake' } };
  const layout = { name: 'twitter', reservedShards: '128' };
  await boot({ redis: url, layout: 'twitter' });
  await expect(boot({ redis: url, layout })).rejects.toEqual(
    refusal('STATE_MISMATCH', /0 reservedShards.*firstHost/),
  );
  const app = await boot({ redis: `${url}/1`, firstHost: 1, layout, generators });
  expect(app.ids.layout).toMatchObject({ epochMs: 1_288_834_974_657, shardBits: 10 });
  for (const tag of ['order', 'event']) expect((await partsOfNext(app, tag)).shard).toBeGreaterThan(127);
});

it.each([
  [2, false],
  [3, false],
  [2, true],
])('names the cause when one address leads to two servers, with %i connections', async (size, skipsInfo) => {
  const servers = await twoHosts();
  let turn = 0;
  const balancer = createServer((client) => {
    const server = connect(servers[turn++ % 2].port, '127.0.0.1');
    client.pipe(server).pipe(client);
    for (const socket of [client, server]) socket.on('error', () => undefined).unref();
  });
  const port = await freePort();
  await once(balancer.listen(port, '127.0.0.1'), 'listening');
  atEnd(() => balancer.close());
  const options = { pool: { size }, timeoutMs: 1500, allowRepeatsAfterFailover: skipsInfo };
  await expect(boot({ redis: `redis://127.0.0.1:${port}`, ...options })).rejects.toEqual(
    refusal('STORE_UNAVAILABLE', /more than one server/),
  );
});

it.each([
  [{ firstHost: 4 }, /firstHost is 4.*last host number is 3/],
  [{ layout: { name: 'safe-integer', reservedShards: 1 } }, /reservedShards must be at most 0/],
  [{ layout: { name: 'twitter', reservedShards: 1000 }, default: { strategy: 'snowflake' } }, /leaves fewer/],
  [{ layout: { name: 'sony' } }, /layout\.name must be/],
])('refuses %j', async (options, message) => {
  await expect(boot({ redis: (await redisServer()).url, ...options })).rejects.toEqual(
    refusal('INVALID_OPTIONS', message),
  );
});
