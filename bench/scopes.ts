// Whether every call is served when a counter has very many scopes.
import { createIdGen } from 'nestjs-idgen/core';
import { optionsOf, startApp, type Setup } from './app.js';
import { dueTimes, waitsOf } from './arrivals.js';
import { percentile, whole, type Figure } from './figures.js';
import { UPSERT } from './peers.js';
import type { Scenario } from './rows.js';
import { withDelay } from './servers.js';
import { STRATEGIES } from './strategies.js';
import { createNumbers, upsert } from './upsert.js';

const SETUP: Setup = { generators: { counter: STRATEGIES.counter } };

/** The share of the calls that got a number. If any failed, the name says with which codes. */
function served(id: string, what: string, calls: number, errors: unknown[]): Figure {
  const codes = new Set(errors.map((error) => (error as { code?: string }).code ?? String(error)));
  const failures = errors.length > 0 ? ` (${whole(errors.length)} failed with ${[...codes].join(', ')})` : '';
  return {
    id: `${id}: served`,
    what: `${what}: calls served${failures}`,
    unit: 'share',
    value: (calls - errors.length) / calls,
  };
}

/** Makes one call for each of `count` new scopes, all in one turn of the event loop. */
async function burst(
  count: number,
  call: (scope: string) => Promise<string>,
): Promise<{ elapsedMs: number; errors: unknown[] }> {
  await call('first');
  const startMs = performance.now();
  const results = await Promise.allSettled(Array.from({ length: count }, (_, i) => call(`tenant-${i}`)));
  const elapsedMs = performance.now() - startMs;
  const errors = results.filter((result) => result.status === 'rejected');
  return { elapsedMs, errors: errors.map(({ reason }): unknown => reason) };
}

const atOnce: Scenario = {
  id: 'scopes at once',
  async run(urls, isQuick) {
    const count = isQuick ? 500 : 50_000;
    const what = `\`counter\`, ${whole(count)} new scopes at once`;
    const app = await startApp(urls, SETUP);
    try {
      await createNumbers(app.pool);
      const ours = await burst(count, (scope) => app.ids.next('counter', { scope }));
      const peer = await burst(count, (scope) => upsert(app.pool, scope));
      if (peer.errors.length > 0) throw peer.errors[0];
      return [
        served(this.id, what, count, ours.errors),
        {
          id: `${this.id}: time`,
          what: `${what}: time`,
          unit: 'ms',
          // Calls that fail end early, so their time is no result.
          value: ours.errors.length > 0 ? Infinity : ours.elapsedMs,
          peer: { name: UPSERT.name, value: peer.elapsedMs },
        },
      ];
    } finally {
      await app.close();
    }
  },
};

const RATE = 2000;

/** It has no peer: a pool of ten connections serves 50 calls a second at this distance. */
const farLedger: Scenario = {
  id: 'scopes with a far ledger',
  run(urls, isQuick) {
    // Three times the deadline of a call, so that a backlog that grows ends in failures.
    const [latencyMs, scopes, durationMs] = isQuick ? [10, 200, 100] : [200, 20_000, 15_000];
    const what = `\`counter\`, ${whole(RATE)} calls a second over ${whole(scopes)} scopes, ledger ${latencyMs} ms away`;
    return withDelay(urls, latencyMs, async ({ postgres }) => {
      const ids = await createIdGen(optionsOf({ ...urls, postgres }, SETUP));
      const errors: unknown[] = [];
      const call = (): Promise<string> =>
        ids
          .next('counter', { scope: `tenant-${Math.floor(Math.random() * scopes)}` })
          .catch((error: unknown) => {
            errors.push(error);
            throw error;
          });
      const waits = await waitsOf(call, dueTimes(RATE, durationMs)).finally(() => ids.close());
      return [
        served(this.id, what, waits.length, errors),
        ...Object.entries({ median: 0.5, p99: 0.99 }).map(([name, share]): Figure => ({
          id: `${this.id}: ${name}`,
          what: `${what}: ${name} wait`,
          unit: 'ms',
          value: percentile(waits, share),
        })),
      ];
    });
  },
};

export const SCOPES = [atOnce, farLedger];
