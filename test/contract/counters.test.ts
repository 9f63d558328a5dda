import { setTimeout as sleep } from 'node:timers/promises';
import { memoryStore } from '../../lib/memory/index.js';
import { ignoreStalls } from '../support/deadlines.js';
import { until } from '../support/wait.js';
import { code, onEachStore, rises, times } from './stores.js';

const counter = (options = {}) => ({ default: { strategy: 'counter', ...options } });
const segment = (options = {}) => ({ default: { strategy: 'segment', ...options } });
const MAX = 2n ** 63n - 1n;

/** A ledger that can be slow or down, and counts its calls. */
function watchedLedger(delayMs = 0) {
  const { ledger } = memoryStore();
  const state = { isDown: false, inFlight: 0, mostInFlight: 0, refills: 0 };
  const reserve = async (name: string, reservation: any) => {
    if (state.isDown) throw new Error('no route to the database');
    // Reads, and the rows in which the ledger keeps its own notes, are no refills.
    if (reservation.size === 0n || JSON.parse(name)[1] === null) return ledger.reserve(name, reservation);
    state.mostInFlight = Math.max(state.mostInFlight, ++state.inFlight);
    await sleep(delayMs);
    state.inFlight--;
    state.refills++;
    return ledger.reserve(name, reservation);
  };
  return Object.assign(state, { reserve, list: ledger.list });
}

