export interface SqlConnection {
  /** The driver's own. */
  client: any;
  query(text: string): Promise<any[]>;
  end(): Promise<void>;
}

const ignore = () => undefined;

/** One connection to PostgreSQL or MariaDB, by the scheme of the URL. */
export async function connectSql(url: string): Promise<SqlConnection> {
  if (url.startsWith('postgres')) {
    const { Client } = await import('pg');
    const client = new Client(url).on('error', ignore);
    await client.connect();
    return { client, query: async (text) => (await client.query(text)).rows, end: () => client.end() };
  }
  const { createConnection } = await import('mysql2/promise');
  const client = await createConnection({ uri: url, supportBigNumbers: true, bigNumberStrings: true });
  client.on('error', ignore);
  return {
    client,
    query: async (text) => (await client.query<any[]>(text))[0],
    end: async () => client.destroy(),
  };
}

/** Runs statements on a connection of their own, and gives the rows of the last. */
export async function runSql(url: string, ...statements: string[]): Promise<any[]> {
  const sql = await connectSql(url);
  try {
    let rows = [];
    for (const statement of statements) rows = await sql.query(statement);
    return rows;
  } finally {
    await sql.end();
  }
}

/** The table of worker/transactions.ts. It has no key, so that a repeat is stored and can be counted. */
export const CREATE_ISSUED = 'CREATE TABLE issued (tag VARCHAR(20), number BIGINT, printed VARCHAR(99))';

/** Commits what `work` does with the driver's client, on a connection of its own. */
export async function inTransaction<T>(url: string, work: (transaction: any) => Promise<T>): Promise<T> {
  const sql = await connectSql(url);
  try {
    await sql.query('BEGIN');
    const result = await work(sql.client);
    await sql.query('COMMIT');
    return result;
  } finally {
    await sql.end();
  }
}
