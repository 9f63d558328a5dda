import type { Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { promisify } from 'node:util';
import type { ConnectionOptions, SslOptions } from 'mysql2';
import { missingPeer, type Connect, type Connection } from './dialect.js';
import { keepParameters, readTls } from './url.js';

type Driver = typeof import('mysql2');

/** Those that say where to connect, and how to log in. */
const PARAMETERS =
  `host port database localAddress compress connectAttributes password2 password3 insecureAuth
  enableCleartextPlugin allowPublicKeyRetrieval serverPublicKey`.split(/\s+/);

function sslOf(driver: Driver, url: string): SslOptions | undefined {
  const tls = readTls(url);
  if (!tls) return undefined;
  if (tls.pfx) throw new Error('mysql2 cannot use sslidentity. Give PEM files as ssl-cert and ssl-key');
  // mysql2 exports this class, but does not declare it.
  const profile = tls.profile && Reflect.get(driver, 'ConnectionConfig').getSSLProfile(tls.profile);
  return { ...tls, ...profile };
}

function configOf(driver: Driver, url: string): ConnectionOptions {
  const { username, password, searchParams } = new URL(url);
  return {
    uri: keepParameters(url, PARAMETERS),
    // Early versions of mysql2 3 leave these percent-encoded.
    user: searchParams.get('user') ?? unescape(username),
    password: searchParams.get('password') ?? unescape(password),
    // Prisma's name is socket, and its path may stand in brackets.
    socketPath: (searchParams.get('socketPath') ?? searchParams.get('socket'))?.replace(/^\((.*)\)$/, '$1'),
    ssl: sslOf(driver, url),
    // A transaction goes out in one piece, so a process that is paused halfway holds no lock.
    multipleStatements: true,
    connectTimeout: 0,
  };
}

/** READ COMMITTED cannot write under statement-based replication, and SERIALIZABLE locks what it reads. */
function sessionSettings(timeoutMs: number): string {
  return `SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1,
      innodb_lock_wait_timeout = 1, lock_wait_timeout = ${Math.ceil(timeoutMs / 1000)};
    SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ;`;
}

function connect(driver: Driver, url: string, timeoutMs: number): Connection {
  const client = driver.createConnection(configOf(driver, url));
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
      const [reply] = await promises.query({ sql, rowsAsArray: true });
      settings = '';
      // One statement gives its rows, and several give a list that holds rows and status objects.
      return [reply]
        .flat(3)
        .filter((cell) => typeof cell === 'string' || Buffer.isBuffer(cell))
        .map(String);
    },
    end: () => client.end(),
  };
}

export async function loadMysql(): Promise<Connect> {
  try {
    const { default: driver } = await import('mysql2');
    return (url, timeoutMs) => connect(driver, url, timeoutMs);
  } catch (error) {
    throw missingPeer('mysql2', error);
  }
}
