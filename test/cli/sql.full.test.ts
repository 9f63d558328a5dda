import { createIdGen } from 'nestjs-idgen/core';
import { memoryStore } from 'nestjs-idgen/memory';
import { sqlLedger } from 'nestjs-idgen/sql';
import { type PostgresServer, startPostgres } from '../../scripts/servers/index.js';
import { readLayout } from '../../lib/options/layout.js';
import { postgresFunctions, sqlShardOf } from '../../lib/timed/in-postgres.js';
import { connectSql, runSql } from '../support/sql.js';
import { useRedis } from '../support/use-redis.js';
import { until } from '../support/wait.js';
import { idgen } from './idgen.js';

const [redis, second] = [useRedis(), useRedis()];
let server: PostgresServer;
let databases = 0;
beforeAll(async () => void (server = await startPostgres({ fakeClock: true })));
afterAll(() => server.stop());
afterEach(() => server.setClock(0));

async function newDatabase(layout?: unknown) {
  const name = `db${databases++}`;
  await runSql(server.url, `CREATE DATABASE ${name}`);
  const url = server.url.replace(/postgres$/, name);
  if (layout) await runSql(url, postgresFunctions(readLayout(layout)));
  return url;
}

const many = (count: number) => `SELECT idgen_next() AS id FROM generate_series(1, ${count})`;
const draw = async (url: string, count = 1) => (await runSql(url, many(count))).map(({ id }) => BigInt(id));
const isRising = (ids: bigint[]) => ids.every((id, at) => at === 0 || id > ids[at - 1]);

