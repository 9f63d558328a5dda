import { IdGenError } from '../../errors.js';
import { Gatherer } from '../../plumbing/gather.js';
import { BATCH_WAIT_MS, type Statements } from './dialect.js';
import { BATCH_HEX_LENGTH, byName, readCell, type Entry, merge, shareOut, weightOf } from './rows.js';
import { isLocked, type Session } from './session.js';

/** How long a part of a batch waits, while its locked rows are searched for. */
const SEARCH_WAIT_MS = 10;
/** The rows that are known to be locked share this wait in each round. */
const ROUND_WAIT_MS = 250;

interface PendingWrite extends Entry {
  /** The `performance.now()` after which it no longer waits for a locked row. */
  giveUpAt: number;
  resolve(high: bigint): void;
  reject(error: unknown): void;
}

/** All the waiters for one row, as one reservation. */
interface RowWrite extends Entry {
  waiters: PendingWrite[];
}

function addWaiter(jobs: Map<string, RowWrite>, waiter: PendingWrite): void {
  const { nameHex, floor, size } = waiter;
  const job = jobs.get(nameHex);
  if (!job) return void jobs.set(nameHex, { nameHex, floor, size, waiters: [waiter] });
  job.waiters.push(waiter);
  Object.assign(job, merge([job, waiter]));
}

/** In the order in which their rows are locked. */
function jobsOf(waiters: readonly PendingWrite[]): RowWrite[] {
  const jobs = new Map<string, RowWrite>();
  for (const waiter of waiters) addWaiter(jobs, waiter);
  return [...jobs.values()].sort(byName);
}

function settle({ nameHex, waiters }: RowWrite, cell: string | undefined): void {
  const high = readCell(nameHex, cell);
  if (high instanceof IdGenError) waiters.forEach(({ reject }) => reject(high));
  else shareOut(high, waiters).forEach((share, at) => waiters[at]?.resolve(share));
}

function rejectAll(jobs: Iterable<RowWrite>, error: unknown): void {
  for (const { waiters } of jobs) for (const { reject } of waiters) reject(error);
}

/**
 * Raises rows. Waiting reservations share one statement and one write to disk.
 *
 * A batch that meets a locked row moves to a second connection. There it is halved until the locked rows stand
 * alone, and those are tried in turn. So a long transaction holds up only the rows that it has locked.
 */
export class Writer {
  /** Each waiter is answered by itself, as some of a batch may have to wait for a lock. */
  readonly #batches = new Gatherer<PendingWrite, void>(
    (take) => this.#sendBatch(take).then(() => []),
    BATCH_HEX_LENGTH,
    ({ nameHex }) => weightOf(nameHex),
  );
  /** Parts of batches that may hold a locked row. */
  readonly #suspects: RowWrite[][] = [];
  readonly #locked = new Map<string, RowWrite>();
  /** The locked row that is being tried. */
  #trying?: string;
  #isRetrying = false;

  constructor(
    private readonly main: Session,
    private readonly spare: Session,
    private readonly sql: Statements,
  ) {}

  /** `patienceMs` is how long to go on trying while another transaction holds the row. */
  write(entry: Entry, patienceMs: number): Promise<bigint> {
    return new Promise((resolve, reject) => {
      const { nameHex, floor, size } = entry;
      const waiter = { nameHex, floor, size, giveUpAt: performance.now() + patienceMs, resolve, reject };
      if (nameHex === this.#trying || this.#locked.has(nameHex)) return addWaiter(this.#locked, waiter);
      void this.#batches.add(waiter);
    });
  }

  /** Sends those who came while a row was being tried back to the main connection, now that the row is free. */
  #release({ nameHex }: RowWrite): void {
    for (const waiter of this.#locked.get(nameHex)?.waiters ?? []) void this.#batches.add(waiter);
    this.#locked.delete(nameHex);
  }

  async #send(session: Session, jobs: () => readonly RowWrite[], lockWaitMs: number): Promise<void> {
    const cells = await session.run(() => this.sql.write(jobs(), lockWaitMs));
    if (cells.length !== jobs().length) {
      throw session.error('STATE_MISMATCH', 'the table does not hold one row for each name');
    }
    jobs().forEach((job, index) => settle(job, cells[index]));
  }

  async #sendBatch(take: () => readonly PendingWrite[]): Promise<void> {
    let batch: RowWrite[] | undefined;
    const jobs = (): RowWrite[] => (batch ??= jobsOf(take()));
    try {
      await this.#send(this.main, jobs, BATCH_WAIT_MS);
    } catch (error) {
      if (!isLocked(error)) return rejectAll(jobs(), error);
      this.#setAside(jobs(), error);
      if (!this.#isRetrying) void this.#retry();
    }
  }

  #setAside(batch: readonly RowWrite[], error: IdGenError): void {
    if (batch.length > 1) {
      const half = batch.length >> 1;
      this.#suspects.push(batch.slice(0, half), batch.slice(half));
      return;
    }
    const now = performance.now();
    for (const waiter of batch.flatMap(({ waiters }) => waiters)) {
      if (now < waiter.giveUpAt) addWaiter(this.#locked, waiter);
      else waiter.reject(error);
    }
  }

  /** The two kinds of work take turns, so that neither starves the other. */
  async #retry(): Promise<void> {
    this.#isRetrying = true;
    while (this.#suspects.length > 0 || this.#locked.size > 0) {
      const suspects = this.#suspects.shift();
      if (suspects) await this.#retryBatch(suspects, SEARCH_WAIT_MS);
      const [job] = this.#locked.values();
      if (!job) continue;
      const shareMs = this.#suspects.length > 0 ? 0 : Math.floor(ROUND_WAIT_MS / this.#locked.size);
      this.#locked.delete((this.#trying = job.nameHex));
      await this.#retryBatch([job], Math.max(SEARCH_WAIT_MS, shareMs));
      this.#trying = undefined;
    }
    this.#isRetrying = false;
  }

  async #retryBatch(batch: readonly RowWrite[], lockWaitMs: number): Promise<void> {
    try {
      await this.#send(this.spare, () => batch, lockWaitMs);
      for (const job of batch) this.#release(job);
    } catch (error) {
      if (isLocked(error)) return this.#setAside(batch, error);
      rejectAll([...batch, ...this.#suspects.splice(0).flat(), ...this.#locked.values()], error);
      this.#locked.clear();
    }
  }
}
