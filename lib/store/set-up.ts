import { IdGenError } from '../errors.js';
import type { RedisSettings } from './redis/target.js';

/** What is served from where. */
export interface SetUp {
  timed: 'redis' | 'ledger' | 'nothing';
  counters: 'redis' | 'ledger' | 'nothing';
  /** The ledger makes timed IDs, at once or on the fallback, so it has the last host number. */
  ledgerIsHost: boolean;
  /** One line, for the log and for `idgen doctor`. */
  summary: string;
}

/** Why a Redis cannot serve safely whatever its state, if that is what the error says. */
export function unfitnessOf(error: unknown): string | undefined {
  if (!(error instanceof IdGenError) || !error.facts.unfit) return undefined;
  return `Redis host ${error.facts.host} ${error.facts.unfit}`;
}

/** `unfitness` counts only where there is a ledger: without one, the boot fails. */
export function chooseSetUp(redis: RedisSettings, hasLedger: boolean, unfitness?: string): SetUp {
  if (hasLedger && (redis.entries.length === 0 || unfitness)) {
    const summary = `Timed IDs and counters come from the ledger, because ${unfitness ?? 'there is no Redis'}.`;
    return { timed: 'ledger', counters: 'ledger', ledgerIsHost: true, summary };
  }
  if (redis.entries.length === 0) {
    const summary = 'There is no Redis and no ledger, so only UUIDs are made.';
    return { timed: 'nothing', counters: 'nothing', ledgerIsHost: false, summary };
  }
  const counters = hasLedger && redis.skipInfo ? 'ledger' : 'redis';
  const served =
    counters === 'ledger'
      ? 'Timed IDs come from Redis, and counters from the ledger, because allowRepeatsAfterFailover is set.'
      : 'All IDs come from Redis.';
  const summary = redis.fallback ? `${served} The ledger serves while no Redis is up.` : served;
  return { timed: 'redis', counters, ledgerIsHost: redis.fallback, summary };
}
