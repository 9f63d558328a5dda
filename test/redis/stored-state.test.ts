import { memoryStore } from '../../lib/store/memory/index.js';
import { boot, redisServer, refusal } from './server.js';

const generators = { n: { strategy: 'counter', step: 2 }, t: { strategy: 'timestamp', utcOffset: '+08:00' } };

// Written out, so that a release which cannot read them fails here.
it('goes on from state in format 1', async () => {
  const { admin, url } = await redisServer();
  const [replid, runid] = [/master_replid:(\w+)/, /run_id:(\w+)/].map((field) =>
    admin.info().then((info) => field.exec(info)![1]),
  );
  const tick = Date.now() + 3_600_000;
  await admin.hset('idgen:clock', {
    format: 1,
    identity: '1420070400000/41/12/10/0/2/0@0',
    replid: await replid,
    runid: await runid,
    lane: 1,
    floor: 1798865771000,
    clock: tick,
    time: Date.now(),
    'ordered:tick': tick,
    'ordered:position': 700,
    'pin:utcOffset:t': '480 min',
  });
  const counter = {
    format: 1,
    replid: await replid,
    period: '',
    last: 41,
    limit: 43,
    rule: '1+2',
    token: 'a',
    fetcher: '',
  };
  await admin.hset('idgen:counter:["n","",""]', counter);
  const { ledger } = memoryStore();
  await ledger.reserve('["idgen","n","",""]', { floor: 0n, size: 43n });

  const { ids } = await boot({ redis: url, ledger, generators });
  const parts = ids.parseId(await ids.next());
  expect(parts).toMatchObject({ timestamp: tick, shard: 4 });
  expect(parts.sequence).toBeGreaterThanOrEqual(700);
  expect(await admin.hget('idgen:clock', 'format')).toBe('1');
  expect(await ids.nextMany('n', 3)).toEqual(['45', '47', '49']);
});

it("goes on from a clock in format 2, and from the ledger's rows", async () => {
  const { admin, url } = await redisServer();
  const info = await admin.info();
  const tick = Date.now() + 3_600_000;
  await admin.hset('idgen:clock', {
    format: 2,
    identity: '1420070400000/41/12/10/0/2/0@0',
    replid: /master_replid:(\w+)/.exec(info)![1],
    runid: /run_id:(\w+)/.exec(info)![1],
    lane: 1,
    slot: 77,
    slotFrom: 1798865771008,
    earlier: '00000/0 ',
    floor: 1798865771008,
    clock: tick,
    time: Date.now(),
  });
  const { ids } = await boot({ redis: url });
  expect(ids.parseId(await ids.next())).toMatchObject({ timestamp: tick, shard: 77 * 8 + 4 });

  const { ledger } = memoryStore();
  await ledger.reserve('["idgen",null,"host","ordered"]', { floor: BigInt(tick) * 1024n + 700n, size: 0n });
  const alone = (await boot({ ledger })).ids;
  expect(alone.parseId(await alone.next())).toMatchObject({ timestamp: tick, host: 3 });
});

it('leaves state from a later release, and keys of another kind, alone', async () => {
  const { admin, url } = await redisServer();
  await admin.hset('later:clock', { format: 99 });
  await admin.set('taken:clock', 'x');
  await admin.hset('idgen:counter:["n","",""]', { format: 2 });
  await expect(boot({ redis: url, namespace: 'later' })).rejects.toEqual(
    refusal('STATE_MISMATCH', /later release/),
  );
  await expect(boot({ redis: url, namespace: 'taken' })).rejects.toEqual(
    refusal('STATE_MISMATCH', /Something else/),
  );
  const { ids } = await boot({ redis: url, ledger: 'redis', generators });
  await expect(ids.next('n')).rejects.toEqual(refusal('STATE_MISMATCH', /later release/));
  expect(await admin.hgetall('later:clock')).toEqual({ format: '99' });
});

it("refuses a change of a timestamp tag's offset", async () => {
  const { url } = await redisServer();
  await (await boot({ redis: url, generators: { t: generators.t } })).ids.next('t');
  await expect(boot({ redis: url, generators: { t: { strategy: 'timestamp' } } })).rejects.toEqual(
    refusal('STATE_MISMATCH', /480 min/),
  );
});

it('stores one key, however many tags there are', async () => {
  const { admin, url } = await redisServer();
  const { ids } = await boot({ redis: url });
  await Promise.all(Array.from({ length: 5000 }, (_, at) => ids.next(`tag${at}`)));
  expect(await admin.keys('*')).toEqual(['idgen:clock']);
});
