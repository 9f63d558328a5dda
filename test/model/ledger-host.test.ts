// The ledger as a host, in simulated time, with apps whose clocks are wrong.
import { systemClock } from '../../lib/plumbing/clock.js';
import { closedError } from '../../lib/errors.js';
import { IdGen } from '../../lib/core/id-gen.js';
import { Runtime } from '../../lib/core/runtime.js';
import { checkOptions } from '../../lib/core/settings.js';
import { memoryStore } from '../../lib/memory/index.js';
import { seeded, Timeline } from './timeline.js';

const [HOUR_MS, YEAR_MS] = [3_600_000, 365 * 86_400_000];
const generators = { event: { strategy: 'snowflake' }, stamp: { strategy: 'timestamp', digits: 17 } };

let time: Timeline;
let random: () => number;
let rows: ReturnType<typeof memoryStore>['ledger'];
/** How wrong the database's clock is, or `undefined` for a ledger that has only `reserve`. */
let databaseOffsetMs: number | undefined;
/** Runs before each reservation, to hold it up or to fail it. */
let onReserve: (name: string, reservation: any) => unknown;
let apps: { runtime: Runtime }[];

beforeEach(() => {
  [time, random, rows, databaseOffsetMs, apps] = [new Timeline(), seeded(1), memoryStore().ledger, 0, []];
  onReserve = () => undefined;
});
afterEach(() => Promise.all(apps.map(({ runtime }) => runtime.close())));

const sleep = (ms: number) => new Promise<void>((resolve) => time.later(ms, resolve));

async function start(wallOffsetMs = 0, options: object = {}, livesMs = Infinity) {
  const app = { wallOffsetMs };
  const diesAtMs = time.nowMs + livesMs;
  const clock = {
    ...systemClock,
    wallMs: () => Math.floor(time.nowMs + app.wallOffsetMs),
    monotonicMs: () => time.nowMs,
    sleep,
    later: (ms: number, work: () => void) => time.later(ms, work),
    random: (limit: number) => Math.floor(random() * limit),
  };
  const ledger = {
    async reserve(name: string, reservation: any) {
      await sleep(random());
      await onReserve(name, reservation);
      if (time.nowMs >= diesAtMs) throw closedError();
      return rows.reserve(name, reservation);
    },
    list: rows.list,
    now: databaseOffsetMs === undefined ? undefined : async () => Math.floor(time.nowMs + databaseOffsetMs!),
  };
  const settings = checkOptions({
    timeoutMs: HOUR_MS,
    ...options,
    store: { ledger, connect: () => ({ clock }) },
  });
  const quiet = () => undefined;
  const runtime = await Runtime.open(settings, { log: quiet, debug: quiet, warn: quiet });
  apps.push({ runtime });
  return Object.assign(app, { runtime, ids: new IdGen(runtime) });
}

const boot = (...args: Parameters<typeof start>) => time.finish(start(...args));

/** How far the time in the next ID is from the true time. */
async function errorMs({ ids }: { ids: IdGen }, tag?: string) {
  return Math.abs(ids.parseId(await time.finish(ids.next(tag)), tag).timestamp - time.nowMs);
}

