// The project's speed goals. The command prints them, and the manual does not.
import { RATES } from './arrivals.js';
import { isHigherBetter, show, times, type Figure } from './figures.js';
import { NOISE_BYTES, PROBES } from './memory.js';
import { ORMS } from './orms.js';
import { WITHOUT } from './series.js';

interface Goal {
  figure: string;
  /** `ratio` is the figure's value over its peer's. */
  of: 'ratio' | 'value';
  target: number;
}

/** 1,024 IDs a millisecond, in the default layout. */
const LAYOUT_RATE = 1_024_000;
/** 4,096 IDs a millisecond: the most that one worker of Twitter's Snowflake makes. */
const WORKER_RATE = 4_096_000;
const SUSTAINED = 'snowflake nextMany(10000) sustained x1 loopback';

const ratio = (figure: string, target: number): Goal => ({ figure, of: 'ratio', target });
const value = (figure: string, target: number): Goal => ({ figure, of: 'value', target });

/** A rate or a share must reach its target, and anything else must stay within it. */
export const GOALS: Goal[] = [
  ...RATES.flatMap((rate) =>
    ['ordered', 'redis-ledger'].flatMap((tag) => [
      ratio(`arrivals ${tag} ${rate}/s: median`, 1.1),
      ratio(`arrivals ${tag} ${rate}/s: p99`, 1.25),
    ]),
  ),
  ratio('ordered next x1 loopback', 0.9),
  ratio('ordered next x64 loopback', 5),
  ratio('ordered next x1024 loopback', 8),
  value('ordered nextMany(100000) x1 loopback', 0.8 * LAYOUT_RATE),
  value('huge batch', 0.8 * LAYOUT_RATE),
  ratio('huge batch: median', 1.25),
  ratio('ordered parseId x1 loopback', 1),
  ratio('snowflake nextSync x1 loopback', 2),
  value(SUSTAINED, 8 * WORKER_RATE),
  value(`${SUSTAINED}: timestamps ahead`, 1000),
  value('snowflake assign(1) x1 loopback: time beyond next', 0.001),
  ratio('ledger next counter x1 loopback', 0.9),
  ratio('counter next x1 loopback', 0.65),
  ratio('counter next x64 loopback', 30),
  ratio('counter next, warm scopes x256 loopback', 3),
  ratio('counter next, new scopes x256 loopback', 3),
  ratio('redis-ledger next x64 loopback', 2),
  value('scopes at once: served', 1),
  value('scopes with a far ledger: served', 1),
  value('segment nextSync x1 loopback', 20e6),
  ...Object.keys(ORMS).flatMap((orm) => [
    ratio(`${orm} insert(1) x1 loopback`, 0.95),
    ratio(`${orm} insert(1000) x1 loopback`, 0.95),
    value(`${orm} insert(1000) x1 loopback: Redis calls for 1,000 IDs`, 5),
  ]),
  value('ordered TypeORM save(1000) x1 loopback: Redis calls for 1,000 IDs', 5),
  ratio('ledger next x64 loopback', 3),
  ratio('gapless next x1 loopback', 0.9),
  ratio('gapless next x8 loopback', 0.9),
  value('gapless statements', 1),
  ...['next x1', 'next x256', 'gapless next x8'].map((row) =>
    ratio(`series ${row} loopback: against ${WITHOUT}`, 1 / 1.1),
  ),
  ratio('code next x64 loopback', 2),
  ratio('idgen_next insert(10000) x1 loopback', 0.8),
  ratio('opaque encode and decode x1 loopback', 4),
  ratio('cold start import', 2),
  value('cold start with Redis', 6),
  ...PROBES.map(({ id }) => value(id, NOISE_BYTES)),
];

/** A row of cells for each goal whose figure was measured. */
export function judge(figures: Map<string, Figure>): string[][] {
  return GOALS.flatMap(({ figure: id, of, target }) => {
    const figure = figures.get(id);
    if (!figure) return [];
    const measured = of === 'value' ? figure.value : figure.value / (figure.peer?.value ?? NaN);
    const text = (amount: number): string => (of === 'value' ? show(figure.unit, amount) : times(amount));
    const [bound, isMet] = isHigherBetter(figure.unit)
      ? ['at least', measured >= target]
      : ['at most', measured <= target];
    return [[id, `${bound} ${text(target)}`, text(measured), isMet ? 'met' : 'MISSED']];
  });
}
