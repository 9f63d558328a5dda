// The one checker behind the fault tests and `npm run chaos`. It looks for repeats, wrong order and gaps.
// It keeps no ID: only the two ends of each stretch of consecutive IDs, and the times of the calls.
import { GapFinder, seriesOf, type Loss } from './gaps.js';

/** One finished call. An app reports the calls of a tag in the order in which it made them. */
export interface Call {
  tag: string;
  startMs: number;
  endMs: number;
  /** What it got, as the first and last ID of each consecutive stretch. Empty for a failure or a `raise`. */
  stretches: bigint[];
  /** It asked that the numbers up to this one be skipped, with `atLeast` or `raise`. */
  skipsTo?: bigint;
  /** The code and message of its `IdGenError`. */
  code?: string;
  message?: string;
  /** A promise that the call broke on its own: it overran its deadline, say. */
  defect?: string;
}

export interface TagRule {
  /** Tags of one space must not share an ID. */
  space: string;
  order: 'process' | 'shared' | 'none';
  /** A `counter` or `serial` that counts 1, 2, 3. */
  isCounter?: boolean;
  /** Calls choose their scope or period, so the order holds only inside each. */
  hasSeries?: boolean;
}

export interface Verdict {
  ids: number;
  repeats: number;
  /** Calls that got an ID below one that they had to exceed. */
  outOfOrder: number;
  /** Numbers that were skipped, though no caller asked for that and no reply from the ledger was lost. */
  gaps: number;
  defects: number;
  /** Failed calls, by code. */
  errors: Record<string, number>;
  /** The first few findings, in words. */
  findings: string[];
}

export const emptyVerdict = (): Verdict => ({
  ids: 0,
  repeats: 0,
  outOfOrder: 0,
  gaps: 0,
  defects: 0,
  errors: {},
  findings: [],
});

const MAX_FINDINGS = 10;
const ABOVE_ALL = 2n ** 63n - 1n;

export function toStretches(ids: bigint[]): bigint[] {
  const stretches: bigint[] = [];
  for (const id of ids) {
    if (stretches.at(-1) === id - 1n) stretches[stretches.length - 1] = id;
    else stretches.push(id, id);
  }
  return stretches;
}

/** A growing list at 8 bytes a value. */
class Column {
  private store = new BigInt64Array(16);
  private length = 0;

  push(value: bigint): void {
    if (this.length === this.store.length) {
      const full = this.store;
      this.store = new BigInt64Array(2 * full.length);
      this.store.set(full);
    }
    this.store[this.length++] = value;
  }

  get values(): BigInt64Array {
    return this.store.subarray(0, this.length);
  }
}

function entry<T>(map: Map<string, T>, key: string, create: () => T): T {
  if (!map.has(key)) map.set(key, create());
  return map.get(key)!;
}

const micros = (ms: number) => BigInt(Math.round(ms * 1000));

const indexesBy = (values: BigInt64Array) =>
  Uint32Array.from(values.keys()).sort((a, b) => Number(values[a] - values[b]));

function note(
  verdict: Verdict,
  kind: 'repeats' | 'outOfOrder' | 'gaps' | 'defects',
  text: string,
  count = 1,
): void {
  verdict[kind] += count;
  if (verdict.findings.length < MAX_FINDINGS) verdict.findings.push(text);
}

export class History {
  private readonly running = emptyVerdict();
  private readonly spaces = new Map<string, Record<'firsts' | 'lasts', Column>>();
  private readonly shared = new Map<string, Record<'starts' | 'ends' | 'firsts' | 'lasts', Column>>();
  private readonly highest = new Map<string, bigint>();
  private readonly splits: { fromMs: number; toMs: number }[] = [];
  private readonly gapFinders = new Map<string, GapFinder>();
  private readonly episodes: { name: string; fromMs: number }[] = [];

  /** With `hasOneDatabase`, one SQL ledger issues all counters. They then keep their order at all times, and leave no gap. */
  constructor(
    private readonly rules: Record<string, TagRule>,
    private readonly hasOneDatabase = false,
  ) {}

