// What an app process is told, and what it tells.
import type { IdGenOptions } from '../../../lib/index.js';
import type { Call } from '../history.js';

export interface Job {
  app: string;
  /** Runs the released version in place of today's code. */
  isReleased?: boolean;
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
  /** Each tag gets a few single calls and one `nextMany` of up to `maxBatch`, about this often. */
  everyMs: number;
  maxBatch: number;
}

export type Report = { app: string; calls: Call[]; bootFailure?: string } | 'loaded' | 'stopped';

export const send = (report: Report) => void process.send!(report, () => undefined);
