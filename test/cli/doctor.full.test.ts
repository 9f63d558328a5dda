import pg from 'pg';
import type { Redis } from 'ioredis';
import { LEAST_ACL } from '../../lib/redis/failures.js';
import {
  ENGINES,
  freePort,
  startKvrocks,
  startPostgres,
  startRedis,
  type RedisServer,
  type RedisServerOptions,
} from '../../scripts/servers/index.js';
import { useRedis } from '../support/use-redis.js';
import { until } from '../support/wait.js';
import { config, idgen, jsonRows } from './idgen.js';

let server: RedisServer;
let client: Redis;

function examine(options: RedisServerOptions) {
  const redis = useRedis(options);
  beforeAll(() => void ({ server, client } = redis));
}

const writes = async () => /rdb_changes_since_last_save:(\d+)/.exec(await client.info('persistence'))![1];
const boot = async (options = {}) =>
  expect((await idgen(['next', ...config({ redis: server.url, ...options })])).code).toBe(0);

/** Every run also shows that the server's count of writes stands still, and that no password is printed. */
async function doctor(options = {}) {
  const before = await writes();
  const { code, stdout, stderr } = await idgen([
    'doctor',
    '--json',
    ...config({ redis: server.url, ...options }),
  ]);
  expect({ writes: await writes(), stderr }).toEqual({ writes: before, stderr: '' });
  expect(stdout).not.toContain('hunter2');
  const findings = jsonRows(stdout);
  return { code, findings, problems: findings.filter(({ status }) => status !== 'ok') };
}

const failure = (check: string, text: string) => ({
  code: 1,
  problems: [{ status: 'fail', check, message: expect.stringContaining(text) }],
});
const warning = (check: string, text: string) => ({
  code: 0,
  problems: [{ status: 'warn', check, message: expect.stringContaining(text) }],
});

async function userWith(rules: string) {
  await client.call('ACL', 'SETUSER', 'app', 'reset', 'on', '>hunter2', ...rules.split(' '));
  return server.url.replace('//', '//app:hunter2@');
}

describe.each(ENGINES)('on %s', (engine) => {
  examine({ engine });

  it('passes the least ACL, before and after the first boot', async () => {
    const redis = await userWith(`~idgen:* ${LEAST_ACL}`);
    const options = { redis, default: { strategy: 'timestamp' }, generators: { n: { strategy: 'counter' } } };
    expect(await doctor(options)).toMatchObject({ code: 0, problems: [] });
    await boot(options);
    const { findings, problems } = await doctor(options);
    expect(problems).toEqual([]);
    expect(findings[1].message).toMatch(engine.startsWith('valkey') ? /^Valkey \d/ : /^Redis \d/);
  });

  it.each([
    ['-hset -pexpire -time', 'TIME, HSET, PEXPIRE'],
    ['-info', 'Grant the ACL rule +info'],
    ['-eval', "'eval'"],
  ])('names what %s takes away', async (rules, text) => {
    const { code, problems } = await doctor({ redis: await userWith(`~idgen:* ${LEAST_ACL} ${rules}`) });
    expect({ code, problems: problems.slice(-1) }).toMatchObject(failure('permissions', text));
  });

  it('fails a Redis that is out of memory', async () => {
    await client.config('SET', 'maxmemory', '1');
    const result = await doctor().finally(() => client.config('SET', 'maxmemory', '0'));
    expect(result).toMatchObject(failure('connection', 'OOM'));
  });
});

describe('on any engine', () => {
  examine({ fakeClock: true });
  afterEach(() => server.setClock(0));

  it("needs the counters' keys only where a tag counts", async () => {
    const redis = await userWith(`~idgen:clock ${LEAST_ACL}`);
    expect(await doctor({ redis })).toMatchObject({ code: 0 });
    expect(await doctor({ redis, default: { strategy: 'counter' } })).toMatchObject(
      failure('permissions', 'NOPERM'),
    );
  });

  it('only warns of INFO where the app goes without it', async () => {
    const redis = await userWith(`~idgen:* ${LEAST_ACL} -info`);
    expect(await doctor({ redis, allowRepeatsAfterFailover: true })).toMatchObject({
      code: 0,
      problems: [{ check: 'version' }, { check: 'permissions' }],
    });
  });

  it('fails a wrong password', async () => {
    const redis = server.url.replace('//', '//nobody:hunter2@');
    expect(await doctor({ redis })).toMatchObject(
      failure('connection', 'Check the user name and the password'),
    );
  });

  it('fails a replica', async () => {
    await client.call('REPLICAOF', '127.0.0.1', await freePort());
    const result = await doctor().finally(() => client.call('REPLICAOF', 'NO', 'ONE'));
    expect(result).toMatchObject(failure('connection', 'it is a replica'));
  });

  it('fails a layout or an offset other than the stored one', async () => {
    const stored = {
      layout: 'twitter',
      generators: { default: { strategy: 'timestamp', utcOffset: '+08:00' } },
    };
    await boot(stored);
    expect(await doctor()).toMatchObject(failure('layout', 'Its layout is called "twitter"'));
    expect(await doctor({ ...stored, generators: { default: { strategy: 'timestamp' } } })).toMatchObject(
      failure('layout', 'utcOffset'),
    );
  });

  it('examines every host of a list', async () => {
    await boot();
    const { problems } = await doctor({ redis: [`redis://127.0.0.1:${await freePort()}`, server.url] });
    expect(problems).toMatchObject([
      { host: 0, check: 'connection', code: 'STORE_UNAVAILABLE' },
      { host: 1, check: 'layout', message: expect.stringContaining('was host number 0 before') },
    ]);
  });

  it('finds the primary through a Sentinel', async () => {
    const group = [`sentinel monitor main 127.0.0.1 ${server.port} 1`];
    const sentinel = await startRedis({ config: group, args: ['--sentinel'] });
    const redis = { name: 'main', sentinels: [{ host: sentinel.host, port: sentinel.port }] };
    expect(await doctor({ redis }).finally(sentinel.stop)).toMatchObject({ code: 0, problems: [] });
  });

  it('gives up on a frozen server', async () => {
    server.pause();
    const result = await idgen(['doctor', '--redis', server.url, '--timeout-ms', '200']).finally(
      server.resume,
    );
    expect(result).toMatchObject({ code: 1, stdout: expect.stringMatching(/^fail +host 0 +connection /m) });
  });

  it('warns of a skewed clock, and fails one that an app would refuse', async () => {
    await server.setClock(60_000);
    expect(await doctor()).toMatchObject(warning('clock', 'ms ahead of'));
    await server.setClock(-60_000);
    expect(await doctor()).toMatchObject(failure('clock', 'over 10 s behind'));
  });

  it("warns in the layout's last year, and fails after it", async () => {
    const endingIn = (days: number) => ({
      layout: { timeBits: 38, epoch: Date.now() - 2 ** 38 + days * 86_400_000 },
    });
    expect((await doctor(endingIn(930))).findings.at(-1)).toMatchObject({ status: 'ok', yearsLeft: 2.5 });
    expect(await doctor(endingIn(100))).toMatchObject(warning('lifetime', 'less than a year'));
    expect(await doctor(endingIn(-1))).toMatchObject(failure('lifetime', 'ended at'));
  });
});

