import type { IdGenError } from '../errors.js';
import { systemClock } from '../generators/clock.js';
import type { Monitor } from '../generators/monitor.js';
import type { Grant, HostHealth, StoreContext } from '../generators/store.js';
import { ClockScript } from './clock-script.js';
import { hostError } from './failures.js';
import { Pool } from './pool.js';
import type { RedisSettings } from './target.js';

const PROBE_MS = 100;
const REFUSED_PROBE_MS = 500;
/** Keeps the connection open through firewalls, and tells an idle process of fences and skew. */
const HEARTBEAT_MS = 60_000;

/** One entry of the `redis` list, and whether it is up. Calls go only to a host that is, and probes bring it back. */
export class Host {
  readonly pool: Pool;
  readonly clockScript: ClockScript;
  /** Why it is down. */
  trouble: IdGenError | undefined;
  /** The answer to the last probe that it passed. */
  lastLook: Grant | undefined = undefined;
  private readonly monitor: Monitor;
  private probing: Promise<void> | undefined = undefined;
  private cancelProbe = (): void => undefined;
  private reportedDown = false;
  private closed = false;

  constructor(
    number: number,
    settings: RedisSettings,
    attemptMs: number,
    context: StoreContext,
    private readonly onProbed: () => void,
  ) {
    this.pool = new Pool(number, settings.targets[number]!, settings.poolSize, attemptMs, (error) =>
      this.fail(error),
    );
    this.clockScript = new ClockScript(this.pool, systemClock, context, settings);
    this.monitor = context.monitor;
    this.trouble = hostError(this.pool, 'STORE_UNAVAILABLE', 'has not answered yet.');
  }

  fail(error: IdGenError): void {
    if (this.trouble) return;
    this.trouble = error;
    this.schedule(0);
  }

  /** Never rejects: the outcome is in `trouble`. */
  probe(): Promise<void> {
    return (this.probing ??= this.look().finally(() => (this.probing = undefined)));
  }

  async health(): Promise<HostHealth> {
    if (!this.trouble) await this.probe();
    const { host, address } = this.pool;
    return this.trouble
      ? { host, address, up: false }
      : { host, address, up: true, skewMs: this.clockScript.skewMs };
  }

  close(): void {
    this.closed = true;
    this.cancelProbe();
    this.trouble = hostError(this.pool, 'CLOSED', 'was closed at shutdown.');
    this.pool.close();
  }

  private async look(): Promise<void> {
    let trouble: IdGenError | undefined;
    try {
      await this.pool.connect();
      this.lastLook = await this.clockScript.look();
    } catch (error) {
      trouble = error as IdGenError;
    }
    if (this.closed) return this.pool.close();
    this.trouble = trouble;
    this.report(trouble);
    this.schedule(
      !trouble ? HEARTBEAT_MS : trouble.code === 'STORE_UNAVAILABLE' ? PROBE_MS : REFUSED_PROBE_MS,
    );
    this.onProbed();
  }

  private report(trouble: IdGenError | undefined): void {
    if (this.reportedDown === Boolean(trouble)) return;
    this.reportedDown = !this.reportedDown;
    if (trouble) this.monitor.log.warn(trouble.message);
    else this.monitor.log.log(`Redis host ${this.pool.host} (${this.pool.address}) is back.`);
  }

  private schedule(delayMs: number): void {
    this.cancelProbe();
    this.cancelProbe = systemClock.later(delayMs, () => void this.probe());
  }
}
