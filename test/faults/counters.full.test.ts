import { jest } from '@jest/globals';
import {
  startPostgres,
  startRedis,
  type DatabaseServer,
  type RedisServer,
} from '../../scripts/servers/index.js';
import { sqlLedger } from '../../lib/ledger/sql/index.js';
import { bootApp, type BootedApp } from '../support/app.js';
import { Fleet } from '../support/fleet.js';
import { TcpProxy } from '../../scripts/servers/proxy.js';
import { admin } from '../support/topologies/nodes.js';
import { startSingle } from '../support/topologies/single.js';
import { sleep, until } from '../support/wait.js';
import { expectClean, withTrial } from './survives.js';

jest.setTimeout(240_000);

it('leaves no gap when six apps start together', async () => {
  // Nothing may fail here, so no call may run out of time on a busy machine.
  const job = { maxBatch: 50, options: { timeoutMs: 60_000 } };
  await withTrial(startSingle({}), { tags: ['counter'], size: 6, job }, async ({ fleet }) => {
    fleet.boot();
    await fleet.served();
    await sleep(1500);
    const { ids, errors } = await fleet.finish();
    expect(errors).toEqual({});
    expect(ids).toBeGreaterThan(1000);
    expect(fleet.history.gaps('counter')).toBe(0);
  });
});

describe('while a block is being fetched', () => {
  let redis: RedisServer;
  let database: DatabaseServer;
  let cleanups: (() => Promise<void>)[];

  beforeEach(async () => {
    [redis, database] = await Promise.all([startRedis(), startPostgres()]);
    cleanups = [redis.stop, database.stop];
  });
  afterEach(async () => {
    for (const cleanup of cleanups.reverse()) await cleanup();
  });

  async function bootCounter(ledger = sqlLedger(database.url)): Promise<BootedApp['ids']> {
    const generators = { counter: { strategy: 'counter' } } as const;
    const { ids, close } = await bootApp({ redis: redis.url, ledger, generators, timeoutMs: 20_000 });
    cleanups.push(close);
    return ids;
  }

  it('replaces a caller that is killed', async () => {
    const proxy = await TcpProxy.start(database.port);
    const ledgerUrls = [proxy.route(database.url), database.url];
    const job = (index: number) => ({ redis: redis.url, ledgerUrl: ledgerUrls[index], tags: ['counter'] });
    const fleet = await Fleet.start({ size: 2, job });
    cleanups.push(
      () => proxy.stop(),
      () => fleet.stop(),
    );
    fleet.boot([0]);
    await fleet.served();

    // An app offers to fetch only while its database answers. So that is slow at first, and silent once the app is named.
    proxy.latencyMs = 700;
    await admin(redis, 'FLUSHALL');
    await until('the app is named to fetch', async () => {
      const [key] = await admin(redis, 'KEYS', 'idgen:counter:*');
      return admin(redis, 'HGET', key, 'fetcher');
    });
    proxy.silence();
    await fleet.processes[0].kill();

    fleet.boot([1]);
    await fleet.served();
    expectClean(await fleet.finish());
  });

  it('refuses a block that was reserved before Redis lost its state', async () => {
    const ledger = sqlLedger(database.url);
    let held = false;
    let release = false;
    const slow = await bootCounter({
      ...ledger,
      async reserve(name, reservation) {
        const high = await ledger.reserve(name, reservation);
        held = true;
        await until('the answer is let through', () => release);
        return high;
      },
    });
    const quick = await bootCounter();

    const late = slow.nextNumber('counter');
    await until('the first block is reserved', () => held);
    await admin(redis, 'FLUSHALL');
    const before = await quick.nextNumber('counter');
    await admin(redis, 'FLUSHALL');
    release = true;
    expect(await late).toBeGreaterThan(before);
  });
});