  /** `app` names one life of one process: a restart is another app. */
  add(app: string, call: Call): void {
    const { tag, startMs, endMs, stretches, skipsTo, code, defect } = call;
    const { running } = this;
    const { space, order, hasSeries } = this.rules[tag];
    if (defect) note(running, 'defects', `${app}, ${tag}: ${defect}`);
    if (code) running.errors[code] = (running.errors[code] ?? 0) + 1;
    const gapFinder = this.gapFinderOf(tag);
    if (skipsTo !== undefined) gapFinder?.skips.push(skipsTo);
    const number = stretches[0] ?? skipsTo;
    if (code || number === undefined) return;
    const counter = hasSeries ? `${tag} ${seriesOf(number)}` : tag;
    if (skipsTo !== undefined && stretches[0] <= skipsTo)
      note(running, 'defects', `${app}, ${tag}: ${stretches[0]} for at least ${skipsTo + 1n}`);

    const { firsts, lasts } = entry(this.spaces, space, () => ({
      firsts: new Column(),
      lasts: new Column(),
    }));
    const stream = `${app}, ${counter}`;
    for (let at = 0; at < stretches.length; at += 2) {
      const [first, last] = [stretches[at], stretches[at + 1]];
      firsts.push(first);
      lasts.push(last);
      gapFinder?.stretches.push({ first, last, startMs, endMs });
      running.ids += Number(last - first) + 1;
      const previous = this.highest.get(stream) ?? -1n;
      if (order !== 'none' && first <= previous)
        note(running, 'outOfOrder', `${stream}: ${first} after ${previous}${this.episodeAt(endMs)}`);
      this.highest.set(stream, last);
    }

    const isInSplit = this.splits.some(({ fromMs, toMs }) => endMs >= fromMs && startMs <= toMs);
    if (order !== 'shared' || (isInSplit && !gapFinder)) return;
    const calls = entry(this.shared, counter, () => ({
      starts: new Column(),
      ends: new Column(),
      firsts: new Column(),
      lasts: new Column(),
    }));
    calls.starts.push(micros(startMs));
    calls.ends.push(micros(endMs));
    // A `raise` gets nothing, but later calls must exceed its number.
    calls.firsts.push(stretches[0] ?? ABOVE_ALL);
    calls.lasts.push(stretches.at(-1) ?? number);
  }

  addLoss(loss: Loss): void {
    this.gapFinderOf(loss.tag)?.losses.push(loss);
  }

  /** Names what happens from now on, for the findings. */
  begin(name: string, fromMs: number): void {
    this.episodes.push({ name, fromMs });
  }

  /** Two primaries promise no order across processes. Set `toMs` on the result when there is one again. */
  split(fromMs: number): { toMs: number } {
    this.splits.push({ fromMs, toMs: Infinity });
    return this.splits.at(-1)!;
  }

  /** It counts no gaps, because a missing number may be in a call that is not yet reported. */
  verdict(): Verdict {
    const verdict = { ...this.running, findings: [...this.running.findings] };
    for (const space of this.spaces.keys()) {
      for (const { last, next } of this.seams(space)) {
        if (next <= last)
          note(verdict, 'repeats', `${space}: ${next} to ${last} twice`, Number(last - next) + 1);
      }
    }
    for (const counter of this.shared.keys()) this.checkSharedOrder(counter, verdict);
    return verdict;
  }

  /** For when every call has been reported. */
  finalVerdict(): Verdict {
    const verdict = this.verdict();
    for (const [tag, gapFinder] of this.gapFinders) {
      for (const { first, last, count, endMs } of gapFinder.unexcused()) {
        note(
          verdict,
          'gaps',
          `${tag}: ${count} of ${first} to ${last} skipped${this.episodeAt(endMs)}`,
          count,
        );
      }
    }
    return verdict;
  }

  private gapFinderOf(tag: string): GapFinder | undefined {
    if (!this.hasOneDatabase || !this.rules[tag]?.isCounter) return undefined;
    return entry(this.gapFinders, tag, () => new GapFinder());
  }

  private episodeAt(ms: number): string {
    const episode = this.episodes.findLast(({ fromMs }) => fromMs <= ms);
    return episode ? `, ${Math.round(ms - episode.fromMs)} ms into "${episode.name}"` : '';
  }

  /**
   * Sorting the two ends apart pairs them anew, but covers every number as often as before. Each stretch can then
   * be compared with the next alone, and the overlaps add up to exactly the number of repeats.
   */
  private *seams(space: string) {
    const columns = this.spaces.get(space)!;
    const [firsts, lasts] = [columns.firsts.values.sort(), columns.lasts.values.sort()];
    for (let at = 1; at < firsts.length; at++) yield { last: lasts[at - 1], next: firsts[at] };
  }

  /** A call must get higher IDs than every call, of any process, that ended before it started. */
  private checkSharedOrder(counter: string, verdict: Verdict): void {
    const calls = this.shared.get(counter)!;
    const [starts, ends, firsts, lasts] = [calls.starts, calls.ends, calls.firsts, calls.lasts].map(
      (column) => column.values,
    );
    const byEnd = indexesBy(ends);
    let ended = 0;
    let highest = -1n;
    for (const call of indexesBy(starts)) {
      for (; ended < byEnd.length && ends[byEnd[ended]] < starts[call]; ended++) {
        if (lasts[byEnd[ended]] > highest) highest = lasts[byEnd[ended]];
      }
      if (firsts[call] <= highest)
        note(
          verdict,
          'outOfOrder',
          `${counter}: ${firsts[call]} after another got ${highest}${this.episodeAt(Number(ends[call]) / 1000)}`,
        );
    }
  }
}
