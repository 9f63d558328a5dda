// A serial's date comes from the clock that all apps share.
import { jest } from '@jest/globals';
import { boot, refusal } from '../redis/server.js';
import { site, testLedger } from './support.js';

const DAY_MS = 86_400_000;
const realNow = Date.now;
const serial = { strategy: 'serial', pattern: '{yyyyMMdd}-{seq}', timeZone: 'UTC' };
const generators = { d: serial, g: { ...serial, pattern: 'G{yyyyMMdd}-{seq}', gapless: true } };
const dayOf = (timeMs: number) => new Date(timeMs).toISOString().slice(0, 10).replaceAll('-', '');
const setAppClock = (offsetMs: number) =>
  jest.spyOn(Date, 'now').mockImplementation(() => realNow() + offsetMs);

/** A database whose clock starts at noon, so that no test meets midnight. */
function database() {
  const noonMs = Math.floor(realNow() / DAY_MS) * DAY_MS + DAY_MS / 2;
  const ledger = {
    ...testLedger(),
    offsetMs: noonMs - realNow(),
    now: async () => realNow() + ledger.offsetMs,
  };
  return { ledger, today: dayOf(noonMs), noonMs };
}

afterEach(() => jest.restoreAllMocks());

describe.each(['d', 'g'])('the date of %s', (tag) => {
  const dateOf = async ({ ids }: any) => /\d{8}/.exec(await ids.next(tag, { transaction: {} }))![0];

  it("is the database's", async () => {
    const { ledger, noonMs } = database();
    const other = realNow() < noonMs ? noonMs - 0.51 * DAY_MS : noonMs + 0.51 * DAY_MS;
    ledger.offsetMs = other - realNow();
    expect(await dateOf(await boot({ ledger, generators }))).toBe(dayOf(other));
  });

  it.each([400, -400])("stays right while the app's clock leaps %i days, and after", async (days) => {
    const { ledger, today } = database();
    const app = await boot({ ledger, generators });
    const dates = [await dateOf(app)];
    for (const offsetMs of [days * DAY_MS, 0]) dates.push((setAppClock(offsetMs), await dateOf(app)));
    expect(dates).toEqual([today, today, today]);
  });

  it('is read anew after the machine has slept, and calls keep their order meanwhile', async () => {
    const { ledger, noonMs } = database();
    const { ids } = await boot({ ledger, generators });
    ledger.offsetMs += 3 * DAY_MS;
    setAppClock(3 * DAY_MS);
    const all = await Promise.all([1, 2, 3].map(() => ids.next(tag, { transaction: {} })));
    expect(all.map((id) => id.replace('G', ''))).toEqual(
      [1, 2, 3].map((n) => `${dayOf(noonMs + 3 * DAY_MS)}-${n}`),
    );
  });

  it('comes back when both clocks were days ahead, and are set right', async () => {
    const { ledger, today } = database();
    const app = await boot({ ledger, generators });
    for (const [days, isToday] of [
      [400, false],
      [-400, true],
    ] as const) {
      ledger.offsetMs += days * DAY_MS;
      setAppClock(Math.max(0, days) * DAY_MS);
      expect((await dateOf(app)) === today).toBe(isToday);
    }
  });

  it.each([400, -400])('does not follow a database whose clock leaps %i days', async (days) => {
    const { ledger, today } = database();
    const app = await boot({ ledger, generators });
    ledger.offsetMs += days * DAY_MS;
    setAppClock(5000);
    expect(await dateOf(app)).toBe(today);
    await expect(boot({ ledger, generators })).rejects.toEqual(refusal('CLOCK_SKEW'));
  });
});

it("boots an app whose own clock is days ahead, where Redis agrees with the database's", async () => {
  const { ledger, today } = database();
  const { deploy } = await site({ ledger, generators });
  await deploy();
  setAppClock(3 * DAY_MS);
  expect(await (await deploy()).ids.next('d')).toBe(`${today}-1`);
});

it.each([
  ['1965-06-15', '1965-W24'],
  ['1969-12-28', '1969-W52'],
  ['1969-12-29', '1970-W01'],
  ['1900-01-01', '1900-W01'],
  ['1905-01-01', '1904-W52'],
])('puts %s in the week %s', async (date, week) => {
  const { ids } = await boot({ ledger: testLedger(), default: { ...serial, pattern: '{GGGG}-W{WW}-{seq}' } });
  expect(await ids.next('t', { date })).toBe(`${week}-1`);
});

it.each(['BST', 'ist', 'CST', 'EST', 'PST', 'AST'])(
  'refuses the zone %s, which can mean several',
  async (timeZone) => {
    const ledger = testLedger();
    await expect(boot({ ledger, default: { ...serial, timeZone } })).rejects.toEqual(
      refusal('INVALID_OPTIONS', /several zones/),
    );
    const { ids } = await boot({ ledger, default: { ...serial, timeZone: 'CET' } });
    await expect(ids.next('t', { timeZone })).rejects.toEqual(refusal('INVALID_ARGUMENT', /several zones/));
  },
);
