import type { IdGenError } from '../../errors.js';
import { systemClock } from '../../batching/clock.js';
import type { Monitor } from '../../batching/monitor.js';
import type { Grant, HostHealth, StoreContext } from '../store.js';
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
  lastError: IdGenError | undefined;
  /** The answer to the last probe that it passed. */
  lastProbe: Grant | undefined = undefined;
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
    this.lastError = hostError(this.pool, 'STORE_UNAVAILABLE', 'has not answered yet.');
  }

  fail(error: IdGenError): void {
    if (this.lastError) return;
    this.lastError = error;
    this.schedule(0);
  }

  /** Never rejects: the outcome is in `lastError`. */
  probe(): Promise<void> {
    return (this.probing ??= this.look().finally(() => (this.probing = undefined)));
  }

  async health(): Promise<HostHealth> {
    if (!this.lastError) await this.probe();
    const { host, address } = this.pool;
    return this.lastError
      ? { host, address, up: false }
      : { host, address, up: true, skewMs: this.clockScript.skewMs };
  }

  close(): void {
    this.closed = true;
    this.cancelProbe();
    this.lastError = hostError(this.pool, 'CLOSED', 'was closed at shutdown.');
    this.pool.close();
  }

  private async look(): Promise<void> {
    let lastError: IdGenError | undefined;
    try {
      await this.pool.connect();
      this.lastProbe = await this.clockScript.probe();
    } catch (error) {
      lastError = error as IdGenError;
    }
    if (this.closed) return this.pool.close();
    this.lastError = lastError;
    this.report(lastError);
    this.schedule(
      !lastError ? HEARTBEAT_MS : lastError.code === 'STORE_UNAVAILABLE' ? PROBE_MS : REFUSED_PROBE_MS,
    );
    this.onProbed();
  }

  private report(lastError: IdGenError | undefined): void {
    if (this.reportedDown === Boolean(lastError)) return;
    this.reportedDown = !this.reportedDown;
    if (lastError) this.monitor.log.warn(lastError.message);
    else this.monitor.log.log(`Redis host ${this.pool.host} (${this.pool.address}) is back.`);
  }

  private schedule(delayMs: number): void {
    this.cancelProbe();
    this.cancelProbe = systemClock.later(delayMs, () => void this.probe());
  }
}
