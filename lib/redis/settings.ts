import { lastHostOf, type Layout } from '../id/layout.js';
import { invalid } from '../options/values.js';
import { readTargets, type RedisSettings } from './options.js';

interface HostOptions {
  redis?: unknown;
  firstHost?: number | undefined;
  fallback?: 'ledger' | undefined;
  pool: { size: number };
  balance: string;
  allowRepeatsAfterFailover: boolean;
}

/** Numbers the hosts. `hasLedger` is about one that lives outside Redis. */
export function readHosts(options: HostOptions, layout: Layout, hasLedger: boolean): RedisSettings {
  const { firstHost = 0, fallback } = options;
  const targets = options.redis === undefined ? [] : readTargets(options.redis);
  const last = lastHostOf(layout);
  if (targets.length > last + 1) {
    throw invalid(
      'redis',
      `lists ${targets.length} hosts, and the layout has room for ${last + 1}. Raise its hostBits`,
    );
  }
  if (firstHost > last)
    throw invalid('firstHost', `is ${firstHost}, and the layout's last host number is ${last}`);
  if (options.firstHost !== undefined && targets.length === 0) {
    throw invalid(
      'firstHost',
      `numbers the Redis hosts, and there is none. The ledger always has the number ${last}`,
    );
  }
  if (fallback && !hasLedger) {
    throw invalid('fallback', "needs a ledger outside Redis: ledger: sqlLedger(url) from 'nestjs-idgen/sql'");
  }
  const entries = targets.map((target, at) => ({ host: (firstHost + at) % (last + 1), target }));
  if (fallback && entries.some(({ host }) => host === last)) {
    throw invalid(
      'fallback',
      `gives the ledger the last host number, ${last}, and a Redis has it. List fewer hosts, or change firstHost`,
    );
  }
  return {
    entries,
    poolSize: options.pool.size,
    roundRobin: options.balance === 'round-robin',
    skipInfo: options.allowRepeatsAfterFailover,
    fallback: fallback !== undefined,
  };
}
