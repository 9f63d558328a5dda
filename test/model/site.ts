// Whole apps in simulated time. Unlike in a World, deadlines, retries and probes run on it too, and an app can have
// several Redis hosts. Only timers, clocks, chance and connections are stood in for. Import this before lib/.
import { AsyncLocalStorage } from 'node:async_hooks';
import crypto from 'node:crypto';
import { performance } from 'node:perf_hooks';
import { setImmediate, setInterval } from 'node:timers';
import { jest } from '@jest/globals';
import type { Redis } from 'ioredis';
import type { SimProcess, SimServer as Server } from './world.js';

export type App = Partial<SimProcess>;

/** The app whose code is running. */
const running = new AsyncLocalStorage<App>();
let site: Site;

jest.unstable_mockModule('node:timers', () => ({
  setImmediate,
  setInterval,
  // Only deadlines use these. All apps share their one timer, so it does not pause.
  setTimeout: (work: () => void, ms: number) => ({ unref: () => site.time.later(ms, work) }),
  clearTimeout: (cancel?: () => void) => cancel?.(),
}));
jest.unstable_mockModule('node:crypto', () => ({
  ...crypto,
  // A ledger's name is random, and decides which app's write comes last.
  randomInt: (limit: number) => Math.floor(site.random() * limit),
}));
jest.unstable_mockModule('../../lib/redis/pool.js', () => ({ Pool: SimPool }));

class SimPool {
  readonly host: number;
  readonly address = 'simulated';
  readonly isCluster = false;
  readonly clients = [undefined];
  private readonly app = running.getStore()!;

  constructor(
    _: unknown,
    entry: { host: number },
    _size: number,
    private readonly attemptMs: number,
  ) {
    this.host = entry.host;
  }

  async connect() {}
  close() {}

  run({ source }: { source: string }, keys: string[], args: (string | number)[]) {
    const error = (problem: string) => hostError(this, 'STORE_UNAVAILABLE', problem);
    const reply = site.ask(this.app, () => {
      const { server, outage } = site.hosts[this.host];
      if (outage === 'refuses') throw error('refused the connection.');
      return outage
        ? new Promise(() => undefined)
        : (site.script = site.world.execute(server, source, keys, args));
    });
    // The request is not called back, so it can run long after it was given up.
    return withTimeout(this.attemptMs, reply, () => error('gave no reply.'));
  }
}

const { IdGen } = await import('../../lib/core/id-gen.js');
const { Runtime } = await import('../../lib/core/runtime.js');
const { checkOptions } = await import('../../lib/core/settings.js');
const { systemClock } = await import('../../lib/plumbing/clock.js');
const { withTimeout } = await import('../../lib/plumbing/deadline.js');
const { hostError } = await import('../../lib/redis/failures.js');
export const { SimServer, World } = await import('./world.js');

export const seeds = (byDefault: number) =>
  Array.from({ length: Number(process.env.MODEL_SEEDS ?? byDefault) }, (_, at) => at + 1);

export class Site {
  readonly world;
  readonly time;
  readonly random;
  /** By host number. */
  readonly hosts: { server: Server; outage?: 'refuses' | 'silent' }[];
  /** The option `redis`. Nothing connects to these. */
  readonly urls: string[];
  /** The last script that was sent to Redis. */
  script?: Promise<unknown>;
  private readonly apps: App[] = [];

  constructor(redis: { client: Redis; server: { url: string } }, seed: number, hosts: number) {
    const world = (this.world = new World(redis.client, seed));
    const { time, random } = ({ time: this.time, random: this.random } = world);
    this.hosts = Array.from({ length: hosts }, () => ({ server: new SimServer() }));
    this.urls = this.hosts.map((_, host) => `${redis.server.url}/${host}`);
    const [bornMs, app] = [time.nowMs, () => running.getStore() ?? {}];
    performance.now = () => time.nowMs - bornMs;
    Object.assign(systemClock, {
      wallMs: () => Math.floor(time.nowMs + (app().wallOffsetMs ?? 0)),
      monotonicMs: performance.now,
      sleep: (ms: number) => new Promise<void>((resolve) => systemClock.later(ms, resolve)),
      later: (ms: number, work: () => void) => world.later(app(), ms, this.as.bind(this, app(), work)),
      random: (limit: number) => Math.floor(random() * limit),
    });
    // eslint-disable-next-line @typescript-eslint/no-this-alias
    site = this;
  }

  readonly pick = <T>(items: readonly T[]) => items[Math.floor(this.random() * items.length)];

  as<T>(app: App, work: () => T): T {
    return running.run(app, work);
  }

  /** Gives the app its `ids`. */
  async boot(app: App, options: object) {
    const log = { log() {}, warn() {}, debug() {} };
    const settings = checkOptions({ ...(this.urls.length > 0 && { redis: this.urls }), ...options });
    app.runtime = await this.as(app, () => Runtime.open(settings, log));
    app.ids = new IdGen(app.runtime);
    this.apps.push(app);
  }

  /** A request, which runs after a delay. Its reply waits for an app that is paused. */
  ask<T>(app: App, run: () => T | Promise<T>, delayMs = this.world.delayMs()): Promise<T> {
    return new Promise((resolve) =>
      this.time.later(delayMs, async () => {
        const reply = (async () => run())();
        const answer = () => this.world.later(app, this.world.replyDelayMs(), () => resolve(reply));
        reply.then(answer, answer);
        // Redis takes real time, in which no simulated time may pass.
        await this.script?.catch(() => undefined);
      }),
    );
  }

  pause(app: App, ms: number) {
    app.pausedUntilMs = Math.max(app.pausedUntilMs ?? 0, this.time.nowMs + ms);
  }

  isAwake = ({ ids, pausedUntilMs = 0 }: App) => ids !== undefined && this.time.nowMs >= pausedUntilMs;

  /** Lets every deadline pass, since their timer outlives a test. */
  async close() {
    try {
      for (const app of this.apps) await app.runtime!.abort();
      await this.time.run(600_000);
    } finally {
      Reflect.deleteProperty(performance, 'now');
    }
  }
}
