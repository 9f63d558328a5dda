import type { Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { promisify } from 'node:util';
import type { SslOptions } from 'mysql2';
import { missingPeer, type Connect } from './dialect.js';

/** The URL's `ssl` setting, changed so that the certificate must name the host unless the URL says otherwise. */
function readTls(uri: string, profile: (name: string) => SslOptions): SslOptions | undefined {
  const setting = new URL(uri).searchParams.get('ssl');
  if (!setting || setting === 'false') return undefined;
  const given: SslOptions =
    setting === 'true' ? {} : setting.startsWith('{') ? JSON.parse(setting) : profile(setting);
  return { verifyIdentity: true, ...given };
}

/** Early versions of mysql2 3 leave these percent-encoded. */
function readLogin(uri: string): { user: string; password: string } {
  const { username, password, searchParams } = new URL(uri);
  return {
    user: searchParams.get('user') ?? unescape(username),
    password: searchParams.get('password') ?? unescape(password),
  };
}

/** READ COMMITTED cannot write under statement-based replication, and SERIALIZABLE locks what it reads. */
function sessionSettings(timeoutMs: number): string {
  return `SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1,
      innodb_lock_wait_timeout = 1, lock_wait_timeout = ${Math.ceil(timeoutMs / 1000)};
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;`;
}

export async function loadMysql(): Promise<Connect> {
  const { default: driver } = await import('mysql2').catch(missingPeer('mysql2'));
  // mysql2 exports this class, but does not declare it.
  const { ConnectionConfig } = driver as unknown as {
    ConnectionConfig: { getSSLProfile(name: string): SslOptions };
  };
  return (uri, timeoutMs) => {
    const ssl = readTls(uri, ConnectionConfig.getSSLProfile);
    // A transaction goes out in one piece, so a process that is paused halfway holds no lock.
    const client = driver.createConnection({
      uri,
      ...readLogin(uri),
      ssl,
      multipleStatements: true,
      connectTimeout: 0,
    });
    // A query in flight gets the error too, and the session watches the socket.
    client.on('error', () => {});
    const { stream: socket } = client as unknown as { stream: Socket };
    // mysql2 does not tell TLS a host that is an IP address, so Node would check the certificate for "localhost".
    Object.assign(socket, { _host: client.config.host });
    const promises = client.promise();
    let settings = sessionSettings(timeoutMs);
    return {
      socket,
      ready: promisify(client.connect.bind(client))(),
      async query(script) {
        const sql = `${settings}${typeof script === 'string' ? script : script.text()}`;
        const [reply] = await promises.query({ sql, rowsAsArray: true, nestTables: false });
        settings = '';
        // One statement gives its rows, and several give a list that holds rows and status objects.
        return [reply]
          .flat(3)
          .filter((cell) => typeof cell === 'string' || Buffer.isBuffer(cell))
          .map(String);
      },
      end: () => client.end(),
    };
  };
}
