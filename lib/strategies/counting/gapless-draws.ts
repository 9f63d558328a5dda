import { collect } from '../../batching/together.js';
import type { Run } from '../../id/run.js';
import { checkHigh } from '../../ledger/client.js';
import { numberAbove } from '../../ledger/counter-row.js';
import type { Ledger } from '../../ledger/ledger.js';
import type { Context } from '../strategy.js';
import type { Counter } from './counter.js';

interface Draw {
  readonly transaction: unknown;
  readonly counter: Counter;
  readonly count: number;
  resolve(run: Run): void;
  reject(error: unknown): void;
}

/**
 * Draws numbers inside the callers' transactions, so that a rollback gives them back. A call is sent at once, because one
 * object can stand for the transactions of many requests. Only the calls of one `together` share a statement, which
 * locks its rows in the order of their names. So two writes cannot deadlock.
 */
export class GaplessDraws {
  constructor(
    private readonly reserveIn: NonNullable<Ledger['reserveIn']>,
    private readonly join: Ledger['join'],
    private readonly context: Pick<Context, 'retryPolicy' | 'monitor' | 'safeguards'>,
  ) {}

  draw(transaction: unknown, counter: Counter, count: number): Promise<Run> {
    return new Promise((resolve, reject) =>
      collect({ transaction, counter, count, resolve, reject }, this.sendAll),
    );
  }

  private readonly sendAll = (all: Draw[]): void => {
    for (const transaction of new Set(all.map((draw) => draw.transaction))) {
      const draws = all.filter((draw) => draw.transaction === transaction);
      this.send(transaction, draws).catch((error: unknown) => draws.forEach(({ reject }) => reject(error)));
    }
  };

  private async send(transaction: unknown, draws: Draw[]): Promise<void> {
    const { retryPolicy, monitor, safeguards } = this.context;
    const counters = [...new Set(draws.map(({ counter }) => counter))].filter(({ isAdopted }) => !isAdopted);
    if (counters.length > 0) {
      [transaction] = await Promise.all([
        this.join ? this.join(transaction) : transaction,
        ...counters.map((counter) => counter.prepare(retryPolicy.deadline()).then(() => counter.adopt())),
      ]);
    }
    const byRow = new Map<string, { counter: Counter; count: number; draws: Draw[] }>();
    for (const draw of draws) {
      const row = byRow.get(draw.counter.row) ?? { counter: draw.counter, count: 0, draws: [] };
      byRow.set(draw.counter.row, row);
      row.count += draw.count;
      row.draws.push(draw);
    }
    const rows = [...byRow]
      .sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)))
      .map(([name, row]) => ({ ...row, reservation: { name, ...row.counter.reservation(row.count) } }));

    const total = draws.reduce((sum, { count }) => sum + count, 0);
    const reservations = rows.map(({ reservation }) => reservation);
    const proof = safeguards.identity?.proof() ?? '';
    const highs = await monitor.storeCall('ledger', total, () =>
      this.reserveIn(transaction, reservations, proof),
    );
    const runs = rows.flatMap(({ counter, reservation, draws }, at) => {
      const { rule } = counter.setup;
      let first = numberAbove(rule, checkHigh(highs[at], reservation.name, reservation) - reservation.size);
      return draws.map((draw) => {
        const run = counter.boundedRun(first, draw.count);
        if (run.count < draw.count) throw counter.exhausted();
        first += BigInt(draw.count) * BigInt(rule.step);
        return { draw, run };
      });
    });
    for (const { draw, run } of runs) draw.resolve(run);
  }
}
