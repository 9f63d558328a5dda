// Every result, for the terminal.
import { paddedTable } from '../scripts/table.js';
import { duration, plain, short, show, speedOf, times, whole, type Figure } from './figures.js';
import { judge } from './goals.js';
import type { RaceResult, Score } from './measure.js';
import type { RowResult } from './worker.js';

function section(title: string, heading: string[], rows: string[][]): string[] {
  return rows.length > 0 ? [`${title}\n${paddedTable([heading, ...rows])}`] : [];
}

function cells({ rate, p50Ms, p99Ms, redisCallsPerId, redisCpuMsPerId, refusals }: Score): string[] {
  const note = refusals > 0 ? ` (${short(refusals)} refusals)` : '';
  const redis =
    redisCallsPerId > 0
      ? [whole(Number(redisCallsPerId.toPrecision(2))), duration(redisCpuMsPerId)]
      : ['', ''];
  return [short(rate) + note, duration(p50Ms), duration(p99Ms), ...redis];
}

function raceRows({ id, ours, peers }: RaceResult): string[][] {
  const against = ({ rate, rates }: Score): string => {
    const rounds = rates.map((peerRate, round) => (ours.rates[round] ?? NaN) / peerRate);
    return `${times(ours.rate / rate)} (${plain(Math.min(...rounds))} to ${plain(Math.max(...rounds))})`;
  };
  return [[id, ...cells(ours)], ...peers.map((peer) => [`  ${peer.name}`, ...cells(peer), against(peer)])];
}

export function figureCells(figure: Figure): string[] {
  const { what, unit, value, peer } = figure;
  return [
    what,
    show(unit, value),
    ...(peer ? [`${peer.name}: ${show(unit, peer.value)}`, times(speedOf(figure))] : ['', '']),
  ];
}

export function report(results: RowResult[], figures: Map<string, Figure>): string[] {
  return [
    ...section(
      'Races',
      ['Row, and its peers', 'IDs/s', 'p50', 'p99', 'Redis calls/ID', 'Redis CPU/ID', 'Our speed (rounds)'],
      results.flatMap(({ race }) => (race ? raceRows(race) : [])),
    ),
    ...section(
      'Other rows',
      ['Work', 'Ours', 'Peer', 'Our speed'],
      results.flatMap((result) => (result.race ? [] : result.figures.map(figureCells))),
    ),
    ...section('Goals', ['Figure', 'Goal', 'Measured', 'Verdict'], judge(figures)),
  ];
}
