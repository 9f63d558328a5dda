// Short codes and keys from SQL, against the random ones that a user would store in their place.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import type { App, Setup } from './app.js';
import type { Call } from './loops.js';
import type { Entrant } from './measure.js';
import { COMMITTING, type Entry, next, ours } from './races.js';

const BULK_ROWS = 10_000;
const CLI = fileURLToPath(new URL('../dist/esm/cli/main.js', import.meta.url));

const RANDOM_CODE: Entrant = {
  name: 'a random code under a unique index',
  async prepare({ pool }) {
    await pool.query('CREATE TABLE IF NOT EXISTS codes (code text PRIMARY KEY)');
    return async () => {
      for (;;) {
        const code = randomBytes(6).toString('base64url');
        const text = 'INSERT INTO codes VALUES ($1) ON CONFLICT DO NOTHING';
        if ((await pool.query({ name: 'code', text, values: [code] })).rowCount) return code;
      }
    };
  },
};

/** Each call adds rows to a table whose primary key has this type and default. It gives an item for each row. */
async function bulkInsert({ pool }: App, type: string, key: string): Promise<Call> {
  const table = `keyed_by_${type}`;
  await pool.query(`DROP TABLE IF EXISTS ${table}`);
  await pool.query(`CREATE TABLE ${table} (id ${type} PRIMARY KEY DEFAULT ${key}, item text)`);
  const insert = `INSERT INTO ${table} (item) SELECT 'tea' FROM generate_series(1, ${BULK_ROWS})`;
  return async () => new Array<boolean>((await pool.query(insert)).rowCount ?? 0).fill(true);
}

const idgenNext = ours(`insert(${BULK_ROWS})`, async (app) => {
  const { redis, postgres } = app.urls;
  await app.pool.query(
    String(execFileSync(process.execPath, [CLI, 'sql', '--redis', redis, '--ledger', postgres])),
  );
  return bulkInsert(app, 'bigint', 'idgen_next()');
});

const RANDOM_UUID: Entrant = {
  name: '`gen_random_uuid()`',
  prepare: (app) => bulkInsert(app, 'uuid', 'gen_random_uuid()'),
};

export const KEYS: Record<string, Setup & { entries: Entry[] }> = {
  code: {
    generators: { id: { strategy: 'code', key: 'a key that only the benchmark ever uses' } },
    entries: [[next, [1, 64], [RANDOM_CODE], COMMITTING]],
  },
  idgen_next: { generators: {}, entries: [[idgenNext, [1], [RANDOM_UUID], COMMITTING]] },
};
