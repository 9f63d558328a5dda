// Floods at full size, on real Redis and real databases.
import { setImmediate } from 'node:timers';
import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import { run } from '../../scripts/servers/find.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { times } from '../contract/stores.js';
import { atEnd, redisServer } from '../redis/server.js';
import { bundled } from '../support/bundle.js';
import { useMariaDb, usePostgres } from '../support/use-database.js';
import { sleep, until } from '../support/wait.js';
import { newDatabase } from './sql-site.js';

const FLOOD = await bundled(new URL('flood.ts', import.meta.url));

const quiet = { log() {}, warn() {}, debug() {} };
const generators = { t: { strategy: 'counter' }, u: { strategy: 'uuid' } } as const;
const databases = { PostgreSQL: usePostgres(), MariaDB: useMariaDb() };

/** Runs flood.ts on an empty Redis and an empty ledger. */
async function flood(name: keyof typeof databases | 'redis', job: object) {
  const ledger = name === 'redis' ? name : (await newDatabase(databases[name].url)).url;
  const argument = JSON.stringify({ ...job, ledger, redis: (await redisServer()).url });
  const { stdout } = await run(process.execPath, ['--expose-gc', FLOOD, argument]);
  return JSON.parse(stdout.trim().split('\n').at(-1)!);
}

// Other tests share the machine, so these calls get more time. The benchmark measures them with the default timeout.
it.each(['PostgreSQL', 'MariaDB'] as const)('serves 50,000 new scopes at once on %s', async (name) => {
  expect((await flood(name, { rounds: 1, scopes: 50_000, timeoutMs: 50_000 })).answers).toEqual(['1']);
});

it.each(['PostgreSQL', 'redis'] as const)(
  'holds no more memory for ever more scopes, on %s',
  async (name) => {
    const { answers, heapBytes } = await flood(name, { rounds: 8, scopes: 10_000, timeoutMs: 50_000 });
    expect(answers).toEqual(['1']);
    // A bounded cache rises and falls, so peaks are compared. The limit is 25 bytes for each of the later scopes.
    expect(Math.max(...heapBytes.slice(4)) - Math.max(...heapBytes.slice(0, 4))).toBeLessThan(1e6);
  },
);

// So a ledger that is 200 ms away serves 2,000 calls a second. The benchmark measures that.
it('serves 2,000 scopes that call one after another in five round trips to the ledger', async () => {
  const { url } = await newDatabase(databases.PostgreSQL.url);
  const [redis, proxy] = [await redisServer(), await TcpProxy.start(Number(new URL(url).port))];
  atEnd(() => proxy.stop());
  const ledger = sqlLedger(proxy.route(url), { timeoutMs: 50_000 });
  const ids = await createIdGen({ redis: redis.url, ledger, generators, timeoutMs: 50_000 }, quiet);
  atEnd(ids.close);
  await ids.next('t');
  const reserve = ledger.reserve.bind(ledger);
  let [asked, roundTrips] = [0, 0];
  ledger.reserve = (...args) => (asked++, reserve(...args));
  // A long request comes in several pieces.
  proxy.onRequest = (piece) => (roundTrips += Number(piece.includes('SET TRANSACTION')));

  for (const number of ['1', '2']) {
    [asked, roundTrips] = [0, 0];
    const release = proxy.hold();
    const calls: Promise<string>[] = [];
    for (; calls.length < 2000; await sleep(0)) {
      times(10, () => calls.push(ids.next('t', { scope: calls.length })));
    }
    await until('every call waits for the ledger', () => asked >= 2000).finally(release);
    expect(new Set(await Promise.all(calls))).toEqual(new Set([number]));
    expect(roundTrips).toBeGreaterThan(0);
    expect(roundTrips).toBeLessThanOrEqual(5);
  }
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