describe.each([
  ["the database's clock", 0],
  ['reserve alone', undefined],
])('with %s', (_, offsetMs) => {
  beforeEach(() => void (databaseOffsetMs = offsetMs));

  it.each([HOUR_MS, YEAR_MS])('is not dragged along by an app that boots %i ms ahead', async (aheadMs) => {
    const right = await boot(0, { generators });
    const wrong = await boot(aheadMs, { generators });
    await time.run(70_000);
    // It may have the time from what the other app last wrote.
    for (const app of [wrong, right]) {
      for (const tag of [undefined, 'event', 'stamp'])
        expect(await errorMs(app, tag)).toBeLessThan(app === right ? 5 : 1100);
    }
  });

  it('is not dragged along by a running app whose clock leaps', async () => {
    const app = await boot();
    app.wallOffsetMs = YEAR_MS;
    expect(await errorMs(app)).toBeLessThan(5);
  });

  it('tells the time after no app has run for a year', async () => {
    const first = await boot();
    await errorMs(first);
    await first.runtime.close();
    await time.run(YEAR_MS);
    expect(await errorMs(await boot())).toBeLessThan(5);
  });

  it('grants each ticket once to eight crash loops at once', async () => {
    const shards: number[] = [];
    const crashLoop = async () => {
      while (shards.length < 300) {
        const { ids, runtime } = await start(0, { generators });
        const { shard, timestamp } = ids.parseId(ids.nextSync('event'), 'event');
        expect(timestamp - time.nowMs).toBeLessThan(5);
        shards.push(shard);
        await runtime.close();
      }
    };
    const attempt = (): Promise<void> =>
      crashLoop().catch((error) => (error.code === 'NO_TICKET' ? attempt() : Promise.reject(error)));
    await time.finish(Promise.all(Array.from({ length: 8 }, attempt)), HOUR_MS);
    expect(new Set(shards).size).toBe(shards.length);
  }, 120_000);

  it.each([1, 2, 3])(
    'repeats nothing and never goes down while clocks step, with seed %i',
    async (seed) => {
      random = seeded(seed);
      const pick = <T>(items: T[]) => items[Math.floor(random() * items.length)];
      const stepMs = () => pick([0, 5, 3000, 20_000, HOUR_MS]) * pick([-1, 1]);
      const options = { generators, layout: { sequenceBits: 2 } };
      const running = [await boot(0, options), await boot(0, options), await boot(0, options)];
      const calls: { stream: string; tag: string; ids: Promise<string[]> }[] = [];
      for (let step = 0; step < 300; step++) {
        const [app, tag, dice] = [pick(running), pick(['order', 'event', 'stamp']), random()];
        if (dice < 0.05) app.wallOffsetMs = stepMs();
        else if (dice < 0.08 && databaseOffsetMs !== undefined) databaseOffsetMs = stepMs();
        else if (dice < 0.1) running[running.indexOf(app)] = await boot(stepMs(), options);
        else
          calls.push({
            stream: `${apps.findIndex(({ runtime }) => runtime === app.runtime)} ${tag}`,
            tag,
            ids: app.ids.nextMany(tag, pick([1, 3, 40])),
          });
        await time.run(pick([0, 1, 10, 300, 2000]));
      }
      await time.finish(Promise.all(calls.map(({ ids }) => ids)));
      const [all, last] = [[] as string[], new Map<string, bigint>()];
      for (const { stream, ids } of calls) {
        for (const id of await ids) {
          expect(BigInt(id) > (last.get(stream) ?? 0n)).toBe(true);
          last.set(stream, BigInt(all[all.push(id) - 1]));
        }
      }
      expect(new Set(all).size).toBe(all.length);
    },
    120_000,
  );
});

it('has a ticket at once after 200 processes died while they waited for one', async () => {
  // The first boot on a new ledger takes longer than these processes live.
  await boot(0, { generators });
  for (let crashes = 0; crashes < 200; crashes++) {
    start(0, { default: generators.event }, 20).catch(() => undefined);
    await time.run(25);
  }
  const { ids } = await time.finish(start(0, { generators }), 600);
  expect(await errorMs({ ids }, 'event')).toBeLessThan(5);
  // The dead processes' boots end.
  await time.run(1000);
});

it('stays near the time when more IDs are wanted than the layout has', async () => {
  const running = [
    await boot(0, { generators }),
    await boot(0, { generators }),
    await boot(0, { generators }),
  ];
  await time.finish(Promise.all(running.map(({ ids }) => ids.nextMany('stamp', 5000))));
  expect(await errorMs(running[0], 'stamp')).toBeLessThan(100);
});

it("goes on, also with tickets, after the database's clock goes back an hour", async () => {
  const app = await boot(0, { generators });
  databaseOffsetMs = -HOUR_MS;
  for (let minute = 0; minute < 6; minute++) {
    await time.run(60_000);
    await time.finish(Promise.all([app.ids.next(), app.ids.next('event')]), 1000);
  }
  expect((await boot(0, { generators })).ids.nextSync('event')).toMatch(/^\d{19}$/);
});

it('refuses to boot on a database whose clock is two days ahead', async () => {
  databaseOffsetMs = 48 * HOUR_MS;
  await expect(boot()).rejects.toMatchObject({ code: 'CLOCK_SKEW' });
});

