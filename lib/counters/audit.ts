// Reads a `serial`'s numbers back, and compares them with what its ledger has issued.
import { setImmediate } from 'node:timers/promises';
import { IdGenError, quote } from '../errors.js';
import type { AuditReport } from '../generators/controls.js';
import type { ParsedSerial } from '../generators/format.js';
import {
  CHECK_NAMES,
  type LocalTime,
  parsePattern,
  type Pattern,
  PatternError,
  type PatternOptions,
  RESETS,
  type Shown,
} from '../id/pattern/index.js';
import { max, numberAbove } from '../ledger/counter-row.js';
import { wrongArgument } from '../options/call.js';
import { toBigInt } from '../options/values.js';
import { clash, isSamePin, type Pin } from '../pins/pin.js';
import { getOrAdd } from '../plumbing/lru-cache.js';
import type { Series } from './series.js';

/** Numbers are noted in pages of this many, so memory follows the numbers that are given, however far apart. */
const PAGE = 64n;
/** After this many numbers the event loop gets a turn. */
const NUMBERS_PER_TURN = 8192;

const periodOf = (pattern: Pattern, { localTime }: Shown): string => pattern.reset?.periodOf(localTime) ?? '';
const ascending = <Key extends bigint | string>([a]: [Key, unknown], [b]: [Key, unknown]): number =>
  a < b ? -1 : 1;

export function parseSerial(text: unknown, pattern: Pattern): ParsedSerial {
  const shown = typeof text === 'string' ? pattern.read(text.trim()) : undefined;
  if (!shown) throw new IdGenError('INVALID_ID', `${quote(text)} is not a number that this pattern prints.`);
  const { sequence, scope, values } = shown;
  return {
    sequence: String(sequence),
    period: periodOf(pattern, shown),
    ...(scope !== undefined && { scope }),
    values,
  };
}

/**
 * A tag that was a counter has printed its prefix and the number. Earlier releases remembered a pattern without its other
 * options: those that give its space are the right ones.
 */
function patternsOf(pin: Pin, today: PatternOptions): Pattern[] {
  const isCounter = pin.option === 'prefix' && (pin.encoding ?? 'decimal') === 'decimal';
  if (pin.option !== 'pattern' && !isCounter) return [];
  const text = isCounter ? `${pin.value}{seq}` : pin.value;
  const fiscalYearStart =
    pin.fiscalYearStart ??
    / (\d\d-\d\d)\}$/.exec(pin.space)?.[1] ??
    (/\{[^{}]*FY/.test(text) ? today.fiscalYearStart : undefined);
  const checks = /\{\s*check\s*\}/.test(pin.value)
    ? CHECK_NAMES.filter((name) => name === (pin.check ?? name))
    : [undefined];
  return checks.flatMap((check) => {
    for (const reset of [undefined, ...RESETS]) {
      try {
        const pattern = parsePattern({ pattern: text, values: 'any', fiscalYearStart, reset, check });
        if (pattern.space === pin.space) return pattern;
      } catch (error) {
        if (!(error instanceof PatternError)) throw error;
      }
    }
    return [];
  });
}

/** How a missing number is printed: in the pattern and with the date of its neighbour. Its values are not known. */
interface Frame {
  readonly pattern: Pattern;
  readonly localTime: LocalTime;
}

/** The numbers that were given for one period. */
interface Given {
  /** By page: for each number, one more than the index of its frame. */
  readonly pages: Map<bigint, Uint32Array>;
  /** The text of those that had not been issued when the audit began. */
  readonly unissued: Map<bigint, string>;
}

/** The numbers of one scope that have been given so far. */
export class Audit {
  private readonly patterns: Pattern[];
  private readonly frames: Frame[] = [];
  /** By pattern and time. */
  private readonly frameNumbers = new Map<Pattern, Map<LocalTime, number>>();
  private readonly periods = new Map<string, Given>();
  private readonly repeated = new Set<string>();
  private readonly foreign: string[] = [];

  /** `own` and `ofTag` are the patterns that the scope and its tag have had, and `before` is each period's highest number so far. */
  constructor(
    private readonly series: Series,
    { own, ofTag }: { own: readonly Pin[]; ofTag: readonly Pin[] },
    private readonly scope: string,
    private readonly before: ReadonlyMap<string, bigint>,
  ) {
    // Of two that clash, only the first has printed numbers here: the scope's before the tag's, and that before the default's.
    const served: Pin[] = [];
    for (const pin of [...own, ...ofTag]) if (!served.some((other) => clash(other, pin))) served.push(pin);
    const earlier = served
      .filter((pin) => !isSamePin({ ...series.setting, tag: pin.tag }, pin))
      .flatMap((pin) => patternsOf(pin, series.settings));
    // The first that fits reads a number.
    this.patterns = served.some((pin) => clash(pin, series.setting)) ? earlier : [series.pattern, ...earlier];
  }

