import { IdGenError } from '../../errors.js';
import { systemClock } from '../../batching/clock.js';
import type { Monitor } from '../../batching/monitor.js';
import {
  backoffMs,
  closedError,
  type Deadline,
  type RetryPolicy,
  timeLeftMs,
} from '../../batching/deadline.js';
import { type Grant, type HostHealth, LEAD_MS, type StoreContext, type Stream } from '../store.js';
import { errorOf, mayPass } from './failures.js';
import { Host, type HostHooks } from './host.js';
import type { RedisPool } from './pool.js';
import type { RedisSettings } from './target.js';

/** With another host to turn to, a silent one is given up on sooner. */
const MAX_FAILOVER_MS = 1000;

const isUp = (host: Host): boolean => !host.lastError;

/** The hosts of the `redis` list as one store: each call goes to the first that is up. */
export class RedisStore {
  readonly pools: readonly RedisPool[];
  readonly hosts: readonly Host[];
  private readonly monitor: Monitor;
  private readonly retryPolicy: RetryPolicy;
  private readonly sleepers = new Set<() => void>();
  private serving: Host | undefined = undefined;
  private turn = 0;

  constructor(
    private readonly settings: RedisSettings,
    context: StoreContext,
    check: HostHooks['check'],
  ) {
    ({ monitor: this.monitor, retryPolicy: this.retryPolicy } = context);
    const { timeoutMs } = this.retryPolicy;
    const hasOther = settings.entries.length > 1 || settings.fallback;
    // The fallback must have time left after every host has been silent.
    const tries = settings.fallback ? settings.entries.length + 2 : 3;
    const attemptMs = Math.ceil(Math.min(timeoutMs / tries, hasOther ? MAX_FAILOVER_MS : Infinity));
    const hooks = { check, onProbed: () => this.wake() };
    this.hosts = settings.entries.map((entry) => new Host(entry, settings, attemptMs, context, hooks));
    this.pools = this.hosts.map(({ pool: { host, address, clients } }) => ({ host, address, clients }));
  }

  get isUp(): boolean {
    return this.hosts.some(isUp);
  }

  /** The first step of a boot, which writes nothing. Resolves to a host's time, or to nothing on the fallback. */
  async inspect(): Promise<number | undefined> {
    const deadline = this.retryPolicy.deadline();
    await this.probeAll();
    if (!this.refusal() && !this.settings.fallback) {
      await this.untilUp(this.hosts, deadline);
      // Other modules can block the event loop for seconds as they boot, so the deadline alone proves nothing.
      if (!this.isUp) await this.probeAll();
    }
    return this.bootProbe()?.nowMs;
  }

  /** The second step, once nothing has refused the boot. */
  async admit(): Promise<void> {
    // One after another, so that a server that is listed twice keeps its first number.
    for (const host of this.hosts) await host.admit();
    if (!this.refusal() && !this.settings.fallback)
      await this.untilUp(this.hosts, this.retryPolicy.deadline());
    // A Redis without state has just set its floor. The wait for it is better spent here than in the first request.
    const waitMs = this.bootProbe()?.waitMs;
    if (waitMs) await systemClock.sleep(waitMs + LEAD_MS);
  }

  grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant> {
    const inTurn = this.settings.roundRobin;
    return this.call(inTurn, count, deadline, (host) => host.clockScript.grant(stream, count, reachedMs));
  }

  /** The time of the first host that is up. */
  async now(): Promise<number> {
    return (await this.call(false, 0, this.retryPolicy.deadline(), (host) => host.clockScript.probe())).nowMs;
  }

  /** The time by each host that is up, as of its last reply. */
  times(): number[] {
    const wallMs = systemClock.wallMs();
    return this.hosts
      .filter(isUp)
      .flatMap(({ clockScript: { skewMs } }) => (skewMs === undefined ? [] : wallMs + skewMs));
  }

