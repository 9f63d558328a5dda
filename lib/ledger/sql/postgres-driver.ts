import { Socket } from 'node:net';
import type { Client, QueryArrayResult } from 'pg';
import { missingPeer, type Connect, type Connection, type Preparable } from './dialect.js';
import { KEEP_TEXT } from './transaction.js';

const firstColumn = ({ rows }: QueryArrayResult): string[] => rows.map(([cell]) => String(cell));

/**
 * Settings and prepared statements belong to a session, and a pooler such as PgBouncer lends each transaction another
 * one. A pooler also makes up the process ID that it gives at login, so an ID that is the server's own rules one out.
 */
function queriesOn(client: Client): Connection['query'] {
  /** What the session is set up for, or null behind a pooler. */
  let prepared: Preparable | null | undefined;

  async function run(text: string): Promise<string[]> {
    // Before 8.13.1, pg forgets the client's types after the first statement of a script.
    return [await client.query({ text, rowMode: 'array', types: KEEP_TEXT })].flat().flatMap(firstColumn);
  }

  async function runAndSetUp(text: string, form: Preparable): Promise<string[]> {
    const settings = Object.entries(form.settings).map(
      ([key, value]) => `set_config('${key}', '${value}', false)`,
    );
    const isOwn = `pg_backend_pid() = ${Number(Reflect.get(client, 'processID'))}`;
    const cells = await run(`${text}; SELECT CASE WHEN ${isOwn} THEN concat(${settings.join()}) ELSE '' END`);
    prepared = cells.pop() ? form : null;
    return cells;
  }

  return (script) => {
    if (typeof script === 'string') return run(script);
    const { form, values } = script;
    if (prepared === undefined) return runAndSetUp(script.text(), form);
    if (prepared !== form) return run(script.text());
    return client.query({ name: 'idgen', text: form.statement, values, rowMode: 'array' }).then(firstColumn);
  };
}

export async function loadPostgres(): Promise<Connect> {
  const { default: pg } = await import('pg').catch(missingPeer('pg'));
  return (connectionString) => {
    const socket = new Socket();
    const client = new pg.Client({ connectionString, stream: () => socket, types: KEEP_TEXT });
    // A query in flight gets the error too, and the session watches the socket.
    client.on('error', () => {});
    return {
      socket,
      ready: client.connect().catch((error: Error) => {
        // pg itself raises this one, with no code, when the server asks for a password and the URL has none.
        throw error.message.startsWith('SASL:') ? Object.assign(error, { code: '28P01' }) : error;
      }),
      query: queriesOn(client),
      end: () => void client.end(),
    };
  };
}
