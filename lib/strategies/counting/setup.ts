import { Turns } from '../../batching/turns.js';
import { LedgerClient } from '../../ledger/client.js';
import type { CounterRule } from '../../ledger/counter-row.js';
import { DEFAULT_TAG } from '../../options/names.js';
import type { Home } from '../../pins/homes.js';
import type { CounterKind } from '../../store/counters.js';
import type { Context } from '../strategy.js';
import type { Periods } from './periods.js';

/** How many counters may be at work at once. The others queue, and have not read their marks yet. */
const AT_ONCE = 2048;

/** What all counters of one tag share. */
export interface CounterSetup extends Context {
  readonly rule: CounterRule;
  readonly kind: CounterKind;
  readonly periods: Periods | undefined;
  /** The app's database, or else Redis. */
  readonly ledger: LedgerClient;
  readonly home: Home;
  /** Whether its numbers are drawn with no need of a Redis that is up. */
  readonly outlastsRedis: boolean;
  readonly isGapless: boolean;
  /** New counters queue apart, so that a flood of them holds up no other. */
  readonly turns: { readonly new: Turns; readonly used: Turns };
}

export function counterSetup(
  context: Context,
  rule: CounterRule,
  way: 'counter' | 'gapless' | 'segment',
  periods?: Periods,
): CounterSetup {
  const { tag, namespace, counters, safeguards, retryPolicy, monitor, shared } = context;
  const kind = { step: rule.step, unit: periods?.unit ?? '', periodMs: periods?.longestMs ?? 0 };
  const inRedis = (): LedgerClient =>
    new LedgerClient(counters.ledgerOf(kind), namespace, retryPolicy, monitor, 'redis');
  const turns = (): Turns => new Turns(AT_ONCE, retryPolicy);
  return {
    ...context,
    rule,
    kind,
    periods,
    outlastsRedis: way !== 'counter',
    isGapless: way === 'gapless',
    ledger: context.ledger ?? shared(`Redis ledger ${kind.step} ${kind.unit}`, inRedis),
    // Two services may each have a default, and each boot takes a range of a `segment` for the tag `default`.
    home: safeguards.homes.of(tag, way === 'segment' && tag === DEFAULT_TAG),
    turns: shared(Turns, () => ({ new: turns(), used: turns() })),
  };
}
