// Runs one server process in a temporary folder. Neither outlives this process, however it ends.
import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { mkdtemp, readFile, rm } from 'node:fs/promises';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { tidyAfterFakeClock } from './clock.js';

export const LOOPBACK = '127.0.0.1';

const START_TIMEOUT_MS = 120_000;
const CLUSTER_BUS_OFFSET = 10_000;
const PORTS = 1000;

/** Reads the pid of each new server, and acts when its input closes: that is, when this process is gone. */
const WATCHDOG = `
  while read -r line; do pid=$line; done
  if [ -n "$pid" ]; then kill -s "$1" "$pid"; kill -s CONT "$pid"; sleep 1; fi
  rm -rf "$2"`;

export interface Server {
  url: string;
  port: number;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

export interface Command extends Pick<SpawnOptions, 'env' | 'uid' | 'gid'> {
  path: string;
  args: string[];
  /** The line of its log that says it is serving. A port that answers could be somebody else's. */
  ready: RegExp;
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer().once('error', () => resolve(false));
    probe.listen(port, LOOPBACK, () => probe.close(() => resolve(true)));
  });
}

/** Each Jest worker has its own ports, and all lie below those of outgoing connections. */
const FIRST_PORT = 12_000 + (Number(process.env.JEST_WORKER_ID ?? 0) % 10) * PORTS;
const recentPorts: number[] = [];

/** Nothing else in this run takes the port before its server starts, or while it restarts. */
export async function freePort(): Promise<number> {
  for (;;) {
    const port = FIRST_PORT + randomInt(PORTS);
    if (recentPorts.includes(port)) continue;
    if (recentPorts.push(port) > PORTS / 2) recentPorts.shift();
    if ((await canListen(port)) && (await canListen(port + CLUSTER_BUS_OFFSET))) return port;
  }
}

export class Daemon {
  private child?: ChildProcess;
  private readonly watchdog: ChildProcess;

  private constructor(
    readonly folder: string,
    private readonly killSignal: NodeJS.Signals,
  ) {
    const args = ['-c', WATCHDOG, 'watchdog', killSignal.slice('SIG'.length), folder];
    this.watchdog = spawn('/bin/sh', args, { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
    this.watchdog.stdin?.on('error', () => undefined);
    this.watchdog.unref();
  }

  static async create(name: string, killSignal: NodeJS.Signals = 'SIGKILL'): Promise<Daemon> {
    return new Daemon(await mkdtemp(join(tmpdir(), `idgen-${name}-`)), killSignal);
  }

  async start({ path, args, ready, ...options }: Command): Promise<void> {
    const logFile = join(this.folder, 'server.log');
    const log = openSync(logFile, 'w');
    // Detached, so that Ctrl-C reaches the app first and it can shut down while its server still runs.
    const child = spawn(path, args, {
      ...options,
      cwd: this.folder,
      detached: true,
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    tidyAfterFakeClock(child, options.env);
    await once(child, 'spawn');
    this.child = child;
    this.watchdog.stdin?.write(`${child.pid}\n`);
    child.unref();
    child.once('exit', () => {
      this.child = undefined;
      this.watchdog.stdin?.write('\n');
    });

    const deadline = performance.now() + START_TIMEOUT_MS;
    for (;;) {
      const hasFailed = !this.child || performance.now() > deadline;
      const output = await readFile(logFile, 'utf8');
      if (hasFailed) {
        await this.stop();
        throw new Error(`${path} did not start:\n${output.slice(-2000)}`);
      }
      if (ready.test(output)) return;
      await sleep(10);
    }
  }

  signal(signal: NodeJS.Signals): void {
    this.child?.kill(signal);
  }

  /** Ends the process as a crash would, and keeps its folder. */
  async kill(): Promise<void> {
    if (!this.child) return;
    const exited = once(this.child, 'exit');
    this.child.ref();
    this.signal(this.killSignal);
    this.signal('SIGCONT');
    await exited;
  }

  async stop(): Promise<void> {
    await this.kill();
    this.watchdog.kill();
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