  /** Why each host that is down is so. */
  errors(): IdGenError[] {
    return this.hosts.flatMap(({ lastError }) => lastError ?? []);
  }

  async retire(): Promise<void> {
    await Promise.all(this.hosts.map((host) => host.retire()));
  }

  health(): Promise<HostHealth[]> {
    return Promise.all(this.hosts.map((host) => host.health()));
  }

  close(): void {
    for (const host of this.hosts) host.close();
    this.wake();
  }

  /** Does `work` on a host that is up, and tries again while hosts fail. With a fallback it waits for none. */
  private async call<T>(
    inTurn: boolean,
    batchSize: number,
    deadline: Deadline,
    work: (host: Host) => Promise<T>,
  ): Promise<T> {
    const { hosts } = this;
    for (let tries = 0; !this.retryPolicy.closed; tries++) {
      const host = this.pick(hosts, inTurn);
      try {
        if (host) {
          const reply = await this.monitor.storeCall('redis', batchSize, () => work(host));
          deadline.lastError = undefined;
          return reply;
        }
      } catch (error) {
        if (!mayPass(error)) {
          // A refusal may be about one key alone, so a probe decides whether the host is down.
          void host?.probe();
          throw error;
        }
        host?.fail(error);
      }

      const error = this.error();
      if (error.code !== 'STORE_UNAVAILABLE' || tries >= this.retryPolicy.retries) throw error;
      deadline.lastError = error;
      if (!hosts.some(isUp)) {
        if (this.settings.fallback) throw error;
        if (host && tries > 0) await systemClock.sleep(backoffMs(tries, deadline));
        await this.untilUp(hosts, deadline);
      }
      if (timeLeftMs(deadline) <= 0) throw deadline.lastError;
      this.monitor.counts.retries++;
    }
    throw closedError();
  }

  private pick(hosts: readonly Host[], inTurn: boolean): Host | undefined {
    if (inTurn) {
      const up = hosts.filter(isUp);
      return up[this.turn++ % up.length];
    }
    const host = hosts.find(isUp);
    if (host && host !== this.serving) this.moveTo(host);
    return host;
  }

  private moveTo(host: Host): void {
    if (this.serving) {
      this.monitor.hostChanged();
      this.monitor.log.log(`IDs now come from Redis host ${host.pool.host} (${host.pool.address}).`);
    }
    this.serving = host;
  }

  private async probeAll(): Promise<void> {
    await Promise.all(this.hosts.map((host) => host.probe()));
  }

  /** One error for the hosts that are down. While another is up, it may pass. */
  private error(): IdGenError {
    const error = errorOf(this.errors());
    return this.isUp ? new IdGenError('STORE_UNAVAILABLE', error.message, error.facts) : error;
  }

  /** Why a host is down, where that will not come right by itself. */
  private refusal(): IdGenError | undefined {
    const refusals = this.errors().filter((error) => !mayPass(error));
    // The ledger can serve for a host that is unfit, so any other refusal comes first.
    return refusals.find(({ facts }) => !facts.unfit) ?? refusals[0];
  }

  /** The last probe of the first host that is up. Throws what stops the boot. */
  private bootProbe(): Grant | undefined {
    const refusal = this.refusal();
    if (refusal) throw refusal;
    if (!this.isUp && !this.settings.fallback) throw this.error();
    return this.hosts.find(isUp)?.lastProbe;
  }

  /** Waits while every host is down and one of them may just be out of reach. */
  private async untilUp(hosts: readonly Host[], deadline: Deadline): Promise<void> {
    while (!hosts.some(isUp) && this.error().code === 'STORE_UNAVAILABLE' && timeLeftMs(deadline) > 0) {
      deadline.lastError = this.error();
      await new Promise<void>((resolve) => {
        const cancel = systemClock.later(timeLeftMs(deadline), resolve);
        this.sleepers.add(() => (cancel(), resolve()));
      });
    }
  }

  private wake(): void {
    for (const wake of this.sleepers) wake();
    this.sleepers.clear();
  }
}
