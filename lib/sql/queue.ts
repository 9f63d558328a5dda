import type { Reservation } from '../generators/ledger.js';
import type { Entry } from './dialect.js';

/**
 * A batch's reply must fit the socket's buffers, or a paused process would keep its rows locked.
 * This allows about 200 names of usual length.
 */
const BATCH_BYTES = 32_768;
const ROW_OVERHEAD_BYTES = 64;

interface Waiter extends Reservation {
  resolve(high: bigint): void;
  reject(error: unknown): void;
}

/** All waiting reservations of one name, as one. */
export class Group implements Entry {
  floor = 0n;
  size = 0n;
  readonly #waiters: Waiter[] = [];

  constructor(readonly nameHex: string) {}

  add(waiter: Waiter): void {
    if (waiter.floor > this.floor) this.floor = waiter.floor;
    this.size += waiter.size;
    this.#waiters.push(waiter);
  }

  /** Shares out the numbers up to `high`, as if the highest floor had been served first. */
  resolve(high: bigint): void {
    let end = high - this.size;
    for (const waiter of this.#waiters.sort((a, b) => Number(b.floor - a.floor))) {
      end += waiter.size;
      waiter.resolve(end);
    }
  }

  reject(error: unknown): void {
    for (const waiter of this.#waiters) waiter.reject(error);
  }
}

/** Reservations that wait for a connection. They leave in batches, so that many share one write to disk. */
export class Queue {
  readonly #groups = new Map<string, Group>();

  get isEmpty(): boolean {
    return this.#groups.size === 0;
  }

  add(nameHex: string, { floor, size }: Reservation): Promise<bigint> {
    const group = this.#groups.get(nameHex) ?? new Group(nameHex);
    this.#groups.set(nameHex, group);
    return new Promise((resolve, reject) => group.add({ floor, size, resolve, reject }));
  }

  /** The oldest groups, sorted by name: every process locks rows in that order, so none deadlocks. */
  takeBatch(): Group[] {
    const batch: Group[] = [];
    let bytes = 0;
    for (const [nameHex, group] of this.#groups) {
      bytes += nameHex.length + ROW_OVERHEAD_BYTES;
      if (bytes > BATCH_BYTES) break;
      this.#groups.delete(nameHex);
      batch.push(group);
    }
    return batch.sort((a, b) => (a.nameHex < b.nameHex ? -1 : 1));
  }

  rejectAll(error: unknown): void {
    for (const group of this.#groups.values()) group.reject(error);
    this.#groups.clear();
  }
}
