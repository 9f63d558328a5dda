import { IdGenError } from '../../errors.js';
import { systemClock } from '../../batching/clock.js';
import type { Monitor } from '../../batching/monitor.js';
import { type Deadline, type Retrier, timeLeftMs } from '../../batching/retrier.js';
import {
  type CountReply,
  type CountRequest,
  type Grant,
  type HostHealth,
  LEAD_MS,
  type Store,
  type StoreContext,
  type Stream,
} from '../store.js';
import { CounterScript } from './counter-script.js';
import { Host } from './host.js';
import type { RedisPool } from './pool.js';
import type { RedisSettings } from './target.js';

/** With another host to turn to, a silent one is given up on sooner. */
const MAX_FAILOVER_MS = 1000;
/** A host that is down for one of these may come right by itself, so the app can boot on the others. */
const TRANSIENT = ['STORE_UNAVAILABLE', 'CLOCK_SKEW'];

/** The hosts of the `redis` list as one store: each call goes to the first that is up. */
export class RedisStore implements Store {
  readonly clock = systemClock;
  readonly pools: readonly RedisPool[];
  private readonly hosts: readonly Host[];
  private readonly counterScript: CounterScript;
  private readonly monitor: Monitor;
  private readonly retrier: Retrier;
  private readonly sleepers = new Set<() => void>();
  private serving: Host | undefined = undefined;
  private turn = 0;

  constructor(
    private readonly settings: RedisSettings,
    context: StoreContext,
  ) {
    ({ monitor: this.monitor, retrier: this.retrier } = context);
    const { timeoutMs } = this.retrier;
    const attemptMs = Math.ceil(
      Math.min(timeoutMs / 3, settings.targets.length > 1 ? MAX_FAILOVER_MS : Infinity),
    );
    this.hosts = settings.targets.map(
      (_, at) => new Host(at, settings, attemptMs, context, () => this.wake()),
    );
    this.pools = this.hosts.map(({ pool: { host, address, clients } }) => ({ host, address, clients }));
    this.counterScript = new CounterScript(
      context.namespace,
      this.clock,
      settings.skipInfo,
      Math.ceil(timeoutMs / 2),
    );
  }

  async open(): Promise<number> {
    const deadline = this.retrier.deadline();
    await Promise.all(this.hosts.map((host) => host.probe()));
    const misconfigured = (): IdGenError | undefined =>
      this.hosts.find(({ lastError }) => lastError && !TRANSIENT.includes(lastError.code))?.lastError;
    if (!misconfigured()) await this.untilUp(this.hosts, deadline);
    // Other modules can block the event loop for seconds as they boot, so the deadline alone proves nothing.
    if (this.hosts.every(({ lastError }) => lastError))
      await Promise.all(this.hosts.map((host) => host.probe()));
    const host = this.hosts.find(({ lastError }) => !lastError);
    if (!host || misconfigured()) throw misconfigured() ?? errorOf(this.hosts);
    // A Redis without state has just set its floor. The wait for it is better spent here than in the first request.
    const { waitMs, nowMs } = host.lastProbe!;
    if (waitMs > 0) await this.clock.sleep(waitMs + LEAD_MS);
    return nowMs;
  }

  grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant> {
    const inTurn = this.settings.roundRobin;
    return this.call(this.hosts, inTurn, count, deadline, (host) =>
      host.clockScript.grant(stream, count, reachedMs),
    );
  }

  count(request: CountRequest, deadline: Deadline): Promise<CountReply> {
    const hosts = request.firstHostOnly ? this.hosts.slice(0, 1) : this.hosts;
    return this.call(hosts, false, request.count, deadline, ({ pool, clockScript }) =>
      this.counterScript.count(pool, clockScript.seenMs, request),
    );
  }

  health(): Promise<HostHealth[]> {
    return Promise.all(this.hosts.map((host) => host.health()));
  }

  close(): void {
    for (const host of this.hosts) host.close();
    this.wake();
  }

  private call<T>(
    hosts: readonly Host[],
    inTurn: boolean,
    batchSize: number,
    deadline: Deadline,
    work: (host: Host) => Promise<T>,
  ): Promise<T> {
    let tried: Host | undefined;
    const attempt = (): Promise<T> => {
      const host = (tried = this.pick(hosts, inTurn));
      if (!host) return Promise.reject(errorOf(hosts));
      return this.monitor
        .storeCall('redis', batchSize, () => work(host))
        .catch((error: IdGenError) => {
          // A refusal may be about one key alone, so a probe decides whether the host is down.
          if (!TRANSIENT.includes(error.code)) {
            void host.probe();
            throw error;
          }
          host.fail(error);
          throw hosts.some(({ lastError }) => !lastError) ? errorOf(hosts) : error;
        });
    };
    const pause = async (backoffMs: number): Promise<void> => {
      if (hosts.some((host) => !host.lastError && host !== tried)) return;
      if (tried && backoffMs > 0) await this.clock.sleep(backoffMs);
      await this.untilUp(hosts, deadline);
    };
    return this.retrier.run(deadline, attempt, pause);
  }

  private pick(hosts: readonly Host[], inTurn: boolean): Host | undefined {
    const from = inTurn ? (this.turn = (this.turn + 1) % hosts.length) : 0;
    for (let offset = 0; offset < hosts.length; offset++) {
      const host = hosts[(from + offset) % hosts.length]!;
      if (host.lastError) continue;
      if (!inTurn && host !== this.serving) this.moveTo(host);
      return host;
    }
    return undefined;
  }

  private moveTo(host: Host): void {
    if (this.serving) {
      this.monitor.counts.hostChanges++;
      this.monitor.log.log(`IDs now come from Redis host ${host.pool.host} (${host.pool.address}).`);
    }
    this.serving = host;
  }

  /** Waits while every host is down and one of them may just be out of reach. */
  private async untilUp(hosts: readonly Host[], deadline: Deadline): Promise<void> {
    const waiting = (): boolean =>
      hosts.every(({ lastError }) => lastError) && errorOf(hosts).code === 'STORE_UNAVAILABLE';
    while (waiting() && timeLeftMs(deadline) > 0) {
      deadline.lastError = errorOf(hosts);
      await new Promise<void>((resolve) => {
        const cancel = this.clock.later(timeLeftMs(deadline), resolve);
        this.sleepers.add(() => (cancel(), resolve()));
      });
    }
  }

  private wake(): void {
    for (const wake of this.sleepers) wake();
    this.sleepers.clear();
  }
}

/** One error for all the hosts that are down. It may pass unless every host refuses. */
function errorOf(hosts: readonly Host[]): IdGenError {
  const errors = hosts.flatMap(({ lastError }) => lastError ?? []);
  const allRefuse =
    errors.length === hosts.length && errors.every(({ code }) => code !== 'STORE_UNAVAILABLE');
  if (allRefuse) return errors[0]!;
  const reasons = errors.map(({ message }) => message).join(' ');
  return new IdGenError(
    'STORE_UNAVAILABLE',
    `${reasons} Check that Redis runs and can be reached.`,
    errors[0]?.facts,
  );
}
