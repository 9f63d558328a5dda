import type { IdGenError } from '../errors.js';
import { lastHostOf } from '../id/layout.js';
import { invalid } from '../options/values.js';
import { LastHostClaim } from '../pins/last-host.js';
import { ServerClock, type SharedTime } from '../plumbing/shared-clock.js';
import { mayPass } from '../redis/failures.js';
import { HostInLedger } from '../timed/host-in-ledger.js';
import { errorsOf, type Host, Hosts, isUp, untilUp } from '../timed/hosts.js';
import { LaneNotes } from '../timed/lane-notes.js';
import { ledgerClock } from '../timed/ledger-clock.js';
import { LOOK } from '../timed/stream.js';
import type { Settings } from './settings.js';
import type { Stores } from './stores.js';

/**
 * The error of a host that will not come back by itself. That of an unfit Redis is given only if there is no other,
 * because the ledger can serve in its place.
 */
export function refusalOf(hosts: readonly Host[]): IdGenError | undefined {
  const refusals = errorsOf(hosts).filter((error) => !mayPass(error));
  return refusals.find(({ facts }) => !facts.unfit) ?? refusals[0];
}

/** What is served from where. The boot decides it once, from the options and from what each Redis can do. */
export class SetUp {
  readonly timed: 'redis' | 'ledger' | 'memory' | 'nothing';
  readonly counters: 'redis' | 'ledger' | 'nothing';
  /** Counters fail while no Redis is up, for want of their high-water marks. */
  readonly countersNeedRedis: boolean;
  readonly hosts: Hosts;
  /** Set where the ledger makes timed IDs, at once or as the fallback. */
  readonly ledgerHost: HostInLedger | undefined;
  /** Set where this app uses the last host number. */
  readonly lastHost: LastHostClaim | undefined;
  /** What a `serial` takes its date from. */
  readonly time: SharedTime;

  /** Probes each Redis, and writes nothing. With `waits`, it gives them until `timeoutMs` to answer. */
  static async choose(settings: Settings, stores: Stores, waits: boolean): Promise<SetUp> {
    const { redis, ledger, retryPolicy } = stores;
    const [deadline, probeAll] = [
      retryPolicy.deadline(),
      (): unknown => Promise.all(redis.map(({ server }) => server.probe())),
    ];
    await probeAll();
    if (waits && redis.length > 0 && !refusalOf(redis) && !settings.redis.fallback) {
      await untilUp(redis, deadline);
      // Other modules can block the event loop for seconds as they boot, so the deadline alone proves nothing.
      if (!redis.some(isUp)) await probeAll();
    }
    const { host, unfit } = refusalOf(redis)?.facts ?? {};
    if (!ledger || !unfit) return new SetUp(settings, stores, undefined);
    await Promise.all(redis.map((host) => host.dropClock()));
    return new SetUp(settings, stores, `Redis host ${host} ${unfit}`);
  }

  /** `unfitness` says why Redis cannot serve timed IDs safely, whatever its state. */
  private constructor(
    settings: Settings,
    private readonly stores: Stores,
    readonly unfitness: string | undefined,
  ) {
    const { ledger, memory, clock, monitor, retryPolicy } = stores;
    const { namespace, layout } = settings;
    const { fallback, skipInfo, roundRobin, entries } = settings.redis;
    const redis = unfitness ? [] : stores.redis;
    this.timed = memory?.host ? 'memory' : redis.length > 0 ? 'redis' : ledger ? 'ledger' : 'nothing';
    this.counters = ledger ? 'ledger' : redis.length > 0 ? 'redis' : 'nothing';
    this.countersNeedRedis = this.timed !== 'ledger' && !fallback && !skipInfo;

    const ledgerIsHost = this.timed === 'ledger' || fallback;
    this.ledgerHost = ledger && ledgerIsHost ? new HostInLedger(ledger, layout, clock, redis[0]) : undefined;
    const list = [...redis, this.ledgerHost ?? memory?.host ?? []].flat();
    this.hosts = new Hosts(list.length > 0 ? list : [NO_HOST], roundRobin, retryPolicy, monitor);
    const usesLast = ledgerIsHost || entries.some(({ host }) => host === lastHostOf(layout));
    this.lastHost = usesLast
      ? new LastHostClaim(ledgerIsHost ? 'ledger' : 'redis', ledger, namespace, layout, clock)
      : undefined;
    this.time = memory?.time ?? this.chooseTime(redis);
  }

  /** One line, for the log and for `idgen doctor`. */
  get summary(): string {
    if (this.timed === 'ledger')
      return `Timed IDs and counters come from the ledger, because ${this.unfitness ?? 'there is no Redis'}.`;
    if (this.timed === 'nothing') return 'There is no Redis and no ledger, so only UUIDs are made.';
    if (this.counters === 'redis') return 'All IDs come from Redis.';
    const fallback = this.ledgerHost ? ' The ledger serves while no Redis is up.' : '';
    return `Timed IDs come from Redis, and counters from the ledger.${fallback}`;
  }

  /** Gives each host its state, once nothing has refused the boot. */
  async open(): Promise<void> {
    const { lastHost, ledgerHost } = this;
    const { redis, ledger } = this.stores;
    const seed = (await lastHost?.claimInLedger()) ?? 0;
    ledgerHost?.open(seed);
    const lanes = ledger && new LaneNotes(ledger);
    // One after another, so that a server that is listed twice keeps its first number.
    for (const host of redis) await host.open(lanes, async (runner) => lastHost?.claimInRedis(runner));
    if (redis.length > 0 && !refusalOf(redis) && !ledgerHost)
      await untilUp(redis, this.stores.retryPolicy.deadline());
  }

  private chooseTime(redis: readonly Host[]): SharedTime {
    const { ledger, clock, monitor, retryPolicy } = this.stores;
    if (ledger?.ledger.now)
      return ledgerClock(ledger, clock, () => redis.filter(isUp).map((host) => host.timeMs()));
    if (this.timed === 'ledger' && this.ledgerHost) return this.ledgerHost.time;
    const read = async (): Promise<number> =>
      (await this.hosts.grant(LOOK, 0, 0, retryPolicy.deadline())).nowMs;
    return new ServerClock({ name: 'Redis', read }, clock, monitor);
  }
}

const NO_HOST: Host = {
  name: 'no host',
  lastError: invalid('redis', 'is missing, and only a uuid tag works without it or a ledger'),
  timeMs: () => Date.now(),
  grant: () => Promise.reject(NO_HOST.lastError),
};