  /** The period and the sequence from which numbers are expected. A bare sequence holds for the first period. */
  readFrom(from: unknown): { period: string | undefined; sequence: bigint } {
    const number = typeof from === 'string' ? this.read(from.trim()) : undefined;
    const sequence = number?.shown.sequence ?? toBigInt(from);
    if (sequence === undefined) throw wrongArgument('from', 'one of these numbers, or its sequence', from);
    return { period: number && periodOf(number.pattern, number.shown), sequence };
  }

  async addAll(numbers: Iterable<unknown> | AsyncIterable<unknown>): Promise<void> {
    let count = 0;
    for await (const number of numbers) {
      if (typeof number !== 'string') throw wrongArgument('Each number', 'text', number);
      this.add(number.trim());
      if (++count % NUMBERS_PER_TURN === 0) await setImmediate();
    }
  }

  /** `after` is each period's highest number by now. One that was issued meanwhile is neither missing nor foreign. */
  report(
    after: ReadonlyMap<string, bigint>,
    startOf: (period: string) => bigint,
    from?: ReturnType<Audit['readFrom']>,
  ): AuditReport {
    const { before } = this;
    const report: AuditReport = { missing: [], repeated: [...this.repeated], foreign: this.foreign };
    const firstPeriod = from?.period ?? [...before.keys()].sort()[0];
    const [{ rule }, step] = [this.series, BigInt(this.series.rule.step)];
    for (const period of [...new Set([...before.keys(), ...this.periods.keys()])].sort()) {
      const [expectedTo, issuedTo] = [before.get(period) ?? 0n, after.get(period) ?? 0n];
      // A number below the start shows that the start was lower once.
      let [next, mayLower] = [startOf(period), true];
      if (from && period === firstPeriod) [next, mayLower] = [from.sequence, false];
      else if (from?.period?.length === period.length && period < from.period)
        [next, mayLower] = [expectedTo + 1n, false];

      let neighbour: Frame | undefined;
      const noteMissing = (below: bigint, frame: Frame): void => {
        if (next >= below) return;
        const last = next + ((below - 1n - next) / step) * step;
        report.missing.push({ from: this.print(frame, next), to: this.print(frame, last) });
      };
      const given = this.periods.get(period);
      for (const [sequence, frame] of this.inOrder(given)) {
        if (sequence > issuedTo || sequence === 0n) {
          report.foreign.push(given?.unissued.get(sequence) ?? this.print(frame, sequence));
          continue;
        }
        if (!neighbour && mayLower && sequence < next) next = sequence;
        noteMissing(sequence > expectedTo ? expectedTo + 1n : sequence, neighbour ?? frame);
        [next, neighbour] = [max(next, step === 1n ? sequence + 1n : numberAbove(rule, sequence)), frame];
      }
      noteMissing(expectedTo + 1n, neighbour ?? this.blankFrame(period));
    }
    return report;
  }

  private read(text: string): { pattern: Pattern; shown: Shown } | undefined {
    for (const pattern of this.patterns) {
      const shown = pattern.read(text);
      if (shown && (shown.scope ?? this.scope) === this.scope) return { pattern, shown };
    }
    return undefined;
  }

  private add(text: string): void {
    const number = this.read(text);
    if (!number) return void this.foreign.push(text);
    const { pattern, shown } = number;
    const [{ sequence, localTime }, period] = [shown, periodOf(pattern, shown)];
    const given = getOrAdd(this.periods, period, () => ({ pages: new Map(), unissued: new Map() }));
    const page = getOrAdd(given.pages, sequence / PAGE, () => new Uint32Array(Number(PAGE)));
    const at = Number(sequence % PAGE);
    if (page[at]) return void this.repeated.add(text);
    if (sequence === 0n || sequence > (this.before.get(period) ?? 0n)) given.unissued.set(sequence, text);
    const frameNumbers = getOrAdd(this.frameNumbers, pattern, () => new Map<LocalTime, number>());
    page[at] = getOrAdd(frameNumbers, localTime, () => this.frames.push({ pattern, localTime }));
  }

  private *inOrder(given: Given | undefined): Generator<[bigint, Frame]> {
    for (const [number, page] of [...(given?.pages ?? [])].sort(ascending)) {
      for (const [at, frameNumber] of page.entries()) {
        if (frameNumber) yield [number * PAGE + BigInt(at), this.frames[frameNumber - 1] as Frame];
      }
    }
  }

  /** For a period of which no number was given: its first day, in the latest pattern that counts in such periods. */
  private blankFrame(period: string): Frame {
    const fits = ({ reset }: Pattern): boolean =>
      (reset?.periodOf('202701010000') ?? '').length === period.length;
    const pattern = this.patterns.find(fits) ?? this.series.pattern;
    return { pattern, localTime: pattern.reset?.startOf(period) ?? '200001010000' };
  }

  private print({ pattern, localTime }: Frame, sequence: bigint): string {
    return pattern.print({ sequence, localTime, scope: this.scope, values: {} });
  }
}
