// The set-ups in which the ledger serves what Redis cannot, those in which it fails over, and gapless numbers.
import { buildReleased } from '../../scripts/released.js';
import { startMariaDb, startPostgres, type DatabaseServer } from '../../scripts/servers/index.js';
import { startBehindPgBouncer, startWithStandby } from '../support/databases.js';
import { COUNT_DIGITS } from '../support/gaps.js';
import type { Call } from '../support/history.js';
import { CREATE_ISSUED, runSql } from '../support/sql.js';
import { COUNTED_TAGS, DATED_LENGTH } from '../support/tags.js';
import { noRedis, startBehindTwemproxy, startOnKvrocks } from '../support/topologies/others.js';
import { startSingle } from '../support/topologies/single.js';
import type { Trial } from '../support/trial.js';
import { until } from '../support/wait.js';
import { REFUSALS } from '../support/worker/transactions.js';
import type { Outcome } from './row.js';
import { DEFAULT_TIMEOUT, TIMEOUT_MS, type Setup } from './trials.js';

type Entry = [name: string, setup: Setup, always: string[]];

const DATABASES = Object.entries({ PostgreSQL: startPostgres, MariaDB: startMariaDb });
/** Below the module's timeout, as the manual asks. */
const FAULTY_LEDGER = { faultyLedger: true, job: { ledgerOptions: { timeoutMs: 0.6 * TIMEOUT_MS } } };
const LOSSES = ['restart from an old snapshot', 'failover with lost writes'];
const GAPLESS_TAGS = ['serial', 'invoice', 'scoped', 'dated'];
const LOST_COMMITS = 'database failover with lost commits';
/** Above the number of transactions that wait for the ledger's own connection, as the manual asks. */
const GAPLESS_POOL_SIZE = 12;

/** In the default layout the host is the low two bits of the shard, and the ledger is the last host. */
const isFromLedger = (id: bigint) => ((id >> 10n) & 3n) === 3n;

async function untilBackOnRedis({ fleet }: Trial) {
  const away = new Set(fleet.processes.map(({ app }) => app));
  const listener = (app: string, { tag, stretches }: Call) =>
    tag === 'ordered' && stretches.length > 0 && !isFromLedger(stretches[0]) && away.delete(app);
  fleet.listeners.add(listener);
  await until('every app is back on Redis', () => away.size === 0);
  fleet.listeners.delete(listener);
}

const fallback: Setup = {
  start: async () => ({ ...(await startSingle({})), isOrdered: false }),
  // The default timeout, because a Redis that hangs is given up after a second.
  job: { options: { fallback: 'ledger', timeoutMs: 5000 } },
  covers: ({ name }) => name !== 'database down' && name !== 'app paused',
  during: ({ fleet }) => fleet.served(),
  after: untilBackOnRedis,
  judge({ fleet }, { failures }) {
    const { errors } = fleet.history.verdict();
    if (Object.keys(errors).length > 0) failures.push(`Calls failed: ${JSON.stringify(errors)}`);
  },
};

export const SETUPS: Entry[] = [
  ...DATABASES.map(([name, startDatabase]): Entry => [
    `the ledger alone, on ${name}`,
    { ...FAULTY_LEDGER, start: noRedis, startDatabase, fakeAppClocks: true },
    ['database down', 'database: lost replies', 'app clock forward 1 h'],
  ]),
  ...['info', 'time'].map((command): Entry => [
    `a Redis that refuses ${command.toUpperCase()}`,
    { start: () => startSingle({ acl: `-${command}` }) },
    ['restart from an old snapshot', 'database down'],
  ]),
  [
    'allowRepeatsAfterFailover',
    {
      start: () => startSingle({ acl: '-info' }),
      job: { options: { allowRepeatsAfterFailover: true } },
      covers: ({ traits }) => !traits.includes('splits'),
    },
    LOSSES,
  ],
  ["fallback: 'ledger'", fallback, ['restart, empty', 'frozen server']],
  ['Kvrocks', { start: startOnKvrocks }, ['restart', 'database down']],
  ['Twemproxy', { start: startBehindTwemproxy }, ['restart from an old snapshot', 'proxy restart']],
];

/** Redis stays up, because only it knows the numbers that the database loses. */
const failingOver: Setup = {
  ...DEFAULT_TIMEOUT,
  start: () => startSingle({}),
  tags: COUNTED_TAGS,
  covers: ({ name, traits }) =>
    traits.includes('database') ||
    name.startsWith('database:') ||
    ['all apps restart', 'script flush'].includes(name),
};

