// The project's speed goals, each as a figure read from one result.
import { megabytes, plain, short, times, whole } from './figures.js';
import type { RaceResult, Score } from './measure.js';
import { NOISE_BYTES, type ProbeResult } from './memory.js';

interface Goal {
  race: string;
  what: string;
  bound: 'at least' | 'at most';
  target: number;
  show(value: number): string;
  /** From our rate and the fastest peer's, of one round or of the medians. */
  figure(rate: number, peerRate: number, ours: Score): number;
}

export interface Verdict {
  what: string;
  goal: string;
  measured: string;
  /** The lowest and highest round. */
  range: string;
  /** 1 or more meets the goal. */
  ratio: number;
}

/** 1,024 IDs a millisecond, in the default layout. */
const ORDERED_CEILING = 1_024_000;

const perSecond = (rate: number): string => `${short(rate)}/s`;

function atLeast(race: string, what: string, target: number, show = times): Goal {
  const figure: Goal['figure'] = show === times ? (rate, peerRate) => rate / peerRate : (rate) => rate;
  return { race: `${race} loopback`, what, bound: 'at least', target, show, figure };
}

function atMost(
  race: string,
  what: string,
  target: number,
  show: Goal['show'],
  figure: Goal['figure'],
): Goal {
  return { race: `${race} loopback`, what, bound: 'at most', target, show, figure };
}

function against(strategy: string, peer: string, callers: number, target: number): Goal {
  const what = `\`${strategy}\` \`next\`, ${whole(callers)} calling, against ${peer}`;
  return atLeast(`${strategy} next x${callers}`, what, target);
}

function typeOrm(method: string): Goal[] {
  const [race, what] = [`ordered TypeORM ${method}(1000) x1`, `TypeORM \`${method}\` of 1,000`];
  return [
    atMost(race, `${what}: time against \`insert\` with IDs set`, 1.1, times, (rate, peer) => peer / rate),
    atMost(race, `${what}: Redis calls`, 5, plain, (_, __, ours) => ours.redisCallsPerId * 1000),
  ];
}

const SUSTAINED = 'snowflake nextMany(10000) sustained x1';

export const GOALS: Goal[] = [
  against('ordered', 'one script call per ID', 1, 0.9),
  against('ordered', 'one script call per ID', 64, 5),
  against('ordered', 'one script call per ID', 1024, 8),
  atLeast(
    'ordered nextMany(100000) x1',
    "`ordered` `nextMany(100000)`: 80% of the layout's ceiling",
    0.8 * ORDERED_CEILING,
    perSecond,
  ),
  atLeast('snowflake nextSync x1', '`snowflake` `nextSync`, against the fastest npm Snowflake', 2),
  atLeast(SUSTAINED, '`snowflake` `nextMany`, sustained', 8.2e6, perSecond),
  atMost(
    SUSTAINED,
    '`snowflake` `nextMany`, sustained: timestamps ahead',
    1000,
    (ms) => `${whole(ms)} ms`,
    (_, __, ours) => ours.aheadMs ?? NaN,
  ),
  against('counter', '`INCR`', 1, 0.8),
  against('counter', '`INCR`', 64, 5),
  atLeast('segment nextSync x1', '`segment` `nextSync`', 20e6, perSecond),
  against('segment', '`INCR`', 1, 100),
  against('segment', '`INCR`', 64, 100),
  ...typeOrm('insert'),
  ...typeOrm('save'),
];

function verdict(goal: Omit<Goal, 'race' | 'figure'>, value: number, rounds: number[] = []): Verdict {
  const { what, bound, target, show } = goal;
  const [low, high] = [Math.min(...rounds), Math.max(...rounds)];
  return {
    what,
    goal: `${bound} ${show(target)}`,
    measured: show(value),
    range: low < high ? `${show(low)} to ${show(high)}` : '',
    ratio: bound === 'at least' ? value / target : target / Math.max(value, 0),
  };
}

/** Goals whose race did not run are left out. */
export function judge(races: RaceResult[], probes: ProbeResult[]): Verdict[] {
  const speed = GOALS.flatMap((goal) => {
    const { ours, peers } = races.find(({ id }) => id === goal.race) ?? {};
    if (!ours) return [];
    const rounds = ours.rates.map((rate, i) => goal.figure(rate, peers?.[0]?.rates[i] ?? NaN, ours));
    return verdict(goal, goal.figure(ours.rate, peers?.[0]?.rate ?? NaN, ours), rounds);
  });
  const memory = probes.map(({ count, unit, heldBytes }) => {
    const gain = Math.max(...heldBytes) - Math.max(...heldBytes.slice(0, 3));
    const what = `Memory gained in the second half of ${whole(count)} ${unit}`;
    return verdict({ what, bound: 'at most', target: NOISE_BYTES, show: megabytes }, gain);
  });
  return [...speed, ...memory];
}
