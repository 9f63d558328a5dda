// Where earlier releases, and apps with `ledger: 'redis'`, may have left a counter. A process asks once for each.
import { type CounterName, counterRow, max } from '../../ledger/counter-row.js';
import type { CounterSetup } from './setup.js';

export const NOT_ASCII = /[^\0-\x7f]/;
const NONE: string[] = [];

/** The highest number that the counter's key in Redis may have given, or `undefined` if Redis is away. */
export async function takeOver(setup: CounterSetup, name: CounterName): Promise<bigint | undefined> {
  const { counters, kind, ledger, home, outlastsRedis } = setup;
  if (ledger.store === 'redis' || home.past === 'never') return 0n;
  const how = {
    ledgerName: ledger.identity.name,
    isCertain: home.past === 'certainly',
    isOptional: outlastsRedis,
  };
  try {
    return await counters.takeOver(name, kind, how);
  } catch (error) {
    // No app reserves in the row of such a tag before it has taken the counter over.
    if (how.isCertain && (await ledger.read(counterRow(setup.namespace, name))) > 0n) return 0n;
    throw error;
  }
}

/** Unicode can spell `é` in two ways. A scope is stored composed, but format 1 stored it as it was given. */
export function otherSpellings(scope: string): string[] {
  if (!NOT_ASCII.test(scope)) return NONE;
  return [...new Set([scope.normalize('NFD'), scope])].filter((other) => other !== scope.normalize());
}

/** If the scope is stored under several spellings, the one with the highest number goes on, above the others. */
export async function storedSpelling(
  setup: CounterSetup,
  composed: CounterName,
  others: readonly string[],
): Promise<{ name: CounterName; floor: bigint }> {
  const find = async (scope: string): Promise<{ name: CounterName; high: bigint }> => {
    const name = { ...composed, scope };
    const [high, inRedis = 0n] = await Promise.all([
      setup.ledger.read(counterRow(setup.namespace, name)),
      takeOver(setup, name),
    ]);
    return { name, high: max(high, inRedis) };
  };
  const stored = (await Promise.all(others.map(find))).filter(({ high }) => high > 0n);
  if (stored.length > 0) stored.unshift(await find(composed.scope));
  const [highest, second] = stored.sort((a, b) => Number(b.high - a.high));
  return { name: highest?.name ?? composed, floor: second?.high ?? 0n };
}
