import { type LocalTime, localTime, readDate, type Unit, type Years } from '../../id/pattern/index.js';
import type { Call } from '../../options/call.js';
import { MAX_LEAP_MS } from '../../store/shared-clock.js';

const MINUTE_MS = 60_000;

/** A time that a `serial` shows, and the period that it counts in then. */
export interface Moment {
  readonly localTime: LocalTime;
  /** Empty where the count never restarts. */
  readonly period: string;
}

/** The calendar of a `serial` that shows a date. */
export class Periods {
  readonly unit: string;
  readonly longestMs: number;
  private present: Moment = { localTime: '', period: '' };
  /** In every zone a period starts on a whole minute, so the present holds until the next one. */
  private untilMs = 0;

  constructor(
    private readonly reset: Unit | undefined,
    private readonly timeZone: string,
    private readonly years?: Years,
  ) {
    this.unit = reset?.token ?? '';
    this.longestMs = reset?.longestMs ?? 0;
  }

  /** The moment of a call. Without a `date` or a `timeZone`, it is the present. */
  of({ date, timeZone }: Call, nowMs: number): Moment {
    if (date !== undefined) return this.at(readDate(date, timeZone ?? this.timeZone, this.years));
    return timeZone === undefined ? this.presentAt(nowMs) : this.at(localTime(nowMs, timeZone));
  }

  /** For a period that another app has begun. */
  skipTo(period: string): Moment {
    return this.advance(this.reset?.startOf(period) ?? '');
  }

  /** It does not go back with the clock, or at the end of summer time. A step back of over a day mends a wrong clock. */
  private presentAt(nowMs: number): Moment {
    if (nowMs < this.untilMs - MAX_LEAP_MS) this.present = this.at(localTime(nowMs, this.timeZone));
    else if (nowMs < this.untilMs) return this.present;
    this.untilMs = (Math.floor(nowMs / MINUTE_MS) + 1) * MINUTE_MS;
    return this.advance(localTime(nowMs, this.timeZone));
  }

  private advance(time: LocalTime): Moment {
    if (time > this.present.localTime) this.present = this.at(time);
    return this.present;
  }

  private at(time: LocalTime): Moment {
    return { localTime: time, period: this.reset?.periodOf(time) ?? '' };
  }
}
