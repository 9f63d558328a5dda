import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { useRedis } from '../../support/use-redis.js';
import { section } from '../guide.js';
import { useMariaDb, usePostgres } from '../../support/use-database.js';

const guide = (heading: string) => section('docs/guides/scripts.md', heading);
const [redis, postgres, mariaDb] = [useRedis(), usePostgres(), useMariaDb()];

it('makes IDs with no Nest app, and then with the command', async () => {
  const env = { REDIS_URL: redis.server.url };
  const { keys } = (await guide('Seeds, migrations and workers').run({ env })).declared;
  const cwd = mkdtempSync(join(tmpdir(), 'idgen-guide-'));
  const output = await guide('Shells and other languages')
    .shell({ env, cwd })
    .finally(() => rmSync(cwd, { recursive: true }));
  const rows = output.trim().split('\n');
  const all = [...keys, ...rows.map((row) => JSON.parse(row).id)];
  expect(all).toHaveLength(2000);
  expect([...new Set(all)].sort()).toEqual(all);
});

it('decodes in SQL, and selects by time', async () => {
  const idAt = (time: string, low: bigint) => (BigInt(Date.parse(time) - Date.UTC(2015, 0)) << 22n) + low;
  const [before, after] = ['2027-01-01T23:59:59.999Z', '2027-01-02T00:00:00.000Z'];
  for (const { run } of [postgres, mariaDb]) {
    await run('CREATE TABLE orders (id bigint PRIMARY KEY)');
    await run(`INSERT INTO orders VALUES (${idAt(before, 2n ** 22n - 1n)}), (${idAt(after, 0n)})`);
  }
  const sql = (at: number) => guide('Decoding in SQL').code('sql', at);
  expect(await postgres.run(sql(0))).toEqual([
    { created_at: new Date(before), shard: '4095', sequence: '1023' },
    { created_at: new Date(after), shard: '0', sequence: '0' },
  ]);
  expect(await mariaDb.run(sql(1))).toEqual([before, after].map((time) => ({ created_at: new Date(time) })));
  expect(await postgres.run(sql(2))).toEqual([{ id: String(idAt(after, 0n)) }]);
});
