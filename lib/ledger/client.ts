import { AsyncResource } from 'node:async_hooks';
import { systemClock, withTimeout } from '../batching/clock.js';
import { Once } from '../batching/once.js';
import type { Monitor, StoreCall } from '../batching/monitor.js';
import {
  backoffMs,
  closedError,
  type Deadline,
  lateError,
  type RetryPolicy,
  timeLeftMs,
} from '../batching/deadline.js';
import { IdGenError, isTransient, quote, reasonOf } from '../errors.js';
import { LedgerIdentity } from './identity.js';
import type { Ledger, LedgerPage, LedgerRow, Reservation } from './ledger.js';

const PAGE_ROWS = 2000;
/** No probe tells when the ledger is back, so the tries stay close together. */
const MAX_BACKOFF_MS = 200;
const HIGH_LIMIT = 10n ** 20n;

/** Made at load, so that a ledger never sees the `AsyncLocalStorage` of the caller who happened to come first. */
const NO_CALLER = new AsyncResource('nestjs-idgen:ledger');

/** Calls a ledger, which may be the user's own, until a deadline, and checks its answers. */
export class LedgerClient {
  /** Why the ledger is down, while it is. */
  lastError: IdGenError | undefined = undefined;
  readonly identity = new LedgerIdentity(this);
  /** For the `waitsFor` of whoever waits for the ledger. */
  readonly delay: { lastError: IdGenError };
  /** A read that succeeds does not end a failure to write: the database may be read-only. */
  private failsWrites = false;
  private answers = 0;
  private state: 'unopened' | 'open' | 'closing' = 'unopened';
  private probing: Promise<bigint> | undefined = undefined;

  constructor(
    readonly ledger: Ledger,
    readonly namespace: string,
    readonly retryPolicy: RetryPolicy,
    readonly monitor: Monitor,
    /** Where the ledger lives. A Redis reports its own outages. */
    readonly store: StoreCall['store'] = 'ledger',
  ) {
    this.delay = { lastError: store === 'ledger' ? LATE : lateError(undefined) };
  }

  private readonly opening = new Once((): Promise<void> => {
    if (this.state === 'unopened') this.state = 'open';
    return this.call(this.retryPolicy.deadline(), async () => this.ledger.open?.());
  });

  /** Whoever needs the ledger calls this. It is opened once, and again only if that failed. */
  open(): Promise<void> {
    return this.opening.run();
  }

  /** At shutdown the app may have closed the ledger's connection already. So a failure is not retried, or logged. */
  windDown(): void {
    if (this.state === 'open') this.state = 'closing';
  }

  async close(): Promise<void> {
    if (this.state !== 'unopened') await this.ledger.close?.();
  }

  /** The name of a row that is not a counter's. No tag is `null`. */
  row(...parts: unknown[]): string {
    return JSON.stringify([this.namespace, null, ...parts]);
  }

  reserve(
    row: string,
    reservation: Reservation,
    deadline = this.retryPolicy.deadline(),
    batchSize = 0,
  ): Promise<bigint> {
    return this.retry(deadline, () => this.reserveOnce(row, reservation, batchSize, deadline));
  }

  /** `batchSize` is how many numbers it is for. */
  reserveOnce(
    row: string,
    reservation: Reservation,
    batchSize: number,
    deadline = this.retryPolicy.deadline(),
  ): Promise<bigint> {
    const send = async (): Promise<bigint> =>
      checkHigh(await this.ledger.reserve(row, { ...reservation }), row, reservation);
    const writes = reservation.size > 0n || reservation.floor > 0n;
    return this.attempt(deadline, writes, () => this.monitor.storeCall(this.store, batchSize, send));
  }

  read(row: string, deadline?: Deadline): Promise<bigint> {
    return this.reserve(row, { floor: 0n, size: 0n }, deadline);
  }

  /** Makes the row at least `floor`, and gives what it held. It reads first, so a row that is high enough is not locked. */
  async raise(row: string, floor: bigint, deadline?: Deadline): Promise<bigint> {
    const high = await this.read(row, deadline);
    if (high < floor) await this.reserve(row, { floor, size: 0n }, deadline);
    return high;
  }

  list(prefix: string, page: LedgerPage, deadline = this.retryPolicy.deadline()): Promise<LedgerRow[]> {
    return this.call(deadline, () => this.ledger.list(prefix, page));
  }

