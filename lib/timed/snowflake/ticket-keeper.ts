import { IdGenError } from '../../errors.js';
import type { Layout } from '../../id/layout.js';
import type { Clock } from '../../plumbing/clock.js';
import type { RetryPolicy } from '../../plumbing/retry.js';
import type { Hosts } from '../hosts.js';
import { HostTime } from './host-time.js';
import { Tickets } from './tickets.js';

/** The next ticket is taken this early, so that an outage of 60 s goes unnoticed. */
const RENEW_AT_COVER_MS = 65_000;
const BOOT_WAIT_MS = 30_000;
const RETRY_MS = 100;
const MAX_SLOTS_HELD = 40;
const WIDEN_EVERY_MS = 50;
/** A process can be this far ahead of the host by borrowing alone, so only more says that the host is behind. */
const MAX_LEAD_MS = 11_000;
/** When tickets are scarce, running processes come first, then booting ones, and then those that want more slots. */
const MIN_AGE_MS = { renew: 50, boot: 100, widen: 200 };

/** Keeps a process in tickets, and in step with the host's time. */
export class TicketKeeper {
  readonly tickets: Tickets;
  readonly time: HostTime;
  /** The latest time that this process has put in an ID. */
  reachedMs = 0;
  /** Why the last renewal failed. */
  lastError: unknown = undefined;
  closed = false;
  onGrant = (): unknown => undefined;
  private renewing = false;
  private widenAt = 0;
  private cancelRenewal = (): void => undefined;

  constructor(
    private readonly hosts: Hosts,
    layout: Layout,
    private readonly clock: Clock,
    private readonly retryPolicy: RetryPolicy,
  ) {
    this.tickets = new Tickets(layout);
    this.time = new HostTime(clock);
  }

  async open(): Promise<void> {
    const { clock } = this;
    const giveUpAt = clock.monotonicMs() + BOOT_WAIT_MS;
    for (let waitMs; (waitMs = await this.ask(1, MIN_AGE_MS.boot)) !== undefined; await clock.sleep(waitMs)) {
      if (clock.monotonicMs() < giveUpAt) continue;
      throw new IdGenError(
        'NO_TICKET',
        `No snowflake ticket came free in ${BOOT_WAIT_MS / 1000} s: other processes take all that this host has. ` +
          "Run fewer processes, use 'ordered', or give the layout more shard bits.",
      );
    }
  }

  close(): void {
    this.closed = true;
    this.cancelRenewal();
  }

  /** How long IDs would go on if every host went away now. */
  coverMs(): number {
    const nowMs = Math.max(this.reachedMs, this.time.earliestMs(this.clock.monotonicMs()));
    return this.tickets.coverMs(nowMs);
  }

  /** Renews if an ID at `timeMs` leaves too little cover. */
  keepCovered(timeMs: number): void {
    if (this.tickets.coverMs(timeMs) < RENEW_AT_COVER_MS) void this.renew();
  }

  /** Doubles the slots in hand. The extra tickets are not renewed: they lapse unless demand goes on. */
  widen(): void {
    const { clock } = this;
    if (clock.monotonicMs() < this.widenAt) return;
    const held = this.tickets.at(this.reachedMs).length;
    if (held >= MAX_SLOTS_HELD) return;
    this.widenAt = Infinity;
    void this.ask(Math.min(held, MAX_SLOTS_HELD - held), MIN_AGE_MS.widen)
      .catch(() => RETRY_MS)
      .then((waitMs) => (this.widenAt = clock.monotonicMs() + (waitMs ?? WIDEN_EVERY_MS)));
  }

  private async renew(): Promise<void> {
    if (this.renewing) return;
    this.renewing = true;
    while (!this.closed) {
      const minAgeMs = Math.round(MIN_AGE_MS.renew * Math.min(1, this.coverMs() / RENEW_AT_COVER_MS));
      const waitMs = await this.ask(1, minAgeMs).catch(
        (error: unknown) => ((this.lastError = error), RETRY_MS),
      );
      if (waitMs === undefined) break;
      await this.clock.sleep(waitMs);
    }
    this.renewing = false;
  }

  /** Gives `undefined` if it got a ticket, and else how long to wait. */
  private async ask(count: number, minAgeMs: number): Promise<number | undefined> {
    const { clock } = this;
    const sentAt = clock.monotonicMs();
    const reachedMs = Math.max(0, this.reachedMs - MAX_LEAD_MS);
    const grant = await this.hosts.grant(
      this.tickets.stream(minAgeMs),
      count,
      reachedMs,
      this.retryPolicy.deadline(),
    );
    this.lastError = undefined;
    // The time is only taken along with a ticket: a clock that has leapt would end the tickets in hand.
    if (this.closed || this.tickets.add(grant, this.reachedMs) === 0) return grant.waitMs;
    this.time.learn(grant, sentAt, clock.monotonicMs(), this.reachedMs);
    this.onGrant();
    this.cancelRenewal();
    this.cancelRenewal = clock.later(
      Math.max(0, this.coverMs() - RENEW_AT_COVER_MS),
      () => void this.renew(),
    );
    return undefined;
  }
}
