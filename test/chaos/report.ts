import { availableParallelism, cpus, loadavg } from 'node:os';
import { format } from 'prettier';
import type { RowResult } from './matrix.js';

const RECOVERY_GOAL_MS = 1000;

export const total = (results: RowResult[], of: (result: RowResult) => number) =>
  results.reduce((sum, result) => sum + of(result), 0);

const show = (cell: string | number) => cell.toLocaleString('en-US');

function table(head: string[], rows: (string | number)[][]): string {
  const rule = rows[0].map((cell) => (typeof cell === 'number' ? '--:' : '---'));
  return [head, rule, ...rows].map((row) => `| ${row.map(show).join(' | ')} |`).join('\n');
}

function countsOf(results: RowResult[]): number[] {
  const counts: ((result: RowResult) => number)[] = [
    ({ episodes }) => episodes.length,
    ({ product }) => product.ids,
    ({ product }) => product.repeats,
    ({ product }) => product.outOfOrder,
    ({ product }) => product.defects,
    ({ product }) => Object.values(product.errors).reduce((sum, count) => sum + count, 0),
    ({ controls }) => controls.baseline.repeats,
    ({ controls }) => controls.incr.repeats,
  ];
  return counts.map((count) => total(results, count));
}

function recoveryRows(results: RowResult[]) {
  const times = new Map<string, number[]>();
  for (const { names, recoveryMs } of results.flatMap(({ episodes }) => episodes)) {
    const name = names.length === 1 ? names[0] : 'two at once';
    times.set(name, [...(times.get(name) ?? []), recoveryMs]);
  }
  return [...times]
    .sort(([a], [b]) => a.localeCompare(b, 'en'))
    .map(([name, all]) => {
      all.sort((a, b) => a - b);
      return [
        name,
        all.length,
        all[all.length >> 1],
        all.at(-1)!,
        all.filter((ms) => ms > RECOVERY_GOAL_MS).length,
      ];
    });
}

export function report(results: RowResult[], command: string, seconds: number): Promise<string> {
  const head = ['Topology', 'Engine', 'Faults', 'IDs', 'Repeats', 'Out of order', 'Defects', 'Failed calls'];
  const parts = [
    `\`${command}\` took ${seconds} s on ${availableParallelism()} cores (${cpus()[0].model}), with Node ${process.versions.node} and a load average of ${loadavg()[2].toFixed(1)}.`,
    table(
      [...head, 'Baseline repeats', '`INCR` repeats'],
      [
        ...results.map((result) => [result.topology, result.engine, ...countsOf([result])]),
        ['**All**', '', ...countsOf(results)],
      ],
    ),
    `The baseline issued ${show(total(results, ({ controls }) => controls.baseline.ids))} IDs, and \`INCR\` ${show(total(results, ({ controls }) => controls.incr.ids))}.`,
  ];
  const recoveries = recoveryRows(results);
  if (recoveries.length > 0) {
    parts.push(table(['Fault', 'Times', 'Median recovery, ms', 'Slowest, ms', 'Over 1 s'], recoveries));
  }
  return format(parts.join('\n\n'), { parser: 'markdown' });
}
