import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import type { IdGenError } from '../errors.js';
import type { Formatter, Id, Run } from '../id/run.js';
import { type Alarm, clearAlarm, setAlarm, TIMEOUT } from '../plumbing/deadline.js';
import type { Tally } from '../plumbing/monitor.js';
import type { Batch, MemorySupplier, Supplier } from './supplier.js';
import { type PendingCalls, Waiters } from './waiters.js';

const SETTLED = Promise.resolve();
/** After this many IDs the event loop gets a turn. */
const IDS_PER_TURN = 16_384;
/** Replies that arrive together are written as IDs without a pause, so no more than this is asked for at a time. */
const MAX_REQUESTED = 131_072;

/** A request, from when it is sent until its reply has been handed out. */
class Flight implements Batch {
  lastError: IdGenError | undefined = undefined;
  /** Set by the reply. After a failure it is empty, and `failure` is set. */
  runs: readonly Run[] | undefined = undefined;
  failure: { error: unknown } | undefined = undefined;

  constructor(
    private readonly batcher: Batcher,
    readonly count: number,
    /** The newest call that it may serve. A later call needs an ID that is newer than this request. */
    readonly ordinal: number,
    readonly atMs: number,
    readonly atLeast: bigint | undefined,
    /** Whether an earlier request was still in flight when it was sent. */
    readonly overlaps: boolean,
  ) {}

  stillWanted(marginMs: number): number {
    return this.batcher.stillWanted(this, marginMs);
  }
}

/**
 * Serves calls in call order. Calls that arrive together share a request, and a call that arrives later does not wait
 * for that request's reply before it sends its own.
 */
export class Batcher {
  /** Set while calls wait or requests are in flight, for the deadline of the oldest call. */
  private alarm: Alarm | undefined = undefined;
  private readonly issued: Tally;
  private readonly waiters: Waiters;
  private readonly memory: MemorySupplier | undefined;
  /** Oldest first. */
  private flights: Flight[] = [];
  /** How many numbers the flights have asked for. */
  private requested = 0;
  private scheduled = false;
  private servedThisTurn = 0;
  private lastRun: Run | undefined = undefined;
  private lastOrdinal = 0;
  private lastCall: Promise<unknown> = SETTLED;

  /** Its IDs are counted under the name of `strategy`. */
  constructor(
    readonly supplier: Supplier | MemorySupplier,
    private readonly pending: PendingCalls,
    strategy: string,
  ) {
    this.issued = pending.monitor.issuedBy(strategy);
    this.waiters = new Waiters(pending, this.issued);
    this.memory = 'current' in supplier ? supplier : undefined;
  }

  get busy(): boolean {
    return this.alarm !== undefined;
  }

  /** Gives `undefined` unless the supplier works from memory. */
  takeSync(formatter: Formatter): Id | undefined {
    if (this.memory === undefined) return undefined;
    return this.takeFrom(this.memory.current() ?? this.memory.require(), formatter);
  }

  /** One ID, or with `count`, an array of at least one. `dueMs` is the deadline of a call that has waited in a gate. */
  take(
    formatter: Formatter,
    count: number | undefined,
    atLeast?: bigint,
    dueMs = Infinity,
  ): Promise<Id | Id[]> {
    const run = count === undefined && this.waiters.head === undefined ? this.memory?.current() : undefined;
    if (run !== undefined) return Promise.resolve(this.takeFrom(run, formatter));
    const call = (this.lastCall = this.waiters.add(formatter, count, atLeast, dueMs));
    if (this.alarm === undefined) {
      this.pending.queues.add(this.waiters);
      this.watchOldest();
    } else if (dueMs < this.alarm.atMs) {
      clearAlarm(this.alarm);
      this.watchOldest();
    }
    this.schedule();
    return call;
  }

  /** Resolves when the calls that wait now have ended. */
  async afterWaiting(): Promise<void> {
    await Promise.allSettled([this.lastCall]);
  }

  /**
   * How many numbers a flight should still ask for. Calls with less than `marginMs` left fail now. Else they would take
   * the numbers that are meant for later calls, and then time out.
   */
  stillWanted(flight: Flight, marginMs: number): number {
    const dueMs = performance.now() + marginMs;
    if (flight === this.flights[0]) this.failDueBy(dueMs);
    return Math.min(flight.count, this.waiters.missingAfter(dueMs, flight.ordinal));
  }

  /** Calls are failed a little early, because timers fire late. */
  private get slackMs(): number {
    return Math.min(10, this.pending.timeoutMs / 20);
  }

  private watchOldest(): void {
    const deadlineMs = this.waiters.head?.deadlineMs ?? performance.now() + this.pending.timeoutMs;
    this.alarm = setAlarm(deadlineMs - this.slackMs, this.expire);
  }

  private readonly expire = (): void => {
    this.failDueBy(performance.now() + 2 * this.slackMs);
    this.watchOldest();
  };

