// A ledger with a database's transactions: row locks, writes that others see after the commit, and deadlocks.
import type { Ledger, LedgerPage, NamedReservation } from '../../lib/ledger/ledger.js';
import type { App, Site } from './site.js';

type Rows = Map<string, bigint>;

export class Transaction {
  readonly writes: Rows = new Map();
  /** What its reads see, where they repeat as on MySQL. */
  snapshot?: Rows;
  waitsFor?: Transaction;
  isOpen = true;
  release!: () => void;
  readonly ended = new Promise<void>((resolve) => (this.release = resolve));
  /** Its statements run one after another. */
  last: Promise<unknown> = Promise.resolve();
}

export const failure = (code: string) => Object.assign(new Error(code), { code });

export class Database {
  /** What is committed. */
  rows: Rows = new Map();
  offsetMs = 0;
  isDown = false;
  readsRepeat = false;
  /** How long a statement takes to arrive on the ledger's own connection. */
  ownDelayMs = (_app: App) => this.site.world.delayMs();
  private readonly locks = new Map<string, Transaction>();

  constructor(private readonly site: Site) {}

  ledgerOf(app: App): Ledger {
    const { site } = this;
    const own = <T>(run: () => T | Promise<T>) =>
      site.ask(app, () => (this.isDown ? Promise.reject(failure('DOWN')) : run()), this.ownDelayMs(app));
    const inside = <T>(transaction: Transaction, run: () => T | Promise<T>) => {
      const send = () => site.ask(app, () => (transaction.isOpen ? run() : Promise.reject(failure('ENDED'))));
      return (transaction.last = transaction.last.then(send, send));
    };
    return {
      reserve: (name, reservation) => own(() => this.reserveAlone({ name, ...reservation })),
      list: (prefix, page) => own(() => list(this.rows, prefix, page)),
      now: () => own(() => Math.floor(site.time.nowMs + this.offsetMs)),
      place: () => own(() => 'simulated'),
      join: (transaction: Transaction) => inside(transaction, () => transaction),
      reserveIn: (transaction: Transaction, rows) => inside(transaction, () => this.write(transaction, rows)),
      listIn: (transaction: Transaction, prefix, page) =>
        inside(transaction, () => {
          const seen = this.readsRepeat ? (transaction.snapshot ??= new Map(this.rows)) : this.rows;
          return list(new Map([...seen, ...transaction.writes]), prefix, page);
        }),
    };
  }

  end(transaction: Transaction, how: 'commit' | 'rollback') {
    if (!transaction.isOpen) return;
    transaction.isOpen = false;
    if (how === 'commit') for (const [name, high] of transaction.writes) this.rows.set(name, high);
    for (const [name, holder] of this.locks) if (holder === transaction) this.locks.delete(name);
    transaction.release();
  }

  /** A read takes no lock. */
  private async reserveAlone(row: NamedReservation) {
    if (row.floor + row.size === 0n) return this.rows.get(row.name) ?? 0n;
    const transaction = new Transaction();
    const [high] = await this.write(transaction, [row]);
    this.end(transaction, 'commit');
    return high;
  }

  private async write(transaction: Transaction, rows: readonly NamedReservation[]) {
    const highs = [];
    for (const { name, floor, size } of rows) {
      for (let holder; (holder = this.locks.get(name)) && holder !== transaction;)
        await this.waitFor(holder, transaction);
      this.locks.set(name, transaction);
      const stored = transaction.writes.get(name) ?? this.rows.get(name) ?? 0n;
      const high = (stored > floor ? stored : floor) + size;
      if (high > stored) transaction.writes.set(name, high);
      highs.push(high);
    }
    return highs;
  }

  private async waitFor(holder: Transaction, waiter: Transaction) {
    for (let other = holder.waitsFor; other; other = other.waitsFor) {
      if (other !== waiter) continue;
      this.end(waiter, 'rollback');
      throw failure('DEADLOCK');
    }
    waiter.waitsFor = holder;
    await holder.ended;
    waiter.waitsFor = undefined;
  }
}

function list(rows: Rows, prefix: string, { after = '', limit }: LedgerPage) {
  const names = [...rows.keys()].filter((name) => name.startsWith(prefix) && name > after).sort();
  return names.slice(0, limit).map((name) => ({ name, high: rows.get(name)! }));
}
