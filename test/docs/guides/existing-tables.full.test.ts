import { TypeOrmModule } from '@nestjs/typeorm';
import { Snowflake } from '@sapphire/snowflake';
import { IdGenModule } from 'nestjs-idgen';
import { sqlLedger } from 'nestjs-idgen/sql';
import { DataSource } from 'typeorm';
import { jest } from '@jest/globals';
import { bootApp, type BootedApp } from '../../support/app.js';
import { useRedis } from '../../support/use-redis.js';
import { section } from '../guide.js';
import { useMysql, usePostgres } from '../../support/use-database.js';

const guide = (heading: string) => section('docs/guides/existing-tables.md', heading);
const [redis, postgres, mysql] = [useRedis(), usePostgres(), useMysql()];
let booted: BootedApp;
afterEach(() => booted?.close());

it.each(['integer GENERATED ALWAYS AS IDENTITY', 'serial'])('takes over from %s', async (type) => {
  const steps = guide('From a PostgreSQL sequence');
  const oldInsert = async () => (await postgres.run('INSERT INTO orders DEFAULT VALUES RETURNING id'))[0].id;
  await postgres.run(`DROP TABLE IF EXISTS orders; CREATE TABLE orders (id ${type} PRIMARY KEY)`);
  await oldInsert();
  await postgres.run(type === 'serial' ? steps.code('sql').split(',')[0] : steps.code('sql'));

  const { Order } = (await steps.run()).declared;
  const orm = TypeOrmModule.forRoot({ type: 'postgres', url: postgres.url, entities: [Order] });
  booted = await bootApp({ redis: redis.server.url }, { imports: [orm] });
  const newInsert = async () => (await booted.app.get(DataSource).manager.save(new Order())).id;
  expect(await newInsert()).toMatch(/^\d{19}$/);
  expect(await oldInsert()).toBe('2');

  await postgres.run(steps.code('sql', 1));
  await expect(oldInsert()).rejects.toThrow('null value');
  expect(await newInsert()).toMatch(/^\d{19}$/);
});

it("shows why AUTO_INCREMENT must go first, and makes an old writer's insert fail", async () => {
  booted = await bootApp({ redis: redis.server.url });
  const [first, second, third] = await booted.ids.nextMany('order', 3);
  const insert = (id = '') => mysql.run(`INSERT INTO orders VALUES (${id})`);
  await mysql.run('CREATE TABLE orders (id BIGINT AUTO_INCREMENT PRIMARY KEY)');
  await insert(String(BigInt(first) - 1n));
  await insert();
  await expect(insert(first)).rejects.toThrow('Duplicate entry');

  const alter = () => mysql.run(guide("From MySQL's `AUTO_INCREMENT`").code('sql'));
  await mysql.run('CREATE TABLE items (id BIGINT, CONSTRAINT link FOREIGN KEY (id) REFERENCES orders (id))');
  await expect(alter()).rejects.toThrow('foreign key');
  await mysql.run('ALTER TABLE items DROP FOREIGN KEY link');
  await alter();
  await insert(second);
  await expect(insert()).rejects.toThrow("doesn't have a default value");
  await insert(third);
});

it.each([false, true])('goes on from old invoice numbers, with gapless: %s', async (gapless) => {
  booted = await bootApp({
    redis: redis.server.url,
    ledger: sqlLedger(postgres.url, { table: `ledger_${gapless}` }),
    generators: { invoice: { strategy: 'serial', pattern: 'INV-{yyyy}-{seq:5}', timeZone: 'UTC', gapless } },
  });
  const { ids } = booted;
  for (let round = 0; round < 2; round++) {
    const { values } = await guide('From old invoice numbers').run({ globals: { ids } });
    expect(values.at(-1)).toBe('INV-2027-01235');
  }
  expect(await ids.peek('invoice', { date: '2026-12-31' })).toBe('INV-2026-00001');
});

it('keeps off the shards of another Snowflake generator, and reads its IDs', async () => {
  const forRoot = jest.spyOn(IdGenModule, 'forRoot');
  await guide('From another Snowflake generator').run({ env: { REDIS_URL: redis.server.url } });
  booted = await bootApp({ ...forRoot.mock.calls[0][0], generators: { event: { strategy: 'snowflake' } } });
  const { ids } = booted;
  const ours = [...(await ids.nextMany('order', 20_000)), ...(await ids.nextMany('event', 20_000))];
  const theirs = new Snowflake(Date.UTC(2020, 0));
  expect(ours.filter((id) => theirs.deconstruct(id).workerId < 4n)).toEqual([]);

  const timestamp = Date.UTC(2024, 5);
  const old = theirs.generate({ timestamp, workerId: 3n, processId: 31n, increment: 7n });
  expect(ids.parseId(old)).toMatchObject({ timestamp, shard: 127, sequence: 7 });
});
