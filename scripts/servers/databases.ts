import { chown, realpath, rename, rm, writeFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fakeClockEnv, writeClock } from './clock.js';
import { Daemon, freePort, LOOPBACK, type Command, type Server } from './daemon.js';
import { findProgram, run } from './find.js';
import { fromTemplate } from './template.js';

export interface DatabaseServer extends Server {
  /** Crashes it, and keeps its data. */
  kill(): Promise<void>;
  /** Crashes it if it runs, and starts it on the same port and data. */
  restart(): Promise<void>;
}

export interface PostgresServer extends DatabaseServer {
  /** Copies it while it runs. The result crashes it, and starts the copy in its place: later commits are lost. */
  copy(): Promise<() => Promise<void>>;
  /** Sets its clock to the true time plus an offset. It needs `fakeClock`. */
  setClock(offsetMs: number): Promise<void>;
}

const NOBODY = 65534;

/** PostgreSQL and PgBouncer refuse to run as root. Gives the user to run as, who then owns the folder. */
export async function leaveRoot(daemon: Daemon): Promise<Pick<Command, 'uid' | 'gid'>> {
  if (process.getuid?.() !== 0) return {};
  await chown(daemon.folder, NOBODY, NOBODY);
  return { uid: NOBODY, gid: NOBODY };
}

export async function serve(
  daemon: Daemon,
  command: Command,
  url: string,
  port: number,
): Promise<DatabaseServer> {
  await daemon.start(command);
  return {
    url,
    port,
    stop: () => daemon.stop(),
    kill: () => daemon.kill(),
    restart: () => daemon.kill().then(() => daemon.start(command)),
  };
}

interface PostgresOptions {
  fakeClock?: boolean;
  moreArgs?: string[];
  /** A server to begin as a physical copy of. */
  original?: Server;
}

/** The superuser `postgres` needs no password. Any other user needs its own. */
export async function startPostgres(options: PostgresOptions = {}): Promise<PostgresServer> {
  const { fakeClock, moreArgs = [], original } = options;
  const path = await realpath(await findProgram('postgres'));
  // SIGQUIT is PostgreSQL's own crash: unlike SIGKILL, it takes the backends and shared memory along.
  const daemon = await Daemon.create('postgres', 'SIGQUIT');
  const user = await leaveRoot(daemon);
  const data = join(daemon.folder, 'data');
  const runTool = (name: string, args: string): Promise<unknown> =>
    run(join(dirname(path), name), args.split(' '), { ...user, cwd: daemon.folder });
  const backUp = (from: number, folder: string): Promise<unknown> =>
    runTool('pg_basebackup', `-D ${folder} -h ${LOOPBACK} -p ${from} -U postgres -c fast --no-sync`);
  const make = (): Promise<unknown> =>
    runTool('initdb', '-D data -U postgres -A trust -E UTF8 --no-locale --no-sync');
  await (original ? backUp(original.port, 'data') : fromTemplate(path, data, make));
  const rules = `host all,replication postgres ${LOOPBACK}/32 trust\nhost all all ${LOOPBACK}/32 scram-sha-256\n`;
  await writeFile(join(data, 'pg_hba.conf'), rules);
  const port = await freePort();
  const args = ['-D', 'data', '-h', LOOPBACK, '-p', String(port), '-k', '', '-N', '200', ...moreArgs];
  const clockFile = join(daemon.folder, 'clock');
  const env = fakeClock ? await fakeClockEnv(clockFile) : process.env;
  const command = { ...user, path, args, env, ready: /ready to accept connections/ };
  const server = await serve(daemon, command, `postgres://postgres@${LOOPBACK}:${port}/postgres`, port);
  return {
    ...server,
    async setClock(offsetMs) {
      if (!fakeClock) throw new Error('Start this PostgreSQL with fakeClock: true to set its clock.');
      await writeClock(clockFile, offsetMs);
    },
    async copy() {
      await backUp(port, 'copy');
      return async () => {
        await server.kill();
        await rm(data, { recursive: true });
        await rename(join(daemon.folder, 'copy'), data);
        await server.restart();
      };
    },
  };
}