describe('with a ledger', () => {
  examine({});
  let database: Awaited<ReturnType<typeof startPostgres>>;
  let admin: pg.Client;
  beforeAll(async () => {
    database = await startPostgres();
    await (admin = new pg.Client(database.url)).connect();
  });
  afterAll(() => admin.end().then(database.stop));

  const setUpOf = ({ findings }: { findings: any[] }) => findings.find(({ check }) => check === 'set-up');
  const lastWrite = async () =>
    (await admin.query('select pg_snapshot_xmax(pg_current_snapshot()) as id')).rows[0].id;
  const rows = async () => (await admin.query('select * from idgen_ledger order by 1')).rows;

  it('writes nothing to it, before and after the first boot', async () => {
    const options = { ledger: database.url, fallback: 'ledger' };
    const before = await lastWrite();
    const first = await doctor(options);
    expect(first).toMatchObject({ code: 0, problems: [] });
    expect(first.findings).toContainEqual(expect.objectContaining({ of: 'ledger', exists: false }));
    expect(await lastWrite()).toBe(before);

    await boot(options);
    const stored = await rows();
    expect(setUpOf(await doctor(options)).message).toContain('while no Redis is up');
    expect(await rows()).toEqual(stored);
  });

  it('says what is served from where, and why', async () => {
    const ledger = database.url;
    const byLedger = (why: string) => ({
      timed: 'ledger',
      counters: 'ledger',
      message: expect.stringContaining(why),
    });
    expect(setUpOf(await doctor({ ledger, redis: undefined }))).toMatchObject(byLedger('no Redis'));
    const noTime = await userWith(`~idgen:* ${LEAST_ACL} -time`);
    expect(setUpOf(await doctor({ ledger, redis: noTime }))).toMatchObject(byLedger('the time'));
    const kvrocks = await startKvrocks();
    const result = await doctor({ ledger, redis: kvrocks.url }).finally(kvrocks.stop);
    expect(setUpOf(result)).toMatchObject(byLedger('no master_replid'));
    expect(setUpOf(await doctor({ ledger, allowRepeatsAfterFailover: true }))).toMatchObject({
      timed: 'redis',
      counters: 'ledger',
    });
  });

  it('fails one that is out of reach, lacks a right, or has the host number of a Redis', async () => {
    await boot({ ledger: database.url, fallback: 'ledger' });
    await admin.query("create user reader password 'hunter2'; grant select on idgen_ledger to reader");
    const reader = database.url.replace('postgres@', 'reader:hunter2@');
    for (const ledger of [reader, reader.replace(`${database.port}`, `${await freePort()}`)]) {
      expect(await doctor({ ledger })).toMatchObject({
        code: 1,
        problems: [{ of: 'ledger', status: 'fail' }],
      });
    }
    expect(await doctor({ ledger: database.url, redis: `${server.url}/1`, firstHost: 3 })).toMatchObject(
      failure('layout', 'host number 3'),
    );
  });
});

describe('on a Cluster', () => {
  examine({ config: ['cluster-enabled yes', 'cluster-announce-ip 127.0.0.1'] });

  it('examines the node that has the keys', async () => {
    await client.call('CLUSTER', 'ADDSLOTS', ...Array(16_384).keys());
    await until('it serves', async () => (await client.cluster('INFO')).includes('cluster_state:ok'));
    const options = { redis: { cluster: [server.url] }, generators: { n: { strategy: 'counter' } } };
    await boot(options);
    expect(await doctor(options)).toMatchObject({ code: 0, problems: [] });
  });
});
