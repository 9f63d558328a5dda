import { IdGenError } from '../errors.js';
import type { Scheme } from '../id/scheme.js';
import type { Monitor } from '../plumbing/monitor.js';

export const YEAR_MS = 365 * 86_400_000;

const iso = (timeMs: number): string => new Date(timeMs).toISOString();

/** Refuses a time that the scheme cannot hold, and warns a year before its end. */
export function checkTime(scheme: Scheme, timeMs: number, monitor: Monitor): void {
  if (timeMs >= scheme.startMs && timeMs < scheme.endMs - YEAR_MS) return;
  const [now, start, end] = [iso(timeMs), iso(scheme.startMs), iso(scheme.endMs)];
  if (timeMs < scheme.startMs) {
    const message = `The time is ${now}, and IDs start at ${start}. Check the layout's epoch and the store's clock.`;
    throw new IdGenError('TIME_EXHAUSTED', message, { now, start });
  }
  const advice = 'Move to a new namespace whose layout has a later epoch or more time bits.';
  if (timeMs >= scheme.endMs) {
    throw new IdGenError('TIME_EXHAUSTED', `The time that IDs can hold ended at ${end}. ${advice}`, {
      now,
      end,
    });
  }
  monitor.warnOnce(`end:${end}`, `The time that IDs can hold ends at ${end}, in less than a year. ${advice}`);
}