  /** Every row of the ledger's own whose name starts with these parts, in byte order. */
  async ownRows(...parts: string[]): Promise<LedgerRow[]> {
    // Counters have a tag in place of `null`, so the comma keeps them out.
    const prefix = `${this.row(...parts).slice(0, -1)},`;
    const rows: LedgerRow[] = [];
    for (let page; !page || page.length === PAGE_ROWS; rows.push(...page)) {
      page = await this.list(prefix, { after: rows.at(-1)?.name, limit: PAGE_ROWS });
    }
    return rows;
  }

  async now(): Promise<number> {
    const timeMs = Number(await this.call(this.retryPolicy.deadline(), async () => this.ledger.now?.()));
    if (timeMs > 0) return timeMs;
    throw new IdGenError('STATE_MISMATCH', "The ledger's now() must give Unix milliseconds.");
  }

  /** Whether the ledger takes a write now. Never rejects. */
  takesWrites(): Promise<boolean> {
    return this.probe().then(Boolean, () => false);
  }

  /** For the ledger's other methods. */
  call<T>(deadline: Deadline, work: () => Promise<T>): Promise<T> {
    return this.retry(deadline, () => this.attempt(deadline, false, work));
  }

  private probe(): Promise<bigint> {
    const deadline = this.retryPolicy.deadline(this.retryPolicy.timeoutMs / 2);
    this.probing ??= this.reserveOnce(this.row('probe'), { floor: 0n, size: 1n }, 0, deadline).finally(
      () => (this.probing = undefined),
    );
    return this.probing;
  }

  /** Tries until the deadline, unless the app has turned retries off. */
  async retry<T>(deadline: Deadline, attempt: () => Promise<T>): Promise<T> {
    for (let tries = 0; !this.retryPolicy.closed; tries++) {
      try {
        const result = await attempt();
        deadline.lastError = undefined;
        return result;
      } catch (error) {
        const pauseMs = Math.min(backoffMs(tries, deadline), MAX_BACKOFF_MS);
        const isLate = timeLeftMs(deadline) <= pauseMs + this.retryPolicy.marginMs;
        if (!isTransient(error) || this.retryPolicy.retries === 0 || isLate || this.state === 'closing')
          throw error;
        deadline.lastError = error;
        await systemClock.sleep(pauseMs);
        this.monitor.counts.retries++;
      }
    }
    throw closedError();
  }

  private async attempt<T>(deadline: Deadline, writes: boolean, work: () => Promise<T>): Promise<T> {
    const [leftMs, answers] = [timeLeftMs(deadline), this.answers];
    if (leftMs <= 0) throw this.delay.lastError;
    deadline.waitsFor = this.delay;
    try {
      const result = await withTimeout(leftMs, NO_CALLER.runInAsyncScope(work), () => this.delay.lastError);
      this.answers++;
      if (this.lastError && (writes || !this.failsWrites)) this.noteUp();
      return result;
    } catch (cause) {
      const error = cause instanceof IdGenError ? cause : unavailable(reasonOf(cause));
      // Silence while other requests are answered, a lock or damage concerns this row alone.
      const isOwnFault = (error === LATE && this.answers > answers) || error.facts.locked || error.facts.row;
      if (!isOwnFault && this.store === 'ledger') this.noteDown(error, writes);
      throw error;
    } finally {
      deadline.waitsFor = undefined;
    }
  }

  private noteDown(error: IdGenError, writes: boolean): void {
    if (!this.lastError && !this.retryPolicy.closed && this.state !== 'closing')
      this.monitor.log.warn(error.message);
    this.lastError = this.delay.lastError = error;
    this.failsWrites ||= writes;
  }

  private noteUp(): void {
    this.monitor.log.log('The ledger is back.');
    [this.lastError, this.delay.lastError, this.failsWrites] = [undefined, LATE, false];
  }
}

export function checkHigh(high: unknown, row: string, { floor, size }: Reservation): bigint {
  if (typeof high === 'bigint' && high >= floor + size && high < HIGH_LIMIT) return high;
  throw new IdGenError(
    'STATE_MISMATCH',
    `The ledger answered ${quote(high)} for ${quote(row)}. It must give the bigint max(high, floor) + size.`,
  );
}

function unavailable(reason: string): IdGenError {
  return new IdGenError('LEDGER_UNAVAILABLE', `The ledger cannot reserve numbers. ${reason}`);
}

const LATE = unavailable('It did not answer in time.');
