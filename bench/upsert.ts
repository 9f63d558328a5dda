// The counter that a user would write by hand: one row for each name, raised by one statement.
import type { Pool, PoolClient } from 'pg';

const TABLE = 'CREATE TABLE IF NOT EXISTS numbers (name text PRIMARY KEY, last bigint NOT NULL)';
const UPSERT = `INSERT INTO numbers VALUES ($1, $2)
  ON CONFLICT (name) DO UPDATE SET last = numbers.last + excluded.last RETURNING last`;

export const createNumbers = (pool: Pool): Promise<unknown> => pool.query(TABLE);

/** Gives the last number drawn. Each connection parses and plans a prepared statement only once. */
export async function upsert(
  database: Pool | PoolClient,
  name: string,
  { count = 1, isPrepared = true } = {},
): Promise<string> {
  const { rows } = await database.query<{ last: string }>({
    name: isPrepared ? 'upsert' : undefined,
    text: UPSERT,
    values: [name, count],
  });
  if (!rows[0]) throw new Error('The upsert gave no row.');
  return rows[0].last;
}
