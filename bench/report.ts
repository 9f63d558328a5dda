// The results as Markdown, for the terminal and for the manual.
import { duration, megabytes, plain, short, table, times, whole } from './figures.js';
import { judge } from './goals.js';
import type { RaceResult, Score } from './measure.js';
import type { ProbeResult } from './memory.js';
import { STRATEGY_NAMES } from './strategies.js';

function section(title: string, heading: string[], rows: string[][]): string[] {
  return rows.length > 0 ? [`### ${title}`, table([heading, ...rows])] : [];
}

function cells(score: Score | undefined): string[] {
  if (!score) return ['', '', '', ''];
  const { rate, p50Ms, p99Ms, redisCallsPerId, refusals } = score;
  const calls = redisCallsPerId > 0 && redisCallsPerId < 0.001 ? '<0.001' : plain(redisCallsPerId);
  const note = refusals > 0 ? ` (${short(refusals)} refusals)` : '';
  return [short(rate) + note, duration(p50Ms), duration(p99Ms), calls];
}

/** One row for each entrant, with the two networks side by side. */
function strategyRows(races: RaceResult[]): string[][] {
  const rows = new Map<string, { label: string[]; loopback?: Score; '1ms'?: Score }>();
  for (const { ours, peers, callers, network } of races) {
    for (const score of [ours, ...peers]) {
      const key = [ours.name, callers, score.name].join();
      const label = score === ours ? [`\`${ours.name}\``, whole(callers)] : [`↳ ${score.name}`, ''];
      rows.set(key, { ...rows.get(key), label, [network]: score });
    }
  }
  return [...rows.values()].map((row) => [...row.label, ...cells(row.loopback), ...cells(row['1ms'])]);
}

export function details(races: RaceResult[], probes: ProbeResult[]): string[] {
  const figures = ['p50', 'p99', 'Redis/ID'];
  const heading = ['Call', 'Callers', 'IDs/s', ...figures, 'IDs/s, +1 ms', ...figures];
  return [
    ...STRATEGY_NAMES.flatMap((name) =>
      section(`\`${name}\``, heading, strategyRows(races.filter(({ strategy }) => strategy === name))),
    ),
    ...section(
      'Memory',
      ['Over', 'Start', '1st quarter', '2nd', '3rd', '4th', 'New Redis keys'],
      probes.map(({ count, unit, heldBytes, newRedisKeys }) => [
        `${whole(count)} ${unit}`,
        ...heldBytes.map(megabytes),
        whole(newRedisKeys),
      ]),
    ),
  ];
}

export function summary(races: RaceResult[], probes: ProbeResult[]): string[] {
  const goals = judge(races, probes).map(({ what, goal, measured, range, ratio }) => [
    what,
    goal,
    measured,
    range,
    ratio > 10 ? 'over 10x' : times(ratio),
    ratio >= 1 ? 'met' : '**missed**',
  ]);
  const losses = races
    .flatMap((race) => (race.peers[0] ? { ...race, peer: race.peers[0] } : []))
    .filter(({ ours, peer }) => ours.rate < peer.rate)
    .sort((a, b) => a.ours.rate / a.peer.rate - b.ours.rate / b.peer.rate)
    .map(({ strategy, ours, callers, network, peer }) => [
      `\`${strategy}\` \`${ours.name}\``,
      whole(callers),
      network === '1ms' ? '+1 ms' : network,
      peer.name,
      times(ours.rate / peer.rate),
    ]);
  return [
    ...section('Goals', ['Figure', 'Goal', 'Measured', 'Rounds', 'Against the goal', 'Verdict'], goals),
    ...section(
      'Where we lose',
      ['Call', 'Callers', 'Network', 'Fastest peer', 'Our rate against it'],
      losses,
    ),
  ];
}
