// The measured process. It runs the rows that it is given.
import { Redis } from 'ioredis';
import { Client } from 'pg';
import { startApp, type Setup } from './app.js';
import type { Figure } from './figures.js';
import { GOALS } from './goals.js';
import { figuresOf, runRace, type Network, type Pace, type Race, type RaceResult } from './measure.js';
import { HEADLINES } from './page.js';
import { PARTS } from './rows.js';
import type { Urls } from './servers.js';

export interface Job {
  ids: string[];
  urls: Record<Network, Urls>;
  isQuick: boolean;
}

export interface RowResult {
  id: string;
  figures: Figure[];
  race?: RaceResult;
  failure?: string;
}

const QUICK: Pace = { warmUpMs: 5, rounds: 1, roundMs: 15, isQuick: true };
const USUAL: Pace = { warmUpMs: 120, rounds: 3, roundMs: 100 };
const THOROUGH: Pace = { warmUpMs: 500, rounds: 5, roundMs: 250 };

const job = JSON.parse(process.argv[2] ?? '') as Job;
const isWanted = ({ id }: { id: string }): boolean => job.ids.includes(id);

function paceOf({ id, pace }: Race): Pace {
  if (job.isQuick) return QUICK;
  const isPublished = [...Object.keys(HEADLINES), ...GOALS.map(({ figure }) => figure)].some((name) =>
    name.startsWith(id),
  );
  return pace ?? (isPublished ? THOROUGH : USUAL);
}

/** A row that fails is reported, and the others go on. */
async function report(id: string, run: () => Promise<Omit<RowResult, 'id'>>): Promise<void> {
  const result = await run().catch((error: unknown) => ({ figures: [], failure: String(error) }));
  process.send?.({ id, ...result });
}

/** Rows give one tag different strategies and ledgers, which the stored state of an earlier row could refuse. */
async function forgetState({ redis, postgres }: Urls): Promise<void> {
  const [cache, database] = [new Redis(redis), new Client(postgres)];
  await database.connect();
  // The whole schema goes: a ledger that has lost only its table refuses to start again.
  await Promise.all([cache.flushall(), database.query('DROP SCHEMA public CASCADE; CREATE SCHEMA public')]);
  await Promise.all([cache.quit(), database.end()]);
}

async function runRaces(setup: Setup, races: Race[], network: Network): Promise<void> {
  const wanted = races.filter((race) => race.network === network && isWanted(race));
  if (wanted.length === 0) return;
  const app = await startApp(job.urls[network], setup);
  for (const row of wanted) {
    await report(row.id, async () => {
      const race = await runRace(app, row, paceOf(row));
      return { race, figures: figuresOf(race) };
    });
  }
  await app.close();
}

for (const part of PARTS.filter(({ rows }) => rows.some(isWanted))) {
  if (part.setup) {
    await forgetState(job.urls.loopback);
    for (const network of ['loopback', '1ms'] as const) await runRaces(part.setup, part.rows, network);
  } else {
    for (const row of part.rows.filter(isWanted)) {
      await forgetState(job.urls.loopback);
      await report(row.id, async () => ({ figures: await row.run(job.urls.loopback, job.isQuick) }));
    }
  }
}
