import { fork } from 'node:child_process';
import { once } from 'node:events';
import { availableParallelism, cpus, totalmem, type } from 'node:os';
import { Redis } from 'ioredis';
import { Client } from 'pg';
import { startPostgres, startRedis } from '../scripts/servers/index.js';
import { percentile } from './figures.js';

export interface Urls {
  redis: string;
  postgres: string;
}

/** A private Redis and PostgreSQL, for as long as `use` runs. */
export async function withServers<T>(use: (urls: Urls) => Promise<T>): Promise<T> {
  const [redis, postgres] = await Promise.all([startRedis(), startPostgres()]);
  return use({ redis: redis.url, postgres: postgres.url }).finally(() =>
    Promise.all([redis.stop(), postgres.stop()]),
  );
}

/** The same servers, further away. */
export async function withDelay<T>(
  direct: Urls,
  latencyMs: number,
  use: (urls: Urls) => Promise<T>,
): Promise<T> {
  const child = fork(new URL('delay.ts', import.meta.url), [
    String(latencyMs),
    direct.redis,
    direct.postgres,
  ]);
  const [[redis, postgres]] = (await once(child, 'message')) as [[string, string]];
  return use({ redis, postgres }).finally(() => child.disconnect());
}

/** The median time of a PING. */
export async function roundTripMs(url: string): Promise<number> {
  const redis = new Redis(url);
  const times: number[] = [];
  for (let i = 0; i < 500; i++) {
    const start = performance.now();
    await redis.ping();
    times.push(performance.now() - start);
  }
  redis.disconnect();
  return percentile(times, 0.5);
}

async function describePostgres(url: string): Promise<string> {
  const client = new Client(url);
  await client.connect();
  const { rows } = await client
    .query<{ version: string; fsync: string }>(
      "SELECT split_part(current_setting('server_version'), ' ', 1) AS version, current_setting('fsync') AS fsync",
    )
    .finally(() => client.end());
  return `PostgreSQL ${rows[0]?.version} with \`fsync\` ${rows[0]?.fsync}`;
}

/** What a reader needs to judge the figures: the command, the day, the machine and the versions. */
export async function describeRun(script: string, urls: Urls): Promise<string> {
  const redis = new Redis(urls.redis);
  const version = /redis_version:(\S+)/.exec(await redis.info('server'))?.[1];
  redis.disconnect();
  const flags = process.argv.slice(2).filter((flag) => flag !== '--write');
  const command = ['npm run', script, ...(flags.length > 0 ? ['--', ...flags] : [])].join(' ');
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB`;
  const day = new Date().toISOString().slice(0, 10);
  return `\`${command}\` on ${day}: ${machine}, ${type()}, Node ${process.versions.node}, Redis ${version}, ${await describePostgres(urls.postgres)}.`;
}
