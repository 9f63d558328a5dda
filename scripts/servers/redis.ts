import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fakeClockEnv, writeClock } from './clock.js';
import { Daemon, freePort, LOOPBACK, type Server } from './daemon.js';
import { findProgram, run } from './find.js';
import type { Engine } from './programs.js';

export interface RedisServerOptions {
  engine?: Engine;
  /** More settings, as on the command line: `['--requirepass', 'secret']`. They win over the defaults. */
  args?: string[];
  /** Lines of a configuration file, which a Sentinel must have. */
  config?: string[];
  port?: number;
  /** Serves TLS only, with a new self-signed certificate: pass `ca` to the client. */
  tls?: boolean;
  /** Runs under libfaketime, so that `setClock` works. */
  fakeClock?: boolean;
}

export interface RedisServer extends Server {
  host: string;
  /** Its working folder. `SAVE` writes `dump.rdb` here, and nothing else does. */
  folder: string;
  ca?: string;
  /** Crashes it. */
  kill(): Promise<void>;
  /** Crashes it if it runs, and starts it on the same port: empty, or from its last `SAVE`. */
  restart(): Promise<void>;
  /** Freezes the process: its connections stay open, and nothing answers. */
  pause(): void;
  resume(): void;
  /** Sets its clock to the true time plus an offset, which also holds after a restart. */
  setClock(offsetMs: number): Promise<void>;
}

async function tlsArgs(folder: string, port: number): Promise<string[]> {
  const request =
    'req -x509 -newkey rsa:2048 -nodes -days 30 -keyout key.pem -out cert.pem -subj /CN=localhost';
  const names = ['-addext', `subjectAltName=IP:${LOOPBACK},DNS:localhost`];
  await run(await findProgram('openssl'), [...request.split(' '), ...names], { cwd: folder });
  const files = '--tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no';
  return `--port 0 --tls-port ${port} ${files}`.split(' ');
}

/** A private Redis on loopback, which stores nothing on disk unless told to. */
export async function startRedis(options: RedisServerOptions = {}): Promise<RedisServer> {
  const { engine = 'redis', args = [], config = [], tls = false, fakeClock = false } = options;
  const path = await findProgram(engine);
  const port = options.port ?? (await freePort());
  const daemon = await Daemon.create('redis');
  const { folder } = daemon;
  const [configFile, clockFile] = [join(folder, 'redis.conf'), join(folder, 'clock')];
  await writeFile(configFile, [`bind ${LOOPBACK}`, `port ${port}`, 'save ""', ...config, ''].join('\n'));
  const command = {
    path,
    args: [configFile, ...(tls ? await tlsArgs(folder, port) : []), ...args],
    env: fakeClock ? await fakeClockEnv(clockFile) : process.env,
    ready: /Ready to accept connections|Sentinel ID is/,
  };
  await daemon.start(command);
  return {
    url: `${tls ? 'rediss' : 'redis'}://${LOOPBACK}:${port}`,
    host: LOOPBACK,
    port,
    folder,
    ca: tls ? await readFile(join(folder, 'cert.pem'), 'utf8') : undefined,
    stop: () => daemon.stop(),
    kill: () => daemon.kill(),
    restart: () => daemon.kill().then(() => daemon.start(command)),
    pause: () => daemon.signal('SIGSTOP'),
    resume: () => daemon.signal('SIGCONT'),
    async setClock(offsetMs) {
      if (!fakeClock) throw new Error('Start this Redis with fakeClock: true to set its clock.');
      await writeClock(clockFile, offsetMs);
    },
  };
}
