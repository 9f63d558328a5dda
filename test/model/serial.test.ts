import { useRedis } from '../support/use-redis.js';
import { World } from './world.js';

const redis = useRedis();
let world: World;

beforeEach(() => void (world = new World(redis.client)));
afterEach(() => world.close());

const setTime = (time: string) => (world.time.nowMs = Date.parse(time));

async function boot(pattern: string, timeZone: string, wallOffsetMs = 0, ledger?: 'redis') {
  const options = { default: { strategy: 'serial', pattern, timeZone }, ledger };
  const { ids } = await world.time.finish(world.boot(options, { wallOffsetMs }));
  return () => world.time.finish(ids.next());
}

it("restarts at the zone's midnight by the shared clock, whatever the apps' clocks say", async () => {
  setTime('2030-12-31T15:59:59.900Z');
  const [fast, slow] = [
    await boot('{yyyyMMdd}-{seq:3}', 'Asia/Shanghai', 5000),
    await boot('{yyyyMMdd}-{seq:3}', 'Asia/Shanghai', -7_200_000),
  ];
  expect([await fast(), await slow()]).toEqual(['20301231-001', '20301231-002']);
  setTime('2030-12-31T16:00:00.002Z');
  expect([await slow(), await fast()]).toEqual(['20310101-001', '20310101-002']);
});

it('restarts only with its finest date part', async () => {
  setTime('2030-01-01T00:00:00Z');
  const next = await boot('{yy.MM}/{seq}', 'UTC');
  const all = [];
  for (const day of ['01-01', '01-31', '02-01']) all.push((setTime(`2030-${day}T12:00:00Z`), await next()));
  expect(all).toEqual(['30.01/1', '30.01/2', '30.02/1']);
});

it.each([
  ['{yyyyMMddHH}-{seq}', ['2030033101-1', '2030033103-1', '2030102702-1', '2030102702-2', '2030102703-1']],
  [
    '{yyMMdd HH:mm}-{seq}',
    ['300331 01:30-1', '300331 03:30-1', '301027 02:30-1', '301027 02:30-2', '301027 03:00-1'],
  ],
])('follows summer time with %s', async (pattern, expected) => {
  setTime('2030-03-31T00:00:00Z');
  const next = await boot(pattern, 'Europe/Berlin');
  const all = [];
  for (const time of ['03-31T00:30', '03-31T01:30', '10-27T00:30', '10-27T01:10', '10-27T02:00']) {
    all.push((setTime(`2030-${time}:01Z`), await next()));
  }
  expect(all).toEqual(expected);
});

it('dates no invoice before the one before it, with apps 2 s apart at midnight', async () => {
  setTime('2030-06-01T23:59:57Z');
  const apps = [await boot('{yyyyMMdd}-{seq}', 'UTC', 1000), await boot('{yyyyMMdd}-{seq}', 'UTC', -1000)];
  const dates = [];
  for (let call = 0; call < 200; call++, await world.time.run(30))
    dates.push((await apps[call % 2]()).slice(0, 8));
  expect([new Set(dates).size, dates]).toEqual([2, dates.toSorted()]);
});

it.each([undefined, 'redis'] as const)(
  'stays in the new day when the clock steps back over midnight (ledger %s)',
  async (ledger) => {
    const daily = () => boot('{yyyyMMdd}-{seq}', 'UTC', 0, ledger);
    setTime('2030-06-01T23:59:58Z');
    const next = await daily();
    expect(await next()).toBe('20300601-1');
    setTime('2030-06-02T00:00:01Z');
    expect(await next()).toBe('20300602-1');
    world.primary.offsetMs = -600_000;
    await world.time.run(120_000);
    // A new app finds the old day's count in a database. Redis has only the new day's.
    expect([await next(), await next(), await (await daily())()]).toEqual([
      '20300602-2',
      '20300602-3',
      ledger ? '20300602-4' : '20300601-2',
    ]);
  },
);

it('does not believe a clock that leaps by days', async () => {
  setTime('2030-06-01T12:00:00Z');
  const next = await boot('{yyyyMMdd}-{seq}', 'UTC');
  world.primary.offsetMs = 3 * 86_400_000;
  await world.time.run(120_000);
  expect([await next(), await world.time.run(10).then(next)]).toEqual(['20300601-1', '20300601-2']);
  await expect(boot('{yyyyMMdd}-{seq}', 'UTC')).rejects.toMatchObject({ code: 'CLOCK_SKEW' });
});

it("keeps one key for all periods under ledger: 'redis', which expires when the tag falls out of use", async () => {
  setTime('2030-06-01T12:00:00Z');
  const next = await boot('{yyyyMMdd}-{seq}', 'UTC', 0, 'redis');
  for (const day of [1, 2, 3]) await (setTime(`2030-06-0${day}T13:00:00Z`), next());
  const keys = await redis.client.keys(`${world.primary.prefix}idgen:counter:*`);
  expect(keys).toHaveLength(1);
  expect((await redis.client.pttl(keys[0])) / 86_400_000).toBeCloseTo(3);
});