export const FAILOVERS: Entry[] = [
  [
    'PostgreSQL with a standby',
    { ...failingOver, startDatabase: startWithStandby, faultyLedger: true },
    [
      LOST_COMMITS,
      `${LOST_COMMITS} + all apps restart`,
      `database: slow network + ${LOST_COMMITS}`,
      'database: silent connections',
    ],
  ],
  [
    'PgBouncer in transaction mode',
    { ...failingOver, startDatabase: startBehindPgBouncer },
    [LOST_COMMITS, 'database down', 'PgBouncer down'],
  ],
];

/** That release keeps a counter's next numbers in Redis, and so skips them at a flush. */
export const GAP_CONTROL: Entry = [
  'counters of the release at commit bfb3c43',
  {
    start: () => startSingle({}),
    tags: ['counter'],
    size: 2,
    job: { release: 'bfb3c43', asksToSkip: false, ...DEFAULT_TIMEOUT.job },
    gapControl: 'blocks',
    prepare: () => buildReleased('bfb3c43'),
  },
  ['flush', 'restart, empty'],
];

/** How far the stored numbers of some tags are from 1 to n, in each scope and period. */
async function flawsOf(database: DatabaseServer, tags: string[]) {
  const series = new Map<string, number[]>();
  for (const { tag, number } of await runSql(database.url, 'SELECT tag, number FROM issued')) {
    if (!tags.includes(tag)) continue;
    const name = `${tag} ${number.slice(0, -COUNT_DIGITS)}`;
    if (!series.has(name)) series.set(name, []);
    series.get(name)!.push(Number(number.slice(-COUNT_DIGITS)));
  }
  let [stored, missing, repeats] = [0, 0, 0];
  for (const numbers of series.values()) {
    const { size } = new Set(numbers);
    stored += numbers.length;
    missing += numbers.reduce((a, b) => Math.max(a, b)) - size;
    repeats += numbers.length - size;
  }
  return { stored, missing, repeats };
}

/** The stored texts of the tag `dated` that are too long, or that show an earlier day than the number before them. */
async function misprintsOf(database: DatabaseServer): Promise<string[]> {
  const rows = await runSql(database.url, "SELECT printed FROM issued WHERE tag = 'dated' ORDER BY number");
  const texts: string[] = rows.map(({ printed }) => printed);
  return texts.filter((text, at) => {
    const [[scope, , day], [scopeBefore, , dayBefore]] = [text.split('/'), (texts[at - 1] ?? '').split('/')];
    return text.length > DATED_LENGTH || (scope === scopeBefore && day < dayBefore);
  });
}

/** The control is a counter that is not gapless, drawn in transactions of the same kind. */
async function judgeTable({ database, fleet }: Trial, { failures, controls }: Outcome) {
  const { stored, missing, repeats } = await flawsOf(database!, GAPLESS_TAGS);
  if (stored === 0 || missing + repeats > 0) {
    failures.push(`The table has ${stored} numbers, ${missing} missing and ${repeats} repeated.`);
  }
  const misprints = await misprintsOf(database!);
  if (misprints.length > 0)
    failures.push(`Too long, or dated too early: ${misprints.slice(0, 5).join(', ')}`);
  const { errors } = fleet.history.verdict();
  for (const code of REFUSALS)
    if (!errors[code]) failures.push(`No call was refused with ${code}, so this run proves nothing.`);
  controls.counter = (await flawsOf(database!, ['counter'])).missing;
}

const GAPLESS_DATABASES = [
  ...DATABASES,
  ['PgBouncer', () => startBehindPgBouncer(GAPLESS_POOL_SIZE)] as const,
];

export const GAPLESS: Entry[] = GAPLESS_DATABASES.map(([name, startDatabase]) => [
  `gapless numbers on ${name}`,
  {
    start: () => startSingle({}),
    startDatabase,
    tags: [...GAPLESS_TAGS, 'counter'],
    killsApps: true,
    // It would take stored numbers back, with their rows.
    covers: ({ name }) => name !== LOST_COMMITS,
    job: {
      storedTags: [...GAPLESS_TAGS, 'counter'],
      generators: Object.fromEntries(GAPLESS_TAGS.map((tag) => [tag, { gapless: true }])),
    },
    prepare: ({ database }) => runSql(database!.url, CREATE_ISSUED),
    judge: judgeTable,
  },
  ['apps killed', 'database down', 'flush'],
]);
