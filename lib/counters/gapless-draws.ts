import { collect } from '../batching/together.js';
import { IdGenError } from '../errors.js';
import type { Run } from '../id/run.js';
import { checkHigh, type LedgerClient } from '../ledger/client.js';
import { byteOrder, dayRow, firstRow, max, numberAbove } from '../ledger/counter-row.js';
import type { NamedReservation } from '../ledger/ledger.js';
import { checkWon, claimScopes, claimTags, type Highs, outcomeOf, pinTag } from '../pins/in-transaction.js';
import type { Claim } from '../pins/pin.js';
import type { Pins } from '../pins/pins.js';
import type { NewPattern } from '../pins/scope-pins.js';
import { getOrAdd } from '../plumbing/lru-cache.js';
import type { Counter } from './counter.js';

/** Each try loses only to a transaction that has pinned another pattern. */
const MAX_PIN_TRIES = 20;

/** What one call wants of its transaction. */
export interface Draw<Result = unknown> {
  readonly counter: Counter;
  /** 0 for a `raise`. */
  readonly count: number;
  /** The numbers must lie above this one. */
  readonly floor: bigint;
  /** Whether the call gives a `series`. */
  readonly hasSeries: boolean;
  /** The pattern that its scope has yet to pin, if any. The answer can change once the tag's own is pinned. */
  unpinned(): NewPattern | undefined;
  /** For a `chronological` tag: its day as `yyyyMMdd`. A day that `mustBe` as given is refused if it is before the last. */
  readonly day: { value: bigint; mustBe: boolean } | undefined;
  /** Whether `print` can throw for a number that is too high. */
  readonly mayRefuse: boolean;
  /** `day` is the one that the numbers get. */
  print(run: Run, day: bigint | undefined): Result;
}

interface Asked {
  readonly transaction: unknown;
  /** A promise while the date is not known. */
  readonly draw: Draw | Promise<Draw>;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * Draws numbers inside the callers' transactions, so that a rollback gives them back. A call is sent at once, because one
 * object can stand for the transactions of many requests. Only the calls of one `together` share a statement, which
 * locks its rows in the order of their names. So two writes cannot deadlock.
 *
 * A row cannot be lowered. So a call that may yet be refused first locks and reads its rows, and writes only if it is not.
 */
export class GaplessDraws {
  /** The rows that a call has locked and has yet to write, each with the end of that call. */
  private readonly writing = new Map<string, Promise<unknown>>();

  constructor(
    private readonly client: LedgerClient,
    private readonly pins: Pins,
  ) {}

  draw<Result>(transaction: unknown, draw: Draw<Result> | Promise<Draw<Result>>): Promise<Result> {
    // It is not awaited if another call of its `together` is refused.
    if (draw instanceof Promise) draw.catch(() => undefined);
    return new Promise((resolve, reject) =>
      collect<Asked>({ transaction, draw, resolve, reject }, this.sendAll),
    );
  }

  private readonly sendAll = (all: Asked[]): void => {
    for (const transaction of new Set(all.map((asked) => asked.transaction))) {
      const asked = all.filter((one) => one.transaction === transaction);
      const draws = asked.map(({ draw }) => draw);
      (draws.every(this.isReady)
        ? this.write(transaction, draws)
        : this.prepareAndWrite(transaction, draws)
      ).then(
        (results) => asked.forEach(({ resolve }, at) => resolve(results[at])),
        (error: unknown) => asked.forEach(({ reject }) => reject(error)),
      );
    }
  };

  private readonly isReady = (draw: Asked['draw']): draw is Draw =>
    !(draw instanceof Promise) &&
    draw.counter.isPrepared &&
    this.pins.isBound(draw.counter.name.tag) &&
    !readsFirst(draw);

