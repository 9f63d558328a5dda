import { IdGenError, type IdGenErrorCode, isTransient } from '../errors.js';
import type { Scheme } from '../id/scheme.js';
import type { Safeguards } from '../pins/safeguards.js';
import { errorOf, type HostHealth } from '../redis/failures.js';
import { dryRunner } from '../redis/scripts.js';
import { errorsOf, isUp } from '../timed/hosts.js';
import { checkTime } from '../timed/time-limits.js';
import { refusalOf, type SetUp } from './set-up.js';
import type { Stores } from './stores.js';

export interface IdGenHealth {
  /** The Redis hosts that may serve IDs. */
  hosts: HostHealth[];
  /**
   * Where the app uses one. A `standby` ledger is needed only while no Redis is up. `cause` is set where it takes
   * writes, but calls are refused because another ledger has taken its place.
   */
  ledger?: { up: boolean; standby: boolean; cause?: 'replaced' };
  /** Set where the stores are up, but the boot would now be refused. `tag` is the one whose calls fail. */
  refused?: { code: IdGenErrorCode; tag?: string };
  /** Whether the ledger serves while no Redis is up. Left out where it does not. */
  fallback?: 'ledger';
  /** With a `snowflake` tag: how long it would go on without Redis. */
  coverMs?: number;
}

/** What an app's generators need. */
export interface Needs {
  /** Whether any counts, is gapless, or shows a date. */
  readonly counts: boolean;
  readonly isGapless: boolean;
  readonly showsDate: boolean;
  readonly schemes: readonly Scheme[];
}

/**
 * Whether an app may issue IDs. The boot, `health()` and `idgen doctor` all ask here, so they cannot disagree.
 * Each check throws what refuses the app, and none writes anything that could refuse another.
 */
export class Checks {
  constructor(
    private readonly needs: Needs,
    private readonly stores: Stores,
    private readonly setUp: SetUp,
    private readonly safeguards: Safeguards,
  ) {}

  /** Judges the last probe of each Redis. */
  redis(): void {
    const { redis } = this.stores;
    const refusal = refusalOf(redis);
    // A Redis that serves no timed IDs stops nothing by failing, but it can still know of another holder of the last number.
    if (refusal && (this.setUp.timed === 'redis' || refusal.code === 'STATE_MISMATCH')) throw refusal;
    if (this.setUp.timed === 'redis' && !this.setUp.ledgerHost && !redis.some(isUp))
      throw errorOf(errorsOf(redis));
  }

  /** Opens the ledger if the app needs it, and checks its clock. */
  async ledger(): Promise<void> {
    const [{ ledger }, { ledgerHost, lastHost, time }, { needs }] = [this.stores, this.setUp, this];
    if (!ledger || !(needs.counts || lastHost || !this.safeguards.pins.isEmpty)) return;
    await ledger.open();
    await Promise.all([
      ledger.beginBoot(),
      ledgerHost?.time.sync(),
      needs.showsDate && ledger.ledger.now && time.sync(),
    ]);
  }

  /** Compares the app's settings with those that Redis and the ledger remember. */
  async remembered(): Promise<void> {
    const { lastHost } = this.setUp;
    await lastHost?.checkLedger();
    const claims = await this.stores.servers.onEach(async (server) =>
      lastHost?.claimInRedis(dryRunner(server)),
    );
    // A server that is out of reach is checked by its probes when it is back.
    const conflict = claims.find((error) => error?.code === 'STATE_MISMATCH');
    if (conflict) throw conflict;
    await this.safeguards.check();
  }

  /** Gives the time now, and the first time that some tag's IDs cannot hold. */
  lifetime(): { nowMs: number; endMs: number } {
    const nowMs = this.setUp.hosts.timeMs();
    for (const scheme of this.needs.schemes) checkTime(scheme, nowMs, this.stores.monitor);
    return { nowMs, endMs: Math.min(...this.needs.schemes.map(({ endMs }) => endMs)) };
  }

  /** For a running app. It asks each Redis that is up to answer now, and the ledger to take a write. Never rejects. */
  async health(): Promise<IdGenHealth> {
    const { setUp, stores, needs } = this;
    const redis = setUp.timed === 'redis' ? stores.redis : [];
    const ledger = !stores.memory && (needs.counts || setUp.ledgerHost) ? stores.ledger : undefined;
    const [takesWrites, hasName] = await Promise.all([
      ledger?.probe().then(Boolean, () => false),
      // A gapless call needs the row with the name that the ledger had at boot.
      !needs.isGapless || ledger?.identity.isStored(),
      ...redis.filter(isUp).map(({ server }) => server.probe()),
    ]);
    const areUp = takesWrites !== false && !stores.ledger?.lastError && !stores.redis[0]?.lastError;
    const refusal = areUp && !stores.retryPolicy.closed ? await this.refusal() : undefined;
    const isReplaced =
      takesWrites && (!hasName || refusal?.facts.otherLedger || this.safeguards.homes.isAnyRefused);
    const fallback = setUp.timed === 'redis' && setUp.ledgerHost !== undefined;
    const { tag } = refusal?.facts ?? {};
    return {
      hosts: redis.map((host) => host.health()),
      ...(ledger && {
        ledger: {
          up: takesWrites === true && !isReplaced,
          standby: fallback && !needs.counts,
          ...(isReplaced && { cause: 'replaced' }),
        },
      }),
      ...(refusal && !isReplaced && { refused: { code: refusal.code, ...(tag && { tag: String(tag) }) } }),
      ...(fallback && { fallback: 'ledger' }),
    };
  }

  /** A store that fails meanwhile is reported by the next call of `health`. */
  private async refusal(): Promise<IdGenError | undefined> {
    try {
      this.lifetime();
      await this.remembered();
    } catch (error) {
      if (error instanceof IdGenError && !isTransient(error)) return error;
    }
    return undefined;
  }
}
