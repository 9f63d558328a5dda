import { memoize } from '../../batching/memoize.js';
import type { CounterRule } from '../../ledger/counter-row.js';
import type { CounterGroup } from '../../store/counters.js';
import type { Context } from '../strategy.js';
import type { Periods } from './periods.js';

/** What all counters of one tag share. */
export interface CounterSetup extends CounterGroup, Context {
  readonly periods: Periods | undefined;
  /** Resolves once the tag's settings and its ledger have been checked. */
  admit(): Promise<void>;
}

export function counterSetup(context: Context, rule: CounterRule, periods?: Periods): CounterSetup {
  const { safeguards, tag } = context;
  const admit = memoize(() => safeguards.admit(tag));
  return { ...context, rule, periods, admit, ledgerNames: safeguards.identity?.names };
}
