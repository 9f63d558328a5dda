// Calls that arrive at random times, whether or not the earlier ones have ended, while Redis is some ms away.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { baselineClient } from '../scripts/baseline.js';
import { startApp, type App, type Setup } from './app.js';
import { percentile, whole, type Figure } from './figures.js';
import { takeTurns } from './measure.js';
import { incr } from './peers.js';
import type { Scenario } from './rows.js';
import { withDelay, type Urls } from './servers.js';
import { STRATEGIES } from './strategies.js';

type Call = () => Promise<unknown>;

export const RATES = [100, 500, 5000];

/** The ms from the start at which calls are due: a Poisson process. */
export function dueTimes(perSecond: number, durationMs: number): number[] {
  const times = [0];
  for (let atMs = 0; (atMs -= (Math.log(1 - Math.random()) * 1000) / perSecond) < durationMs;)
    times.push(atMs);
  return times;
}

/** The wait of each call, from when it was due. It polls the clock, since a timer could be a whole ms late. */
export async function waitsOf(call: Call, times: number[], isOver = () => false): Promise<number[]> {
  const startMs = performance.now();
  const waits: Promise<number>[] = [];
  for (const atMs of times) {
    const dueMs = startMs + atMs;
    if (isOver() && dueMs > performance.now()) break;
    while (performance.now() < dueMs) await nextTurn();
    // A call that fails counts as one that never ends.
    waits.push(
      call().then(
        () => performance.now() - dueMs,
        () => Infinity,
      ),
    );
  }
  return Promise.all(waits);
}

function withFarRedis<T>(
  urls: Urls,
  latencyMs: number,
  setup: Setup,
  use: (app: App) => Promise<T>,
): Promise<T> {
  return withDelay(urls, latencyMs, async ({ redis }) => {
    const app = await startApp({ ...urls, redis }, setup);
    return use(app).finally(() => app.close());
  });
}

function compare(id: string, what: string, waits: number[], peer: string, peerWaits: number[]): Figure[] {
  return Object.entries({ median: 0.5, p99: 0.99 }).map(([name, share]) => ({
    id: `${id}: ${name}`,
    what: `${what}: ${name} wait`,
    unit: 'ms',
    value: percentile(waits, share),
    peer: { name: peer, value: percentile(peerWaits, share) },
  }));
}

interface Subject {
  /** In the row's name. */
  name: string;
  what: string;
  setup: Setup;
  peer: { name: string; prepare(app: App): Call };
}

const ORDERED: Subject = {
  name: 'ordered',
  what: '`ordered`',
  setup: { generators: { id: STRATEGIES.ordered } },
  peer: { name: 'one script call per ID', prepare: (app) => baselineClient(app.clients.plain).next },
};

const REDIS_LEDGER: Subject = {
  name: 'redis-ledger',
  what: "`counter`, `ledger: 'redis'`",
  setup: { generators: { id: STRATEGIES.counter }, servers: 'redis' },
  peer: { name: 'INCR', prepare: (app) => () => incr(app.clients.plain) },
};

function arrivals(subject: Subject, rate: number): Scenario {
  const id = `arrivals ${subject.name} ${rate}/s`;
  return {
    id,
    run: (urls, isQuick) =>
      withFarRedis(urls, 5, subject.setup, async (app) => {
        const ours = { call: () => app.ids.next('id'), waits: new Array<number>() };
        const peer = { call: subject.peer.prepare(app), waits: new Array<number>() };
        // Slow traffic needs longer, for its p99 to rest on more than a call or two.
        const [warmUpMs, rounds, roundMs] = isQuick ? [10, 1, 50] : [400, 4, rate < 500 ? 1000 : 400];
        await takeTurns([ours, peer], 1, ({ call }) =>
          waitsOf(call, dueTimes(Math.max(rate, 2000), warmUpMs)),
        );
        const times = Array.from({ length: rounds }, () => dueTimes(rate, roundMs));
        const sides = [ours, peer].map((side) => ({ ...side, times: [...times] }));
        await takeTurns(sides, rounds, async (side) =>
          side.waits.push(...(await waitsOf(side.call, side.times.pop() ?? []))),
        );
        const what = `${subject.what}, ${whole(rate)} calls a second`;
        return compare(id, what, ours.waits, subject.peer.name, peer.waits);
      }),
  };
}

const hugeBatch: Scenario = {
  id: 'huge batch',
  run: (urls, isQuick) =>
    withFarRedis(urls, 20, ORDERED.setup, async ({ ids }) => {
      const [count, rounds, aloneMs] = isQuick ? [50_000, 1, 50] : [1_000_000, 3, 1500];
      const small = (): Promise<string> => ids.next('another tag');
      await ids.nextMany('id', count / 10);
      const alone = await waitsOf(small, dueTimes(200, aloneMs));
      const [rates, beside]: [number[], number[]] = [[], []];
      for (let round = 0; round < rounds; round++) {
        const startMs = performance.now();
        const batch = ids
          .nextMany('id', count)
          .then(() => rates.push((1000 * count) / (performance.now() - startMs)));
        const [, waits] = await Promise.all([
          batch,
          waitsOf(small, dueTimes(200, 5000), () => rates.length > round),
        ]);
        beside.push(...waits);
      }
      const what = `\`ordered\` \`nextMany(${count})\`, Redis 20 ms away`;
      return [
        { id: 'huge batch', what, unit: 'rate', value: percentile(rates, 0.5) },
        ...compare('huge batch', 'Small calls beside that batch', beside, 'the same calls alone', alone),
      ];
    }),
};

export const ARRIVALS = [
  ...RATES.flatMap((rate) => [arrivals(ORDERED, rate), arrivals(REDIS_LEDGER, rate)]),
  hugeBatch,
];
