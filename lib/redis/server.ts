import type { IdGenError } from '../errors.js';
import { systemClock } from '../plumbing/clock.js';
import type { Monitor } from '../plumbing/monitor.js';
import { singleFlight } from '../plumbing/once.js';
import type { Ioredis } from './clients.js';
import { explainError, hostError, mayPass } from './failures.js';
import type { RedisEntry, RedisSettings } from './options.js';
import { Pool } from './pool.js';
import type { ScriptRunner, Server } from './scripts.js';

const PROBE_MS = 100;
const REFUSED_PROBE_MS = 500;
/** Keeps the connection open through firewalls, and tells an idle process of fences and skew. */
const HEARTBEAT_MS = 60_000;

/** What a probe does once it is connected. It throws to keep the server out of use. */
export type Examination = (wasDown: boolean) => Promise<void>;

/** One entry of the `redis` list, and whether it is up. Requests go only to one that is, and probes bring it back. */
export class RedisServer implements Server {
  readonly host: number;
  readonly address: string;
  readonly isCluster: boolean;
  readonly pool: Pool;
  skipInfo: boolean;
  lastError: IdGenError | undefined;
  /** It may be replaced at any time. A probe that is under way then looks again. */
  examine: Examination = async () => undefined;
  private cancelProbe: (() => void) | undefined = undefined;
  /** Left out until `startLogging`: a boot that fails says the same in its error. */
  private loggedAs: 'up' | 'down' | undefined = undefined;

  /** `attemptMs` bounds each request. */
  constructor(
    ioredis: Ioredis,
    entry: RedisEntry,
    { poolSize, skipInfo }: RedisSettings,
    attemptMs: number,
    private readonly monitor: Monitor,
  ) {
    this.pool = new Pool(ioredis, entry, poolSize, attemptMs, (error) => this.fail(error));
    ({ host: this.host, address: this.address, isCluster: this.isCluster } = this.pool);
    this.skipInfo = skipInfo;
    this.lastError = hostError(this, 'STORE_UNAVAILABLE', 'has not answered yet.');
  }

  run(...request: Parameters<ScriptRunner['run']>): Promise<unknown[]> {
    if (this.lastError) return Promise.reject(this.lastError);
    return this.pool.run(...request).catch((error: unknown) => this.blame(error));
  }

  /** Takes note of a request's failure, and throws it. A refusal may be about its keys alone, so then a probe decides. */
  blame(error: unknown): never {
    if (mayPass(error) && !error.message.includes('CROSSSLOT')) this.fail(error);
    else void this.probe();
    throw error;
  }

  /** Never rejects: the outcome is in `lastError`. */
  readonly probe = singleFlight(() => this.look());

  startLogging(): void {
    this.loggedAs = 'up';
    this.log();
  }

  close(): void {
    this.cancelProbe?.();
    this.lastError = hostError(this, 'CLOSED', 'was closed at shutdown.');
    this.pool.close();
  }

  private fail(error: IdGenError): void {
    if (this.lastError) return;
    this.lastError = error;
    this.schedule(0);
  }

  private async look(): Promise<void> {
    const [examine, wasDown] = [this.examine, this.lastError !== undefined];
    const error = await this.pool
      .connect()
      .then(() => examine(wasDown))
      .then(
        () => undefined,
        (error: unknown) => explainError(this, error, []),
      );
    if (this.lastError?.code === 'CLOSED') return this.pool.close();
    if (examine !== this.examine) return this.look();
    this.lastError = error;
    this.log();
    this.schedule(!error ? HEARTBEAT_MS : error.code === 'STORE_UNAVAILABLE' ? PROBE_MS : REFUSED_PROBE_MS);
  }

  private log(): void {
    const { lastError, monitor } = this;
    if (this.loggedAs !== (lastError ? 'up' : 'down')) return;
    this.loggedAs = lastError ? 'down' : 'up';
    if (lastError) return monitor.log.warn(lastError.message);
    monitor.log.log(`Redis host ${this.host} (${this.address}) is back.`);
    // It may have missed what the others were told meanwhile.
    monitor.onStateLoss();
  }

  private schedule(delayMs: number): void {
    this.cancelProbe?.();
    this.cancelProbe = systemClock.later(delayMs, () => void this.probe());
  }
}
