import { withTimeout } from '../plumbing/deadline.js';
import { collect } from '../batching/together.js';
import type { Run } from '../id/run.js';
import { checkHigh, type LedgerClient } from '../ledger/client.js';
import { numberAbove } from '../ledger/counter-row.js';
import type { NamedReservation } from '../ledger/ledger.js';
import type { Pins } from '../pins/pins.js';
import type { Counter } from './counter.js';

/** How long the ledger's own connection gets to pin a pattern. */
const PIN_MS = 250;
const NOT_IN_TIME = new Error('The pattern is not pinned yet.');

interface Draw<Found = Counter> {
  readonly transaction: unknown;
  /** A promise while the date is not known. */
  readonly counter: Found;
  readonly count: number;
  resolve(run: Run): void;
  reject(error: unknown): void;
}

type Asked = Draw<Counter | Promise<Counter>>;

/** A pin that a transaction must write itself. `check` throws if another pattern came first, and clashes. */
interface PinInTransaction {
  readonly rows: readonly NamedReservation[];
  check(highOf: (row: NamedReservation) => bigint): Promise<void>;
}

/**
 * Draws numbers inside the callers' transactions, so that a rollback gives them back. A call is sent at once, because one
 * object can stand for the transactions of many requests. Only the calls of one `together` share a statement, which
 * locks its rows in the order of their names. So two writes cannot deadlock.
 */
export class GaplessDraws {
  constructor(
    private readonly client: LedgerClient,
    private readonly pins: Pins,
  ) {}

  draw(transaction: unknown, counter: Asked['counter'], count: number): Promise<Run> {
    return new Promise((resolve, reject) =>
      collect({ transaction, counter, count, resolve, reject }, this.sendAll),
    );
  }

  private readonly sendAll = (all: Asked[]): void => {
    for (const transaction of new Set(all.map((draw) => draw.transaction))) {
      const draws = all.filter((draw) => draw.transaction === transaction);
      const sent = draws.every(this.isReady)
        ? this.send(transaction, draws, [])
        : this.prepareAndSend(transaction, draws);
      sent.catch((error: unknown) => draws.forEach(({ reject }) => reject(error)));
    }
  };

  private readonly isReady = (draw: Asked): draw is Draw =>
    !(draw.counter instanceof Promise) && draw.counter.isPrepared && this.pins.isBound(draw.counter.name.tag);

  /** `join` comes first, so that the draw is refused if the transaction ends while it waits. */
  private async prepareAndSend(given: unknown, asked: Asked[]): Promise<void> {
    const { ledger } = this.client;
    const prepare = async (draw: Asked): Promise<Draw> => {
      const counter = await draw.counter;
      await counter.prepare();
      return { ...draw, counter };
    };
    const [transaction, draws] = await Promise.all([
      ledger.join ? ledger.join(given) : given,
      Promise.all(asked.map(prepare)),
    ]);
    const tags = [...new Set(draws.map(({ counter }) => counter.name.tag))].filter(
      (tag) => !this.pins.isBound(tag),
    );
    await this.send(transaction, draws, (await Promise.all(tags.map((tag) => this.pin(tag)))).flat());
  }

  /**
   * On the ledger's own connection, a pin holds up no other transaction. But behind a pooler, that connection may wait
   * for the very transactions that wait for the pin. Then the transaction writes it.
   */
  private async pin(tag: string): Promise<PinInTransaction[]> {
    const binding = this.pins.bind(tag);
    try {
      return await withTimeout(PIN_MS, binding, () => NOT_IN_TIME).then(() => []);
    } catch (error) {
      if (error !== NOT_IN_TIME) throw error;
      const claim = this.pins.claim(tag);
      if (!claim) return binding.then(() => []);
      const { rows, hasWon } = claim;
      return [{ rows, check: async (highOf) => (hasWon(highOf(rows[1])) ? undefined : binding) }];
    }
  }

  private async send(transaction: unknown, draws: Draw[], pins: PinInTransaction[]): Promise<void> {
    const { ledger, identity, monitor } = this.client;
    const counts = new Map<string, { counter: Counter; count: number }>();
    for (const { counter, count } of draws) {
      counts.set(counter.row, { counter, count: count + (counts.get(counter.row)?.count ?? 0) });
    }
    const wanted = [...counts].map(([name, { counter, count }]) => ({ name, ...counter.reservation(count) }));
    // The tags of the option `default` share one pin.
    const rows = [
      ...new Map([...wanted, ...pins.flatMap(({ rows }) => rows)].map((row) => [row.name, row])).values(),
    ];
    rows.sort((a, b) => Buffer.compare(Buffer.from(a.name), Buffer.from(b.name)));

    const total = draws.reduce((sum, { count }) => sum + count, 0);
    const answer = await monitor.storeCall('ledger', total, async () =>
      ledger.reserveIn?.(transaction, rows, identity.rowOf()),
    );
    const highs = new Map(rows.map((row, at) => [row.name, checkHigh(answer?.[at], row.name, row)]));
    for (const { check } of pins) await check(({ name }) => highs.get(name) ?? 0n);

    const above = new Map(wanted.map(({ name, size }) => [name, (highs.get(name) ?? 0n) - size]));
    const runs = draws.map(({ counter, count }) => {
      const run = counter.runOf(numberAbove(counter.setup.rule, above.get(counter.row) ?? 0n), count);
      if (run.count < count) throw counter.exhausted();
      above.set(counter.row, run.at(count - 1));
      return run;
    });
    runs.forEach((run, at) => draws[at]?.resolve(run));
  }
}