it('gives `ordered` a slot that follows from the ledger, so that two ledgers seldom share one', async () => {
  const slots = new Set();
  for (let ledgers = 0; ledgers < 5; ledgers++) {
    rows = memoryStore().ledger;
    const { ids } = await boot();
    slots.add(ids.parseId(await time.finish(ids.next())).shard);
  }
  expect(slots.size).toBeGreaterThan(2);
});

describe('when a replica that lost commits is promoted', () => {
  const TAGS = ['order', 'stamp', 'event'];
  const copyOf = async (ledger: typeof rows) => {
    const copy = memoryStore().ledger;
    for (const { name, high } of await ledger.list('', { limit: 1000 }))
      await copy.reserve(name, { floor: high, size: 0n });
    return copy;
  };
  const partsOf = ({ ids }: { ids: IdGen }) =>
    time.finish(Promise.all(TAGS.map(async (tag) => ids.parseId(await ids.next(tag), tag))));

  /** Gives the last IDs of the old primary. The replica has all but its last four seconds. */
  async function failOver(clockMs: number) {
    const first = await boot(0, { generators });
    await partsOf(first);
    const replica = await copyOf(rows);
    await time.run(4000);
    const before = await partsOf(await boot(0, { generators }));
    [rows, databaseOffsetMs] = [replica, clockMs];
    return before;
  }

  function expectLater(after: any[], before: any[]) {
    for (const at of [0, 1]) expect(after[at].timestamp).toBeGreaterThan(before[at].timestamp);
    expect(after[2].shard).not.toBe(before[2].shard);
    expect(after[2].timestamp).toBeGreaterThanOrEqual(before[2].timestamp);
  }

  it.each([0, -3000, -9000, -HOUR_MS])(
    'a new app goes on above all IDs, with its clock at %i ms',
    async (clockMs) => {
      const before = await failOver(clockMs);
      if (clockMs < -10_000) await time.run(20_000);
      expectLater(await partsOf(await boot(0, { generators })), before);
    },
  );

  /** Holds the next reservation that takes something for 3 s, as a proxy does during a failover. */
  function holdNext() {
    onReserve = (_, { size }) => size > 0n && ((onReserve = () => undefined), sleep(3000));
  }

  it('drops positions that come from a reservation which was held meanwhile', async () => {
    const app = await boot();
    holdNext();
    expect(await errorMs(app)).toBeLessThan(5);
  });

  it('drops such a ticket too', async () => {
    const taken: bigint[] = [];
    await boot();
    holdNext();
    const { reserve } = rows;
    rows.reserve = (name, step) => (step.size > 0n && taken.push(step.floor), reserve(name, step));
    const { ids } = await boot(0, { generators });
    const slot = ids.parseId(ids.nextSync('event'), 'event').shard >> 3;
    expect(taken.map((tick) => Number(tick % 512n)).indexOf(slot)).toBe(1);
  });

  it('an app whose IDs are ahead of the time repeats none of its own', async () => {
    const { ids } = await boot(5000, { layout: { sequenceBits: 6 } });
    const replica = await copyOf(rows);
    let last = 0n;
    for (let failovers = 0; failovers < 20; failovers++) {
      const all = await time.finish(ids.nextMany('order', 9, { as: 'bigint' }));
      expect(all[0]).toBeGreaterThan(last);
      [last, rows] = [all[8], await copyOf(replica)];
    }
  });

  it('an app that has seen a call fail goes on above its own clock again', async () => {
    const app = await boot(0, { retries: 0 });
    await errorMs(app);
    app.wallOffsetMs = 900;
    expect(await errorMs(app)).toBeLessThan(5);
    onReserve = () => Promise.reject(new Error('down'));
    await expect(errorMs(app)).rejects.toThrow('down');
    onReserve = () => undefined;
    expect(await errorMs(app)).toBeGreaterThan(900);
  });

  it.each([false, true])(
    "an idle app does, when the old primary's clock was ahead (called before: %s)",
    async (wasCalled) => {
      databaseOffsetMs = 5000;
      const idle = await boot(0, { generators: { stamp: generators.stamp } });
      if (wasCalled) await partsOf(idle);
      const before = await failOver(0);
      // A step of its own clock makes it read the database's again.
      idle.wallOffsetMs = -2000;
      const after = await partsOf(idle);
      for (const at of [0, 1]) expect(after[at].timestamp).toBeGreaterThan(before[at].timestamp);
    },
  );
});
