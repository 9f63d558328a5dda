// The results as Markdown: a summary for the manual, and the details for the terminal.
import { availableParallelism, cpus } from 'node:os';
import { paddedTable, table } from '../../scripts/table.js';
import type { Verdict } from '../support/history.js';
import { GROUPS, type RowResult } from './row.js';

const RECOVERY_LIMIT_MS = 1000;

/** What each control is, and what it does wrong. */
export const CONTROLS = {
  baseline: ['one script call per ID', 'repeats'],
  incr: ['`INCR`', 'repeats'],
  released: ['the release at commit 28e5400', 'repeats'],
  blocks: ['the release at commit bfb3c43', 'numbers skipped'],
  counter: ['a counter without `gapless`', 'numbers missing'],
};

const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
const show = (value: number) => value.toLocaleString('en-US');
const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];

export const controlTotal = (results: RowResult[], control: string) =>
  sum(results.map(({ controls }) => controls[control] ?? 0));

const total = (results: RowResult[], of: (verdict: Verdict) => number) =>
  sum(results.flatMap(({ verdicts }) => verdicts.map(of)));

const HEADING = ['Episodes', 'IDs', 'Repeats', 'Skipped', 'Other failures'];

function counts(results: RowResult[]): string[] {
  const otherFailures =
    total(results, ({ outOfOrder, defects }) => outOfOrder + defects) +
    sum(results.map(({ failures }) => failures.length));
  return [
    sum(results.map(({ episodes }) => episodes.length)),
    total(results, ({ ids }) => ids),
    total(results, ({ repeats }) => repeats),
    total(results, ({ gaps }) => gaps),
    otherFailures,
  ].map(show);
}

function controlsOf(results: RowResult[]): string {
  return Object.entries(CONTROLS)
    .filter(([control]) => results.some(({ controls }) => control in controls))
    .map(([control, [name, flaw]]) => `${name}: ${show(controlTotal(results, control))} ${flaw}`)
    .join('; ');
}

function recoveries(results: RowResult[]) {
  return results.flatMap(({ name, episodes }) =>
    episodes.map(({ names, recoveryMs }) => ({ what: `${name}: ${names.join(' + ')}`, recoveryMs })),
  );
}

export function details(results: RowResult[]): string[] {
  const rows = results.map((result) => [
    result.name,
    ...counts([result]),
    show(total([result], ({ errors }) => sum(Object.values(errors)))),
    show(result.seconds),
    controlsOf([result]),
  ]);
  const slow = recoveries(results)
    .filter(({ recoveryMs }) => recoveryMs > RECOVERY_LIMIT_MS)
    .map(({ what, recoveryMs }) => [what, show(recoveryMs)]);
  return [
    paddedTable([['Row', ...HEADING, 'Failed calls', 'Seconds', 'Controls'], ...rows]),
    ...(slow.length > 0 ? [paddedTable([['Not back within 1 s', 'ms'], ...slow])] : []),
  ];
}

export function summary(results: RowResult[], command: string, seconds: number): string[] {
  const rows = Object.entries(GROUPS).flatMap(([group, title]) => {
    const members = results.filter((result) => result.group === group);
    return members.length > 0 ? [[title, ...counts(members), controlsOf(members)]] : [];
  });
  const timesMs = recoveries(results).map(({ recoveryMs }) => recoveryMs);
  const inTime = timesMs.filter((ms) => ms <= RECOVERY_LIMIT_MS).length;
  const byChance = sum(results.map(({ repeatsByChance }) => repeatsByChance ?? 0));
  const machine = `${availableParallelism()} cores (${cpus()[0].model}), with Node ${process.versions.node}`;
  return [
    `\`${command}\` took ${seconds} s on ${machine}.`,
    table([['Test', ...HEADING, 'Controls'], ...rows]),
    timesMs.length > 0 &&
      `Service was back within 1 s after ${inTime} of ${timesMs.length} episodes. ` +
        `The median was ${show(median(timesMs))} ms, and the slowest ${show(Math.max(...timesMs))} ms.`,
    byChance > 0 &&
      `Two Redis servers took the same shard, and repeated ${show(byChance)} IDs. That episode was run again, and the table counts the second run.`,
  ].filter((block) => block !== false);
}
