import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { IdGenError } from '../../lib/errors.js';
import { Batcher } from '../../lib/batching/batcher.js';
import { Limiter } from '../../lib/batching/limiter.js';
import { RetryPolicy } from '../../lib/plumbing/retry.js';
import { Monitor } from '../../lib/plumbing/monitor.js';
import { PendingCalls } from '../../lib/batching/waiters.js';
import { RangeSize } from '../../lib/counters/segment.js';
import { LruCache } from '../../lib/plumbing/lru-cache.js';
import { numberFormatter, Run } from '../../lib/id/run.js';

function batcherOf(supply: (count: number) => Promise<Run[]>) {
  const batcher = new Batcher(
    { maxCount: 100, supply },
    new PendingCalls(60_000, 1000, new Monitor(console)),
    'ordered',
  );
  return (count?: number) => batcher.take(numberFormatter, count, undefined);
}

it('serves calls in call order, with no gap, however the store cuts its grants', async () => {
  const calls = fc.array(
    fc.tuple(fc.option(fc.integer({ min: 1, max: 300 }), { nil: undefined }), fc.boolean()),
  );
  const cuts = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });
  const property = fc.asyncProperty(calls, cuts, async (calls, cuts) => {
    let [next, turn] = [0, 0];
    const take = batcherOf(async (count) => {
      await setImmediate();
      const size = Math.min(count, cuts[turn++ % cuts.length]);
      return [new Run(BigInt((next += size) - size), 1, size)];
    });
    const results = [];
    for (const [count, pause] of calls) {
      results.push(take(count));
      if (pause) await setImmediate();
    }
    expect((await Promise.all(results)).flat().join()).toBe([...Array(next).keys()].join());
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

it('neither serves nor fails a call from a request that was sent before it', async () => {
  const replies: any[] = [];
  const take = batcherOf(() => new Promise((resolve, reject) => replies.push({ resolve, reject })));
  const first = take();
  await setImmediate();
  const second = take().catch((error) => error.code);
  replies[0].resolve([new Run(1n, 1, 2)]);
  await setImmediate();
  const third = take();
  replies[1].reject(new IdGenError('STORE_UNAVAILABLE', 'down'));
  await setImmediate();
  replies[2].resolve([new Run(9n, 1, 1)]);
  expect(await Promise.all([first, second, third])).toEqual([1, 'STORE_UNAVAILABLE', 9]);
});

it('forgets idle keys, and never a busy one', () => {
  const recent = new LruCache<{ busy: boolean }>(10);
  const [busy, idle] = [
    recent.get('busy', () => ({ busy: true })),
    recent.get('idle', () => ({ busy: false })),
  ];
  for (let key = 0; key < 100; key++) recent.get(String(key), () => ({ busy: false }));
  expect(recent.get('busy', () => ({ busy: true }))).toBe(busy);
  expect(recent.get('idle', () => ({ busy: false }))).not.toBe(idle);
});

it('sizes ranges by demand, up and down', async () => {
  const size = new RangeSize(100, 10_000, 1000);
  const sizes = [];
  for (const at of [0, 10, 20, 30, 2030, 1e6]) sizes.push(await size.take(at, 1, async (count) => count));
  expect(sizes).toEqual([100, 800, 6400, 10_000, 5000, 100]);
});

it('lets calls through a limiter in their order, a few at a time, also after failures', async () => {
  const policy = new RetryPolicy(60_000, 0, new Monitor(console));
  const [limiter, started] = [new Limiter(3, policy), [] as number[]];
  let [running, most] = [0, 0];
  const work = async (call: number) => {
    started.push(call);
    most = Math.max(most, ++running);
    await setImmediate();
    running--;
    if (call % 2) throw new Error('odd');
  };
  const calls = [...Array(50).keys()];
  await Promise.allSettled(
    calls.map((call) =>
      limiter.pass(
        policy.deadline(),
        () => work(call),
        () => new IdGenError('TIMEOUT', 'late'),
      ),
    ),
  );
  expect([started, most]).toEqual([calls, 3]);
});
