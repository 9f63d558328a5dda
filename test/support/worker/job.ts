// What an app process is told, and what it tells.
import type { IdGenOptions } from '../../../lib/index.js';
import type { Release } from '../../../scripts/released.js';
import type { Loss } from '../gaps.js';
import type { Call } from '../history.js';

export interface Job {
  app: string;
  /** Runs this release in place of today's code. */
  release?: Release;
  redis?: any;
  /** How the controls reach the same Redis. */
  controlRedis?: any;
  ledgerUrl?: string;
  ledgerOptions?: { timeoutMs: number };
  options: Partial<IdGenOptions>;
  tags: string[];
  /** Options on top of those that a tag has in tags.ts. */
  generators?: Record<string, object>;
  /** These tags are drawn in transactions on the ledger's database, which store the numbers or roll back. */
  storedTags?: string[];
  /** Whether counters also get `atLeast` and `raise`, now and then. */
  asksToSkip?: boolean;
  /** Each tag gets a few single calls and one `nextMany` of up to `maxBatch`, about this often. */
  everyMs: number;
  /** In its place for counters, whose calls cost the most. Unlike timed IDs, they need not meet in time to repeat. */
  countersEveryMs?: number;
  maxBatch: number;
}

export interface News {
  app: string;
  calls: Call[];
  loss?: Loss;
  bootFailure?: string;
}

export type Report = News | 'loaded' | 'stopped';

export const send = (report: Report) => void process.send!(report, () => undefined);
