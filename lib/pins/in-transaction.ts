// A gapless call pins its patterns in its caller's transaction, with the rows that hold its numbers.
import { IdGenError } from '../errors.js';
import type { NamedReservation } from '../ledger/ledger.js';
import { withTimeout } from '../plumbing/deadline.js';
import { getOrAdd } from '../plumbing/lru-cache.js';
import type { Claim, Setting } from './pin.js';
import type { Pins } from './pins.js';
import type { NewPattern, ScopePins } from './scope-pins.js';

/** How long the ledger's own connection gets to pin a tag's pattern. */
const PIN_MS = 250;
const NOT_IN_TIME = new Error('The pattern is not pinned yet.');

/** What a statement has made of its rows, by name. */
export type Highs = ReadonlyMap<string, bigint>;

/** Rows that are written with the numbers. `check` throws if another pattern came first. */
export interface PinRows {
  readonly rows: readonly NamedReservation[];
  check?(highs: Highs): Promise<void> | undefined;
}

/** A claim is `open` while no pattern has taken its place among the changes. */
export function outcomeOf({ change, hasWon }: Claim, highs: Highs): 'open' | 'won' | 'lost' {
  const high = highs.get(change) ?? 0n;
  return high === 0n ? 'open' : hasWon(high) ? 'won' : 'lost';
}

/**
 * On the ledger's own connection, a tag's pin holds up no other transaction. But behind a pooler, that connection may
 * wait for the very transactions that wait for the pin. Then the transaction writes it.
 */
export async function pinTag(pins: Pins, tag: string, hasSeries: boolean): Promise<PinRows> {
  if (pins.isBound(tag) && (!hasSeries || pins.hasSeries(tag))) return { rows: [] };
  const binding = hasSeries ? pins.bindSeries(tag) : pins.bind(tag);
  try {
    await withTimeout(PIN_MS, binding, () => NOT_IN_TIME);
    return { rows: [] };
  } catch (error) {
    if (error !== NOT_IN_TIME) throw error;
  }
  const rows = [(hasSeries && pins.seriesRow(tag)) || []].flat();
  if (pins.isBound(tag)) return { rows };
  const claim = pins.claim(tag);
  if (!claim) return binding.then(() => ({ rows: [] }));
  return {
    rows: [...claim.rows, ...rows],
    check: (highs) => (outcomeOf(claim, highs) === 'won' ? undefined : binding),
  };
}

/** The transaction must lock the row of each claim's change, and find it open, before it writes `rowsOf` that claim. */
export async function claimScopes(
  transaction: unknown,
  patterns: readonly NewPattern[],
  isStale: boolean,
): Promise<Claim[]> {
  const scopes = new Map<ScopePins, Set<Setting>>();
  for (const { scope, setting } of patterns) getOrAdd(scopes, scope, () => new Set()).add(setting);
  const claims: Claim[] = [];
  for (const [scope, settings] of scopes)
    claims.push(...(await scope.claims(transaction, [...settings], isStale)));
  return claims;
}

/** The memory store has no locks, so there another app can come between the lock and the write. */
export function rowsOf(claim: Claim): PinRows {
  const check = (highs: Highs): undefined => {
    if (outcomeOf(claim, highs) !== 'won')
      throw new IdGenError('NOT_READY', 'Another app has just given this scope another pattern. Try again.');
  };
  return { rows: claim.rows, check };
}
