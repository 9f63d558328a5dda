import { AsyncResource } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { IdGenError, quote, reasonOf } from '../errors.js';
import { type Deadline, TIMEOUT, withTimeout } from '../plumbing/deadline.js';
import type { Monitor, StoreCall } from '../plumbing/monitor.js';
import { Once, singleFlight } from '../plumbing/once.js';
import type { RetryPolicy } from '../plumbing/retry.js';
import { prefixOf } from './counter-row.js';
import { LedgerIdentity } from './identity.js';
import type { Ledger, LedgerPage, LedgerRow, Reservation } from './ledger.js';

const PAGE_ROWS = 2000;
const HIGH_LIMIT = 10n ** 20n;

/** Made at load, so that a ledger never sees the `AsyncLocalStorage` of the caller who happened to come first. */
const NO_CALLER = new AsyncResource('nestjs-idgen:ledger');

/** Calls a ledger, which may be the user's own, until a deadline, and checks its answers. */
export class LedgerClient {
  /** Why the ledger is down, while it is. */
  lastError: IdGenError | undefined = undefined;
  readonly identity = new LedgerIdentity(this);
  /** What a request that gets no answer fails with. A Redis reports its own silence. */
  private readonly late: IdGenError;
  /** The ledger's own rows as the boot read them, in one request. */
  private bootRows: Map<string, bigint> | undefined = undefined;
  /** A read that succeeds does not end a failure to write: the database may be read-only. */
  private failsWrites = false;
  private inFlight = 0;
  /** When it last answered, or got a request after a rest. */
  private heardAtMs = 0;
  private state: 'unopened' | 'open' | 'closing' = 'unopened';

  constructor(
    readonly ledger: Ledger,
    readonly namespace: string,
    readonly retryPolicy: RetryPolicy,
    readonly monitor: Monitor,
    /** Where the ledger lives. A Redis reports its own outages. */
    readonly store: StoreCall['store'] = 'ledger',
  ) {
    this.late = store === 'ledger' ? unavailable('It did not answer in time.') : TIMEOUT;
  }

  private readonly opening = new Once((): Promise<void> => {
    if (this.state === 'unopened') this.state = 'open';
    return this.call(this.retryPolicy.deadline(), async () => this.ledger.open?.());
  });

  /** Whoever needs the ledger calls this. It is opened once, and again only if that failed. */
  open(): Promise<void> {
    return this.opening.run();
  }

  /** Why the ledger holds calls up, if it does. */
  whyLate(): IdGenError | undefined {
    const isSilent = this.inFlight > 0 && performance.now() > this.heardAtMs + this.retryPolicy.timeoutMs / 2;
    return this.lastError ?? (isSilent ? this.late : undefined);
  }

  /** Opens the ledger and reads all its own rows, which then answer `recall` until `endBoot`. */
  async beginBoot(): Promise<void> {
    await this.open();
    this.bootRows = new Map((await this.ownRows()).map(({ name, high }) => [name, high]));
  }

  endBoot(): void {
    this.bootRows = undefined;
  }

  /** Reads one of the ledger's own rows, where an answer from the start of the boot will do. */
  async recall(row: string): Promise<bigint> {
    return this.bootRows ? (this.bootRows.get(row) ?? 0n) : this.read(row);
  }

  async recallAll(): Promise<LedgerRow[]> {
    if (!this.bootRows) return this.open().then(() => this.ownRows());
    return [...this.bootRows].map(([name, high]) => ({ name, high }));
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

  /** Makes the row at least `floor`, and gives its value. It reads first, so a row that is high enough is not locked. */
  async raise(row: string, floor: bigint, deadline?: Deadline): Promise<bigint> {
    const high = await this.read(row, deadline);
    return high < floor ? this.reserve(row, { floor, size: 0n }, deadline) : high;
  }

  list(prefix: string, page: LedgerPage, deadline = this.retryPolicy.deadline()): Promise<LedgerRow[]> {
    return this.call(deadline, () => this.ledger.list(prefix, page));
  }

  /** Every row whose name starts with `prefix`, in byte order. */
  listAll(prefix: string): Promise<LedgerRow[]> {
    return allPages((page) => this.list(prefix, page));
  }

  /** The same in a caller's transaction. It gives none where the ledger cannot. */
  listAllIn(transaction: unknown, prefix: string): Promise<LedgerRow[]> {
    return allPages(async (page) => this.ledger.listIn?.(transaction, prefix, page) ?? []);
  }

  private ownRows(): Promise<LedgerRow[]> {
    return this.listAll(prefixOf(this.namespace, null));
  }

  async now(): Promise<number> {
    const timeMs = Number(await this.call(this.retryPolicy.deadline(), async () => this.ledger.now?.()));
    if (timeMs > 0) return timeMs;
    throw new IdGenError('STATE_MISMATCH', "The ledger's now() must give Unix milliseconds.");
  }

  /** One try of a write. */
  readonly probe = singleFlight(() => {
    const deadline = this.retryPolicy.deadline(this.retryPolicy.timeoutMs / 2);
    return this.reserveOnce(this.row('probe'), { floor: 0n, size: 1n }, 0, deadline);
  });

  /** For the ledger's other methods. */
  call<T>(deadline: Deadline, work: () => Promise<T>): Promise<T> {
    return this.retry(deadline, () => this.attempt(deadline, false, work));
  }

  retry<T>(deadline: Deadline, attempt: () => Promise<T>): Promise<T> {
    return this.retryPolicy.retry(deadline, attempt, this.mayGoOn);
  }

  private readonly mayGoOn = (): boolean => this.state !== 'closing';

  private async attempt<T>(deadline: Deadline, writes: boolean, work: () => Promise<T>): Promise<T> {
    const [sentAtMs, lateError] = [performance.now(), this.lastError ?? this.late];
    if (sentAtMs >= deadline.atMs) throw lateError;
    if (this.inFlight++ === 0) this.heardAtMs = sentAtMs;
    deadline.lastError = lateError;
    try {
      const result = await withTimeout(
        deadline.atMs - sentAtMs,
        NO_CALLER.runInAsyncScope(work),
        () => lateError,
      );
      [this.heardAtMs, deadline.lastError] = [performance.now(), undefined];
      if (this.lastError && (writes || !this.failsWrites)) this.noteUp();
      return result;
    } catch (cause) {
      const error = cause instanceof IdGenError ? cause : unavailable(reasonOf(cause));
      // Silence while other requests are answered, a lock or damage concerns this row alone.
      const isOwnFault =
        (error === this.late && this.heardAtMs > sentAtMs) || error.facts.locked || error.facts.row;
      if (!isOwnFault && this.store === 'ledger') this.noteDown(error, writes);
      throw error;
    } finally {
      this.inFlight--;
    }
  }

  private noteDown(error: IdGenError, writes: boolean): void {
    if (!this.lastError && !this.retryPolicy.closed && this.state !== 'closing')
      this.monitor.log.warn(error.message);
    this.lastError = error;
    this.failsWrites ||= writes;
  }

  private noteUp(): void {
    this.monitor.log.log('The ledger is back.');
    [this.lastError, this.failsWrites] = [undefined, false];
  }
}

async function allPages(list: (page: LedgerPage) => Promise<LedgerRow[]>): Promise<LedgerRow[]> {
  const rows: LedgerRow[] = [];
  for (let page; !page || page.length === PAGE_ROWS; rows.push(...page)) {
    page = await list({ after: rows.at(-1)?.name, limit: PAGE_ROWS });
  }
  return rows;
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