describe('idgen_next()', () => {
  it.each(['default', 'unix', 'twitter', { partitionBits: 4 }, { shardBits: 4, sequenceBits: 18 }])(
    'gives rising IDs of the layout %j, in a shard of its own',
    async (layout) => {
      const url = await newDatabase(layout);
      const ids = await createIdGen({ store: memoryStore(), layout: layout as any });
      const from = Date.now();
      const rows = await runSql(url, `SELECT id, idgen_time(id) AS time FROM (${many(300)}) AS drawn`);
      const parsed = rows.map(({ id }) => ids.parseId(id));
      expect(isRising(rows.map(({ id }) => BigInt(id)))).toBe(true);
      expect(parsed.map(({ date }) => date)).toEqual(rows.map(({ time }) => time));
      expect(parsed.filter(({ timestamp }) => timestamp < from || timestamp > Date.now() + 5)).toEqual([]);
      expect(new Set(parsed.map(({ shard, host }) => `${shard} ${host}`))).toEqual(
        new Set([`${sqlShardOf(ids.layout)} 3`]),
      );
      expect(parsed[0].shard).toBeGreaterThanOrEqual(ids.layout.reservedShards);
      await ids.close();
    },
  );

  // With few IDs in a millisecond, the sessions move the sequence all the time.
  it('repeats nothing among sessions, and does not outrun the clock', async () => {
    const url = await newDatabase({ sequenceBits: 3 });
    const drawn = await Promise.all([1, 2, 3, 4, 5, 6].map(() => draw(url, 1000)));
    expect(drawn.every(isRising)).toBe(true);
    expect(new Set(drawn.flat()).size).toBe(6000);
    const [{ time }] = await runSql(url, 'SELECT idgen_time(idgen_next()) AS time');
    expect(time.getTime()).toBeLessThan(Date.now() + 10);
  });

  it('goes on rising through a rollback, a crash, a clock that steps back, and a second run', async () => {
    const url = await newDatabase('default');
    const ids = await draw(url, 5);
    const sql = await connectSql(url);
    await sql.query('BEGIN');
    ids.push(BigInt((await sql.query(many(1)))[0].id));
    await sql.query('ROLLBACK');
    await sql.end();
    await server.setClock(-3_600_000);
    ids.push(...(await draw(url, 3000)));
    await server.restart();
    ids.push(...(await draw(url, 5)));
    await runSql(url, postgresFunctions(readLayout('default')));
    ids.push(...(await draw(url, 5)));
    expect(isRising(ids)).toBe(true);
  });

  it('holds no lock in an open transaction, or after a statement that was cancelled with it', async () => {
    const url = await newDatabase({ sequenceBits: 1 });
    const sql = await connectSql(url);
    const locks = () => runSql(url, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'");
    await sql.query('BEGIN');
    await sql.query(many(10));
    expect(await locks()).toEqual([]);
    await sql.query('COMMIT');
    // Ahead of the clock, it spends nearly all of its time asleep with the lock.
    await server.setClock(-60_000);
    await sql.query('SET statement_timeout = 50');
    for (let tries = 0; tries < 5; tries++) {
      await expect(sql.query(many(100_000))).rejects.toMatchObject({ code: '57014' });
      await until('no lock is left', async () => (await locks()).length === 0);
    }
    await sql.end();
  });

  it('serves a default and COPY, for another user with another search path', async () => {
    const url = await newDatabase('default');
    const rows = await runSql(
      url,
      'CREATE TABLE items (id bigint PRIMARY KEY DEFAULT idgen_next(), name text)',
      "SET search_path = ''",
      "COPY public.items (name) FROM PROGRAM 'seq 2'",
      'CREATE ROLE importer; GRANT ALL ON public.items TO importer',
      'GRANT UPDATE ON SEQUENCE public.idgen_positions TO importer; SET ROLE importer',
      "INSERT INTO public.items (name) VALUES ('3')",
      'SELECT name FROM public.items ORDER BY id',
    );
    expect(rows.map(({ name }) => name)).toEqual(['1', '2', '3']);
  });

  it('refuses another layout, and a time that its layout cannot hold', async () => {
    const url = await newDatabase({ epoch: '2200-01-01' });
    await expect(runSql(url, postgresFunctions(readLayout('default')))).rejects.toThrow('another layout');
    await expect(draw(url)).rejects.toThrow('The time is outside');
    const [late, { endMs }] = [await newDatabase('default'), readLayout('default')];
    await runSql(late, `SELECT setval('idgen_positions', ${endMs - 1}::bigint << 20 | 1023)`);
    await expect(draw(late)).rejects.toThrow('The time is outside');
  });

  it('leaves a millisecond after 65,536 positions, so that those who wait for its lock stay inside it', async () => {
    const url = await newDatabase({ shardBits: 4, sequenceBits: 18 });
    const ms = Date.now() + 3_600_000;
    await runSql(url, `SELECT setval('idgen_positions', ${ms}::bigint << 20 | 65534)`);
    const rows = await runSql(url, `SELECT idgen_time(id) AS time FROM (${many(2)}) AS drawn`);
    expect(rows.map(({ time }) => time.getTime() - ms)).toEqual([0, 1]);
  });

  it('has a shard that the ledger never takes, even with one other slot', async () => {
    const layout = { shardBits: 4 };
    const url = await newDatabase();
    for (const namespace of ['a', 'b', 'c', 'd']) {
      const ids = await createIdGen(
        { namespace, layout, ledger: sqlLedger(url) },
        { log() {}, debug() {}, warn() {} },
      );
      expect(ids.parseId(await ids.next()).shard).not.toBe(sqlShardOf(ids.layout));
      await ids.close();
    }
  });
});

describe('idgen sql', () => {
  it('prints the SQL with no server, and says what it could not check', async () => {
    const { code, stdout, stderr } = await idgen(['sql', '--layout', 'twitter']);
    expect([code, stdout]).toEqual([0, `${postgresFunctions(readLayout('twitter'))}\n`]);
    expect(stderr).toContain('No Redis or ledger was named');
  });

  it.each([
    [['--layout', 'safe-integer'], 'no shard to spare'],
    [['--first-host', '3'], 'a Redis has it'],
  ])('refuses %j', async (flags, message) => {
    const result = await idgen(['sql', '--redis', redis.server.url, ...flags]);
    expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  });

  it('refuses where another app has given the last host number to a Redis', async () => {
    await (await createIdGen({ redis: redis.server.url, namespace: 'taken', firstHost: 3 })).close();
    const result = await idgen(['sql', '--redis', redis.server.url, '--namespace', 'taken']);
    expect(result).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('STATE_MISMATCH') });
  });

  it('keeps the last host number from a later Redis, and shares it with the ledger', async () => {
    const url = await newDatabase();
    const result = await idgen(['sql', '--redis', redis.server.url, '--ledger', url, '--namespace', 'kept']);
    expect(result).toMatchObject({ code: 0, stderr: '' });
    const options = () => ({ redis: redis.server.url, ledger: sqlLedger(url), namespace: 'kept' });
    await expect(createIdGen({ ...options(), redis: second.server.url, firstHost: 3 })).rejects.toThrow(
      'host number 3 belongs to',
    );
    await (await createIdGen({ ...options(), fallback: 'ledger' })).close();
  });

  it('keeps the number with no ledger too', async () => {
    expect(await idgen(['sql', '--redis', redis.server.url, '--namespace', 'alone'])).toMatchObject({
      code: 0,
      stderr: '',
    });
    const moved = { redis: [second.server.url, redis.server.url], firstHost: 3, namespace: 'alone' };
    await expect(createIdGen(moved)).rejects.toThrow('host number 3 belongs to idgen_next()');
    const ledger = sqlLedger(await newDatabase());
    await (
      await createIdGen({ redis: redis.server.url, namespace: 'alone', ledger, fallback: 'ledger' })
    ).close();
  });
});
