import { AsyncResource } from 'node:async_hooks';
import { keepAlive, systemClock, withTimeout } from '../batching/clock.js';
import type { Monitor } from '../batching/monitor.js';
import { closedError, type Deadline, type Retrier, timeLeftMs } from '../batching/retrier.js';
import { Semaphore } from '../batching/semaphore.js';
import { IdGenError, isTransient, quote, reasonOf } from '../errors.js';
import type { Ledger, Reservation } from './ledger.js';

/** More wait here, where those whose deadline passes are dropped unsent. */
const MAX_AT_ONCE = 4096;
const BACKOFF_MS = [0, 50, 100];
const LAST_BACKOFF_MS = 200;
const HIGH_LIMIT = 10n ** 20n;

/** Made at load, so that a ledger never sees the `AsyncLocalStorage` of the caller who happened to come first. */
const NO_CALLER = new AsyncResource('nestjs-idgen:ledger');

/** Calls a ledger, which may be the user's own, until a deadline, and checks its answers. */
export class LedgerClient {
  /** Why the ledger is down, while it is. */
  lastError: IdGenError | undefined = undefined;
  private readonly semaphore = new Semaphore(MAX_AT_ONCE);
  private answers = 0;
  private opening: Promise<void> | undefined = undefined;
  private probing: Promise<bigint> | undefined = undefined;

  constructor(
    readonly ledger: Ledger,
    readonly namespace: string,
    readonly retrier: Retrier,
    readonly monitor: Monitor,
  ) {}

  /** Whoever needs the ledger calls this. It is opened once. */
  open(): Promise<void> {
    return (this.opening ??= this.call(this.retrier.deadline(), async () => this.ledger.open?.()));
  }

  async close(): Promise<void> {
    if (this.opening) await this.ledger.close?.();
  }

  /** The name of a row that is not a counter's. No tag is `null`. */
  row(...parts: (string | number)[]): string {
    return JSON.stringify([this.namespace, null, ...parts]);
  }

  async reserve(row: string, reservation: Reservation, deadline: Deadline, batchSize = 0): Promise<bigint> {
    const send = async (): Promise<bigint> => this.ledger.reserve(row, { ...reservation });
    const high = await this.call(deadline, () => this.monitor.storeCall('ledger', batchSize, send));
    return checkHigh(high, row, reservation);
  }

  read(row: string, deadline: Deadline): Promise<bigint> {
    return this.reserve(row, { floor: 0n, size: 0n }, deadline);
  }

  /** Makes the row at least `floor`, and gives what it held. It reads first, so a row that is high enough is not locked. */
  async raise(row: string, floor: bigint, deadline: Deadline): Promise<bigint> {
    const high = await this.read(row, deadline);
    if (high < floor) await this.reserve(row, { floor, size: 0n }, deadline);
    return high;
  }

  /** Resolves once the ledger takes a write. All who ask meanwhile share that write. */
  probe(deadline = this.retrier.deadline()): Promise<unknown> {
    const write = (): Promise<bigint> => this.reserve(this.row('probe'), { floor: 0n, size: 1n }, deadline);
    return (this.probing ??= write().finally(() => (this.probing = undefined)));
  }

  /** Whether the ledger takes a write now. Tries once, and never rejects. */
  async health(): Promise<{ up: boolean }> {
    const { atMs } = this.retrier.deadline(this.retrier.timeoutMs / 3);
    const write = async (): Promise<unknown> =>
      this.ledger.reserve(this.row('probe'), { floor: 0n, size: 1n });
    const up = await keepAlive(this.attempt({ atMs }, write).then(Boolean, () => false));
    return { up };
  }

  /** Tries until the deadline, unless the app has turned retries off. */
  async call<T>(deadline: Deadline, work: () => Promise<T>): Promise<T> {
    for (let tries = 0; !this.retrier.closed; tries++) {
      try {
        deadline.lastError = this.lastError ?? LATE;
        const result = await this.semaphore.pass(() => this.attempt(deadline, work));
        deadline.lastError = undefined;
        return result;
      } catch (error) {
        if (!isTransient(error) || this.retrier.retries === 0) throw error;
        deadline.lastError = error;
        const backoffMs = BACKOFF_MS[tries] ?? LAST_BACKOFF_MS;
        if (timeLeftMs(deadline) <= backoffMs + this.retrier.marginMs) throw error;
        await systemClock.sleep(backoffMs);
        this.monitor.counts.retries++;
      }
    }
    throw closedError();
  }

  private async attempt<T>(deadline: Deadline, work: () => Promise<T>): Promise<T> {
    const [leftMs, answers] = [timeLeftMs(deadline), this.answers];
    if (leftMs <= 0) throw this.lastError ?? LATE;
    try {
      const result = await withTimeout(leftMs, NO_CALLER.runInAsyncScope(work), () => this.lastError ?? LATE);
      this.answers++;
      this.report(undefined);
      return result;
    } catch (cause) {
      const error = cause instanceof IdGenError ? cause : unavailable(reasonOf(cause));
      // While other requests are answered, the fault lies with this one.
      if (this.answers === answers && !error.facts.locked) this.report(error);
      throw error;
    }
  }

  private report(error: IdGenError | undefined): void {
    if (error && !this.lastError && !this.retrier.closed) this.monitor.log.warn(error.message);
    if (!error && this.lastError) this.monitor.log.log('The ledger is back.');
    this.lastError = error;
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