onEachStore((boot) => {
  describe('counter', () => {
    it.each([[undefined], ['redis']])(
      'leaves no gaps when many apps start together (ledger %s)',
      async (name) => {
        const ledger = name ?? watchedLedger(5);
        const apps = await Promise.all(times(6, () => boot({ ...counter({ start: 5, step: 3 }), ledger })));
        const work = apps.map(async ({ ids }, app) => {
          const own = [];
          for (let call = 0; call < 40; call++)
            own.push(...(await ids.nextMany('a', 1 + app * call, { as: 'number' })));
          return own;
        });
        const all = (await Promise.all(work)).flat().sort((a, b) => a - b);
        expect(all.join()).toBe(times(all.length, (at) => 5 + 3 * at).join());
      },
    );

    it('counts each tag and scope by itself, whatever text they are', async () => {
      const { ids } = await boot(counter());
      const keys = [
        ['a'],
        ['A'],
        ['a', 'b'],
        ['a:b'],
        ['ab'],
        ['a', '","'],
        ['{a}'],
        ['__proto__'],
        ['\ud800'],
        ['\ud801'],
      ];
      const round = () => Promise.all(keys.map(([tag, scope]) => ids.next(tag, scope ? { scope } : {})));
      expect([...(await round()), ...(await round())]).toEqual([
        ...keys.map(() => '1'),
        ...keys.map(() => '2'),
      ]);
      expect([await ids.next(' a ', { scope: 7 }), await ids.next('a', { scope: ' 7' })]).toEqual(['1', '2']);
    });

    it('gives the candidate or the stored number plus a step, compared as numbers', async () => {
      const { ids } = await boot(counter());
      const candidates = ['9', '10', '9', 10, undefined, '16081817202494579', '16081817202494579', 5n];
      expect(await Promise.all(candidates.map((atLeast) => ids.next('a', { atLeast })))).toEqual([
        '9',
        '10',
        '11',
        '12',
        '13',
        '16081817202494579',
        '16081817202494580',
        '16081817202494581',
      ]);
      await expect(ids.nextNumber('a')).rejects.toEqual(code('UNSAFE_NUMBER'));
    });

    it('gives a candidate that is off the step, unless it lies within the step of the last number', async () => {
      const { ids } = await boot(counter({ step: 5 }));
      const all = [];
      for (const atLeast of [undefined, 3, 23, undefined]) all.push(await ids.next('a', { atLeast }));
      expect(all).toEqual(['1', '6', '23', '26']);
    });

    it.each([999_999_990n, 10n ** 14n - 9n, 2n ** 53n - 9n])('is exact across %s', async (start) => {
      const { ids } = await boot(counter({ start }));
      const all = [];
      for (let call = 0; call < 20; call++) all.push(await ids.nextBigInt());
      expect(all).toEqual(times(20, (at) => start + BigInt(at)));
    });

    it('never repeats while apps with other starts and steps run together', async () => {
      const rules = [
        [1, 1],
        [2, 5],
        [5000, 7],
        [3, 1000],
      ];
      const apps = await Promise.all(rules.map(([start, step]) => boot(counter({ start, step }))));
      const all = [];
      for (let call = 0; call < 200; call++) {
        const [start, step] = rules[call % 4];
        all.push(await apps[call % 4].ids.nextBigInt());
        expect(Number(all.at(-1)) - start).toBeGreaterThanOrEqual(0);
        expect((Number(all.at(-1)) - start) % step).toBe(0);
      }
      expect(rises(all)).toBe(true);
    });

    it("names a ledger's failure and its wrong answer, and resumes", async () => {
      const ledger = watchedLedger();
      ignoreStalls();
      const { ids } = await boot({ ...counter(), ledger, timeoutMs: 1500 });
      ledger.isDown = true;
      await expect(ids.next()).rejects.toThrow(/ledger cannot reserve.*no route/);
      ledger.isDown = false;
      expect(await ids.next()).toBe('1');
      ledger.reserve = async () => 100 as any;
      await expect(ids.next('other')).rejects.toEqual(code('STATE_MISMATCH'));
    });

    it('ends a call by its deadline when the ledger never answers', async () => {
      const ledger = watchedLedger();
      ignoreStalls();
      const { ids } = await boot({ ...counter(), ledger, timeoutMs: 1500 });
      ledger.reserve = () => new Promise(() => {});
      await expect(ids.next()).rejects.toEqual(code('LEDGER_UNAVAILABLE'));
    });
  });

  it.each(['counter', 'segment'])('%s ends at 2^63 - 1', async (strategy) => {
    const { ids } = await boot({ default: { strategy, start: MAX - 4n, step: 2 } });
    expect(await ids.nextMany(undefined, 3, { as: 'bigint' })).toEqual([MAX - 4n, MAX - 2n, MAX]);
    for (let call = 0; call < 2; call++) await expect(ids.next()).rejects.toEqual(code('COUNTER_EXHAUSTED'));
  });

  describe('segment', () => {
    it.each([[undefined], ['redis']])(
      'shares its numbers with other apps and a counter (ledger %s)',
      async (ledger) => {
        const rule = { start: 10, step: 3 };
        const options = [segment(rule), segment(rule), counter(rule)].map((one) =>
          ledger ? { ...one, ledger } : one,
        );
        const apps = await Promise.all(options.map(boot));
        const first = apps[0].ids.nextSync();
        const batches = await Promise.all(apps.map(({ ids }) => ids.nextMany(undefined, 50_000)));
        expect(new Set([first, ...batches.flat()]).size).toBe(150_001);
        expect(batches.every(rises)).toBe(true);
        expect(batches.flat().filter((id) => Number(id) % 3 !== 1 || Number(id) < 10)).toEqual([]);
      },
    );

    it('serves a cold burst on a slow ledger with one refill in flight', async () => {
      const ledger = watchedLedger(200);
      const { ids } = await boot({ ...segment(), ledger });
      const all = await Promise.all(times(10_000, () => ids.next('cold')));
      expect(all.join()).toBe(times(10_000, (at) => at + 1).join());
      expect(ledger.mostInFlight).toBe(1);
    });

    it('goes on through an outage until both ranges are spent, and resumes', async () => {
      const ledger = watchedLedger();
      const { ids } = await boot({ ...segment(), ledger, retries: 0 });
      times(2000, () => ids.nextSync());
      await until('the second range has come', () => ledger.refills > 1);
      ledger.isDown = true;
      let last = 0;
      expect(() => times(1e6, () => (last = Number(ids.nextSync())))).toThrow(code('NOT_READY'));
      expect(last).toBeGreaterThanOrEqual(20_000);
      await expect(ids.next()).rejects.toEqual(code('LEDGER_UNAVAILABLE'));
      ledger.isDown = false;
      expect(await ids.nextNumber()).toBe(last + 1);
    });
  });

  describe('serial', () => {
    it('counts for each scope, and widens', async () => {
      const pattern = '{scope}/{yyyy}-{seq:2}$&';
      const { ids } = await boot({ default: { strategy: 'serial', pattern, timeZone: 'UTC', start: 99 } });
      const year = new Date().getUTCFullYear();
      const all = [...(await ids.nextMany('a', 2, { scope: '{seq}' })), await ids.next('a', { scope: 7 })];
      expect(all).toEqual([`{seq}/${year}-99$&`, `{seq}/${year}-100$&`, `7/${year}-99$&`]);
      expect(all.map((id) => ids.normalizeId(id))).toEqual(all);
      await expect(ids.next('a')).rejects.toThrow(/shows \{scope\}/);
    });
  });
});
