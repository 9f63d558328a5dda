// What the apps see while a clock is wrong. That nothing repeats then is in single.full.test.ts.
import { TIMED_TAGS } from '../support/tags.js';
import { admin } from '../support/topologies/nodes.js';
import { startSingle } from '../support/topologies/single.js';
import type { Trial } from '../support/trial.js';
import { sleep, until } from '../support/wait.js';
import { watchTimestamps, withTrial } from './survives.js';

function withClocks(size: number, test: (trial: Trial) => Promise<void>) {
  return withTrial(
    startSingle({ fakeClock: true }),
    { tags: TIMED_TAGS, size, fakeAppClocks: true },
    async (trial) => {
      trial.fleet.boot();
      await trial.fleet.served();
      await test(trial);
    },
  );
}

it("goes on, and boots apps, while Redis's clock is an hour back", async () => {
  await withClocks(2, async (trial) => {
    await trial.fault('Redis clock back 1 h').start();
    await sleep(500);
    trial.fleet.boot([1]);
    await trial.fleet.served();
    expect(trial.fleet.history.verdict().errors.CLOCK_SKEW).toBeUndefined();
  });
});

it("refuses to boot while Redis's clock is an hour back and its state is lost", async () => {
  await withClocks(2, async (trial) => {
    const cure = await trial.fault('Redis clock back 1 h').start();
    // A running app would tell Redis the time that it had reached.
    await trial.fleet.finish();
    await trial.fault('flush').start();
    trial.fleet.boot();
    const [{ bootFailures }] = trial.fleet.processes;
    expect(await until('a boot fails', () => bootFailures.at(-1))).toMatch(/^CLOCK_SKEW/);
    await cure!();
    await trial.fleet.served();
  });
});

it('refuses a leap of two days, and keeps no trace of it', async () => {
  await withClocks(2, async (trial) => {
    const expectTrueTimes = watchTimestamps(trial.fleet);
    const cure = await trial.fault('Redis clock forward 2 days').start();
    trial.fleet.boot([1]);
    await until('a call is refused', () => trial.fleet.history.verdict().errors.CLOCK_SKEW);
    await cure!();
    await trial.fleet.served();
    expectTrueTimes();
  });
});

it("tells Redis's time when the app's clock steps back, running and across a restart", async () => {
  await withClocks(1, async ({ fleet }) => {
    const expectTrueTimes = watchTimestamps(fleet);
    const [app] = fleet.processes;
    await app.setClock(-3_600_000);
    await sleep(500);
    await fleet.served();
    await app.kill();
    await app.spawn();
    fleet.boot();
    await fleet.served();
    await sleep(500);
    expectTrueTimes();
  });
});

it('keeps a running app from repeats when both clocks go back and Redis is flushed', async () => {
  await withClocks(1, async (trial) => {
    await sleep(1500);
    await trial.fault('app clock back 1 s').start();
    await trial.fault('Redis clock back 1 s').start();
    await trial.fault('flush').start();
    await trial.fleet.served();
    await sleep(1500);
  });
});

it('notices an old copy of its key that is restored in place, and grants no ticket again', async () => {
  const options = { tags: TIMED_TAGS, size: 3, job: { everyMs: 5 } };
  await withTrial(startSingle({}), options, async ({ fleet, topology }) => {
    const [redis] = await topology.primaries();
    const bootAndServe = (index: number) => (fleet.boot([index]), fleet.served());
    await bootAndServe(0);
    await admin(redis, 'COPY', 'idgen:clock', 'backup');
    await bootAndServe(1);
    await admin(redis, 'RENAME', 'backup', 'idgen:clock');
    // Only the running apps can show Redis what it has lost.
    await fleet.served();
    await bootAndServe(2);
    await sleep(1000);
  });
});