  /** `join` comes first, so that the draw is refused if the transaction ends while it waits. */
  private async prepareAndWrite(given: unknown, asked: Asked['draw'][]): Promise<unknown[]> {
    const { ledger } = this.client;
    const prepare = async (later: Asked['draw']): Promise<Draw> => {
      const draw = await later;
      if (!draw.counter.isPrepared) await draw.counter.prepare();
      return draw;
    };
    const [transaction, draws] = await Promise.all([
      ledger.join ? ledger.join(given) : given,
      Promise.all(asked.map(prepare)),
    ]);
    const tags = new Map<string, boolean>();
    for (const { counter, hasSeries } of draws)
      tags.set(counter.name.tag, tags.get(counter.name.tag) || hasSeries);
    const arePinned = await Promise.all(
      [...tags].map(([tag, hasSeries]) => pinTag(this.pins, tag, hasSeries)),
    );
    const toClaim = [...tags.keys()].filter((_, at) => !arePinned[at]);
    return toClaim.length > 0 || draws.some(readsFirst)
      ? this.lockAndWrite(transaction, draws, toClaim)
      : this.write(transaction, draws);
  }

  /** `tags` are those whose pins the ledger's own connection has not written in time. */
  private async lockAndWrite(transaction: unknown, draws: Draw[], tags: string[]): Promise<unknown[]> {
    const { namespace } = this.client;
    const ofCounters = draws.flatMap(({ counter, day }) =>
      day ? [counter.row, dayRow(namespace, counter.name)] : counter.row,
    );
    for (let tries = 0; tries < MAX_PIN_TRIES;) {
      const ofTags = await claimTags(this.pins, tags, tries > 0);
      const patterns = draws.flatMap((draw) => draw.unpinned() ?? []);
      const claims = [...ofTags, ...(await claimScopes(transaction, patterns, tries > 0))];
      const names = [...ofCounters, ...claims.map(({ change }) => change)];
      const highs = await this.reserve(
        transaction,
        names.map((name) => ({ name, floor: 0n, size: 0n })),
        0,
      );
      // This transaction has the locks now, so another call that has them too is one of its own. That one goes first.
      const earlier = names.flatMap((name) => this.writing.get(name) ?? []);
      if (earlier.length > 0) {
        await Promise.allSettled(earlier);
        continue;
      }
      if (claims.some((claim) => outcomeOf(claim, highs) === 'lost')) {
        tries++;
        continue;
      }

      const open = claims.filter((claim) => outcomeOf(claim, highs) === 'open');
      const days = this.daysOf(draws, highs);
      const firsts = this.firstsOf(draws, highs);
      const begun = draws.map((draw) => ({
        ...draw,
        floor: max(draw.floor, (firsts.get(draw.counter.row)?.floor ?? 1n) - 1n),
      }));
      const wanted = reservationsOf(begun);
      // A refusal comes here, before anything is written.
      printAll(
        draws,
        wanted,
        new Map(wanted.map(({ name, floor, size }) => [name, max(highs.get(name) ?? 0n, floor) + size])),
        days.ofDraws,
      );
      const seriesRows = draws.flatMap(({ hasSeries, counter: { name } }) =>
        hasSeries && tags.includes(name.tag) ? (this.pins.seriesRow(name.tag) ?? []) : [],
      );
      const rows = [...seriesRows, ...days.rows, ...firsts.values()];
      const written = this.write(transaction, begun, days.ofDraws, rows, open);
      for (const name of names) this.writing.set(name, written);
      return written.finally(() => names.forEach((name) => this.writing.delete(name)));
    }
    throw new IdGenError(
      'STATE_MISMATCH',
      'The patterns changed at every look. A transaction that brings two new ones needs a ledger with listIn.',
    );
  }

  /** By counter, for those that begin now at a series' start: the row that notes it for `audit`. */
  private firstsOf(draws: Draw[], highs: Highs): Map<string, NamedReservation> {
    const firsts = new Map<string, NamedReservation>();
    for (const { counter, count, floor } of draws) {
      const { first } = counter.rule;
      if (!first || highs.get(counter.row) || counter.seen > 0n || (count === 0 && floor < first)) continue;
      getOrAdd(firsts, counter.row, () => ({
        name: firstRow(this.client.namespace, counter.name),
        floor: first,
        size: 0n,
      }));
    }
    return firsts;
  }

