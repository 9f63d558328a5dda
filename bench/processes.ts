// Work that takes more than one process: several apps on the same servers, and HTTP from a client of its own.
import { fork, type ChildProcess } from 'node:child_process';
import { Pool } from 'pg';
import { startApp } from './app.js';
import type { Order } from './caller.js';
import { percentile, type Figure } from './figures.js';
import { takeTurns } from './measure.js';
import { UPSERT } from './peers.js';
import type { Scenario } from './rows.js';
import type { Urls } from './servers.js';
import { createNumbers } from './upsert.js';

type Side = Pick<Order, 'call' | 'url'>;
type Race = (sides: [ours: Side, peer: Side], callers: number) => Promise<number[]>;

const APPS = 4;

function answerOf(child: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    const fail = (): void => reject(new Error('A calling process ended early.'));
    child.once('exit', fail).once('message', (rate) => {
      child.off('exit', fail);
      resolve(Number(rate));
    });
  });
}

/** `race` gives each side's calls a second, over all the processes together. */
async function withCallers<T>(
  urls: Urls,
  count: number,
  isQuick: boolean,
  use: (race: Race) => Promise<T>,
): Promise<T> {
  const children = Array.from({ length: count }, () =>
    fork(new URL('caller.ts', import.meta.url), [urls.redis, urls.postgres]),
  );
  const [warmUpMs, rounds, roundMs] = isQuick ? [5, 1, 20] : [800, 3, 400];
  async function rateOf(order: Order): Promise<number> {
    for (const child of children) child.send(order);
    return (await Promise.all(children.map(answerOf))).reduce((a, b) => a + b);
  }
  const race: Race = async (sides, callers) => {
    const runs = sides.map((side) => ({ side, rates: new Array<number>() }));
    await takeTurns(sides, 1, (side) => rateOf({ ...side, callers, durationMs: warmUpMs }));
    await takeTurns(runs, rounds, async ({ side, rates }) =>
      rates.push(await rateOf({ ...side, callers, durationMs: roundMs })),
    );
    return runs.map(({ rates }) => percentile(rates, 0.5));
  };
  try {
    await Promise.all(children.map(answerOf));
    return await use(race);
  } finally {
    for (const child of children) child.kill();
  }
}

function figure(id: string, what: string, name: string, [value = NaN, peerValue = NaN]: number[]): Figure {
  return { id, what, unit: 'rate', value, peer: { name, value: peerValue } };
}

const severalApps: Scenario = {
  id: 'several apps',
  async run(urls, isQuick) {
    const pool = new Pool({ connectionString: urls.postgres });
    await createNumbers(pool).finally(() => pool.end());
    const apps = isQuick ? 2 : APPS;
    return withCallers(urls, apps, isQuick, async (race) => {
      const what = `${apps} processes of 64 callers`;
      const ordered = await race([{ call: 'ordered' }, { call: 'script' }], 64);
      const counter = await race([{ call: 'counter' }, { call: 'upsert' }], 64);
      return [
        figure(
          'several apps: ordered',
          `\`ordered\`, ${what}`,
          'one script call per ID, auto-pipelined',
          ordered,
        ),
        figure('several apps: counter', `\`counter\`, ${what}`, UPSERT.name, counter),
      ];
    });
  },
};

const http: Scenario = {
  id: 'HTTP',
  async run(urls, isQuick) {
    const app = await startApp(urls, { generators: {} });
    const route = (path: string): Side => ({ call: 'get', url: app.url + path });
    return withCallers(urls, 1, isQuick, async (race) => {
      const figures = [];
      for (const connections of [64, 1]) {
        const rates = await race([route('/id'), route('/constant')], connections);
        const what = `An \`ordered\` ID over HTTP, ${connections > 1 ? `${connections} connections` : 'one connection'}`;
        figures.push(figure(`HTTP: x${connections}`, what, 'a route with no ID', rates));
      }
      return figures;
    }).finally(() => app.close());
  },
};

export const PROCESSES = [severalApps, http];
