// What operators change between two deploys.
import { RELEASES } from '../../../scripts/released.js';
import type { RedisServer } from '../../../scripts/servers/index.js';
import { runSql } from '../../support/sql.js';
import { COUNTED_TAGS, TAGS, TIMED_TAGS } from '../../support/tags.js';
import { admin, follow } from '../../support/topologies/nodes.js';
import { nowMs, sleep } from '../../support/wait.js';
import type { Job } from '../../support/worker/job.js';
import type { Site } from './site.js';

export interface Change {
  name: string;
  tags: string[];
  /** The settings of the old apps and of the new. */
  before?(site: Site): Partial<Job>;
  after?(site: Site): Partial<Job>;
  /** What the operator does before the first new app boots, and while old and new run together. */
  first?(site: Site): Promise<unknown>;
  meanwhile?(site: Site): Promise<unknown>;
  /** The apps for which a refusal is a right answer. All others must be served. */
  mayRefuse?: 'old' | 'new';
  /** Only Redis knows what makes it safe, so it is not paired with a loss of Redis's state. */
  needsRedisState?: boolean;
  /** It is safe but for the odds that two Redis histories take the same shard. */
  hasOdds?: boolean;
  /** The oldest release repeats under it, and is run as the control. */
  hasControl?: boolean;
  /** The old apps run an earlier release. */
  isUpgrade?: boolean;
  fakeClock?: boolean;
}

const HOUR_MS = 3_600_000;
/** Long enough for some hundred batches, of which a few meet in one millisecond. */
const OVERLAP_MS = 1000;

const EVERY_TAG = [...TIMED_TAGS, ...COUNTED_TAGS];
/** `timestamp` has no room for a shard of each history. */
const SHARDED_TAGS = EVERY_TAG.filter((tag) => tag !== 'timestamp');
/** A scope that no app calls after the change is known to Redis alone, and the last step flushes that. */
const UNSCOPED_TAGS = COUNTED_TAGS.filter((tag) => !TAGS[tag].hasSeries);

const serial = (options: object) => () => ({ generators: { serial: options } });
/** In the control, busy apps would soon reserve another block, which hides a row that went back. */
const quiet = () => ({ maxBatch: 5 });
const onSecondRedis = (site: Site) => ({ redis: site.redis(1) });

async function promoteCopy(of: RedisServer, replica: RedisServer) {
  await follow(replica, of);
  await admin(replica, 'REPLICAOF', 'NO', 'ONE');
}

const split = ({ servers }: Site) => promoteCopy(servers[0], servers[1]);

async function restartBothSides({ servers, fleet }: Site) {
  for (const server of [servers[1], servers[0]]) {
    await admin(server, 'SAVE');
    await server.restart();
    await fleet.served();
    await sleep(OVERLAP_MS / 2);
  }
}

async function promoteThird(site: Site) {
  await promoteCopy(site.servers[1], site.servers[2]);
  site.deploy([3], { redis: site.redis(2) });
  await site.fleet.served();
  await sleep(OVERLAP_MS);
}

/** Gives the statements that restore the ledger as it is now. The apps then restart, and so reserve more. */
async function backUp(site: Site): Promise<string[]> {
  await sleep(OVERLAP_MS / 2);
  const [{ rows }] = await runSql(
    site.database.url,
    'SELECT json_agg(idgen_ledger)::text AS rows FROM idgen_ledger',
  );
  site.deploy(undefined, quiet());
  await site.fleet.served();
  await sleep(OVERLAP_MS / 2);
  return [
    'BEGIN',
    'CREATE TABLE IF NOT EXISTS idgen_ledger (name bytea PRIMARY KEY, high numeric(38, 0) NOT NULL, format smallint NOT NULL)',
    'TRUNCATE idgen_ledger',
    `INSERT INTO idgen_ledger SELECT * FROM json_populate_recordset(NULL::idgen_ledger, '${rows}')`,
    'COMMIT',
  ];
}

async function restoreUnderApps(site: Site) {
  // A call that waits for the restore notices it only if its try takes over a second.
  const restore = (await backUp(site)).toSpliced(-1, 0, 'SELECT pg_sleep(1.1)');
  await runSql(site.database.url, ...restore);
}

async function restoreWithAppsStopped(site: Site) {
  const restore = await backUp(site);
  await site.fleet.finish();
  await runSql(site.database.url, ...restore);
}

const copyLedger = async (site: Site) => runSql(site.otherLedgerUrl, ...(await backUp(site)));

