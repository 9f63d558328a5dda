// A gapless call pins its patterns in its caller's transaction, with the rows that hold its numbers. The transaction
// first locks the row of each claim's change. It writes the claim only if it finds that row open.
import { IdGenError } from '../errors.js';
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

/** A claim is `open` while no pattern has taken its place among the changes. */
export function outcomeOf({ change, hasWon }: Claim, highs: Highs): 'open' | 'won' | 'lost' {
  const high = highs.get(change) ?? 0n;
  return high === 0n ? 'open' : hasWon(high) ? 'won' : 'lost';
}

/**
 * On the ledger's own connection, a tag's pin holds up no other transaction. But behind a pooler, that connection may
 * wait for the very transactions that wait for the pin. Then this resolves to false, and the transaction must claim it.
 */
export async function pinTag(pins: Pins, tag: string, hasSeries: boolean): Promise<boolean> {
  if (pins.isBound(tag) && (!hasSeries || pins.hasSeries(tag))) return true;
  try {
    await withTimeout(PIN_MS, hasSeries ? pins.bindSeries(tag) : pins.bind(tag), () => NOT_IN_TIME);
    return true;
  } catch (error) {
    if (error !== NOT_IN_TIME) throw error;
    return false;
  }
}

/** With `isStale`, a claim has been lost, so the pins are read again. */
export async function claimTags(pins: Pins, tags: readonly string[], isStale: boolean): Promise<Claim[]> {
  if (isStale && tags.length > 0) await pins.refresh();
  // A refusal may be out of date. If it is not, `bind` throws it.
  for (const tag of tags) if (pins.refusalOf(tag)) await pins.bind(tag);
  return tags.flatMap((tag) => pins.claim(tag) ?? []);
}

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

/** For claims that were written. The memory store has no locks, so there another app can come between the lock and the write. */
export function checkWon(claims: readonly Claim[], highs: Highs): void {
  if (claims.some((claim) => claim.rows.length > 0 && outcomeOf(claim, highs) !== 'won'))
    throw new IdGenError('NOT_READY', 'Another app has just pinned another pattern. Try again.');
}
