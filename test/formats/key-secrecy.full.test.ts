import { createHmac } from 'node:crypto';
import { inspect } from 'node:util';
import { sqlLedger } from 'nestjs-idgen/sql';
import pg from 'pg';
import { startPostgres } from '../../scripts/servers/index.js';
import { bootApp } from '../support/app.js';
import { useRedis } from '../support/use-redis.js';
import { KEY, NEW_KEY } from './support.js';

const redis = useRedis();
const TAGS = ['ordered', 'snowflake', 'timestamp', 'counter', 'segment'];

let postgres;
beforeAll(async () => (postgres = await startPostgres()));
afterAll(() => postgres?.stop());

/** The start of each key, and of those derived from it, as text, hex, base64 and a logged Buffer. */
const secrets = [KEY, NEW_KEY]
  .flatMap((key) => [
    Buffer.from(key),
    ...TAGS.map((tag) => createHmac('sha256', key).update(`nestjs-idgen opaque 1:${tag}`).digest()),
  ])
  .map((bytes) => bytes.subarray(0, 12))
  .flatMap((bytes) => [
    bytes.toString(),
    bytes.toString('hex'),
    bytes.toString('base64'),
    inspect(bytes).slice(8, -1),
  ]);

it('lets no key reach Redis, the ledger, the log or an error', async () => {
  const sent: string[] = [];
  const monitor = await redis.client.monitor();
  monitor.on('monitor', (_, args) => sent.push(args.join(' ')));
  const start = (keys: string[]) =>
    bootApp({
      redis: redis.server.url,
      ledger: sqlLedger(postgres.url),
      generators: Object.fromEntries(TAGS.map((tag) => [tag, { strategy: tag, encoding: 'opaque', keys }])),
    } as any);

  const shown: unknown[] = [];
  for (const keys of [[KEY], [NEW_KEY, KEY]]) {
    const { ids, logs, close } = await start(keys);
    for (const tag of TAGS) {
      const id = await ids.getId(tag);
      const calls = [() => ids.raise(tag, 5), () => ids.next(tag, { scope: id }), () => ids.decode('1', tag)];
      shown.push(ids.describe(tag), await Promise.allSettled(calls.map(async (call) => call())));
    }
    shown.push(ids.stats(), await ids.health(), logs);
    await close();
  }
  await redis.client.echo('done');
  while (!sent.at(-1)?.includes('done')) await new Promise((resolve) => monitor.once('monitor', resolve));
  monitor.disconnect();

  const client = new pg.Client(postgres.url);
  await client.connect();
  const { rows } = await client.query('SELECT * FROM idgen_ledger').finally(() => client.end());
  // Remembered settings are spread over the numbers of several rows.
  const numbers = rows
    .toSorted((a, b) => String(a.name).localeCompare(String(b.name), 'en', { numeric: true }))
    .map(({ high }) => BigInt(high).toString(16).slice(-14));
  const places = {
    redis: sent.join('\n'),
    ledger: rows.map(({ name }) => name).join() + numbers.join(''),
    app: inspect(shown, { depth: null, showHidden: true, maxStringLength: null }),
  };
  expect(places).toEqual({
    redis: expect.stringContaining('segment'),
    ledger: expect.stringContaining('counter'),
    app: expect.stringMatching(/INVALID_ID.*got the ID/s),
  });
  for (const text of Object.values(places))
    expect(secrets.filter((secret) => text.includes(secret))).toEqual([]);
});
