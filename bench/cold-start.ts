// What a script or a serverless app waits for before its first ID.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createIdGen } from 'nestjs-idgen/core';
import { TcpProxy } from '../scripts/servers/proxy.js';
import { optionsOf, type Setup } from './app.js';
import { percentile } from './figures.js';
import { takeTurns } from './measure.js';
import type { Scenario } from './rows.js';
import { STRATEGIES } from './strategies.js';

const TIMED_IMPORT = `const startMs = performance.now();
await import(process.argv[1]);
process.stdout.write(String(performance.now() - startMs));`;

/** In plain Node, with no TypeScript loader. Node's own start does not count. */
async function importMs(name: string): Promise<number> {
  const args = ['--input-type=module', '--eval', TIMED_IMPORT, name];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    cwd: new URL('..', import.meta.url),
  });
  return Number(stdout);
}

const importing: Scenario = {
  id: 'cold start import',
  async run(_urls, isQuick) {
    const ours = { name: 'nestjs-idgen/core', times: new Array<number>() };
    const peer = { name: 'ioredis', times: new Array<number>() };
    await takeTurns([ours, peer], isQuick ? 1 : 15, async ({ name, times }) =>
      times.push(await importMs(name)),
    );
    return [
      {
        id: this.id,
        what: 'Importing `nestjs-idgen/core` in a new process',
        unit: 'ms',
        value: percentile(ours.times, 0.5),
        peer: { name: 'importing ioredis', value: percentile(peer.times, 0.5) },
      },
    ];
  },
};

const TAGS = Array.from({ length: 20 }, (_, i) => `series${i}`);
const generators = Object.fromEntries(
  TAGS.map((tag, i) => [tag, { ...STRATEGIES.serial, pattern: `S${i}-{yyyy}-{seq:6}` }]),
);

/**
 * The round trips that were waited for, one after another, until `endMs`. Requests that are in flight together
 * count as one, and a request whose reply cannot have come yet does not count.
 */
function tripsInSeries(sentMs: number[], endMs: number, latencyMs: number): number {
  // A timer can fire a little early.
  const leastMs = latencyMs - 2;
  let [trips, answeredMs] = [0, -Infinity];
  for (const atMs of sentMs) {
    if (atMs < answeredMs || atMs + leastMs > endMs) continue;
    trips++;
    answeredMs = atMs + leastMs;
  }
  return trips;
}

/** The database's login counts. TCP's own handshake does not, since the proxy never sees it. */
function redeploy(id: string, where: string, setup: Setup): Scenario {
  return {
    id,
    async run(urls, isQuick) {
      const proxy = await TcpProxy.start(Number(new URL(urls.postgres).port));
      /** Boots the app, draws a number for each tag, and gives the time at which it had them. */
      async function deploy(tags: string[]): Promise<number> {
        const ids = await createIdGen(optionsOf({ ...urls, postgres: proxy.route(urls.postgres) }, setup));
        return Promise.all(tags.map((tag) => ids.next(tag)))
          .then(() => performance.now())
          .finally(() => ids.close());
      }
      try {
        await deploy(TAGS);
        const sentMs: number[] = [];
        // Far more than the app's own work between two requests.
        proxy.latencyMs = isQuick ? 20 : 150;
        proxy.onRequest = () => sentMs.push(performance.now());
        const endMs = await deploy(TAGS.slice(0, 1));
        const what = `Round trips to the ledger until the first number: ${TAGS.length} \`serial\` tags, ${where}`;
        return [{ id, what, unit: 'count', value: tripsInSeries(sentMs, endMs, proxy.latencyMs) }];
      } finally {
        await proxy.stop();
      }
    },
  };
}

export const COLD_START = [
  importing,
  redeploy('cold start with Redis', 'with Redis', { generators }),
  redeploy('cold start without Redis', 'without Redis', { generators, servers: 'ledger' }),
];
