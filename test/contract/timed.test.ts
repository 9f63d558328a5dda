import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/wait.js';
import { type Boot, code, onEachStore, rises, times } from './stores.js';

function suite(boot: Boot) {
  describe.each(['ordered', 'snowflake', 'timestamp'])('%s', (strategy) => {
    it('gives rising IDs in call order through every method, and they tell the time', async () => {
      const { ids } = await boot({ default: { strategy } });
      const startMs = Date.now();
      const calls = times(300, (at) => [ids.next(), ids.nextBigInt('a'), ids.nextMany('b', 1 + at)]);
      const all = (await Promise.all(calls.flat())).flat();
      expect(all).toHaveLength(600 + (300 * 301) / 2);
      expect(rises(all)).toBe(true);
      expect(all[0]).toMatch(/^\d{19}$/);
      expect(ids.parseId(all[0]).timestamp).toBeGreaterThan(startMs - 100);
      expect(ids.parseId(all[0]).timestamp).toBeLessThan(Date.now() + 5);
      expect(ids.buildId(ids.parseId(all[0]))).toBe(all[0]);
      expect(ids.stats().issued).toMatchObject({ [strategy]: all.length });
    });

    it('spreads the low bits, at low traffic and when two tags take turns', async () => {
      const { ids } = await boot({ default: { strategy } });
      const [slow, alternating] = [new Set(), new Set()];
      for (let call = 0; call < 400 && slow.size < 16; call++, await sleep(1))
        slow.add((await ids.nextBigInt()) % 16n);
      for (let call = 0; call < 20_000 && alternating.size < 16; call++) {
        const [id] = await Promise.all([ids.nextBigInt('a'), ids.nextMany('b', 15)]);
        alternating.add(id % 16n);
      }
      expect([slow.size, alternating.size]).toEqual([16, 16]);
    });
  });

  it('orders IDs strictly across apps', async () => {
    const apps = await Promise.all(times(3, () => boot()));
    const all = [];
    for (let call = 0; call < 600; call++) all.push(await apps[call % 3].ids.next());
    expect(rises(all)).toBe(true);
  });

  it('keeps ordered and snowflake apart in one namespace, and off the shards of the Spring service', async () => {
    const apps = await Promise.all(
      times(2, () => boot({ layout: 'unix', generators: { event: { strategy: 'snowflake' } } })),
    );
    const batches = await Promise.all(
      apps.flatMap(({ ids }) => [ids.nextMany('event', 9000), ids.nextMany('order', 9000)]),
    );
    expect(new Set(batches.flat()).size).toBe(36_000);
    const [event, order] = batches.map(([id]) => apps[0].ids.parseId(id).shard);
    expect(order).toBeGreaterThanOrEqual(16);
    expect(order).not.toBe(event);
    expect(event).toBeGreaterThanOrEqual(24);
  });

  it('holds nextSync to its borrow limit when the sequence is full', async () => {
    const { ids } = await boot({
      layout: { sequenceBits: 4 },
      default: { strategy: 'snowflake', maxBorrowMs: 20 },
    });
    const all = times(3000, () => ids.nextSync());
    expect(rises(all)).toBe(true);
    expect(ids.parseId(all.at(-1)!).timestamp - Date.now()).toBeLessThan(50);
  });

  it('writes prefixes and encodings that sort and parse back', async () => {
    const generators = {
      order: { prefix: 'ord_', encoding: 'base32' },
      user: { prefix: 'usr_', encoding: 'base62' },
    };
    const { ids } = await boot({ generators });
    for (const [tag, shape] of [
      ['order', /^ord_[0-9A-Z]{13}$/],
      ['user', /^usr_\w{11}$/],
    ] as const) {
      const all = await ids.nextMany(tag, 5000);
      expect(all.join()).toBe([...new Set(all)].sort().join());
      expect(all[4999]).toMatch(shape);
      expect(ids.parseId(all[0]).tag).toBe(tag);
    }
    expect(() => ids.parseId('usr_1C33XNCC400SG', 'order')).toThrow(code('INVALID_ID'));
  });

  it('puts the partition in the low bits, and spreads IDs that are given none', async () => {
    const { ids } = await boot({ layout: { partitionBits: 3 } });
    const calls = times(64, (at) => ids.nextBigInt('order', { partition: at % 8 }));
    const all = await Promise.all(calls);
    expect(all.map((id) => Number(id % 8n))).toEqual(times(64, (at) => at % 8));
    expect(rises(all)).toBe(true);
    expect(ids.parseId(all[5]).partition).toBe(5);
    expect(new Set((await ids.nextMany('order', 500, { as: 'bigint' })).map((id) => id % 8n)).size).toBe(8);
    await expect(ids.next('order', { partition: 8 })).rejects.toEqual(code('INVALID_ARGUMENT'));
  });

  it('gives numbers only where the layout keeps them exact', async () => {
    const [safe, wide] = await Promise.all([boot({ layout: 'safe-integer' }), boot({ namespace: 'wide' })]);
    const id = await safe.ids.nextNumber();
    expect(Number.isSafeInteger(id)).toBe(true);
    expect(safe.ids.buildId(safe.ids.parseId(id))).toBe(String(id));
    await expect(wide.ids.nextNumber()).rejects.toEqual(code('UNSAFE_NUMBER'));
  });

  it('refuses a layout that the namespace does not have', async () => {
    await boot();
    await expect(boot({ layout: 'twitter' })).rejects.toEqual(code('STATE_MISMATCH'));
  });

  it('warns a year before the end of time, and fails at it', async () => {
    const endingIn = (ms: number) => ({ epoch: Date.now() + ms - 2 ** 36, timeBits: 36 });
    let tries = 0;
    const { ids, logs } = await until('an app is served before its end', async () => {
      const app = await boot({ namespace: `ending${++tries}`, layout: endingIn(tries * 1500) });
      return app.ids.next().then(() => app);
    });
    expect(logs.filter(({ message }) => message.includes('less than a year'))).toHaveLength(1);
    await sleep(ids.layout.endMs - Date.now() + 5);
    await expect(ids.next()).rejects.toEqual(code('TIME_EXHAUSTED'));
    await expect(boot({ namespace: 'over', layout: endingIn(-1) })).rejects.toEqual(code('TIME_EXHAUSTED'));
  });

  it('makes UUIDs, of which version 7 sorts', async () => {
    const { ids } = await boot({
      generators: { a: { strategy: 'uuid' }, b: { strategy: 'uuid', version: 4, prefix: 'b_' } },
    });
    const all = [ids.nextSync('a'), await ids.next('a'), ...(await ids.nextMany('a', 1000))];
    expect(all).toEqual([...new Set(all)].sort());
    expect(all[0]).toMatch(/^[\da-f]{8}-[\da-f]{4}-7/);
    expect(ids.nextSync('b')).toMatch(/^b_[\da-f]{8}-[\da-f]{4}-4/);
    await expect(ids.nextBigInt('a')).rejects.toEqual(code('WRONG_STRATEGY'));
  });
}

onEachStore(suite, ['memory', 'redis', 'ledger']);
