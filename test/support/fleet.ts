import type { FakedClocks } from '../../scripts/servers/clock.js';
import { AppProcess, REFUSAL } from './app-process.js';
import { History, type Call } from './history.js';
import { startAll, stopAll } from './parts.js';
import { CONTROL_TAGS, TAGS } from './tags.js';
import { nowMs, until } from './wait.js';
import type { Job, News } from './worker/job.js';

export interface FleetOptions {
  size: number;
  /** What the process of this number runs. */
  job(index: number): Pick<Job, 'tags'> & Partial<Job>;
  fakeClock?: FakedClocks;
}

const DEFAULT_JOB = { options: {}, everyMs: 50, maxBatch: 600 };

/** Several app processes, and the history of all their calls. */
export class Fleet {
  history = new History(TAGS);
  readonly controls = Object.fromEntries(CONTROL_TAGS.map((tag) => [tag, new History(TAGS)]));
  readonly listeners = new Set<(app: string, call: Call) => void>();
  processes: AppProcess[] = [];
  /** What each process was last told to call. */
  private readonly tags: string[][] = [];

  private constructor(private readonly options: FleetOptions) {}

  /** The processes are loaded, and no app has booted yet. */
  static async start(options: FleetOptions): Promise<Fleet> {
    const fleet = new Fleet(options);
    const record = ({ app, calls, loss }: News) => {
      if (loss) fleet.history.addLoss(loss);
      for (const call of calls) {
        (fleet.controls[call.tag] ?? fleet.history).add(app, call);
        for (const listener of fleet.listeners) listener(app, call);
      }
    };
    fleet.processes = await startAll(
      Array.from({ length: options.size }, (_, index) =>
        AppProcess.start(`app${index}`, record, options.fakeClock),
      ),
    );
    return fleet;
  }

  /** Boots or reboots the apps of these numbers, or all of them, with `changes` on top of their jobs. */
  boot(indexes = [...this.processes.keys()], changes: Partial<Job> = {}): void {
    for (const index of indexes) {
      const job = { ...DEFAULT_JOB, ...this.options.job(index), ...changes };
      // No release has codes, and the oldest has no `values`.
      if (job.release) job.tags = job.tags.filter((tag) => tag !== 'code');
      if (job.release === '28e5400') job.tags = job.tags.filter((tag) => tag !== 'invoice');
      this.tags[index] = job.tags;
      this.processes[index].boot(job);
    }
  }

  /**
   * Waits until every running app has got an ID of every tag from a call made from now on. Gives the ms it took.
   * With `orRefused`, a refusal of the call or of the boot ends the wait too.
   */
  async served(indexes = [...this.processes.keys()], { orRefused = false } = {}): Promise<number> {
    const sinceMs = nowMs();
    let latestMs = sinceMs;
    const waiting = new Map<string, string>();
    for (const index of indexes) {
      const { app } = this.processes[index];
      if (app) for (const tag of this.tags[index]) waiting.set(`${app} ${tag}`, 'no answer');
    }
    const listener = (app: string, { tag, startMs, endMs, code, message, stretches }: Call) => {
      const key = `${app} ${tag}`;
      if (startMs < sinceMs || !waiting.has(key)) return;
      const isAnswer = stretches.length > 0 || (orRefused && code === REFUSAL);
      if (!isAnswer) return void waiting.set(key, `${code ?? 'no code'} (${message})`);
      waiting.delete(key);
      latestMs = Math.max(latestMs, endMs);
    };
    const isExcused = (key: string) =>
      orRefused && this.processes.some(({ app, isRefused }) => isRefused && key.startsWith(`${app} `));
    this.listeners.add(listener);
    try {
      await until('every app is served', () => [...waiting.keys()].every(isExcused));
    } catch {
      for (const process of this.processes) process.assertAlive();
      const bootFailures = this.processes.flatMap((process) => process.bootFailures.slice(-1));
      const answers = [...waiting].map(([key, answer]) => `${key}: ${answer}`);
      throw new Error(['Not served:', ...new Set(bootFailures), ...answers].join('\n'));
    } finally {
      this.listeners.delete(listener);
    }
    // Those still waiting were refused at boot, which has only just been noticed.
    return (waiting.size > 0 ? nowMs() : latestMs) - sinceMs;
  }

  /** Shuts the apps down, so that the history is whole, and judges it. */
  async finish() {
    await Promise.all(this.processes.map((process) => process.shutDown()));
    return this.history.finalVerdict();
  }

  async stop(): Promise<void> {
    await stopAll(this.processes);
  }
}
