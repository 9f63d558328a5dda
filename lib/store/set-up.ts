import { IdGenError } from '../errors.js';
import type { RedisSettings } from './redis/target.js';

/** What is served from where. */
export interface SetUp {
  timed: 'redis' | 'ledger' | 'nothing';
  counters: 'redis' | 'ledger' | 'nothing';
  /** Counters fail while no Redis is up, for want of their high-water marks. */
  countersNeedRedis: boolean;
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
    return { timed: 'ledger', counters: 'ledger', countersNeedRedis: false, ledgerIsHost: true, summary };
  }
  if (redis.entries.length === 0) {
    const summary = 'There is no Redis and no ledger, so only UUIDs are made.';
    return { timed: 'nothing', counters: 'nothing', countersNeedRedis: false, ledgerIsHost: false, summary };
  }
  const counters = hasLedger ? 'ledger' : 'redis';
  const served = hasLedger
    ? 'Timed IDs come from Redis, and counters from the ledger.'
    : 'All IDs come from Redis.';
  const summary = redis.fallback ? `${served} The ledger serves while no Redis is up.` : served;
  const countersNeedRedis = !redis.fallback && !redis.skipInfo;
  return { timed: 'redis', counters, countersNeedRedis, ledgerIsHost: redis.fallback, summary };
}
