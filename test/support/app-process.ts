import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import {
  fakeClockEnv,
  type FakedClocks,
  tidyAfterFakeClock,
  writeClock,
} from '../../scripts/servers/clock.js';
import { bundled } from './bundle.js';
import { nowMs, until } from './wait.js';
import type { Job, News, Report } from './worker/job.js';

const WORKER = new URL('worker/main.ts', import.meta.url);

/** The code that answers an unsafe change of settings. */
export const REFUSAL = 'STATE_MISMATCH';

/** Processes whose trial has ended. To load one costs more than most trials do, so the next trial takes these. */
const idle: AppProcess[] = [];

export async function stopIdleProcesses(): Promise<void> {
  await Promise.all(idle.splice(0).map((process) => process.end()));
}

/** A real process that runs worker/main.ts. It loads ahead of time, so that a boot lands inside a short fault. */
export class AppProcess {
  /** The name of the app that it runs now. */
  app?: string;
  /** Whether the boot of that app was refused for what is stored. */
  isRefused = false;
  readonly bootFailures: string[] = [];
  private child!: ChildProcess;
  private state: 'loading' | 'loaded' | 'stopped' | 'killed' = 'loading';
  private boots = 0;
  private crash?: string;

  private constructor(
    private name: string,
    private onNews: (news: News) => void,
    private readonly fakeClock: FakedClocks | undefined,
    private readonly folder: string,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  static async start(
    name: string,
    onNews: AppProcess['onNews'],
    fakeClock?: FakedClocks,
  ): Promise<AppProcess> {
    const at = idle.findIndex((process) => process.fakeClock === fakeClock);
    if (at >= 0) return Object.assign(idle.splice(at, 1)[0], { name, onNews, boots: 0, bootFailures: [] });
    const folder = await mkdtemp(join(tmpdir(), 'idgen-app-'));
    const env = fakeClock ? await fakeClockEnv(join(folder, 'clock'), fakeClock) : process.env;
    const app = new AppProcess(name, onNews, fakeClock, folder, env);
    try {
      await app.spawn();
    } catch (error) {
      await app.end();
      throw error;
    }
    return app;
  }

  /** Starts the operating system's process: at first, and again after `kill`. */
  async spawn(): Promise<void> {
    this.state = 'loading';
    this.child = fork(await bundled(WORKER), {
      execArgv: [],
      env: this.env,
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
    });
    tidyAfterFakeClock(this.child, this.env);
    let output = '';
    this.child.stderr!.on('data', (text) => (output = (output + text).slice(-4000)));
    this.child.on('message', (report: Report) => this.receive(report));
    this.child.on('close', (code, signal) => {
      if (signal === 'SIGKILL' && this.state !== 'loaded') return;
      this.crash = `${this.name} crashed with ${signal ?? `exit code ${code}`}:\n${output}`;
    });
    await this.reach('loaded');
  }

  /** Boots a new app, which knows nothing of the one that it replaces. It does not wait for the boot. */
  boot(job: Omit<Job, 'app'>): void {
    this.app = `${this.name}.${++this.boots}`;
    this.isRefused = false;
    this.state = 'loaded';
    this.child.send({ ...job, app: this.app });
  }

  /** Lets every call end and be reported, and shuts the app down. */
  async shutDown(): Promise<void> {
    if (!this.app) return;
    this.app = undefined;
    this.child.send('stop');
    await this.reach('stopped');
  }

  pause(): void {
    this.child.kill('SIGSTOP');
  }

  resume(): void {
    this.child.kill('SIGCONT');
  }

  /** The offset also holds for a process that is spawned later. */
  async setClock(offsetMs: number): Promise<void> {
    const clockFile = this.env.FAKETIME_TIMESTAMP_FILE;
    if (!clockFile) throw new Error('Start this process with a fake clock to set it.');
    await writeClock(clockFile, offsetMs);
  }

  async kill(): Promise<void> {
    if (this.state === 'killed' || this.crash) return;
    this.state = 'killed';
    this.app = undefined;
    const closed = once(this.child, 'close');
    this.child.kill('SIGKILL');
    await closed;
  }

  /** Leaves the process to the next trial if its app has shut down, and else ends it. A monotonic clock cannot be set back. */
  async stop(): Promise<void> {
    if (this.state !== 'stopped' || this.crash || this.fakeClock === 'both') return this.end();
    if (this.fakeClock) await this.setClock(0);
    this.isRefused = false;
    idle.push(this);
  }

  async end(): Promise<void> {
    await this.kill();
    await rm(this.folder, { recursive: true, force: true });
  }

  assertAlive(): void {
    if (this.crash) throw new Error(this.crash);
  }

  private async reach(state: 'loaded' | 'stopped'): Promise<void> {
    await until(`${this.name} has ${state}`, () => this.state === state || this.crash, 150_000);
    this.assertAlive();
  }

  private receive(report: Report): void {
    if (typeof report === 'string') return void (this.state = report);
    if (report.bootFailure) this.bootFailures.push(report.bootFailure);
    if (report.app === this.app && report.bootFailure?.startsWith(REFUSAL)) this.isRefused = true;
    // A monotonic clock that is faked counts from 1970.
    const shiftMs = this.fakeClock === 'both' ? nowMs() - Date.now() : 0;
    for (const call of report.calls)
      [call.startMs, call.endMs] = [call.startMs + shiftMs, call.endMs + shiftMs];
    this.onNews(report);
  }
}