/** The old apps end, Redis is flushed, and its clock goes to an hour after their calls. */
async function letAnHourPass({ fleet, servers }: Site) {
  const sinceMs = nowMs();
  await sleep(OVERLAP_MS);
  await fleet.finish();
  await admin(servers[0], 'FLUSHALL');
  await servers[0].setClock(HOUR_MS - (nowMs() - sinceMs) - OVERLAP_MS / 2);
}

const UNSAFE = { mayRefuse: 'new', hasControl: true } as const;
const FROM_BACKUP = { tags: UNSCOPED_TAGS, before: quiet, after: quiet, hasControl: true };
const TWO_HISTORIES = { tags: SHARDED_TAGS, after: onSecondRedis, hasOdds: true, hasControl: true };

export const CHANGES: Change[] = [
  { name: 'another Redis', ...TWO_HISTORIES },
  {
    name: 'another Redis, with firstHost',
    tags: EVERY_TAG,
    after: (site) => ({ ...onSecondRedis(site), options: { firstHost: 1 } }),
  },
  {
    name: 'another Redis, with firstHost and safe-integer',
    tags: ['ordered'],
    before: () => ({ options: { layout: 'safe-integer' } }),
    after: (site) => ({ ...onSecondRedis(site), options: { layout: 'safe-integer', firstHost: 1 } }),
  },
  { name: 'restarts on both sides of a split', ...TWO_HISTORIES, first: split, meanwhile: restartBothSides },
  { name: 'three primaries', ...TWO_HISTORIES, first: split, meanwhile: promoteThird },
  {
    name: "ledger 'redis' to SQL",
    tags: UNSCOPED_TAGS,
    before: () => ({ ledgerUrl: undefined, options: { ledger: 'redis' } }),
    mayRefuse: 'old',
    needsRedisState: true,
    hasControl: true,
  },
  {
    name: 'another database',
    tags: UNSCOPED_TAGS,
    after: (site) => ({ ledgerUrl: site.otherLedgerUrl }),
    needsRedisState: true,
    ...UNSAFE,
  },
  { name: 'a restore under running apps', ...FROM_BACKUP, first: restoreUnderApps },
  {
    name: 'a restore with the apps stopped',
    ...FROM_BACKUP,
    first: restoreWithAppsStopped,
    needsRedisState: true,
  },
  {
    name: 'another database, with a copy of the ledger',
    ...FROM_BACKUP,
    first: copyLedger,
    // The copy takes the tags over.
    mayRefuse: 'old',
    after: (site) => ({ ...quiet(), ledgerUrl: site.otherLedgerUrl }),
    needsRedisState: true,
  },
  { name: 'the ledger in place of Redis', tags: EVERY_TAG, after: () => ({ redis: undefined }) },
  {
    name: 'another pattern, which prints the same',
    tags: ['serial'],
    before: serial({ pattern: `INV-${new Date().getUTCFullYear()}-{seq:4}`, timeZone: undefined }),
    after: serial({ pattern: 'INV-{yyyy}-{seq:4}' }),
    ...UNSAFE,
  },
  {
    name: 'another pattern, with more digits',
    tags: ['serial'],
    after: serial({ pattern: 'INV-{yyyyMMdd}-{seq:8}' }),
  },
  {
    name: 'another strategy',
    tags: ['ordered', 'snowflake', 'counter', 'segment'],
    after: () => ({
      generators: {
        ordered: { strategy: 'snowflake' },
        snowflake: { strategy: 'ordered' },
        counter: { strategy: 'segment' },
        segment: { strategy: 'counter' },
      },
    }),
  },
  {
    name: 'gapless turned on',
    tags: ['counter', 'serial'],
    after: () => ({
      storedTags: ['counter', 'serial'],
      generators: { counter: { gapless: true }, serial: { gapless: true } },
    }),
  },
  {
    // 26 hours apart, so the two never agree on the day.
    name: 'another time zone',
    tags: ['serial'],
    before: serial({ timeZone: 'Etc/GMT-14' }),
    after: serial({ timeZone: 'Etc/GMT+12' }),
    mayRefuse: 'new',
  },
  {
    name: 'another utcOffset',
    tags: ['timestamp', 'counter'],
    before: () => ({ generators: { timestamp: { utcOffset: '+01:00' } } }),
    first: letAnHourPass,
    fakeClock: true,
    ...UNSAFE,
  },
  ...RELEASES.map((release) => ({
    name: `an upgrade from the release at commit ${release}`,
    tags: EVERY_TAG,
    before: () => ({ release }),
    isUpgrade: true,
    needsRedisState: true,
  })),
];
