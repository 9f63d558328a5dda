import { calendar, type Unit } from '../../id/pattern.js';
import type { CountRequest } from '../../store/store.js';

const MINUTE_MS = 60_000;
const GRACE_MS = 2 * 86_400_000;

/** The period that a `serial` tag counts in. It follows the store's clock, and never goes back. */
export class Periods {
  readonly unit: string;
  current: NonNullable<CountRequest['period']>;
  private readonly periodAt: (timeMs: number) => string;

  constructor(unit: Unit, timeZone: string) {
    this.unit = unit.token;
    this.periodAt = calendar(unit, timeZone);
    this.current = { label: '0', untilMs: 0, ttlMs: unit.longestMs + GRACE_MS };
  }

  /** In every zone a period starts on a whole minute, so the answer holds until the next one. */
  learn(nowMs: number, stored: string): void {
    const label = [this.current.label, stored, this.periodAt(nowMs)].sort().at(-1)!;
    this.current = { ...this.current, label, untilMs: (Math.floor(nowMs / MINUTE_MS) + 1) * MINUTE_MS };
  }
}
