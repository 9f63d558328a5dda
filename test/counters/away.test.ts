// The ledger is away at an awkward moment: at boot, at shutdown, or while work that others share is under way.
import { createIdGen } from '../../lib/core/index.js';
import { IdGenError } from '../../lib/index.js';
import { times } from '../contract/stores.js';
import { atEnd, refusal } from '../redis/server.js';
import { sleep, until } from '../support/wait.js';
import { logged, never, rowOf, site } from './support.js';

const generators = { t: { strategy: 'counter' } };
const stamp = (utcOffset: string) => ({ generators: { at: { strategy: 'timestamp', utcOffset } } });
const away = () => Promise.reject(new Error('no route'));
const back = () => undefined;
const CLASH = refusal('STATE_MISMATCH', /utcOffset/);

describe('at boot', () => {
  it('an offset that Redis remembers still refuses another', async () => {
    const { deploy, ledger } = await site({ timeoutMs: 1000 });
    await (await deploy(stamp('+08:00'))).close();
    ledger.before = away;
    await expect(deploy(stamp('+00:00'))).rejects.toEqual(CLASH);
  });

  it('an offset that only the ledger remembers stops that tag, and no other, once the ledger is back', async () => {
    const { deploy, ledger, flush } = await site({ timeoutMs: 1000 });
    await (await deploy(stamp('+08:00'))).close();
    await flush();
    ledger.before = away;
    const { ids } = await deploy({ generators: { ...stamp('+00:00').generators, ...generators } });
    ledger.before = back;
    await until('it is refused', () => ids.next('at').then(back, ({ facts }) => facts.option), 10_000);
    expect(await ids.next('t')).toBe('1');
  });

  it('a ledger that failed to open is opened again', async () => {
    const { deploy, ledger } = await site({ timeoutMs: 1000 });
    let [isAway, isOpen] = [true, false];
    const open = async () => (isAway ? away() : (isOpen = true));
    await deploy({ ...stamp('+08:00'), ledger: { ...ledger, open } });
    isAway = false;
    await until('it is open', () => isOpen, 10_000);
  });
});

describe('at shutdown', () => {
  it.each([
    ['has lost its connection', away],
    ['hangs', never],
  ])('a ledger that %s gets one try, and no warning', async (_, before) => {
    const { deploy, ledger } = await site({ generators, timeoutMs: 3_600_000 });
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

it("gives a segment's call its own time, when it joins a prefetch that is about to give up", async () => {
  const { deploy, ledger } = await site({ generators: { t: { strategy: 'segment' } }, timeoutMs: 3000 });
  const { ids } = await deploy();
  ledger.before = away;
  await ids.nextMany('t', 10_000);
  expect(() => ids.nextSync('t')).toThrow(refusal('NOT_READY'));
  await sleep(2000);
  setTimeout(() => (ledger.before = back), 1100);
  expect(await ids.next('t')).toBe('10001');
});

it.each(['caf\u00e9', 'cafe\u0301', '서울'])(
  'serves the scope %j from Redis while it hangs',
  async (scope) => {
    const { deploy, ledger } = await site({ generators });
    const [first, second] = [await deploy(), await deploy()];
    await first.ids.next('t', { scope });
    ledger.before = never;
    expect(await second.ids.next('t', { scope })).toBe('2');
    ledger.before = back;
  },
);

it('does not take one damaged row for a ledger that is down', async () => {
  const { deploy, ledger } = await site({ generators });
  const { ids, logs } = await deploy();
  const damaged = new IdGenError('STATE_MISMATCH', 'The row is damaged.', { row: rowOf('t', 'a') });
  ledger.before = (name) => name === rowOf('t', 'a') && Promise.reject(damaged);
  await expect(ids.next('t', { scope: 'a' })).rejects.toBe(damaged);
  expect(await ids.next('t', { scope: 'b' })).toBe('1');
  expect(logged(logs, 'damaged') + logged(logs, 'is back')).toBe(0);
});

it('remembers the settings of many tags in few rows, since each boot reads them all', async () => {
  const tags = times(100, (at) => [`tag${at}`, { strategy: 'serial', pattern: `T${at}-{seq:6}` }]);
  const { deploy, ledger } = await site({ generators: Object.fromEntries(tags) });
  await deploy();
  expect(ledger.rows.size).toBeLessThan(300);
});
