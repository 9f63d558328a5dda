import { AppProcess } from './app-process.js';
import { History, type Call } from './history.js';
import { startAll, stopAll } from './parts.js';
import { CONTROL_TAGS, TAGS } from './tags.js';
import { nowMs, until } from './wait.js';
import type { Job } from './worker.js';

export interface FleetOptions {
  size: number;
  /** What the process of this number runs. */
  job(index: number): Pick<Job, 'redis' | 'tags'> & Partial<Job>;
  fakeClock?: boolean;
}

const DEFAULT_JOB = { options: {}, everyMs: 25, maxBatch: 600 };

/** Several app processes, and the history of all their calls. */
export class Fleet {
  readonly history = new History(TAGS);
  readonly controls = Object.fromEntries(CONTROL_TAGS.map((tag) => [tag, new History(TAGS)]));
  readonly listeners = new Set<(app: string, call: Call) => void>();
  processes: AppProcess[] = [];

  private constructor(private readonly options: FleetOptions) {}

  /** The processes are loaded, and no app has booted yet. */
  static async start(options: FleetOptions): Promise<Fleet> {
    const fleet = new Fleet(options);
    const record = (app: string, call: Call) => {
      (fleet.controls[call.tag] ?? fleet.history).add(app, call);
      for (const listener of fleet.listeners) listener(app, call);
    };
    fleet.processes = await startAll(
      Array.from({ length: options.size }, (_, index) =>
        AppProcess.start(`app${index}`, record, options.fakeClock),
      ),
    );
    return fleet;
  }

  /** Boots or reboots the apps of these numbers, or all of them. */
  boot(indexes = [...this.processes.keys()]): void {
    for (const index of indexes) this.processes[index].boot({ ...DEFAULT_JOB, ...this.options.job(index) });
  }

  /** Waits until every running app has got an ID of every tag from a call made from now on. Gives the ms it took. */
  async served(indexes = [...this.processes.keys()]): Promise<number> {
    const sinceMs = nowMs();
    let latestMs = sinceMs;
    const waiting = new Map<string, string>();
    for (const index of indexes) {
      const { app } = this.processes[index];
      if (app) for (const tag of this.options.job(index).tags) waiting.set(`${app} ${tag}`, 'no answer');
    }
    const listener = (app: string, { tag, startMs, endMs, code, stretches }: Call) => {
      const key = `${app} ${tag}`;
      if (startMs < sinceMs || !waiting.has(key)) return;
      if (stretches.length === 0) return void waiting.set(key, code ?? 'no code');
      waiting.delete(key);
      latestMs = Math.max(latestMs, endMs);
    };
    this.listeners.add(listener);
    try {
      await until('every app is served', () => waiting.size === 0);
    } catch {
      for (const process of this.processes) process.assertAlive();
      const bootFailures = this.processes.flatMap((process) => process.bootFailures.slice(-1));
      throw new Error(`Not served: ${[...waiting].join('; ')}\n${bootFailures.join('\n')}`);
    } finally {
      this.listeners.delete(listener);
    }
    return latestMs - sinceMs;
  }

  /** Shuts the apps down, so that the history is whole, and judges it. */
  async finish() {
    await Promise.all(this.processes.map((process) => process.shutDown()));
    return this.history.verdict();
  }

  async stop(): Promise<void> {
    await stopAll(this.processes);
  }
}
