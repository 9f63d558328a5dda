// The real scripts on a real Redis, and the real generators, in simulated time. Only TIME and INFO are stood in for.
import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { systemClock } from '../../lib/plumbing/clock.js';
import { memoryStore } from '../../lib/memory/index.js';
import { checkOptions } from '../../lib/core/settings.js';
import { ClockScript } from '../../lib/timed/clock-script.js';
import { LOOK } from '../../lib/timed/stream.js';
import { IdGen } from '../../lib/core/id-gen.js';
import { Runtime } from '../../lib/core/runtime.js';
import { seeded, Timeline } from './timeline.js';

const SHIM = `
local real, TIME, INFO = redis, { ARGV[#ARGV - 2], ARGV[#ARGV - 1] }, ARGV[#ARGV]
for _ = 1, 3 do table.remove(ARGV) end
local function call(name, ...)
  if name == 'TIME' then return TIME end
  if name == 'INFO' then return INFO end
  return real.call(name, ...)
end
local redis = { call = call, pcall = call }
`;

export type Snapshot = Map<string, Record<string, string>>;

/** One Redis process. Its keys live under a prefix of its own. */
export class SimServer {
  readonly prefix = `${randomUUID()}:`;
  readonly keys = new Set<string>();
  runid = randomUUID().replaceAll('-', '').padEnd(40, '0');
  replid = this.runid;
  /** All zeros on a server that has never been a replica. */
  replid2 = '0'.repeat(40);
  offsetMs = 0;
  isRetired = false;
}

export interface SimProcess {
  runtime: Runtime;
  ids: IdGen;
  /** How wrong its wall clock is. */
  wallOffsetMs: number;
  /** Set while it talks to an old primary. */
  server?: SimServer;
  /** As with allowRepeatsAfterFailover. */
  skipInfo?: boolean;
  /** Until then it gets no reply, and no timer of it fires. */
  pausedUntilMs?: number;
}

export class World {
  readonly time = new Timeline();
  readonly random: () => number;
  readonly ledger = memoryStore().ledger;
  primary = new SimServer();
  /** Each leg of a command takes this long. */
  delayMs = () => 0.1;
  /** The way back, if that is to differ. */
  replyDelayMs = () => this.delayMs();
  /** Says when a copy of a command arrives, if one does. */
  echoMs = (): number | undefined => undefined;
  /** Rewrites the scripts, to take a guard out. */
  edit = (source: string) => source;
  /** Sees every reply of a script as it is made. */
  onReply?: (args: (string | number)[], reply: any[]) => void;
  private readonly shas = new Map<string, string>();
  private readonly runtimes: Runtime[] = [];

  constructor(
    private readonly redis: Redis,
    seed = 1,
  ) {
    this.random = seeded(seed);
  }

  async boot(options: object, process: Partial<SimProcess> = {}): Promise<SimProcess> {
    process.wallOffsetMs ??= 0;
    const store = { ledger: this.slowLedger(), connect: (context: any) => this.connect(process, context) };
    // Deadlines run on real time, which has no part here.
    const settings = checkOptions({ timeoutMs: 3_600_000, ...options, store });
    const quiet = () => undefined;
    process.runtime = await Runtime.open(settings, { log: quiet, warn: quiet, debug: quiet });
    process.ids = new IdGen(process.runtime);
    this.runtimes.push(process.runtime);
    // As the boot does on a real Redis.
    await process.runtime.stores.memory!.host!.grant(LOOK, 0, 0, { atMs: Infinity });
    return process as SimProcess;
  }

  /** Does the work in the process after the delay, or once the process goes on. Returns how to cancel it. */
  later(process: Partial<SimProcess>, delayMs: number, work: () => unknown): () => void {
    const fire = (): unknown => {
      const pausedMs = (process.pausedUntilMs ?? 0) - this.time.nowMs;
      return pausedMs > 0 ? (cancel = this.time.later(pausedMs, fire)) : work();
    };
    let cancel = this.time.later(delayMs, fire);
    return () => cancel();
  }

  async close() {
    for (const runtime of this.runtimes) await runtime.abort();
  }

  async snapshot(server = this.primary): Promise<Snapshot> {
    const keys = [...server.keys];
    const hashes = await Promise.all(keys.map((key) => this.redis.hgetall(server.prefix + key)));
    return new Map(keys.map((key, at) => [key, hashes[at]]));
  }

  async load(server: SimServer, snapshot: Snapshot) {
    for (const key of server.keys) await this.redis.del(server.prefix + key);
    for (const [key, hash] of snapshot) {
      server.keys.add(key);
      if (Object.keys(hash).length > 0) await this.redis.hset(server.prefix + key, hash);
    }
  }

  private slowLedger() {
    return {
      list: this.ledger.list,
      reserve: async (name: string, reservation: any) => {
        const high = await this.ledger.reserve(name, reservation);
        await new Promise((resolve) => this.time.later(this.delayMs(), () => resolve(0)));
        return high;
      },
    };
  }

  async execute(server: SimServer, source: string, keys: string[], args: (string | number)[]) {
    if (!this.shas.has(source)) {
      this.shas.set(source, (await this.redis.script('LOAD', SHIM + this.edit(source))) as string);
    }
    const micros = Math.floor((this.time.nowMs + server.offsetMs) * 1000);
    const info = `role:master\r\nmaster_replid:${server.replid}\r\nmaster_replid2:${server.replid2}\r\nrun_id:${server.runid}\r\n`;
    for (const key of keys) server.keys.add(key);
    const all = [
      ...keys.map((key) => server.prefix + key),
      ...args,
      Math.floor(micros / 1e6),
      micros % 1e6,
      info,
    ];
    const reply = (await this.redis.evalsha(this.shas.get(source)!, keys.length, ...all)) as unknown[];
    this.onReply?.(args, reply);
    return reply;
  }

  private connect(process: Partial<SimProcess>, context: any) {
    const { time } = this;
    const bornMs = time.nowMs;
    const clock = {
      ...systemClock,
      wallMs: () => Math.floor(time.nowMs + process.wallOffsetMs!),
      monotonicMs: () => time.nowMs - bornMs,
      sleep: (ms: number) => new Promise<void>((resolve) => this.later(process, ms, resolve)),
      block: (ms: number) => void (time.nowMs += ms),
      later: (ms: number, work: () => void) => this.later(process, ms, work),
      random: (limit: number) => Math.floor(this.random() * limit),
    };
    const run = ({ source }: any, keys: string[], args: any[]) =>
      new Promise<unknown[]>((resolve) => {
        const target = () => (process.server && !process.server.isRetired ? process.server : this.primary);
        const send = () => this.execute(target(), source, keys, args);
        const echoMs = this.echoMs();
        if (echoMs !== undefined) time.later(echoMs, send);
        time.later(this.delayMs(), async () => {
          const reply = await send();
          this.later(process, this.replyDelayMs(), () => resolve(reply));
        });
      });
    const runner = { host: 0, address: 'simulated', isCluster: false, run };
    const skipInfo = process.skipInfo ?? false;
    const clockScript = new ClockScript(runner, { ...context, skipInfo }, clock, context.monitor);
    const host = {
      name: 'simulated',
      lastError: undefined,
      timeMs: () => clockScript.timeMs(),
      grant: (stream: any, count: number, reachedMs: number) => clockScript.grant(stream, count, reachedMs),
    };
    return { clock, host, servers: [{ ...runner, skipInfo: false, lastError: undefined }] };
  }
}
