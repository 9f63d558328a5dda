import type { Monitor } from '../plumbing/monitor.js';
import type { IdGenErrorCode } from '../errors.js';
import { STRATEGIES, type StrategyName } from '../strategies/index.js';

/** Counts since boot. */
export interface IdGenStats {
  issued: Record<StrategyName, number>;
  storeCalls: number;
  retries: number;
  fences: number;
  hostChanges: number;
  errors: Partial<Record<IdGenErrorCode, number>>;
}

export function statsOf(monitor: Monitor): IdGenStats {
  const issued = Object.fromEntries(STRATEGIES.map(({ name }) => [name, monitor.issuedBy(name).count]));
  return { issued: issued as IdGenStats['issued'], ...monitor.counts, errors: { ...monitor.errors } };
}
