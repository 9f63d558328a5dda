import type { IdGenError } from '../../errors.js';
import { systemClock } from '../../batching/clock.js';
import { Monitor } from '../../batching/monitor.js';
import type { Grant, HostHealth, StoreContext } from '../store.js';
import { clockKey, ClockScript } from './clock-script.js';
import { causeOf, explainError, hostError, mayPass, severalServersError } from './failures.js';
import { Pool, script } from './pool.js';
import { dryRunner, type ScriptHost, type ScriptRunner } from './runner.js';
import type { RedisEntry, RedisSettings } from './target.js';

const PING = script('return {}');
const PROBE_MS = 100;
const REFUSED_PROBE_MS = 500;
/** Keeps the connection open through firewalls, and tells an idle process of fences and skew. */
const HEARTBEAT_MS = 60_000;

const ignore = (): void => undefined;

interface Prober {
  runner: ScriptRunner;
  clockScript: ClockScript;
}

export interface HostHooks {
  /** One more check in each probe. It throws to keep the host out of use. */
  check(runner: ScriptRunner): Promise<void>;
  onProbed(): void;
}

/** One entry of the `redis` list, and whether it is up. Calls go only to a host that is, and probes bring it back. */
export class Host implements ScriptHost {
  readonly host: number;
  readonly address: string;
  readonly isCluster: boolean;
  skipInfo: boolean;
  readonly pool: Pool;
  readonly clockScript: ClockScript;
  /** Why it is down. */
  lastError: IdGenError | undefined;
  /** The answer to the last probe that it passed. */
  lastProbe: Grant | undefined = undefined;
  /** Until the boot is accepted, probes write and log nothing. */
  private trial: Prober | undefined;
  private readonly monitor: Monitor;
  private readonly keys: string[];
  private probing: Promise<void> | undefined = undefined;
  private cancelProbe = ignore;
  private reportedDown = false;
  private retired = false;
  private closed = false;

  constructor(
    { host, target }: RedisEntry,
    settings: RedisSettings,
    attemptMs: number,
    context: StoreContext,
    private readonly hooks: HostHooks,
  ) {
    this.pool = new Pool(host, target, settings.poolSize, attemptMs, (error) => this.fail(error));
    ({ host: this.host, address: this.address, isCluster: this.isCluster } = this.pool);
    this.skipInfo = settings.skipInfo;
    this.clockScript = new ClockScript(this.pool, systemClock, context, settings);
    const runner = dryRunner(this.pool);
    const monitor = new Monitor({ log: ignore, warn: ignore, debug: ignore });
    this.trial = {
      runner,
      clockScript: new ClockScript(runner, systemClock, { ...context, monitor }, settings),
    };
    this.monitor = context.monitor;
    this.keys = [clockKey(context.namespace)];
    this.lastError = hostError(this.pool, 'STORE_UNAVAILABLE', 'has not answered yet.');
  }

  /** Ends the trial. A host that is up gets its state now, and one that is down when it is back. */
  async admit(): Promise<void> {
    if (!this.lastError) await this.probing;
    this.trial = undefined;
    if (this.lastError) this.report(this.lastError);
    else await this.probe();
  }

  /** It will serve no timed IDs. It still keeps marks and fields, so probes now only ask whether it answers. */
  retire(): Promise<void> {
    this.retired = this.skipInfo = true;
    this.trial = undefined;
    return this.probe();
  }

  /** For the scripts of counters. */
  run(...call: Parameters<ScriptRunner['run']>): Promise<unknown[]> {
    if (this.lastError) return Promise.reject(this.lastError);
    return this.pool.run(...call).catch((error: unknown) => {
      // A refusal may be about the call's keys alone, so a probe decides whether the host is down.
      if (mayPass(error) && !error.message.includes('CROSSSLOT')) this.fail(error);
      else void this.probe();
      throw error;
    });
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
    const { host, address } = this;
    return this.lastError
      ? { host, address, up: false, cause: causeOf(this.lastError) }
      : { host, address, up: true, skewMs: this.clockScript.skewMs };
  }

  close(): void {
    this.closed = true;
    this.cancelProbe();
    this.lastError = hostError(this.pool, 'CLOSED', 'was closed at shutdown.');
    this.pool.close();
  }

  private async look(): Promise<void> {
    const { trial } = this;
    const lastError = await this.examine(trial ?? { runner: this.pool, clockScript: this.clockScript }).then(
      () => undefined,
      (error: unknown) => explainError(this.pool, error, []),
    );
    if (this.closed) return this.pool.close();
    if (trial !== this.trial) return this.look();
    this.lastError = lastError;
    if (!trial) this.report(lastError);
    this.schedule(
      !lastError ? HEARTBEAT_MS : lastError.code === 'STORE_UNAVAILABLE' ? PROBE_MS : REFUSED_PROBE_MS,
    );
    this.hooks.onProbed();
  }

  private async examine({ runner, clockScript }: Prober): Promise<void> {
    const wasDown = this.lastError !== undefined;
    if (wasDown) clockScript.lost();
    await this.pool.connect();
    if (this.retired) {
      await runner.run(PING, this.keys, []);
      return this.hooks.check(runner);
    }
    this.lastProbe = await clockScript.probe();
    // A host that is down gets no calls, so these take its other connections in turn.
    for (let left = wasDown ? this.pool.clients.length - 1 : 0; left > 0; left--) {
      const { replid } = clockScript;
      await clockScript.probe();
      if (clockScript.replid === replid) continue;
      this.pool.leaveAll();
      throw severalServersError(this.pool);
    }
    await this.hooks.check(runner);
  }

  private report(lastError: IdGenError | undefined): void {
    if (this.reportedDown === Boolean(lastError)) return;
    this.reportedDown = !this.reportedDown;
    if (lastError) return this.monitor.log.warn(lastError.message);
    this.monitor.log.log(`Redis host ${this.host} (${this.address}) is back.`);
    // It may have missed what the others were told meanwhile.
    this.monitor.onStateLoss();
  }

  private schedule(delayMs: number): void {
    this.cancelProbe();
    this.cancelProbe = systemClock.later(delayMs, () => void this.probe());
  }
}
