// Servers that speak Redis's protocol and are not Redis.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Daemon, freePort, LOOPBACK, type Command } from './daemon.js';
import { findProgram } from './find.js';
import type { RedisServer } from './redis.js';

export type CompatibleServer = Omit<RedisServer, 'ca' | 'setClock'>;

async function serve(daemon: Daemon, port: number, command: Command): Promise<CompatibleServer> {
  await daemon.start(command);
  return {
    url: `redis://${LOOPBACK}:${port}`,
    host: LOOPBACK,
    port,
    folder: daemon.folder,
    stop: () => daemon.stop(),
    kill: () => daemon.kill(),
    restart: () => daemon.kill().then(() => daemon.start(command)),
    pause: () => daemon.signal('SIGSTOP'),
    resume: () => daemon.signal('SIGCONT'),
  };
}

/** Its INFO shows no restart. It keeps its data on disk. */
export async function startKvrocks(): Promise<CompatibleServer> {
  const [path, port] = await Promise.all([findProgram('kvrocks'), freePort()]);
  const daemon = await Daemon.create('kvrocks');
  const settings = { bind: LOOPBACK, port, dir: daemon.folder, 'log-dir': 'stdout', workers: 1 };
  const args = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  return serve(daemon, port, { path, args, ready: /Ready to accept connections/ });
}

/** A proxy before one Redis. It closes the connection at a command that it does not know, such as HELLO. */
export async function startTwemproxy(redis: { port: number }): Promise<CompatibleServer> {
  const [path, port, statsPort] = await Promise.all([findProgram('twemproxy'), freePort(), freePort()]);
  const daemon = await Daemon.create('twemproxy');
  const file = join(daemon.folder, 'nutcracker.yml');
  const pool = [`listen: ${LOOPBACK}:${port}`, 'redis: true', 'servers:', `  - ${LOOPBACK}:${redis.port}:1`];
  await writeFile(file, ['ids:', ...pool.map((line) => `  ${line}`), ''].join('\n'));
  const args = ['-c', file, '-a', LOOPBACK, '-s', String(statsPort), '-o', 'server.log', '-p', 'server.pid'];
  // It logs nothing once it listens, which is a moment after this line: a client has to retry.
  return serve(daemon, port, { path, args, ready: /started on pid/ });
}
