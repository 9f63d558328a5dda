// Timed IDs when a replica is promoted and the next call comes from a new app, which knows nothing of the past.
import { sqlLedger } from 'nestjs-idgen/sql';
import { startPostgres } from '../../scripts/servers/index.js';
import { atEnd, boot, redisServer } from '../redis/server.js';
import { admin, follow } from '../support/topologies/nodes.js';

const generators = { stamp: { strategy: 'timestamp' }, event: { strategy: 'snowflake' } };
const partsOf = async ({ ids }: any, tag: string) => ids.parseId(await ids.next(tag), tag);

it('goes on above all IDs on a PostgreSQL replica that lost commits, and whose clock is 8 s behind', async () => {
  const postgres = await startPostgres({ fakeClock: true });
  atEnd(() => postgres.stop());
  async function issue() {
    const app = await boot({ ledger: sqlLedger(postgres.url), generators });
    return Promise.all(['order', 'stamp', 'event'].map((tag) => partsOf(app, tag))).finally(app.close);
  }
  await issue();
  const promote = await postgres.copy();
  const before = await issue();
  await postgres.setClock(-8000);
  await promote();
  const after = await issue();
  expect(after.map(({ timestamp }, at) => timestamp > before[at].timestamp)).toEqual([true, true, true]);
  expect(after[2].shard).not.toBe(before[2].shard);
});

it('parts a Redis from its first replica, which was promoted, called and restarted while it got no call', async () => {
  const config = ['repl-diskless-sync-delay 0'];
  const [primary, replica] = await Promise.all([redisServer({ config }), redisServer()]);
  async function shardsOn({ url }: { url: string }) {
    const app = await boot({ redis: url, generators });
    const parts = await Promise.all(['order', 'event'].map((tag) => partsOf(app, tag))).finally(app.close);
    return parts.map(({ shard }) => shard);
  }
  await shardsOn(primary);
  await follow(replica, primary);
  await admin(replica, 'REPLICAOF', 'NO', 'ONE');
  await shardsOn(replica);
  await admin(replica, 'SAVE');
  await replica.restart();
  expect(new Set((await Promise.all([primary, replica].map(shardsOn))).flat()).size).toBe(4);
});
