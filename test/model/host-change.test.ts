// A `snowflake` whose tickets come from two hosts with different clocks, in simulated time.
import { IdGen } from '../../lib/core/id-gen.js';
import { Runtime } from '../../lib/core/runtime.js';
import { checkOptions } from '../../lib/core/settings.js';
import { memoryStore } from '../../lib/memory/index.js';
import { systemClock } from '../../lib/plumbing/clock.js';
import { Timeline } from './timeline.js';

const HOUR_MS = 3_600_000;

/** The app boots on host 0, whose clock is ahead, and makes no ID. Its next ticket comes from host 1. */
async function afterChangeOfHost(aheadMs: number) {
  const time = new Timeline();
  const clock = {
    ...systemClock,
    wallMs: () => time.nowMs,
    monotonicMs: () => time.nowMs,
    sleep: (ms: number) => new Promise<void>((resolve) => time.later(ms, resolve)),
    later: (ms: number, work: () => void) => time.later(ms, work),
  };
  let origin = 0;
  const timeMs = () => time.nowMs + (origin === 0 ? aheadMs : 0);
  async function grant({ tickMs }: { tickMs: number }) {
    const [nowMs, tick] = [timeMs(), Math.floor(timeMs() / tickMs)];
    return { count: 1, waitMs: tickMs, tick, position: 0, origin, slot: 0, nowMs, clockMs: nowMs };
  }
  const store = {
    ledger: memoryStore().ledger,
    connect: () => ({ clock, host: { name: 'simulated', timeMs, grant } }),
  };
  const settings = checkOptions({ default: { strategy: 'snowflake' }, store });
  const runtime = await time.finish(Runtime.open(settings, { log() {}, debug() {}, warn() {} }));
  origin = 1;
  await time.run(70_000);
  return { time, runtime, ids: new IdGen(runtime) };
}

// The lower of the two shards is preferred, and one of these gives that to host 0.
it.each([0, 40_000, 80_000])(
  'uses no ticket before its start, when another process had the slot (%i)',
  async (ms) => {
    const { ids, runtime } = await afterChangeOfHost(HOUR_MS + ms);
    expect(ids.parseId(ids.nextSync()).host).toBe(1);
    await runtime.close();
  },
);

it('renews its ticket, although it holds one that ends in an hour', async () => {
  const { time, ids, runtime } = await afterChangeOfHost(HOUR_MS);
  for (let seconds = 0; seconds < 400; seconds += 10) {
    expect(Math.abs(ids.parseId(ids.nextSync()).timestamp - time.nowMs)).toBeLessThan(10);
    await time.run(10_000);
  }
  await runtime.close();
});
