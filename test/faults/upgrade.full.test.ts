// A release makes the state and the rows, and today's code then takes over one process at a time.
import { buildReleased, RELEASES } from '../../scripts/released.js';
import { startMariaDb, startPostgres, startRedis } from '../../scripts/servers/index.js';
import { Fleet } from '../support/fleet.js';
import { History } from '../support/history.js';
import { startAll, stopAll } from '../support/parts.js';
import { COUNTED_TAGS, TIMED_TAGS, UPGRADE_TAGS } from '../support/tags.js';
import { sleep } from '../support/wait.js';
import { expectClean } from './survives.js';

const TAGS = [...TIMED_TAGS, ...COUNTED_TAGS, 'uuid'];
/** Nothing may fail here, so no call may run out of time on a busy machine. */
const TIMEOUT_MS = 30_000;
/** Long enough for several new scopes. */
const TOGETHER_MS = 600;

/** Which process boots, and whether it runs the release. An old app may restart in mid-deploy. */
const STEPS = [
  [0, false],
  [1, true],
  [1, false],
  [2, false],
] as const;

describe.each(RELEASES)('from the release at commit %s', (release) => {
  beforeAll(() => buildReleased(release));

  it.each([
    ['PostgreSQL', startPostgres],
    ['MariaDB', startMariaDb],
    ['Redis', undefined],
  ])('upgrades with no error and no repeat, with %s as the ledger', async (_, startDatabase) => {
    const job = (): any => ({
      tags: TAGS,
      redis: redis.url,
      ledgerUrl: database?.url,
      options: { timeoutMs: TIMEOUT_MS, ...(!database && { ledger: 'redis' }) },
      maxBatch: 100,
      asksToSkip: true,
    });
    const [redis, database, fleet] = await startAll([
      startRedis(),
      startDatabase?.(),
      Fleet.start({ size: 3, job }),
    ]);
    // Old apps draw from their blocks, while new ones draw from the database. So only timed IDs keep one order.
    const inProcess = (tag: string) => [
      tag,
      { ...UPGRADE_TAGS[tag], order: UPGRADE_TAGS[tag].order === 'none' ? 'none' : 'process' },
    ];
    fleet.history = new History({
      ...UPGRADE_TAGS,
      ...(database && Object.fromEntries(COUNTED_TAGS.map(inProcess))),
    });
    try {
      fleet.boot(undefined, { release });
      await fleet.served();
      for (const [index, isOld] of STEPS) {
        fleet.boot([index], isOld ? { release } : {});
        await fleet.served();
        await sleep(TOGETHER_MS);
      }
      const verdict = await fleet.finish();
      expectClean(verdict);
      expect(verdict.errors).toEqual({});
      expect(fleet.processes.flatMap(({ bootFailures }) => bootFailures)).toEqual([]);
    } finally {
      await fleet.stop();
      await stopAll([redis, database]);
    }
  });
});
