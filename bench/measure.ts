// Runs a race: this package and its peers take turns, so that a slow spell of the machine falls on all of them.
import type { Redis } from 'ioredis';
import type { App } from './app.js';
import { percentile } from './figures.js';
import type * as Loops from './loops.js';
import type { Strategy } from './strategies.js';

export type Network = 'loopback' | '1ms';

interface Notes {
  /** The furthest that a timestamp was ahead of the clock. */
  aheadMs?: number;
}

export interface Entrant {
  name: string;
  isSync?: boolean;
  /** The Redis command that it sends, if not a script. */
  command?: string;
  /** `notes` goes into the score, for what only the entrant can see. */
  prepare(app: App, notes: Notes): Loops.Call | Promise<Loops.Call>;
}

export interface Pace {
  warmUpMs: number;
  rounds: number;
  roundMs: number;
}

export interface Race {
  /** What `--only` and the goals match: `ordered next x64 loopback`. */
  id: string;
  strategy: Strategy;
  network: Network;
  callers: number;
  ours: Entrant;
  peers: Entrant[];
  /** Where the usual pace would not do. */
  pace?: Pace;
}

export interface Score extends Notes {
  name: string;
  /** IDs a second: the median round, and every round. */
  rate: number;
  rates: number[];
  p50Ms: number;
  p99Ms: number;
  redisCallsPerId: number;
  refusals: number;
}

export interface RaceResult extends Omit<Race, 'ours' | 'peers'> {
  ours: Score;
  /** The fastest first. */
  peers: Score[];
}

const TIMED_CALLS_A_MS = 20;
let loopCopies = 0;

/** By Redis's own count. */
async function redisCalls(redis: Redis, command = 'eval(?:sha)?'): Promise<number> {
  const lines = (await redis.info('commandstats')).matchAll(
    new RegExp(`cmdstat_${command}:calls=(\\d+)`, 'g'),
  );
  return [...lines].reduce((sum, [, calls]) => sum + Number(calls), 0);
}

async function warmUp(
  app: App,
  entrant: Entrant,
  callers: number,
  pace: Pace,
): Promise<{ runRound(): Promise<void>; score(): Score }> {
  const loops = (await import(`./loops.js?copy=${loopCopies++}`)) as typeof Loops;
  const run = entrant.isSync ? loops.runSync : loops.runAsync;
  const notes: Notes = {};
  const call = await entrant.prepare(app, notes);
  const warm = await run(call, { durationMs: pace.warmUpMs, callers, stride: 1 });
  // Odd, so that it keeps in step with no batch size.
  const stride = (warm.latenciesMs.length / warm.elapsedMs / TIMED_CALLS_A_MS) | 1;
  const slices: Loops.Slice[] = [];
  let calls = 0;
  return {
    async runRound() {
      const before = await redisCalls(app.clients.plain, entrant.command);
      slices.push(await run(call, { durationMs: pace.roundMs, callers, stride }));
      calls += (await redisCalls(app.clients.plain, entrant.command)) - before;
    },
    score() {
      const rates = slices.map(({ ids, elapsedMs }) => (ids / elapsedMs) * 1000);
      const latenciesMs = slices.flatMap((slice) => slice.latenciesMs);
      const total = (key: 'ids' | 'refusals'): number => slices.reduce((sum, slice) => sum + slice[key], 0);
      return {
        ...notes,
        name: entrant.name,
        rate: percentile(rates, 0.5),
        rates,
        p50Ms: percentile(latenciesMs, 0.5),
        p99Ms: percentile(latenciesMs, 0.99),
        redisCallsPerId: calls / total('ids'),
        refusals: total('refusals'),
      };
    },
  };
}

export async function runRace(app: App, { ours, peers, ...race }: Race, pace: Pace): Promise<RaceResult> {
  const runners = [];
  for (const entrant of [ours, ...peers]) runners.push(await warmUp(app, entrant, race.callers, pace));
  for (let round = 0; round < pace.rounds; round++) {
    for (const runner of round % 2 ? runners.toReversed() : runners) await runner.runRound();
  }
  const [first, ...rest] = runners.map((runner) => runner.score());
  return { ...race, ours: first as Score, peers: rest.sort((a, b) => b.rate - a.rate) };
}
