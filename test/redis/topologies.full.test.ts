import { createRequire } from 'node:module';
import { inspect } from 'node:util';
import { Cluster } from 'ioredis';
import { startCluster } from '../support/topologies/cluster.js';
import { APP_USER } from '../support/topologies/nodes.js';
import { startSentinel } from '../support/topologies/sentinel.js';
import { expectIdleAppToEnd } from './idle-app.js';
import { atEnd, boot, refusal } from './server.js';

const IOREDIS = parseInt(createRequire(import.meta.url)('ioredis/package.json').version);
const WRONG_USER = { ...APP_USER, password: 'hunter2' };

async function expectWrongPassword(redis: object) {
  const error = await boot({ redis }).catch((error) => error);
  expect(error).toEqual(refusal('AUTH_FAILED'));
  expect(inspect(error, { depth: 9 })).not.toContain('hunter2');
}

it('on Sentinel, names a wrong password and lets an idle app end', async () => {
  const topology = await startSentinel({});
  atEnd(topology.stop);
  await expectWrongPassword({ ...topology.redis(0), ...WRONG_USER });
  await expectIdleAppToEnd({ ...topology.redis(0), ...APP_USER });
});

it("on Cluster, does the same, takes the app's own client, and refuses a node's bare URL", async () => {
  const topology = await startCluster({});
  atEnd(topology.stop);
  const { cluster } = topology.redis(0);
  // ioredis 5 does not wait for a node to answer the login, so it may go on as this cluster's open default user.
  if (IOREDIS >= 6) await expectWrongPassword({ cluster, redisOptions: WRONG_USER });
  await expectIdleAppToEnd({
    cluster: [`redis://idgen:${APP_USER.password}@${cluster[0].host}:${cluster[0].port}`],
  });

  const client = new Cluster(cluster);
  atEnd(() => client.disconnect());
  const { ids, close } = await boot({ redis: client, ledger: 'redis', default: { strategy: 'counter' } });
  expect(await Promise.all([...'abcdefgh'].map((tag) => ids.next(tag)))).toEqual(Array(8).fill('1'));
  await close();
  expect(await client.ping()).toBe('PONG');

  const urls = (await topology.primaries()).map(({ url }) => url);
  await expect(boot({ redis: urls })).rejects.toEqual(refusal('INVALID_OPTIONS', /is a Cluster node/));
});