  private failDueBy(dueMs: number): void {
    if ((this.waiters.head?.deadlineMs ?? Infinity) > dueMs) return;
    const error = this.flights[0]?.lastError ?? this.supplier.whyLate?.() ?? TIMEOUT;
    this.waiters.failWhile(({ deadlineMs }) => deadlineMs <= dueMs, error);
  }

  private takeFrom(run: Run, formatter: Formatter): Id {
    const id = formatter.format(run, run.used++);
    this.issued.count++;
    return id;
  }

  private maySend(): boolean {
    // What `atLeast` gives depends on the numbers before it, so it waits for them.
    const limit = this.waiters.withAtLeast > 0 ? 1 : (this.supplier.maxInFlight ?? 1);
    return Math.min(this.waiters.missing, MAX_REQUESTED) > this.requested && this.flights.length < limit;
  }

  /**
   * Sends after a short pause, so that more calls can join. With no request in flight, the pause ends as soon as the
   * running code does. Else it lasts for this turn of the event loop.
   */
  private schedule(): void {
    if (this.scheduled || !this.maySend()) return;
    this.scheduled = true;
    if (this.flights.length === 0 && this.servedThisTurn < IDS_PER_TURN)
      return void SETTLED.then(this.sendAll);
    this.servedThisTurn = 0;
    setImmediate(this.sendAll);
  }

  private readonly sendAll = (): void => {
    this.scheduled = false;
    while (this.maySend()) this.send();
    this.restIfDone();
  };

  private send(): void {
    const { waiters, flights, supplier } = this;
    const { head, tail } = waiters;
    if (!head || !tail) return;
    const sharing = waiters.withAtLeast > 0 ? waiters.sharingAtLeast(head) : undefined;
    const { ordinal, deadlineMs } = sharing?.last ?? tail;
    const count = Math.min(sharing?.missing ?? waiters.missing - this.requested, supplier.maxCount);
    const flight = new Flight(this, count, ordinal, deadlineMs, head.atLeast, flights.length > 0);
    flights.push(flight);
    this.requested += count;
    supplier.supply(count, flight).then(
      (runs) => this.land(flight, runs),
      (error: unknown) => {
        flight.failure = { error };
        this.land(flight, []);
      },
    );
  }

  /** A reply that has overtaken another waits for it. Then the lower numbers go to the older calls. */
  private land(flight: Flight, runs: readonly Run[]): void {
    flight.runs = runs;
    for (const landed of this.takeLanded()) this.handOut(landed);
    this.schedule();
    this.restIfDone();
  }

  /**
   * Removes the answered flights at the front of the list, and any later one that got lower numbers than one of those.
   * Returns them in the order of their numbers.
   */
  private takeLanded(): Flight[] {
    const { flights } = this;
    if (!flights[0]?.runs) return [];
    if (flights.length === 1) return flights.splice(0);
    const pendingAt = flights.findIndex(({ runs }) => !runs);
    const inOrder = pendingAt < 0 ? flights : flights.slice(0, pendingAt);
    const hasOvertaken = (flight: Flight): boolean =>
      flight.runs !== undefined &&
      inOrder.some((earlier) => earlier.runs?.length && byFirstNumber(flight, earlier) < 0);
    const landed = flights.filter((flight, at) => at < inOrder.length || hasOvertaken(flight));
    this.flights = flights.filter((flight) => !landed.includes(flight));
    return landed.sort(byFirstNumber);
  }

  private handOut({ count, runs = [], overlaps, failure, ordinal }: Flight): void {
    this.requested -= count;
    if (failure) this.waiters.failWhile((waiter) => waiter.ordinal <= ordinal, failure.error);
    for (const run of runs) {
      // Higher numbers have been handed out already. These are dropped, so that IDs never go down.
      if (overlaps && this.lastRun && run.first <= this.lastRun.first) continue;
      this.lastRun = run;
      // Numbers above those of a later request were drawn after that was sent, so they may serve its calls too.
      this.lastOrdinal = Math.max(this.lastOrdinal, ordinal);
      this.servedThisTurn += this.waiters.serve(run, count, this.lastOrdinal);
    }
  }

  private restIfDone(): void {
    if (this.alarm === undefined || this.waiters.head || this.flights.length > 0) return;
    clearAlarm(this.alarm);
    this.alarm = undefined;
    this.lastCall = SETTLED;
    this.pending.queues.delete(this.waiters);
  }
}

/** Replies with no numbers go last, so that a failure takes no call with it that another reply can serve. */
function byFirstNumber(a: Flight, b: Flight): number {
  const [x, y] = [a.runs?.[0]?.first, b.runs?.[0]?.first];
  return x === undefined || y === undefined
    ? Number(x === undefined) - Number(y === undefined)
    : Number(x - y);
}