  /** The day that each draw gets, and the rows that note each counter's last. */
  private daysOf(draws: Draw[], highs: Highs): { ofDraws: (bigint | undefined)[]; rows: NamedReservation[] } {
    const last = new Map<string, bigint>();
    const ofDraws = draws.map(({ counter, day }) => {
      if (!day) return undefined;
      const row = dayRow(this.client.namespace, counter.name);
      last.set(row, dayAfter(last.get(row) ?? highs.get(row) ?? 0n, day));
      return last.get(row);
    });
    return { ofDraws, rows: [...last].map(([name, floor]) => ({ name, floor, size: 0n })) };
  }

  private async write(
    transaction: unknown,
    draws: Draw[],
    days: (bigint | undefined)[] = [],
    others: NamedReservation[] = [],
    claims: Claim[] = [],
  ): Promise<unknown[]> {
    const wanted = reservationsOf(draws);
    const total = draws.reduce((sum, { count }) => sum + count, 0);
    const all = [...wanted, ...others, ...claims.flatMap(({ rows }) => rows)];
    const highs = await this.reserve(transaction, all, total);
    checkWon(claims, highs);
    return printAll(draws, wanted, highs, days);
  }

  /** A row that is listed twice is reserved once. */
  private async reserve(transaction: unknown, listed: NamedReservation[], batchSize: number): Promise<Highs> {
    const { ledger, identity, monitor } = this.client;
    const rows = listed.length > 1 ? [...new Map(listed.map((row) => [row.name, row])).values()] : listed;
    rows.sort((a, b) => byteOrder(a.name, b.name));
    const answer = await monitor.storeCall('ledger', batchSize, async () =>
      ledger.reserveIn?.(transaction, rows, identity.rowOf()),
    );
    return new Map(rows.map((row, at) => [row.name, checkHigh(answer?.[at], row.name, row)]));
  }
}

/** Whether what the draw writes, if anything, depends on what its rows hold. */
function readsFirst(draw: Draw): boolean {
  return (
    draw.mayRefuse ||
    draw.day !== undefined ||
    draw.counter.rule.first !== undefined ||
    draw.unpinned() !== undefined
  );
}

/** The day that a call gets in a counter whose last day is `last`. */
export function dayAfter(last: bigint, { value, mustBe }: NonNullable<Draw['day']>): bigint {
  if (value >= last || !mustBe) return max(value, last);
  const [date, lastDate] = [value, last].map((day) => String(day).replace(/(....)(..)/, '$1-$2-'));
  const message = `The date ${date} is before ${lastDate}, which has a number already. Numbers must follow their dates.`;
  throw new IdGenError('INVALID_ARGUMENT', message, { argument: 'date', lastDate });
}

/** One for each counter's row, for all its draws. */
function reservationsOf(draws: Draw[]): NamedReservation[] {
  const rows = new Map<string, NamedReservation>();
  for (const { counter, count, floor } of draws) {
    const [own, other] = [counter.reservation(count, max(counter.seen, floor)), rows.get(counter.row)];
    rows.set(counter.row, {
      name: counter.row,
      floor: max(own.floor, other?.floor ?? 0n),
      size: own.size + (other?.size ?? 0n),
    });
  }
  return [...rows.values()];
}

/** Shares the reserved numbers out among the draws, in their order. */
function printAll(
  draws: Draw[],
  wanted: NamedReservation[],
  highs: Highs,
  days: (bigint | undefined)[],
): unknown[] {
  const above = new Map(wanted.map(({ name, size }) => [name, (highs.get(name) ?? 0n) - size]));
  return draws.map(({ counter, count, print }, at) => {
    if (count === 0) return undefined;
    const run = counter.runOf(numberAbove(counter.rule, above.get(counter.row) ?? 0n), count);
    if (run.count < count) throw counter.exhausted();
    above.set(counter.row, run.at(count - 1));
    return print(run, days[at]);
  });
}
