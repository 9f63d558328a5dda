import { IdGenError } from '../../errors.js';
import { Gatherer } from '../../plumbing/gather.js';
import { getOrAdd } from '../../plumbing/lru-cache.js';
import { merge, shareOut } from '../rows.js';
import { BATCH_WAIT_MS, type Statements } from './dialect.js';
import { BATCH_HEX_LENGTH, byName, readCell, type Entry, weightOf } from './rows.js';
import { isLocked, type Session } from './session.js';

/** How long a part of a batch waits, while its locked rows are searched for. */
const SEARCH_WAIT_MS = 10;
/** The rows that are known to be locked share this wait in each round. */
const ROUND_WAIT_MS = 250;

interface Write extends Entry {
  /** The `performance.now()` after which it no longer waits for a locked row. */
  giveUpAt: number;
}

/** A write's new `high`. It is a promise if this write must wait or fails, while the others of its batch go on. */
type Answer = bigint | Promise<bigint>;

/** Raises rows. Waiting writes share one statement and one write to disk. */
export class Writer {
  readonly #batches = new Gatherer<Write, Answer>(
    (take) => this.#writeBatch(take),
    BATCH_HEX_LENGTH,
    ({ nameHex }) => weightOf(nameHex),
  );
  readonly #lockedRows: LockedRows;

  constructor(
    private readonly main: Session,
    spare: Session,
    private readonly sql: Statements,
  ) {
    this.#lockedRows = new LockedRows(spare, sql, (write) => this.#add(write));
  }

  /** `patienceMs` is how long to go on trying while another transaction holds the row. */
  write({ nameHex, floor, size }: Entry, patienceMs: number): Promise<bigint> {
    const write = { nameHex, floor, size, giveUpAt: performance.now() + patienceMs };
    return this.#lockedRows.has(nameHex) ? this.#lockedRows.waitFor(write) : this.#add(write);
  }

  #add(write: Write): Promise<bigint> {
    return this.#batches.add(write) as Promise<bigint>;
  }

  async #writeBatch(take: () => readonly Write[]): Promise<Answer[]> {
    try {
      return await send(this.main, this.sql, take, BATCH_WAIT_MS);
    } catch (error) {
      if (!isLocked(error)) throw error;
      return this.#lockedRows.takeOver(take(), error);
    }
  }
}

/** Runs the writes as one statement, and gives their answers in their order. It takes them once the connection is free. */
async function send(
  session: Session,
  sql: Statements,
  take: () => readonly Write[],
  lockWaitMs: number,
): Promise<Answer[]> {
  let rows: Row<Write>[] = [];
  const cells = await session.run(() => {
    rows = rowsOf(take());
    return sql.write(rows, lockWaitMs);
  });
  if (cells.length !== rows.length) {
    throw session.error('STATE_MISMATCH', 'the table does not hold one row for each name');
  }
  const answers = new Map<Write, Answer | undefined>();
  rows.forEach(({ nameHex, writes }, at) => {
    const high = readCell(nameHex, cells[at]);
    const shares =
      high instanceof IdGenError ? writes.map(() => Promise.reject(high)) : shareOut(high, writes);
    writes.forEach((write, index) => answers.set(write, shares[index]));
  });
  return take().map((write) => answers.get(write) as Answer);
}

/** All the writes of one row, as one reservation. */
interface Row<One extends Write> extends Entry {
  writes: One[];
}

/** In the order in which the rows are locked. */
function rowsOf<One extends Write>(all: readonly One[]): Row<One>[] {
  const byRow = new Map<string, One[]>();
  for (const write of all) getOrAdd(byRow, write.nameHex, () => []).push(write);
  const rows = Array.from(byRow, ([nameHex, writes]) => {
    const { floor, size } = merge(writes);
    return { nameHex, floor, size, writes };
  });
  return rows.sort(byName);
}

interface Waiter extends Write {
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

/**
 * Finishes, on a second connection, the batches that met a locked row. A batch is halved until its locked rows stand
 * alone, and those are tried in turn. So a long transaction holds up only the rows that it has locked.
 */
class LockedRows {
  /** Parts of batches that may hold a locked row. */
  readonly #suspects: Waiter[][] = [];
  /** The waiters of each row that is known to be locked. */
  readonly #locked = new Map<string, Waiter[]>();
  /** The locked row that is being tried. */
  #trying?: string;
  #isRetrying = false;

  /** `sendBack` gives a write to the main connection again. */
  constructor(
    private readonly spare: Session,
    private readonly sql: Statements,
    private readonly sendBack: (write: Write) => Promise<bigint>,
  ) {}

  has(nameHex: string): boolean {
    return nameHex === this.#trying || this.#locked.has(nameHex);
  }

  /** For a write of a row that it `has`. */
  waitFor(write: Write): Promise<bigint> {
    return new Promise((resolve, reject) => this.#addLocked({ ...write, resolve, reject }));
  }

  takeOver(batch: readonly Write[], error: IdGenError): Promise<bigint>[] {
    const waiters: Waiter[] = [];
    const answers = batch.map(
      (write) => new Promise<bigint>((resolve, reject) => waiters.push({ ...write, resolve, reject })),
    );
    this.#setAside(waiters, error);
    if (!this.#isRetrying) void this.#retryAll();
    return answers;
  }

  #addLocked(waiter: Waiter): void {
    getOrAdd(this.#locked, waiter.nameHex, () => []).push(waiter);
  }

  #setAside(waiters: readonly Waiter[], error: IdGenError): void {
    const rows = rowsOf(waiters).map(({ writes }) => writes);
    if (rows.length > 1) {
      const half = rows.length >> 1;
      this.#suspects.push(rows.slice(0, half).flat(), rows.slice(half).flat());
      return;
    }
    const now = performance.now();
    for (const waiter of waiters) {
      if (now < waiter.giveUpAt) this.#addLocked(waiter);
      else waiter.reject(error);
    }
  }

  /** The two kinds of work take turns, so that neither starves the other. */
  async #retryAll(): Promise<void> {
    this.#isRetrying = true;
    while (this.#suspects.length > 0 || this.#locked.size > 0) {
      const suspects = this.#suspects.shift();
      if (suspects) await this.#retry(suspects, SEARCH_WAIT_MS);
      const [next] = this.#locked;
      if (!next) continue;
      const [nameHex, waiters] = next;
      const shareMs = this.#suspects.length > 0 ? 0 : Math.floor(ROUND_WAIT_MS / this.#locked.size);
      this.#locked.delete(nameHex);
      this.#trying = nameHex;
      await this.#retry(waiters, Math.max(SEARCH_WAIT_MS, shareMs));
      this.#trying = undefined;
    }
    this.#isRetrying = false;
  }

  async #retry(waiters: readonly Waiter[], lockWaitMs: number): Promise<void> {
    try {
      const answers = await send(this.spare, this.sql, () => waiters, lockWaitMs);
      answers.forEach((answer, at) => waiters[at]?.resolve(answer));
      for (const { nameHex } of waiters) this.#release(nameHex);
    } catch (error) {
      if (isLocked(error)) return this.#setAside(waiters, error);
      for (const { reject } of [waiters, ...this.#suspects.splice(0), ...this.#locked.values()].flat())
        reject(error);
      this.#locked.clear();
    }
  }

  /** The row is free, so the writes that came while it was being tried go back to the main connection. */
  #release(nameHex: string): void {
    for (const waiter of this.#locked.get(nameHex) ?? []) waiter.resolve(this.sendBack(waiter));
    this.#locked.delete(nameHex);
  }
}