/** `root` needs no password, and the URL names the empty database `idgen`. */
export async function startMariaDb(moreArgs: string[] = [], env?: Command['env']): Promise<DatabaseServer> {
  const path = await findProgram('mariadb');
  const daemon = await Daemon.create('mariadb');
  const { folder } = daemon;
  // A server that starts deletes all temporary tables in its tmpdir, so no two may share one.
  const shared = [
    '--no-defaults',
    `--datadir=${folder}/data`,
    `--tmpdir=${folder}`,
    '--innodb-log-file-size=8M',
  ];
  const setup = ['--auth-root-authentication-method=normal', '--skip-test-db', '--skip-name-resolve'];
  await fromTemplate(path, join(folder, 'data'), () =>
    run(join(dirname(path), '../bin/mariadb-install-db'), [...shared, ...setup]),
  );
  return serveMysql(daemon, path, [...shared, ...moreArgs], '', env);
}

/** MySQL itself, set up as `startMariaDb` sets up MariaDB. */
export async function startMysql(): Promise<DatabaseServer> {
  const path = await findProgram('mysql');
  const daemon = await Daemon.create('mysql');
  const data = join(daemon.folder, 'data');
  const shared = ['--no-defaults', `--datadir=${data}`, '--innodb-redo-log-capacity=8M'];
  await fromTemplate(path, data, () =>
    run(path, [...shared, '--initialize-insecure', `--user=${userInfo().username}`]),
  );
  // It holds the server's UUID, which no two may share.
  await rm(join(data, 'auto.cnf'));
  const root = `CREATE USER IF NOT EXISTS root@'${LOOPBACK}';\nGRANT ALL ON *.* TO root@'${LOOPBACK}' WITH GRANT OPTION;\n`;
  return serveMysql(daemon, path, [...shared, '--mysqlx=OFF', '--performance-schema=OFF'], root);
}

async function serveMysql(
  daemon: Daemon,
  path: string,
  shared: string[],
  setup = '',
  env?: Command['env'],
): Promise<DatabaseServer> {
  const { folder } = daemon;
  await writeFile(join(folder, 'init.sql'), `${setup}CREATE DATABASE IF NOT EXISTS idgen;\n`);
  const port = await freePort();
  const args = [
    ...shared,
    `--user=${userInfo().username}`,
    `--bind-address=${LOOPBACK}`,
    `--port=${port}`,
    `--socket=${folder}/socket`,
    `--init-file=${folder}/init.sql`,
    '--skip-name-resolve',
    '--character-set-server=utf8mb4',
  ];
  const command = { path, args, env, ready: /d: ready for connections/ };
  return serve(daemon, command, `mysql://root@${LOOPBACK}:${port}/idgen`, port);
}

/** Transactions need `replicaSet`, which makes it the only member of one. `restart` does not wait for its election. */
export async function startMongo({ replicaSet = false, auth = false } = {}): Promise<DatabaseServer> {
  const server = await startMongod(replicaSet, auth);
  if (replicaSet) await initiate([server]);
  return server;
}

/** A replica set of three, which elects another primary within seconds. */
export async function startMongoMembers(): Promise<DatabaseServer[]> {
  const members = await Promise.all([1, 2, 3].map(() => startMongod(true, false)));
  await initiate(members, { electionTimeoutMillis: 1000, heartbeatIntervalMillis: 200 });
  return members;
}

async function startMongod(replicaSet: boolean, auth: boolean): Promise<DatabaseServer> {
  const path = await findProgram('mongodb');
  const daemon = await Daemon.create('mongo');
  const port = await freePort();
  const args = ['--dbpath', daemon.folder, '--bind_ip', LOOPBACK, '--port', String(port), '--nounixsocket'];
  if (auth) args.push('--auth');
  if (replicaSet) args.push('--replSet', 'idgen', '--oplogSize', '64');
  const command = { path, args, ready: /Waiting for connections/ };
  return serve(daemon, command, `mongodb://${LOOPBACK}:${port}/idgen`, port);
}

async function initiate(servers: Server[], settings = {}): Promise<void> {
  const { mongo } = await import('mongoose');
  const client = new mongo.MongoClient(servers[0]?.url ?? '', { directConnection: true });
  const admin = client.db('admin');
  try {
    const members = servers.map(({ port }, _id) => ({ _id, host: `${LOOPBACK}:${port}` }));
    await admin.command({ replSetInitiate: { _id: 'idgen', members, settings } });
    while (!(await admin.command({ hello: 1 })).primary) await sleep(20);
  } finally {
    await client.close();
  }
}
