import type { IdGenError } from '../errors.js';
import type { Layout } from '../id/layout.js';
import { systemClock } from '../plumbing/clock.js';
import { Monitor, NO_LOG } from '../plumbing/monitor.js';
import { causeOf, type HostHealth, severalServersError } from '../redis/failures.js';
import { clockKey, dryRunner, script, type ScriptRunner } from '../redis/scripts.js';
import type { RedisServer } from '../redis/server.js';
import { ClockScript } from './clock-script.js';
import type { Host } from './hosts.js';
import type { LaneNotes } from './lane-notes.js';
import type { Grant, Stream } from './stream.js';

const PING = script('return {}');

/** One Redis as a host, and what its probes ask. Until `open`, they write and log nothing. */
export class HostInRedis implements Host {
  readonly name: string;
  /** How long the last probe said that IDs must wait. */
  waitMs = 0;
  private clockScript: ClockScript | undefined;

  constructor(
    readonly server: RedisServer,
    private readonly namespace: string,
    private readonly layout: Layout,
    private readonly monitor: Monitor,
  ) {
    this.name = `Redis host ${server.host} (${server.address})`;
    this.clockScript = this.scriptOn(dryRunner(server.pool), new Monitor(NO_LOG));
    server.examine = (wasDown) => this.examine(wasDown);
  }

  get lastError(): IdGenError | undefined {
    return this.server.lastError;
  }

  /** Its time of day less this process's, as of its last reply. */
  get skewMs(): number | undefined {
    return this.clockScript?.skewMs;
  }

  timeMs(): number {
    return this.clockScript?.timeMs() ?? systemClock.wallMs();
  }

  /** For a Redis that cannot serve timed IDs safely. It still keeps marks and fields, so probes ask whether it answers. */
  async dropClock(): Promise<void> {
    this.clockScript = undefined;
    this.server.skipInfo = true;
    this.server.examine = (wasDown) => this.examine(wasDown);
    await this.server.probe();
  }

  /** Gives the server its state: now if it is up, and else when it is back. `claim` is one more step of each probe. */
  async open(lanes: LaneNotes | undefined, claim: (runner: ScriptRunner) => Promise<void>): Promise<void> {
    const { server } = this;
    this.clockScript &&= this.scriptOn(server.pool, this.monitor, lanes);
    server.examine = (wasDown) => this.examine(wasDown).then(() => claim(server.pool));
    if (!server.lastError) await server.probe();
    server.startLogging();
  }

  grant(stream: Stream, count: number, reachedMs: number): Promise<Grant> {
    const request = (): Promise<Grant> => (this.clockScript as ClockScript).grant(stream, count, reachedMs);
    return this.monitor.storeCall('redis', count, request).catch(this.blame);
  }

  health(): HostHealth {
    const { host, address, lastError } = this.server;
    return lastError
      ? { host, address, up: false, cause: causeOf(lastError) }
      : { host, address, up: true, skewMs: this.skewMs };
  }

  private readonly blame = (error: unknown): never => this.server.blame(error);

  private scriptOn(runner: ScriptRunner, monitor: Monitor, lanes?: LaneNotes): ClockScript {
    const { namespace, layout, server } = this;
    return new ClockScript(
      runner,
      { namespace, layout, skipInfo: server.skipInfo },
      systemClock,
      monitor,
      lanes,
    );
  }

  private async examine(wasDown: boolean): Promise<void> {
    const { clockScript, server } = this;
    if (!clockScript) return void (await server.pool.run(PING, [clockKey(this.namespace)], []));
    if (wasDown) clockScript.lost();
    this.waitMs = (await clockScript.probe()).waitMs;
    // A server that is down gets no requests, so these take its other connections in turn.
    for (let left = wasDown ? server.pool.clients.length - 1 : 0; left > 0; left--) {
      const { replid } = clockScript;
      await clockScript.probe();
      if (clockScript.replid === replid) continue;
      server.pool.leaveAll();
      throw severalServersError(server);
    }
  }
}
