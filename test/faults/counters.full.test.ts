// Counters in several processes. The fault matrix has their database's failovers, and PgBouncer.
import { sqlLedger } from 'nestjs-idgen/sql';
import { startPostgres, startRedis } from '../../scripts/servers/index.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { bootApp } from '../support/app.js';
import { seriesOf } from '../support/gaps.js';
import { startAll, stopAll } from '../support/parts.js';
import { noRedis } from '../support/topologies/others.js';
import { startSingle } from '../support/topologies/single.js';
import { Trial } from '../support/trial.js';
import { nowMs, sleep, until } from '../support/wait.js';
import { withTrial } from './survives.js';

const DAY_MS = 86_400_000;

it('leaves no gap when six apps start together', async () => {
  // Nothing may fail here, so no call may run out of time on a busy machine.
  const job = { maxBatch: 50, asksToSkip: false, options: { timeoutMs: 60_000 } };
  await withTrial(startSingle({}), { tags: ['counter'], size: 6, job }, async ({ fleet }) => {
    let highest = 0n;
    fleet.listeners.add((_, { stretches }) => stretches.forEach((id) => id > highest && (highest = id)));
    fleet.boot();
    await fleet.served();
    await sleep(1500);
    await until('many numbers are out', () => highest > 1000n);
    const { ids, errors } = await fleet.finish();
    expect(errors).toEqual({});
    expect(ids).toBeGreaterThan(1000);
    expect(ids).toBe(Number(highest));
  });
});

it('keeps its high-water mark when an old command reaches Redis again', async () => {
  const [redis, database] = await startAll([startRedis(), startPostgres()]);
  const proxy = await TcpProxy.start(redis.port);
  async function issue(count: number) {
    const { ids, close } = await bootApp({
      redis: proxy.route(redis.url),
      ledger: sqlLedger(database.url),
      generators: { ticket: { strategy: 'counter' } },
    });
    return (await ids.nextMany('ticket', count).finally(close)).at(-1);
  }
  try {
    const resend = await proxy.record(() => issue(1));
    const promote = await database.copy();
    expect(await issue(500)).toBe('501');
    await resend();
    await promote();
    expect(await issue(1)).toBe('502');
  } finally {
    await stopAll([proxy, redis, database]);
  }
});

it("changes the date at the database's midnight, in two apps whose clocks are 2 s apart", async () => {
  const database = await startPostgres({ fakeClock: true });
  const options = { tags: ['serial'], size: 2, fakeAppClocks: true, startDatabase: async () => database };
  const trial = await Trial.start(noRedis(), options);
  const { fleet } = trial;
  try {
    const offsetMs = DAY_MS - (Date.now() % DAY_MS) - 4000;
    const midnightMs = nowMs() + 4000;
    const [fast, slow] = fleet.processes;
    await Promise.all([
      database.setClock(offsetMs),
      fast.setClock(offsetMs + 1000),
      slow.setClock(offsetMs - 1000),
    ]);
    const [before, after] = [new Set<bigint>(), new Set<bigint>()];
    // An app knows the database's time to within a round trip, which is long on a busy machine.
    fleet.listeners.add((_, { startMs, endMs, stretches }) => {
      if (endMs < midnightMs - 500) stretches.forEach((id) => before.add(seriesOf(id)));
      if (startMs > midnightMs + 500) stretches.forEach((id) => after.add(seriesOf(id)));
    });
    fleet.boot();
    await sleep(midnightMs + 1200 - nowMs());
    await fleet.served();
    expect(await fleet.finish()).toMatchObject({ repeats: 0, gaps: 0 });
    expect([before.size, after.size, new Set([...before, ...after]).size]).toEqual([1, 1, 2]);
  } finally {
    await trial.stop();
  }
});
