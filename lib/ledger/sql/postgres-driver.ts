import { Socket } from 'node:net';
import type { Client, ClientConfig, QueryArrayResult } from 'pg';
import { missingPeer, type Connect, type Connection, type Preparable, type SqlScript } from './dialect.js';
import { KEEP_TEXT } from './transaction.js';
import { keepParameters, readTls } from './url.js';

const PARAMETERS = ['host', 'port', 'user', 'password', 'options', 'application_name'];

const firstColumn = ({ rows }: QueryArrayResult): string[] => rows.map(([cell]) => String(cell));

function configOf(url: string): ClientConfig {
  const tls = readTls(url);
  const parameters = new URL(url).searchParams;
  return {
    connectionString: keepParameters(url, PARAMETERS),
    ssl: tls && { ...tls, ...(!tls.verifyIdentity && { checkServerIdentity: () => undefined }) },
    ...(parameters.get('sslnegotiation') === 'direct' && { sslnegotiation: 'direct' }),
    ...(parameters.get('channel_binding') === 'require' && { enableChannelBinding: true }),
    types: KEEP_TEXT,
  };
}

class PostgresConnection implements Connection {
  readonly socket = new Socket();
  readonly ready: Promise<unknown>;
  isPooled?: boolean;
  readonly #client: Client;
  /** What the session is set up for. */
  #prepared?: Preparable;

  constructor(driver: typeof Client, url: string) {
    this.#client = new driver({ ...configOf(url), stream: () => this.socket });
    // A query in flight gets the error too, and the session watches the socket.
    this.#client.on('error', () => {});
    this.ready = this.#client.connect().catch((error: Error) => {
      // pg itself raises this one, with no code, when the server asks for a password and the URL has none.
      throw error.message.startsWith('SASL:') ? Object.assign(error, { code: '28P01' }) : error;
    });
  }

  /** Settings and prepared statements belong to a session, so there are none behind a pooler. */
  async query(script: SqlScript): Promise<string[]> {
    if (typeof script === 'string') return this.#run(script);
    const { prepared, values, text } = script;
    if (prepared === this.#prepared) {
      const query = { name: 'idgen', text: prepared.statement, values, rowMode: 'array' as const };
      return firstColumn(await this.#client.query(query));
    }
    if (this.#prepared || this.isPooled !== false) return this.#run(text());
    const settings = Object.entries(prepared.settings).map(([key, value]) => `SET ${key} = '${value}'`);
    const cells = await this.#run([text(), ...settings].join(';'));
    this.#prepared = prepared;
    return cells;
  }

  end(): void {
    void this.#client.end();
  }

  async #run(script: string): Promise<string[]> {
    const isFirst = this.isPooled === undefined;
    const text = isFirst ? `${script}; SELECT pg_backend_pid()` : script;
    // Before 8.13.1, pg forgets the client's types after the first statement of a script.
    const results = await this.#client.query({ text, rowMode: 'array', types: KEEP_TEXT });
    const cells = [results].flat().flatMap(firstColumn);
    // A pooler makes up the process ID that it gives at login.
    if (isFirst) this.isPooled = cells.pop() !== String(Reflect.get(this.#client, 'processID'));
    return cells;
  }
}

export async function loadPostgres(): Promise<Connect> {
  try {
    const { default: pg } = await import('pg');
    return (url) => new PostgresConnection(pg.Client, url);
  } catch (error) {
    throw missingPeer('pg', error);
  }
}
