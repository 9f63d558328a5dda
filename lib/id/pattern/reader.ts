// From a pattern's text back to its parts.
import { LruCache } from '../../plumbing/lru-cache.js';
import { DAY_MS, startOfDay } from './calendar.js';
import type { DatePart } from './dates.js';
import type { LocalTime, Years } from './local-time.js';
import type { Piece } from './pieces.js';
import type { Separators } from './separators.js';
import { MAX_VALUE_LENGTH, UNPRINTABLE_CLASSES } from './values.js';

/** What a text shows. */
export interface Shown {
  readonly sequence: bigint;
  /** The earliest time that prints its date, or `''` where it shows none. */
  readonly localTime: LocalTime;
  readonly scope: string | undefined;
  readonly values: Record<string, string>;
}

const escape = (text: string): string => text.replace(/[\\^$.*+?()[\]|]/g, '\\$&');

const printable = (banned = ''): string => `[^${UNPRINTABLE_CLASSES}${escape(banned)}]`;

function sourceOf(piece: Piece, banned: string | undefined): string {
  switch (piece.kind) {
    case 'text':
      return escape(piece.text);
    case 'date':
      return { M: '1[0-2]|[1-9]', MMM: '[A-Z][a-z]{2}' }[piece.part.token] ?? `\\d{${piece.part.length}}`;
    case 'check':
      return `[\\d-]{${piece.check.length}}`;
    case 'seq':
      return `\\d{${piece.width}}|[1-9]\\d{${Math.min(piece.width, 18)},18}`;
    case 'digits':
      return `\\d{${piece.width}}`;
    case 'scope':
    case 'value':
      return `${printable(banned)}{1,${MAX_VALUE_LENGTH}}`;
  }
}

const isTimeOfDay = ({ unit }: DatePart): boolean => unit === 'hour' || unit === 'minute';

/** For the days around a year: the first that prints each date. It takes milliseconds to make, so patterns share it. */
const calendars = new LruCache<Map<string, LocalTime>>(100);

export class PatternReader {
  /** It has a group for each piece. The free stretch is all in the group of its first. */
  private readonly form: RegExp;
  private readonly dayParts: readonly DatePart[];
  /** Many numbers show one date. */
  private readonly times = new LruCache<{ time: LocalTime | undefined }>(2000);

  constructor(
    private readonly pieces: readonly Piece[],
    private readonly separators: Separators,
    private readonly years: Years,
    private readonly fiscalYearStart: string | undefined,
  ) {
    const [from, to] = separators.free;
    const sources = pieces.map((piece, at) => sourceOf(piece, separators.banned.get(at)));
    // Matching the values of a free stretch one by one would take exponential time.
    const length = to - from + 1;
    if (length > 1)
      sources.fill('', from, to + 1)[from] = `${printable()}{${length},${length * MAX_VALUE_LENGTH}}`;
    this.form = new RegExp(`^(${sources.join(')(')})$`, 'u');
    this.dayParts = pieces.flatMap((piece) =>
      piece.kind === 'date' && !isTimeOfDay(piece.part) ? piece.part : [],
    );
  }

  /** The text of each piece, if the whole has the pattern's form and the right check digits. */
  split(text: string): string[] | undefined {
    const texts = this.form.exec(text)?.slice(1);
    const at = this.pieces.findIndex(({ kind }) => kind === 'check');
    const piece = this.pieces[at];
    if (!texts || piece?.kind !== 'check') return texts;
    return texts[at] === piece.check.compute(texts.toSpliced(at, 1).join('')) ? texts : undefined;
  }

  /** Gives `undefined` also for a date that does not exist. */
  read(text: string): Shown | undefined {
    const texts = this.split(text);
    if (!texts) return undefined;
    this.splitStretch(texts);
    const shown = {
      sequence: 0n,
      localTime: '',
      scope: undefined as string | undefined,
      values: {} as Shown['values'],
    };
    let date = '';
    this.pieces.forEach((piece, at) => {
      const part = texts[at] ?? '';
      if (piece.kind === 'seq') shown.sequence = BigInt(part);
      else if (piece.kind === 'scope') shown.scope = part;
      else if (piece.kind === 'date') date += `${part} `;
      else if ('name' in piece) shown.values[piece.name] = part;
    });
    const localTime = date && this.times.get(date, () => ({ time: this.timeOf(texts) })).time;
    if (localTime === undefined) return undefined;
    shown.localTime = localTime;
    return shown;
  }

  /** Each value of the free stretch ends where the text after it first occurs. */
  private splitStretch(texts: string[]): void {
    const [from, to] = this.separators.free;
    let rest = texts[from] ?? '';
    for (let at = from; at < to; at++) {
      const [piece, next] = [this.pieces[at], this.pieces[at + 1]];
      const end =
        piece?.kind === 'text' ? piece.text.length : next?.kind === 'text' ? rest.indexOf(next.text, 1) : 1;
      [texts[at], rest] = [rest.slice(0, end), rest.slice(end)];
    }
    texts[to] = rest;
  }

  private timeOf(texts: readonly string[]): LocalTime | undefined {
    const dates = this.pieces.flatMap((piece, at): [DatePart, string][] =>
      piece.kind === 'date' ? [[piece.part, texts[at] ?? '']] : [],
    );
    const textOf = (unit: string): string | undefined => dates.find(([part]) => part.unit === unit)?.[1];
    // A fiscal year or a week can begin in the year before. With no year shown, a leap year has every date.
    const year = (textOf('year') ?? '2004').replace(/^99$/, '1999').padStart(4, '20');
    const dayText = dates.reduce((all, [part, text]) => (isTimeOfDay(part) ? all : `${all}${text} `), '');
    const key = `${year} ${this.years[0]} ${this.fiscalYearStart} ${this.dayParts.map(({ token }) => token).join()}`;
    const day = calendars.get(key, () => this.daysAround(Number(year))).get(dayText);
    const [hour = '00', minute = '00'] = [textOf('hour'), textOf('minute')];
    return day && hour < '24' && minute < '60' ? day.slice(0, 8) + hour + minute : undefined;
  }

  private daysAround(year: number): Map<string, LocalTime> {
    const [firstYear, lastYear] = [Math.max(year - 1, this.years[0]), Math.min(year + 1, this.years[1])];
    const days = new Map<string, LocalTime>();
    for (let day = Date.UTC(lastYear + 1, 0) / DAY_MS - 1; day >= Date.UTC(firstYear, 0) / DAY_MS; day--) {
      const time = startOfDay(day);
      days.set(
        this.dayParts.reduce((all, part) => `${all}${part.print(time)} `, ''),
        time,
      );
    }
    return days;
  }
}
