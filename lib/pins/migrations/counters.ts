import { counterRow, type CounterKind, type CounterName, max } from '../../ledger/counter-row.js';
import type { LedgerClient } from '../../ledger/client.js';
import { counterKey, damagedCounter, GAP_STEPS } from '../../ledger/redis.js';
import { explainRefusal } from '../../redis/failures.js';
import { LUA } from '../../redis/lua.generated.js';
import { script } from '../../redis/scripts.js';
import type { Servers } from '../../redis/servers.js';
import type { Home } from '../homes.js';

const TAKEOVER = script(LUA.takeover);
export const NOT_ASCII = /[^\0-\x7f]/;
const NONE: string[] = [];

/** What all counters of one tag have in common. */
interface Counted {
  readonly kind: CounterKind;
  readonly ledger: LedgerClient;
  readonly home: Home;
  readonly needsRedis: boolean;
}

/** Unicode can spell `é` in two ways. A scope is stored composed, but format 1 stored it as it was given. */
export function otherSpellings(scope: string): string[] {
  if (!NOT_ASCII.test(scope)) return NONE;
  return [...new Set([scope.normalize('NFD'), scope])].filter((other) => other !== scope.normalize());
}

/** Finds where earlier releases, and apps with `ledger: 'redis'`, have left a counter. A process asks once for each. */
export class OlderCounters {
  constructor(private readonly servers: Servers) {}

  /**
   * Ends the counter's life under `ledger: 'redis'`, if it had one. Gives the highest number that its key may have
   * given, or `undefined` if the first server is away and the counter may go on without it.
   */
  async takeOver(
    { kind, ledger, home, needsRedis }: Counted,
    name: CounterName,
  ): Promise<bigint | undefined> {
    if (ledger.store === 'redis' || home.past === 'never') return 0n;
    const isCertain = home.past === 'certainly';
    const key = counterKey(ledger.namespace, name, kind.unit);
    const replies = await this.servers.onEachPatiently(async (server) => {
      const reply = await server.run(
        TAKEOVER,
        [key],
        [name.period, ledger.identity.name, isCertain ? 'close' : ''],
      );
      if (reply[0] === 'format') throw explainRefusal(server, reply);
      if (reply[0] === 'damaged')
        throw damagedCounter(server, key, 'With a database as the ledger, delete it.');
      const high = BigInt(String(reply[0]));
      return high > 0n && reply[1] ? high + GAP_STEPS * BigInt(kind.step) : high;
    });
    // `ledger: 'redis'` counts on the first server alone.
    const [first = 0n] = replies;
    if (typeof first === 'bigint') return first;
    // No app reserves in the row of such a tag before it has taken the counter over.
    if (isCertain && (await ledger.read(counterRow(ledger.namespace, name))) > 0n) return 0n;
    const mayGoOn = !needsRedis || replies.some((reply) => typeof reply === 'bigint');
    if (isCertain || !mayGoOn || first.facts.row) throw first;
    return undefined;
  }

  /** If the scope is stored under several spellings, the one with the highest number goes on, above the others. */
  async storedSpelling(
    counted: Counted,
    composed: CounterName,
    others: readonly string[],
  ): Promise<{ name: CounterName; floor: bigint }> {
    const { ledger } = counted;
    const find = async (scope: string): Promise<{ name: CounterName; high: bigint }> => {
      const name = { ...composed, scope };
      const [high, inRedis = 0n] = await Promise.all([
        ledger.read(counterRow(ledger.namespace, name)),
        this.takeOver(counted, name),
      ]);
      return { name, high: max(high, inRedis) };
    };
    const stored = (await Promise.all(others.map(find))).filter(({ high }) => high > 0n);
    if (stored.length > 0) stored.unshift(await find(composed.scope));
    const [highest, second] = stored.sort((a, b) => Number(b.high - a.high));
    return { name: highest?.name ?? composed, floor: second?.high ?? 0n };
  }
}
