// Floods at full size, on real Redis and PostgreSQL.
import { setImmediate } from 'node:timers';
import { createIdGen } from '../../lib/core/index.js';
import { sqlLedger } from '../../lib/ledger/sql/index.js';
import { type DatabaseServer, startPostgres } from '../../scripts/servers/index.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { times } from '../contract/stores.js';
import { atEnd, redisServer } from '../redis/server.js';
import { sleep, until } from '../support/wait.js';

const quiet = { log() {}, warn() {}, debug() {} };
const generators = { t: { strategy: 'counter' }, u: { strategy: 'uuid' } } as const;
let postgres: DatabaseServer;
let deploys = 0;

beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres.stop());

async function deploy(options: object = {}) {
  const [redis, proxy] = [await redisServer(), await TcpProxy.start(postgres.port)];
  atEnd(() => proxy.stop());
  const ledger = sqlLedger(proxy.route(postgres.url), { timeoutMs: 100_000 });
  const ids = await createIdGen(
    { redis: redis.url, ledger, namespace: `n${deploys++}`, generators, ...options },
    quiet,
  );
  atEnd(ids.close);
  return { ids, proxy };
}

it('starts each of 100,000 new scopes at 1, and goes on with 2', async () => {
  const { ids } = await deploy({ timeoutMs: 300_000 });
  for (const expected of ['1', '2']) {
    const got = await Promise.all(times(100_000, (scope) => ids.next('t', { scope })));
    expect([...new Set(got)]).toEqual([expected]);
  }
}, 300_000);

it('settles with 20,000 tenants at 2,000 calls a second, and the ledger 200 ms away', async () => {
  const { ids, proxy } = await deploy();
  proxy.latencyMs = 200;
  const calls: Promise<string | undefined>[] = [];
  const call = (scope: number) =>
    ids.next('t', { scope }).then(
      (id) => `${scope} ${id}`,
      () => undefined,
    );
  const calling = setInterval(() => times(20, () => calls.push(call((calls.length * 7919) % 20_000))), 10);
  await until('every tenant has called, and the last 2,000 calls have been served', async () => {
    await sleep(200);
    return calls.length > 20_000 && (await Promise.all(calls.slice(-2000))).every(Boolean);
  }).finally(() => clearInterval(calling));
  const served = (await Promise.all(calls)).filter(Boolean);
  expect(new Set(served).size).toBe(served.length);
  proxy.latencyMs = 0;
});

it('serves a counter from Redis while 1,100 new scopes wait for a silent ledger', async () => {
  const { ids, proxy } = await deploy({ timeoutMs: 50_000 });
  await ids.next('t');
  proxy.silence();
  let ended = 0;
  const cold = Promise.all(times(1100, (scope) => ids.next('t', { scope }).finally(() => ended++)));
  await sleep(300);
  expect([await ids.next('t'), ended]).toEqual(['2', 0]);
  proxy.cut();
  expect([...new Set(await cold)]).toEqual(['1']);
});

it('lets the event loop turn during 15 calls for a million UUIDs, and ends each by its deadline', async () => {
  const ids = await createIdGen({ default: generators.u, timeoutMs: 500 }, quiet);
  atEnd(ids.close);
  let [turns, done] = [0, false];
  const turn = () => done || (turns++, setImmediate(turn));
  turn();
  const calls = times(15, () =>
    ids.nextMany(undefined, 1_000_000).then(
      ({ length }) => length,
      ({ code }) => code,
    ),
  );
  const ends = await Promise.all(calls).finally(() => (done = true));
  expect(ends.filter((end) => end !== 1_000_000 && end !== 'TIMEOUT')).toEqual([]);
  expect(ends.at(-1)).toBe('TIMEOUT');
  expect(turns).toBeGreaterThan(1);
});
