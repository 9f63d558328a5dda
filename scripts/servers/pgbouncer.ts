import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Daemon, freePort, LOOPBACK, type Server } from './daemon.js';
import { leaveRoot, serve, type DatabaseServer } from './databases.js';
import { findProgram } from './find.js';

/** PgBouncer in transaction mode, before a server from `startPostgres`. It lets anyone in, as `postgres`. */
export async function startPgBouncer(postgres: Server, poolSize = 20): Promise<DatabaseServer> {
  const [path, port] = await Promise.all([findProgram('pgbouncer'), freePort()]);
  const daemon = await Daemon.create('pgbouncer');
  const lines = [
    '[databases]',
    `* = host=${LOOPBACK} port=${postgres.port} user=postgres`,
    '[pgbouncer]',
    `listen_addr = ${LOOPBACK}`,
    `listen_port = ${port}`,
    'unix_socket_dir =',
    'auth_type = any',
    'pool_mode = transaction',
    `default_pool_size = ${poolSize}`,
    // By default it waits 15 s before it tries a server again that was down.
    'server_login_retry = 0.1',
  ];
  await writeFile(join(daemon.folder, 'pgbouncer.ini'), [...lines, ''].join('\n'));
  const command = { ...(await leaveRoot(daemon)), path, args: ['pgbouncer.ini'], ready: /process up/ };
  return serve(daemon, command, `postgres://postgres@${LOOPBACK}:${port}/postgres`, port);
}
