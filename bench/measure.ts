// Runs a race: this package and its peers take turns, so that a slow spell of the machine falls on all of them.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import type { App } from './app.js';
import { percentile, whole, type Figure } from './figures.js';
import type * as Loops from './loops.js';

export type Network = 'loopback' | '1ms';

interface Notes {
  /** The furthest that a timestamp was ahead of the clock. */
  aheadMs?: number;
}

export interface Entrant {
  name: string;
  isSync?: boolean;
  /** Shown beside the race, but nothing that a user would choose in our place. */
  isYardstick?: boolean;
  /** The Redis command that it sends, if not a script. */
  command?: string;
  /** `notes` goes into the score, for what only the entrant can see. */
  prepare(app: App, notes: Notes, isQuick: boolean): Loops.Call | Promise<Loops.Call>;
}

export interface Pace {
  /** How long the app is idle first. */
  restMs?: number;
  warmUpMs: number;
  rounds: number;
  roundMs: number;
  isQuick?: boolean;
}

export interface Race {
  /** Its name for `--only`: `ordered next x64 loopback`. */
  id: string;
  part: string;
  network: Network;
  callers: number;
  ours: Entrant;
  peers: Entrant[];
  /** Where the usual pace would not do. */
  pace?: Pace;
}

export interface Score extends Notes, Pick<Entrant, 'name' | 'isYardstick'> {
  /** IDs a second: the median round, and every round. */
  rate: number;
  rates: number[];
  p50Ms: number;
  p99Ms: number;
  redisCallsPerId: number;
  redisCpuMsPerId: number;
  refusals: number;
}

export interface RaceResult extends Omit<Race, 'ours' | 'peers'> {
  ours: Score;
  /** The fastest first, and yardsticks last. */
  peers: Score[];
}

const TIMED_CALLS_A_MS = 20;
let loopCopies = 0;

/** By Redis's own count. */
async function redisWork(redis: Redis, command = 'eval(?:sha)?'): Promise<{ calls: number; cpuMs: number }> {
  const info = await redis.info('all');
  const sum = (pattern: string): number =>
    [...info.matchAll(new RegExp(`^${pattern}([\\d.]+)`, 'gm'))].reduce(
      (total, [, value]) => total + Number(value),
      0,
    );
  return { calls: sum(`cmdstat_${command}:calls=`), cpuMs: sum('used_cpu_(?:sys|user):') * 1000 };
}

/** Gives each its turn in every round, in an order that reverses. */
export async function takeTurns<T>(
  items: T[],
  rounds: number,
  run: (item: T) => Promise<unknown>,
): Promise<void> {
  for (let round = 0; round < rounds; round++) {
    for (const item of round % 2 ? items.toReversed() : items) await run(item);
  }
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
  const call = await entrant.prepare(app, notes, pace.isQuick ?? false);
  await sleep(pace.restMs ?? 0);
  const warm = await run(call, { durationMs: pace.warmUpMs, callers, stride: 1 });
  // Odd, so that it keeps in step with no batch size.
  const stride = (warm.latenciesMs.length / warm.elapsedMs / TIMED_CALLS_A_MS) | 1;
  const slices: Loops.Slice[] = [];
  let [calls, cpuMs] = [0, 0];
  return {
    async runRound() {
      const before = await redisWork(app.clients.plain, entrant.command);
      slices.push(await run(call, { durationMs: pace.roundMs, callers, stride }));
      const after = await redisWork(app.clients.plain, entrant.command);
      calls += after.calls - before.calls;
      cpuMs += after.cpuMs - before.cpuMs;
    },
    score() {
      const rates = slices.map(({ ids, elapsedMs }) => (ids / elapsedMs) * 1000);
      const latenciesMs = slices.flatMap((slice) => slice.latenciesMs);
      const total = (key: 'ids' | 'refusals'): number => slices.reduce((sum, slice) => sum + slice[key], 0);
      return {
        ...notes,
        name: entrant.name,
        isYardstick: entrant.isYardstick,
        rate: percentile(rates, 0.5),
        rates,
        p50Ms: percentile(latenciesMs, 0.5),
        p99Ms: percentile(latenciesMs, 0.99),
        redisCallsPerId: calls / total('ids'),
        redisCpuMsPerId: cpuMs / total('ids'),
        refusals: total('refusals'),
      };
    },
  };
}

export async function runRace(app: App, { ours, peers, ...race }: Race, pace: Pace): Promise<RaceResult> {
  const first = await warmUp(app, ours, race.callers, pace);
  const rest = [];
  for (const entrant of peers) rest.push(await warmUp(app, entrant, race.callers, pace));
  await takeTurns([first, ...rest], pace.rounds, (runner) => runner.runRound());
  const scores = rest.map((runner) => runner.score());
  scores.sort((a, b) => Number(!!a.isYardstick) - Number(!!b.isYardstick) || b.rate - a.rate);
  return { ...race, ours: first.score(), peers: scores };
}

/** Our rate against the fastest peer's, and what else the race showed. */
export function figuresOf({ id, part, network, callers, ours, peers }: RaceResult): Figure[] {
  const crowd = callers > 1 ? `${whole(callers)} callers` : 'one caller';
  const what = `\`${part}\` \`${ours.name}\`, ${crowd}${network === '1ms' ? ', 1 ms away' : ''}`;
  const rival = peers.find(({ isYardstick }) => !isYardstick);
  const compare = (
    name: string,
    unit: Figure['unit'],
    of: (score: Score) => number,
    peer?: Score,
  ): Figure => ({
    id: name ? `${id}: ${name}` : id,
    what: name ? `${what}: ${name}` : what,
    unit,
    value: of(ours),
    peer: peer && { name: peer.name, value: of(peer) },
  });
  const yardsticks = peers.filter(({ isYardstick }) => isYardstick);
  return [
    compare('', 'rate', ({ rate }) => rate, rival),
    compare('Redis calls for 1,000 IDs', 'count', ({ redisCallsPerId }) => 1000 * redisCallsPerId, rival),
    compare("Redis's CPU for each ID", 'ms', ({ redisCpuMsPerId }) => redisCpuMsPerId, rival),
    compare('timestamps ahead', 'ms', ({ aheadMs }) => aheadMs ?? NaN),
    ...yardsticks.flatMap((peer) => [
      compare(`against ${peer.name}`, 'rate', ({ rate }) => rate, peer),
      compare(`time beyond ${peer.name}`, 'ms', ({ rate }) => 1000 / rate - 1000 / peer.rate),
    ]),
  ];
}
