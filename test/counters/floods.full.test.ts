// Floods at full size, on real Redis and real databases.
import { setImmediate } from 'node:timers';
import { fileURLToPath } from 'node:url';
import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import { run } from '../../scripts/servers/find.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { times } from '../contract/stores.js';
import { atEnd, redisServer } from '../redis/server.js';
import { useMariaDb, usePostgres } from '../support/use-database.js';
import { nowMs, sleep } from '../support/wait.js';
import { newDatabase } from './sql-site.js';

const FLOOD = fileURLToPath(new URL('flood.ts', import.meta.url));

const quiet = { log() {}, warn() {}, debug() {} };
const generators = { t: { strategy: 'counter' }, u: { strategy: 'uuid' } } as const;
const databases = { PostgreSQL: usePostgres(), MariaDB: useMariaDb() };

/** Runs flood.ts on an empty Redis and an empty ledger. */
async function flood(name: keyof typeof databases | 'redis', job: object) {
  const ledger = name === 'redis' ? name : (await newDatabase(databases[name].url)).url;
  const argument = JSON.stringify({ ...job, ledger, redis: (await redisServer()).url });
  const { stdout } = await run(process.execPath, ['--expose-gc', '--import', 'tsx', FLOOD, argument]);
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

it('serves 2,000 calls a second over 20,000 scopes, with the ledger 200 ms away', async () => {
  const { url } = await newDatabase(databases.PostgreSQL.url);
  const [redis, proxy] = [await redisServer(), await TcpProxy.start(Number(new URL(url).port))];
  atEnd(() => proxy.stop());
  const ids = await createIdGen({ redis: redis.url, ledger: sqlLedger(proxy.route(url)), generators }, quiet);
  atEnd(ids.close);
  proxy.latencyMs = 200;
  const calls: Promise<string>[] = [];
  for (const startMs = nowMs(); calls.length < 22_000; await sleep(5)) {
    // A process that is kept waiting for the CPU does not make up for it in one burst.
    const due = Math.min(22_000, 2 * (nowMs() - startMs), calls.length + 20);
    while (calls.length < due) {
      calls.push(ids.next('t', { scope: calls.length % 20_000 }).catch(({ code }) => code));
    }
  }
  const got = await Promise.all(calls);
  proxy.latencyMs = 0;
  expect([new Set(got.slice(0, 20_000)), new Set(got.slice(20_000))]).toEqual([new Set('1'), new Set('2')]);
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
