// A ticket lasts 131 s of real time, so these tests mostly wait, and do it side by side.
import { jest } from '@jest/globals';
import type { Call } from '../support/history.js';
import { startSingle } from '../support/topologies/single.js';
import { nowMs, sleep, until } from '../support/wait.js';
import { watchTimestamps, withTrial } from './survives.js';

jest.setTimeout(480_000);

const TICKET_MS = 2 ** 17;
const SLOTS = 512;
const tags = ['snowflake', 'snowflakeSync'];
const job = { everyMs: 200, maxBatch: 1000 };

it.concurrent('goes on through 60 s of outage, fails once its tickets end, and resumes', async () => {
  await withTrial(startSingle({}), { tags, size: 2, job }, async (trial) => {
    const { fleet } = trial;
    const expectTrueTimes = watchTimestamps(fleet);
    fleet.boot();
    await fleet.served();

    const failures: Call[] = [];
    fleet.listeners.add((_, call) => call.code && failures.push(call));
    const cure = await trial.fault('restart, empty').start();
    const outageMs = nowMs();
    await until(
      'both ways of calling fail',
      () => new Set(failures.map(({ tag }) => tag)).size === 2,
      2 * TICKET_MS,
    );
    expect(Math.min(...failures.map(({ startMs }) => startMs)) - outageMs).toBeGreaterThan(60_000);
    expect(new Set(failures.map(({ code }) => code))).toEqual(new Set(['NO_TICKET']));

    await cure!();
    await fleet.served();
    expectTrueTimes();
  });
});

it.concurrent('does no harm when it is stopped for longer than its ticket, and then continued', async () => {
  await withTrial(startSingle({}), { tags, size: 2, job }, async (trial) => {
    const { fleet } = trial;
    const expectTrueTimes = watchTimestamps(fleet);
    fleet.boot();
    await fleet.served();
    const cure = await trial.fault('app paused').start();
    await sleep(TICKET_MS + 2000);
    await cure!();
    await fleet.served();
    await sleep(1000);
    expectTrueTimes();
  });
});

it.concurrent('outlasts a crash loop of more boots than there are slots', async () => {
  await withTrial(startSingle({}), { tags, size: 3, job }, async ({ fleet }) => {
    fleet.boot();
    const failures: string[] = [];
    fleet.listeners.add((app, { code }) => code && app === 'app0.1' && failures.push(code));
    // Redis is never told of a shutdown, so a new app in the same process costs it what a crash does.
    async function loop(index: number) {
      for (let boots = 1; boots <= SLOTS / 2 + 10; boots++) {
        if (boots % 100 === 0) {
          await fleet.processes[index].kill();
          await fleet.processes[index].spawn();
        }
        fleet.boot([index]);
        await fleet.served([index]);
      }
    }
    await Promise.all([loop(1), loop(2)]);
    await fleet.served();
    expect(failures).toEqual([]);
  });
});

it.concurrent('gives forked workers with the same settings a shard each', async () => {
  await withTrial(startSingle({}), { tags, size: 4 }, async ({ fleet }) => {
    const owners = new Map<bigint, Set<string>>();
    fleet.listeners.add((app, { stretches }) => {
      for (const shard of stretches.map((id) => (id >> 10n) % 4096n)) {
        owners.set(shard, (owners.get(shard) ?? new Set<string>()).add(app));
      }
    });
    fleet.boot();
    await fleet.served();
    await sleep(1000);
    expect(owners.size).toBeGreaterThanOrEqual(4);
    expect([...owners.values()].filter((apps) => apps.size > 1)).toEqual([]);
  });
});
