import { beforeEach, expect, test } from '@jest/globals';
import { sleep } from '../support/wait.js';
import { READ, TEN } from './contract.js';
import { DATABASES, useDatabase } from './databases.js';

const [postgres] = DATABASES;
const db = useDatabase(postgres);

beforeEach(() => db.run(postgres.oddDefaults));

test("a prepared write has the settings of a script, whatever the user's defaults", async () => {
  await db.run(`CREATE TABLE writes (settings text, is_prepared boolean); GRANT INSERT ON writes TO app;
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO writes SELECT concat_ws(', ', current_setting('transaction_isolation'),
        current_setting('synchronous_commit'), current_setting('lock_timeout'), current_setting('statement_timeout')),
        EXISTS (SELECT FROM pg_prepared_statements);
      RETURN NEW;
    END $$;
    CREATE TRIGGER note BEFORE INSERT ON idgen_ledger FOR EACH ROW EXECUTE FUNCTION note()`);
  const ledger = db.ledger();
  expect([await ledger.reserve('a', TEN), await ledger.reserve('a', TEN)]).toEqual([10n, 20n]);
  const settings = 'read committed, on, 50ms, 30s';
  expect(await db.run('SELECT * FROM writes')).toEqual([
    { settings, is_prepared: false },
    { settings, is_prepared: true },
  ]);
});

test("a delete is durable, whatever the user's defaults", async () => {
  await db.run(`GRANT DELETE ON idgen_ledger TO app; CREATE FUNCTION if_durable() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN ASSERT current_setting('synchronous_commit') = 'on'; RETURN OLD; END $$;
    CREATE TRIGGER if_durable BEFORE DELETE ON idgen_ledger FOR EACH ROW EXECUTE FUNCTION if_durable()`);
  const ledger = db.ledger();
  await ledger.reserve('a', TEN);
  await ledger.delete('a');
  expect(await ledger.reserve('a', READ)).toBe(0n);
});

test("gives no name another's number when a trigger swallows a row", async () => {
  await db.run(`CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
    CREATE TRIGGER swallow BEFORE INSERT ON idgen_ledger FOR EACH ROW WHEN (NEW.name = 'a') EXECUTE FUNCTION swallow()`);
  const ledger = db.ledger();
  const results = await Promise.allSettled(['a', 'b'].map((name) => ledger.reserve(name, TEN)));
  expect(results).toMatchObject(Array(2).fill({ reason: { code: 'STATE_MISMATCH' } }));
});

test('after prepared writes, reads and writes still outwait a migration that locks the table', async () => {
  const ledger = db.ledger();
  await ledger.reserve('a', TEN);
  const migration = await postgres.connect(db.server.url);
  await migration.run('BEGIN; LOCK TABLE idgen_ledger');
  const calls = Promise.all([ledger.reserve('b', TEN), ledger.reserve('a', READ)]);
  await sleep(300);
  await migration.run('COMMIT').finally(migration.end);
  expect(await calls).toEqual([10n, 10n]);
  expect(await ledger.reserve('b', TEN)).toBe(20n);
});
