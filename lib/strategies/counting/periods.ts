import { type LocalTime, localTime, readDate, type Unit, type Years } from '../../id/pattern/index.js';
import type { Call } from '../../options/call.js';

const MINUTE_MS = 60_000;
const GRACE_MS = 2 * 86_400_000;

/** A time that a `serial` shows, and the period that it counts in then. */
export interface Moment {
  readonly localTime: LocalTime;
  /** Empty where the count never restarts. */
  readonly period: string;
}

export interface Present extends Moment {
  /** The Unix ms until which it holds. */
  readonly untilMs: number;
}

/** The calendar of a `serial` that shows a date. Its present follows the store's clock, and never goes back. */
export class Periods {
  readonly unit: string;
  /** How long the store must keep a counter that nobody calls, or 0 for ever. */
  readonly ttlMs: number;
  present: Present;

  constructor(
    private readonly reset: Unit | undefined,
    private readonly timeZone: string,
    private readonly years?: Years,
  ) {
    this.unit = reset?.token ?? '';
    this.ttlMs = reset ? reset.longestMs + GRACE_MS : 0;
    this.present = { localTime: '', period: reset ? '0' : '', untilMs: 0 };
  }

  /** In every zone a period starts on a whole minute, so the answer holds until the next one. */
  learn(nowMs: number, storedPeriod = ''): Present {
    const { reset, present } = this;
    if (nowMs < present.untilMs && storedPeriod <= present.period) return present;
    const stored = reset && Number(storedPeriod) > 0 ? reset.startOf(storedPeriod) : '';
    const times = [present.localTime, stored, localTime(nowMs, this.timeZone)];
    const untilMs = (Math.floor(nowMs / MINUTE_MS) + 1) * MINUTE_MS;
    return (this.present = { ...this.at(times.reduce((a, b) => (a > b ? a : b))), untilMs });
  }

  /** The moment that a call names with `date` or `timeZone`, if it does. */
  of({ date, timeZone }: Call, nowMs: number): Moment | undefined {
    if (date !== undefined) return this.at(readDate(date, timeZone ?? this.timeZone, this.years));
    return timeZone === undefined ? undefined : this.at(localTime(nowMs, timeZone));
  }

  private at(time: LocalTime): Moment {
    return { localTime: time, period: this.reset?.periodOf(time) ?? '' };
  }
}
