import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { createIdGen, type IdGen } from 'nestjs-idgen/core';
import { DATABASES, PASSWORD, useDatabase } from './databases.js';
import { expectFailure } from './failure.js';
import { driver, type Library } from './libraries.js';

const db = useDatabase(DATABASES[0]);
const generators = { invoice: { strategy: 'counter', gapless: true } } as const;
let app: Library;
let owner: IdGen<typeof generators>;

const invoice = (ids = owner) => app.transact((transaction) => ids.next('invoice', { transaction }));

beforeEach(async () => {
  app = await driver(db.appUrl());
  owner = await createIdGen({ ledger: db.ledger(db.server.url), generators, timeoutMs: 30_000 });
  await invoice();
  await db.run('ALTER TABLE idgen_ledger ENABLE ROW LEVEL SECURITY');
});
afterEach(() => Promise.all([app.end(), owner.close()]));

describe.each([
  ['no policy', 'SELECT'],
  ['a policy only for reading', 'CREATE POLICY some_rows ON idgen_ledger FOR SELECT USING (true)'],
  ['a policy that hides rows', 'CREATE POLICY some_rows ON idgen_ledger USING (false) WITH CHECK (true)'],
])('row-level security with %s', (_, policy) => {
  test('is named by the boot, the doctor and a gapless call, and the advice works', async () => {
    await db.run(policy);
    for (const action of [db.ledger().open, db.ledger().check, invoice]) {
      const { message } = await expectFailure(action, 'PERMISSION_DENIED', PASSWORD);
      expect(message).toMatch(/row-level security.*USING \(true\)/i);
    }
    await db.run('CREATE POLICY all_rows ON idgen_ledger TO app USING (true)');
    const ids = await createIdGen({ ledger: db.ledger(), generators, timeoutMs: 30_000 });
    expect(await invoice(ids).finally(ids.close)).toBe('2');
    expect(await db.run(`SELECT 1 FROM idgen_ledger WHERE name = ''`)).toEqual([]);
  });
});

test('a delete that row-level security ignores is refused', async () => {
  await db.run(`GRANT DELETE ON idgen_ledger TO app; CREATE POLICY all_rows ON idgen_ledger USING (true);
    CREATE POLICY keep_rows ON idgen_ledger AS RESTRICTIVE FOR DELETE USING (false)`);
  await expectFailure(() => db.ledger().delete('['), 'PERMISSION_DENIED', PASSWORD);
});
