// A ticket lasts 131 s, so these tests move the clocks of their real processes on.
import type { Call } from '../support/history.js';
import { startSingle } from '../support/topologies/single.js';
import type { Trial } from '../support/trial.js';
import { nowMs, sleep, until } from '../support/wait.js';
import { watchTimestamps, withTrial } from './survives.js';

const TICKET_MS = 2 ** 17;
const tags = ['snowflake', 'snowflakeSync'];
const job = { everyMs: 200, maxBatch: 1000 };

function inSimulatedTime(size: number, test: (trial: Trial) => Promise<void>, options = {}) {
  return withTrial(
    startSingle({ fakeClock: true }),
    { tags, size, job: { ...job, options }, simulatesTime: true },
    test,
  );
}

/** Time goes by `speed` times as fast until `work` ends. */
async function hurry(trial: Trial, speed: number, work: Promise<unknown>) {
  const ended = work.then(() => true);
  while (!(await Promise.race([ended, sleep(20)]))) await trial.pass(20 * speed);
}

it('goes on through 60 s of outage, fails once its tickets end, and resumes', async () => {
  await inSimulatedTime(2, async (trial) => {
    const { fleet } = trial;
    const expectTrueTimes = watchTimestamps(fleet);
    fleet.boot();
    await fleet.served();

    const failures: Call[] = [];
    fleet.listeners.add((_, call) => call.code && failures.push(call));
    const cure = await trial.fault('restart, empty').start();
    const outageMs = nowMs();
    const bothFail = () => new Set(failures.map(({ tag }) => tag)).size === 2;
    await hurry(trial, 40, until('both ways of calling fail', bothFail));
    expect(Math.min(...failures.map(({ startMs }) => startMs)) - outageMs).toBeGreaterThan(60_000);
    expect(new Set(failures.map(({ code }) => code))).toEqual(new Set(['NO_TICKET']));

    await cure!();
    await fleet.served();
    expectTrueTimes();
  });
});

it('does no harm when it is stopped for longer than its ticket, and then continued', async () => {
  await inSimulatedTime(2, async (trial) => {
    const { fleet } = trial;
    const expectTrueTimes = watchTimestamps(fleet);
    fleet.boot();
    await fleet.served();
    const cure = await trial.fault('app paused').start();
    await trial.pass(TICKET_MS + 2000);
    await cure!();
    await fleet.served();
    await sleep(1000);
    expectTrueTimes();
  });
});

it('outlasts a crash loop of more boots than there are slots', async () => {
  const [layout, slots] = [{ shardBits: 9 }, 64];
  await inSimulatedTime(
    3,
    async (trial) => {
      const { fleet } = trial;
      fleet.boot();
      const failures: string[] = [];
      fleet.listeners.add((app, { code }) => code && app === 'app0.1' && failures.push(code));
      // Redis is never told of a shutdown, so a new app in the same process costs it what a crash does.
      async function loop(index: number) {
        for (let boots = 1; boots <= slots / 2 + 10; boots++) {
          if (boots === 20 && index === 1) {
            await fleet.processes[index].kill();
            await fleet.processes[index].spawn();
          }
          fleet.boot([index]);
          await fleet.served([index]);
        }
      }
      await hurry(trial, 20, Promise.all([loop(1), loop(2)]));
      await fleet.served();
      expect(failures).toEqual([]);
    },
    { layout },
  );
});

it('gives forked workers with the same settings a shard each', async () => {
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
