// A running app tells Redis what it has lost. In these tests every app restarts, so none is left to do so.
import { stopIdleProcesses } from '../support/app-process.js';
import { startSingle } from '../support/topologies/single.js';
import { Trial } from '../support/trial.js';
import { sleep } from '../support/wait.js';
import { expectClean } from './survives.js';

let topology: Awaited<ReturnType<typeof startSingle>>;
let trial: Trial;

async function run() {
  trial.fleet.boot();
  await trial.fleet.served();
  await sleep(1200);
}

async function setClock(offsetMs: number) {
  const [redis] = await topology.primaries();
  await redis.setClock(offsetMs);
}

async function expectNewAppsClean() {
  await run();
  expectClean(trial.fleet.history.verdict());
}

beforeAll(async () => {
  topology = await startSingle({ fakeClock: true });
  trial = await Trial.start(Promise.resolve(topology), {
    size: 2,
    // The old apps end their calls to a dead Redis before the clock has made up its step.
    job: { options: { timeoutMs: 1000 } },
  });
});
beforeEach(() => setClock(0).then(run));
afterAll(() => trial?.stop().then(stopIdleProcesses));

it.each(['restart, empty', 'restart from an old snapshot'])(
  "survives %s with Redis's clock 3 s back",
  async (name) => {
    const cure = await trial.fault(name).start();
    await trial.fleet.finish();
    await setClock(-3000);
    await cure!();
    await expectNewAppsClean();
  },
);

it('takes no time from an old command that arrives after a flush', async () => {
  const resend = await topology.proxies[0].record(() => trial.fleet.served());
  await sleep(1500);
  await trial.fleet.finish();
  await setClock(-1000);
  await trial.fault('flush').start();
  await resend();
  await expectNewAppsClean();
});

it('survives a wiped Redis while every process is killed', async () => {
  const { processes } = trial.fleet;
  await Promise.all(processes.map((app) => app.kill()));
  await trial.fault('flush').start();
  await Promise.all(processes.map((app) => app.spawn()));
  await expectNewAppsClean();
});
