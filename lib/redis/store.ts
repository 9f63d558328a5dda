import { IdGenError } from '../errors.js';
import { systemClock } from '../generators/clock.js';
import type { Monitor } from '../generators/monitor.js';
import { type Errand, type Retrier, timeLeftMs } from '../generators/retrier.js';
import {
  type CountReply,
  type CountRequest,
  type Grant,
  type HostHealth,
  LEAD_MS,
  type Store,
  type StoreContext,
  type Stream,
} from '../generators/store.js';
import { CounterScript } from './counter-script.js';
import { Host } from './host.js';
import type { RedisPool } from './pool.js';
import type { RedisSettings } from './target.js';

/** With another host to turn to, a silent one is given up on sooner. */
const MAX_FAILOVER_MS = 1000;
/** A host that is down for one of these may come right by itself, so the app can boot on the others. */
const PASSING = ['STORE_UNAVAILABLE', 'CLOCK_SKEW'];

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
      settings.blind,
      Math.ceil(timeoutMs / 2),
    );
  }

  async open(): Promise<number> {
    const errand = this.retrier.errand();
    await Promise.all(this.hosts.map((host) => host.probe()));
    const misconfigured = (): IdGenError | undefined =>
      this.hosts.find(({ trouble }) => trouble && !PASSING.includes(trouble.code))?.trouble;
    if (!misconfigured()) await this.untilUp(this.hosts, errand);
    // Other modules can block the event loop for seconds as they boot, so the deadline alone proves nothing.
    if (this.hosts.every(({ trouble }) => trouble)) await Promise.all(this.hosts.map((host) => host.probe()));
    const host = this.hosts.find(({ trouble }) => !trouble);
    if (!host || misconfigured()) throw misconfigured() ?? troubleOf(this.hosts);
    // A Redis without state has just set its floor. The wait for it is better spent here than in the first request.
    const { waitMs, nowMs } = host.lastLook!;
    if (waitMs > 0) await this.clock.sleep(waitMs + LEAD_MS);
    return nowMs;
  }

  grant(stream: Stream, count: number, reachedMs: number, errand: Errand): Promise<Grant> {
    const inTurn = this.settings.roundRobin;
    return this.call(this.hosts, inTurn, count, errand, (host) =>
      host.clockScript.grant(stream, count, reachedMs),
    );
  }

  count(request: CountRequest, errand: Errand): Promise<CountReply> {
    const hosts = request.firstHostOnly ? this.hosts.slice(0, 1) : this.hosts;
    return this.call(hosts, false, request.count, errand, ({ pool, clockScript }) =>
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
    errand: Errand,
    work: (host: Host) => Promise<T>,
  ): Promise<T> {
    let tried: Host | undefined;
    const attempt = (): Promise<T> => {
      const host = (tried = this.pick(hosts, inTurn));
      if (!host) return Promise.reject(troubleOf(hosts));
      return this.monitor
        .storeCall('redis', batchSize, () => work(host))
        .catch((error: IdGenError) => {
          // A refusal may be about one key alone, so a probe decides whether the host is down.
          if (!PASSING.includes(error.code)) {
            void host.probe();
            throw error;
          }
          host.fail(error);
          throw hosts.some(({ trouble }) => !trouble) ? troubleOf(hosts) : error;
        });
    };
    const pause = async (backoffMs: number): Promise<void> => {
      if (hosts.some((host) => !host.trouble && host !== tried)) return;
      if (tried && backoffMs > 0) await this.clock.sleep(backoffMs);
      await this.untilUp(hosts, errand);
    };
    return this.retrier.run(errand, attempt, pause);
  }

  private pick(hosts: readonly Host[], inTurn: boolean): Host | undefined {
    const from = inTurn ? (this.turn = (this.turn + 1) % hosts.length) : 0;
    for (let offset = 0; offset < hosts.length; offset++) {
      const host = hosts[(from + offset) % hosts.length]!;
      if (host.trouble) continue;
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
  private async untilUp(hosts: readonly Host[], errand: Errand): Promise<void> {
    const waiting = (): boolean =>
      hosts.every(({ trouble }) => trouble) && troubleOf(hosts).code === 'STORE_UNAVAILABLE';
    while (waiting() && timeLeftMs(errand) > 0) {
      errand.trouble = troubleOf(hosts);
      await new Promise<void>((resolve) => {
        const cancel = this.clock.later(timeLeftMs(errand), resolve);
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
function troubleOf(hosts: readonly Host[]): IdGenError {
  const troubles = hosts.flatMap(({ trouble }) => trouble ?? []);
  const allRefuse =
    troubles.length === hosts.length && troubles.every(({ code }) => code !== 'STORE_UNAVAILABLE');
  if (allRefuse) return troubles[0]!;
  const reasons = troubles.map(({ message }) => message).join(' ');
  return new IdGenError(
    'STORE_UNAVAILABLE',
    `${reasons} Check that Redis runs and can be reached.`,
    troubles[0]?.facts,
  );
}
