// Finds the numbers of a counter that nobody got, and that nothing excuses.

/** A counter's scope and period, together its series, stand before the last ten digits of a number. */
export const COUNT_DIGITS = 10;

const SERIES_SIZE = 10n ** BigInt(COUNT_DIGITS);

export const seriesOf = (number: bigint) => number / SERIES_SIZE;

interface Span {
  startMs: number;
  endMs: number;
}

/** Up to `count` numbers that the ledger may have reserved in this time, and that could not reach their caller. */
export interface Loss extends Span {
  tag: string;
  count: number;
}

/** Consecutive numbers, and the time in which they were reserved. */
interface Stretch extends Span {
  first: bigint;
  last: bigint;
}

export interface Gap extends Stretch {
  count: number;
}

/** The numbers of one tag, of which every series starts at 1. */
export class GapFinder {
  readonly stretches: Stretch[] = [];
  /** Callers asked to skip the numbers up to each of these. */
  readonly skips: bigint[] = [];
  readonly losses: Loss[] = [];

  /** A loss excuses only gaps that arose while it lasted, and each of its numbers excuses one. */
  *unexcused(): Generator<Gap> {
    const losses = this.losses.map((loss) => ({ ...loss })).sort((a, b) => a.endMs - b.endMs);
    // The gap that ends first takes from the loss that ends first, which leaves the most for later gaps.
    for (const gap of [...this.unasked()].sort((a, b) => a.endMs - b.endMs)) {
      for (const loss of losses) {
        if (loss.endMs < gap.startMs || loss.startMs > gap.endMs) continue;
        const excused = Math.min(loss.count, gap.count);
        loss.count -= excused;
        gap.count -= excused;
      }
      if (gap.count > 0) yield gap;
    }
  }

  /** A gap arose after the call below it started, and before the call above it ended. */
  private *unasked(): Generator<Gap> {
    let below = { last: -1n, startMs: -Infinity };
    for (const above of this.stretches.toSorted((a, b) => Number(a.first - b.first))) {
      const zero = seriesOf(above.first) * SERIES_SIZE;
      if (below.last < zero) below = { last: zero, startMs: -Infinity };
      const last = above.first - 1n;
      if (last > below.last) {
        const first = this.skips.reduce(
          (at, skip) => (skip >= at && skip <= last ? skip + 1n : at),
          below.last + 1n,
        );
        yield { first, last, count: Number(last - first) + 1, startMs: below.startMs, endMs: above.endMs };
      }
      if (above.last > below.last) below = above;
    }
  }
}
