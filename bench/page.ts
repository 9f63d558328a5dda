// The results that the manual shows.
import { writeFile } from 'node:fs/promises';
import { writeSection } from '../scripts/page.js';
import { table } from '../scripts/table.js';
import { chart } from './chart.js';
import { speedOf, type Figure } from './figures.js';
import { ORMS } from './orms.js';
import { figureCells } from './report.js';
import type { RowResult } from './worker.js';

/** The figures that are always shown, each with a name where its own would not be plain. */
export const HEADLINES: Record<string, string | undefined> = {
  'ordered next x1 loopback': '`ordered`, one caller',
  'ordered next x64 loopback': '`ordered`, 64 callers',
  "ordered next x64 loopback: Redis's CPU for each ID": "`ordered`, 64 callers: Redis's CPU per ID",
  'several apps: ordered': undefined,
  'arrivals ordered 500/s: median': undefined,
  'arrivals ordered 500/s: p99': undefined,
  'huge batch': undefined,
  'snowflake nextSync x1 loopback': '`snowflake`, `nextSync`',
  'snowflake nextMany(10000) sustained x1 loopback': '`snowflake`, `nextMany`, sustained',
  'ledger next counter x1 loopback': '`counter` without Redis, one caller',
  'counter next x1 loopback': '`counter`, one caller',
  'counter next x64 loopback': '`counter`, 64 callers',
  'counter next, warm scopes x256 loopback': '`counter`, 256 callers, 2,000 scopes',
  'counter next, new scopes x256 loopback': '`counter`, 256 callers, new scopes',
  'several apps: counter': undefined,
  'scopes at once: served': undefined,
  'scopes at once: time': undefined,
  'scopes with a far ledger: served': undefined,
  'scopes with a far ledger: median': undefined,
  'scopes with a far ledger: p99': undefined,
  'memory counter scopes': undefined,
  'redis-ledger next x64 loopback': "`counter`, `ledger: 'redis'`, 64 callers",
  'arrivals redis-ledger 500/s: median': undefined,
  'gapless next x1 loopback': 'Transactions with a gapless number, one caller',
  'gapless next x8 loopback': 'Transactions with a gapless number, 8 callers',
  'series next x256 loopback: against a call without': '`serial`, 256 callers, 2,000 different `series`',
  'series gapless next x8 loopback: against a call without': 'Gapless, 8 callers, 2,000 different `series`',
  'memory serial series': undefined,
  'ledger next x64 loopback': '`ordered` without Redis, 64 callers',
  'opaque encode and decode x1 loopback': 'Opaque IDs, out and back',
  'ordered parseId x1 loopback': '`parseId`',
  ...Object.fromEntries(
    Object.keys(ORMS).flatMap((orm) => [
      [`${orm} insert(1) x1 loopback`, `${orm}, one insert`],
      [`${orm} insert(1000) x1 loopback`, `${orm}, 1,000 inserts`],
      [`${orm} read(1000) opaque x1 loopback`, `${orm}, reading 1,000 opaque keys`],
    ]),
  ),
  'HTTP: x64': undefined,
  'cold start import': undefined,
  'cold start with Redis': undefined,
};

const HEADING = ['Work', 'nestjs-idgen', 'Peer', 'Our speed'];
/** Runs differ by more than this, so a figure between it and 1 is level with its peer. */
const LEVEL = 0.95;
const MORE_LOSSES = 5;

const isLoss = (figure: Figure): boolean => speedOf(figure) < LEVEL;
const bySpeed = (a: Figure, b: Figure): number => speedOf(a) - speedOf(b);

function losses(headlines: Figure[], results: RowResult[]): string[] {
  const others = results
    .flatMap(({ race, figures }) => (race ? figures.slice(0, 1) : figures))
    .filter((figure) => isLoss(figure) && !(figure.id in HEADLINES) && !figure.id.startsWith('huge batch'))
    .sort(bySpeed);
  const shown = [...headlines.filter(isLoss), ...others.slice(0, MORE_LOSSES)].sort(bySpeed);
  if (shown.length === 0) return ['No peer was faster in this run.'];
  const rest = others.length > MORE_LOSSES ? [`The command prints ${others.length - MORE_LOSSES} more.`] : [];
  return [table([HEADING, ...shown.map(figureCells)]), ...rest];
}

export async function writePage(
  setting: string,
  results: RowResult[],
  figures: Map<string, Figure>,
): Promise<void> {
  const headlines = Object.entries(HEADLINES).flatMap(([id, what]) => {
    const figure = figures.get(id);
    return figure ? { ...figure, what: what ?? figure.what } : [];
  });
  const failed = results.filter(({ failure }) => failure).map(({ id }) => `\`${id}\``);
  await writeFile(
    new URL('../docs/benchmarks.svg', import.meta.url),
    chart(headlines.filter(({ peer }) => peer)),
  );
  await writeSection('benchmarks.md', 'results', [
    '![The speed of this package against each peer](benchmarks.svg)',
    table([HEADING, ...headlines.filter((figure) => !isLoss(figure)).map(figureCells)]),
    setting,
    ...(failed.length > 0 ? [`These rows failed: ${failed.join(', ')}.`] : []),
    '## Where we lose',
    ...losses(headlines, results),
  ]);
}
