import { execFile } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { findProgram, startKvrocks, startPostgres, startTwemproxy } from '../../scripts/servers/index.js';
import { sqlLedger } from '../../lib/ledger/sql/index.js';
import { loadReleased } from '../support/released.js';
import { bootApp } from '../support/app.js';
import { until } from '../support/wait.js';
import { atEnd, boot, flakyLedger, redisServer, refusal } from './server.js';

const generators = {
  event: { strategy: 'snowflake' },
  stamp: { strategy: 'timestamp' },
  n: { strategy: 'counter' },
};

async function started<Server extends { stop(): Promise<void> }>(starting: Promise<Server>) {
  const server = await starting;
  atEnd(server.stop);
  return server;
}

/** Draws from every tag, and gives the host number of the timed IDs. */
async function serve({ ids }: any, seen: Set<string>) {
  for (const tag of ['order', ...Object.keys(generators)]) {
    for (const id of await ids.nextMany(tag, 500)) expect(seen.size).toBe(seen.add(id).size - 1);
  }
  return ids.parseId(await ids.next()).host;
}

it('serves from the ledger beside Kvrocks, and from Kvrocks with allowRepeatsAfterFailover', async () => {
  const [kvrocks, database] = await Promise.all([started(startKvrocks()), started(startPostgres())]);
  await expect(boot({ redis: kvrocks.url })).rejects.toEqual(
    refusal('PERMISSION_DENIED', /no master_replid/),
  );
  const options = () => ({ redis: kvrocks.url, ledger: sqlLedger(database.url), generators });
  const apps = [await boot(options()), await boot({ ...options(), allowRepeatsAfterFailover: true })];
  const seen = new Set<string>();
  expect([await serve(apps[0], seen), await serve(apps[1], seen)]).toEqual([3, 0]);
  await kvrocks.restart();
  expect([await serve(apps[0], seen), await serve(apps[1], seen)]).toEqual([3, 0]);
});

it('works through Twemproxy, and notices a restart behind it', async () => {
  const server = await redisServer();
  const proxy = await started(startTwemproxy(server));
  const app = await boot({ redis: proxy.url, ledger: flakyLedger(), generators });
  const seen = new Set<string>();
  await server.admin.save();
  await serve(app, seen);
  await server.restart();
  expect(await serve(app, seen)).toBe(0);
  expect(app.ids.stats().fences).toBe(1);
});

it('reaches a Cluster by the name on its certificate, with a password that rotates', async () => {
  const config = [
    'cluster-enabled yes',
    'cluster-announce-hostname localhost',
    'cluster-preferred-endpoint-type hostname',
  ];
  const server = await redisServer({
    engine: 'redis-8',
    tls: true,
    config: [...config, 'tls-cluster yes', 'tls-ca-cert-file cert.pem'],
  });
  // An ordinary certificate lists no address.
  const request = 'req -x509 -key key.pem -days 1 -subj /CN=localhost -addext subjectAltName=DNS:localhost';
  const { stdout: ca } = await promisify(execFile)(await findProgram('openssl'), request.split(' '), {
    cwd: server.folder,
  });
  await writeFile(join(server.folder, 'cert.pem'), ca);
  await server.restart();
  const admin = new Redis({
    host: 'localhost',
    port: server.port,
    tls: { ca: await readFile(join(server.folder, 'cert.pem')) },
  });
  atEnd(() => admin.disconnect());
  await admin.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16_383);
  await until('it serves', async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));

  let password = 'first';
  await admin.acl('SETUSER', 'app', 'on', '>first', '~*', '+@all');
  const redisOptions = { tls: { ca }, username: 'app', password: () => password };
  const { ids } = await boot({ redis: { cluster: [`rediss://localhost:${server.port}`], redisOptions } });
  expect(await ids.next()).toMatch(/^\d{19}$/);
  await admin.acl('SETUSER', 'app', 'resetpass', `>${(password = 'second')}`);
  await admin.client('KILL', 'USER', 'app');
  await until('it is served', () => ids.next());
});

it("shares the released version's state until that is in doubt, and then the released version refuses", async () => {
  const { url, admin } = await redisServer();
  const old = await bootApp({ redis: url }, {}, await loadReleased());
  atEnd(old.close);
  const { ids } = await boot({ redis: url });
  const all = [];
  for (let call = 0; call < 100; call++) all.push(await ids.next(), await old.ids.next());
  expect(all).toEqual([...new Set(all)].sort());
  await admin.flushall();
  await ids.next();
  await expect(old.ids.next()).rejects.toEqual(refusal('STATE_MISMATCH', /later release/));
});
