// The ledger is away at an awkward moment: at boot, at shutdown, or while work that others share is under way.
import { createIdGen } from '../../lib/core/index.js';
import { IdGenError } from '../../lib/index.js';
import { atEnd, refusal } from '../redis/server.js';
import { sleep } from '../support/wait.js';
import { logged, never, rowOf, site } from './support.js';

const generators = { t: { strategy: 'counter' } };
const stamp = (utcOffset: string) => ({ generators: { at: { strategy: 'timestamp', utcOffset } } });
const away = () => Promise.reject(new Error('no route'));
const back = () => undefined;

describe('a timestamp tag', () => {
  it('does not boot without the ledger, which remembers its offset', async () => {
    const { deploy, ledger } = await site({ timeoutMs: 1000 });
    ledger.before = away;
    await expect(deploy(stamp('+00:00'))).rejects.toEqual(refusal('LEDGER_UNAVAILABLE'));
  });

  it('needs it for its first ID ever, and for no other', async () => {
    const { deploy, ledger } = await site({ ...stamp('+08:00'), timeoutMs: 1000 });
    const first = await deploy();
    ledger.before = away;
    await expect(first.ids.next('at')).rejects.toEqual(refusal('LEDGER_UNAVAILABLE'));
    ledger.before = back;
    await first.ids.next('at');
    const second = await deploy();
    ledger.before = away;
    for (const { ids } of [first, second]) expect(await ids.next('at')).toMatch(/^\d{19}$/);
  });
});

describe('at shutdown', () => {
  it.each([
    ['has lost its connection', away],
    ['hangs', never],
  ])('a ledger that %s gets one try, and no warning', async (_, before) => {
    const { deploy, ledger } = await site({
      generators: { t: { strategy: 'segment' } },
      timeoutMs: 3_600_000,
    });
    const app = await deploy();
    await app.ids.next('t');
    ledger.before = before;
    await app.close();
    expect([app.ids.stats().retries, logged(app.logs, 'cannot reserve')]).toEqual([0, 0]);
  });

  it.each(['raise', 'gapless'])('a %s call in flight finishes', async (kind) => {
    const { redis, ledger } = await site();
    const events: string[] = [];
    const ids = await createIdGen({
      redis: redis.url,
      generators: { t: { strategy: 'counter', gapless: kind === 'gapless' } },
      ledger: {
        ...ledger,
        reserveIn: (_, rows) => Promise.all(rows.map((row) => ledger.reserve(row.name, row))),
        close: () => sleep(1).then(() => void events.push('closed')),
      },
    });
    atEnd(ids.close);
    ledger.delayMs = 50;
    const call = kind === 'raise' ? ids.raise('t', 7) : ids.next('t', { transaction: {} });
    await Promise.all([call.then(() => events.push('finished')), ids.close()]);
    expect(events).toEqual(['finished', 'closed']);
  });
});

it("gives a segment's call its own time, when it joins a refill that is about to give up", async () => {
  const { deploy, ledger } = await site({ generators: { t: { strategy: 'segment' } }, timeoutMs: 3000 });
  const { ids } = await deploy();
  ledger.before = away;
  await ids.nextMany('t', 10_000);
  expect(() => ids.nextSync('t')).toThrow(refusal('NOT_READY'));
  await sleep(2000);
  setTimeout(() => (ledger.before = back), 1100);
  expect(await ids.next('t')).toBe('10001');
});

it('does not take one damaged row for a ledger that is down', async () => {
  const { deploy, ledger } = await site({ generators });
  const { ids, logs } = await deploy();
  const damaged = new IdGenError('STATE_MISMATCH', 'The row is damaged.', { row: rowOf('t', 'a') });
  ledger.before = (name) => name === rowOf('t', 'a') && Promise.reject(damaged);
  await expect(ids.next('t', { scope: 'a' })).rejects.toEqual(damaged);
  expect(await ids.next('t', { scope: 'b' })).toBe('1');
  expect(logged(logs, 'damaged') + logged(logs, 'is back')).toBe(0);
});
