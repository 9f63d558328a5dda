import { IdGenError } from '../errors.js';
import { systemClock } from '../plumbing/clock.js';
import { type Deadline, timeLeftMs } from '../plumbing/deadline.js';
import type { Monitor } from '../plumbing/monitor.js';
import type { RetryPolicy } from '../plumbing/retry.js';
import { errorOf } from '../redis/failures.js';
import { type Grant, MAX_SKEW_MS, type Stream } from './stream.js';

/** A host that tells a call to wait longer than this for its clock is passed over, if another can serve. */
const MAX_WAIT_MS = 50;
const POLL_MS = 5;

/** A Redis, the ledger or the memory store, as a source of grants. */
export interface Host {
  /** For messages: `Redis host 0 (redis.internal:6379)`. */
  readonly name: string;
  /** Why it is down. */
  readonly lastError: IdGenError | undefined;
  /** Nothing probes the ledger, so it counts as up. It takes no turn in a round-robin. */
  readonly isLedger?: boolean;
  /** Its time now, as far as this process knows without asking. */
  timeMs(): number;
  /** One try. `reachedMs` is the time that the caller's IDs have reached: the host's clock catches up with it. */
  grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant>;
}

export const isUp = (host: Host): boolean => !host.lastError;

/** Why each host that is down is so. */
export function errorsOf(hosts: readonly Host[]): IdGenError[] {
  return hosts.flatMap(({ lastError }) => lastError ?? []);
}

/** Waits while every host is down and one of them may just be out of reach. Resolves to whether time is left. */
export async function untilUp(hosts: readonly Host[], deadline: Deadline): Promise<boolean> {
  while (!hosts.some(isUp) && timeLeftMs(deadline) > 0) {
    deadline.lastError = errorOf(errorsOf(hosts));
    if (deadline.lastError.code !== 'STORE_UNAVAILABLE') break;
    await systemClock.sleep(POLL_MS);
  }
  return timeLeftMs(deadline) > 0;
}

/**
 * The Redis hosts in the order of the `redis` list, and then the ledger if it serves timed IDs.
 * One rule chooses among them: a request goes down the list until a host serves it at once, with a time that is believed.
 */
export class Hosts {
  private serving: Host | undefined = undefined;
  private turn = 0;

  /** With `inTurn`, each request starts at the next Redis. */
  constructor(
    private readonly list: readonly Host[],
    readonly inTurn: boolean,
    private readonly retryPolicy: RetryPolicy,
    private readonly monitor: Monitor,
  ) {}

  /** By the first host that is up, or else the first. */
  timeMs(): number {
    return (this.list.find(isUp) ?? this.list[0])?.timeMs() ?? systemClock.wallMs();
  }

  grant(stream: Stream, count: number, reachedMs: number, deadline: Deadline): Promise<Grant> {
    const { list, retryPolicy } = this;
    return retryPolicy.retry(
      deadline,
      () => this.tryEach(stream, count, reachedMs, deadline),
      // Only a try shows that the ledger is back, so those have no limit.
      (retries) =>
        (retries < retryPolicy.retries || list.at(-1)?.isLedger === true) && untilUp(list, deadline),
    );
  }

  private async tryEach(
    stream: Stream,
    count: number,
    reachedMs: number,
    deadline: Deadline,
  ): Promise<Grant> {
    const errors: IdGenError[] = [];
    let slow: Grant | undefined;
    let hasFailed = false;
    for (const host of this.inTurn ? this.nextTurn() : this.list) {
      // The ledger covers for an outage, and not for settings that Redis has refused.
      const mismatch = host.isLedger && errors.find(({ code }) => code === 'STATE_MISMATCH');
      if (mismatch) throw mismatch;
      if (host.lastError) {
        errors.push(host.lastError);
        continue;
      }
      if (hasFailed) this.monitor.counts.retries++;
      try {
        const grant = await host.grant(stream, count, reachedMs, deadline);
        if (host !== this.list[0]) this.checkTime(host, grant.tick * stream.tickMs, reachedMs);
        // A wait for a ticket is no outage.
        if (grant.waitMs > MAX_WAIT_MS && stream.backlog === 0) {
          slow ??= grant;
          continue;
        }
        if (!slow && host !== this.serving) this.noteServing(host);
        return grant;
      } catch (error) {
        if (!(error instanceof IdGenError) || error.code === 'STATE_MISMATCH' || (host.isLedger && !slow))
          throw error;
        errors.push(error);
        hasFailed = true;
      }
    }
    if (slow) return slow;
    throw errorOf(errors);
  }

  private nextTurn(): readonly Host[] {
    const redis = this.list.filter((host) => !host.isLedger && isUp(host));
    const first = redis[this.turn++ % redis.length];
    return first ? [first, ...this.list.filter((host) => host !== first)] : this.list;
  }

  /** IDs never go down, so one ID from a host whose clock is ahead would take the first host's clock along. */
  private checkTime(host: Host, grantedMs: number, reachedMs: number): void {
    const earlier = this.list.slice(0, this.list.indexOf(host));
    const aheadMs = grantedMs - Math.max(reachedMs, ...earlier.map((other) => other.timeMs()));
    if (aheadMs <= MAX_SKEW_MS) return;
    const message = `The time on ${host.name} is ${Math.round(aheadMs / 1000)} s ahead of the hosts before it, so it serves no IDs. Set its clock right.`;
    this.monitor.warnOnce(host.name, message);
    throw new IdGenError('CLOCK_SKEW', message);
  }

  /** In a round-robin, the only news is a change between Redis and the ledger. */
  private noteServing(host: Host): void {
    const before = this.serving ?? (host.isLedger ? this.list[0] : host);
    this.serving = host;
    if (host === before || (this.inTurn && !host.isLedger && !before?.isLedger)) return;
    this.monitor.hostChanged();
    this.monitor.log.log(`IDs now come from ${host.name}.`);
  }
}
