// Counters that lie elsewhere than this app keeps them: from an earlier release, or from `ledger: 'redis'`.
import { counterRow, type CounterKind, type CounterName, max } from '../../ledger/counter-row.js';
import type { LedgerClient } from '../../ledger/client.js';
import { counterKey, damagedCounter, GAP_STEPS } from '../../ledger/redis.js';
import { Once } from '../../plumbing/once.js';
import { explainRefusal } from '../../redis/failures.js';
import { LUA } from '../../redis/lua.generated.js';
import { script } from '../../redis/scripts.js';
import type { Fields, Servers } from '../../redis/servers.js';
import type { Home } from '../homes.js';

const TAKEOVER = script(LUA.takeover);
export const NOT_ASCII = /[^\0-\x7f]/;
const NONE: string[] = [];

/** This field is set in a Redis whose namespace no release before format 3 has used. */
const NO_OLDER_APPS = 'pin:born';

/** Unicode can spell `é` in two ways. A scope is stored composed, but format 1 stored it as it was given. */
export function otherSpellings(scope: string): string[] {
  if (!NOT_ASCII.test(scope)) return NONE;
  return [...new Set([scope.normalize('NFD'), scope])].filter((other) => other !== scope.normalize());
}

/** Knows whether an earlier release has used the namespace in Redis. Its apps did not note which tags they counted there. */
export class OlderApps {
  mayHaveRun = true;

  constructor(
    private readonly fields: Fields,
    private readonly ledger: LedgerClient | undefined,
  ) {}

  private readonly checking = new Once(async () => {
    const [formats, flags] = await Promise.all([this.fields.ask('format'), this.fields.ask(NO_OLDER_APPS)]);
    this.mayHaveRun = formats.length === 0 || formats.some((format, at) => format && !flags[at]);
  });

  /** Writes nothing. The first call must come before Redis gets its state. */
  check(): Promise<void> {
    return this.checking.run();
  }

  async open(counts: boolean): Promise<void> {
    const { ledger } = this;
    // Redis can lose its clock key alone, and then looks new. So the ledger remembers that older apps have been there.
    if (ledger && counts) {
      const row = ledger.row('older redis');
      const hasServers = (await this.fields.ask(NO_OLDER_APPS)).length > 0;
      if (await ledger.recall(row)) this.mayHaveRun = true;
      else if (this.mayHaveRun && hasServers) await ledger.raise(row, 1n);
    }
    await this.note();
  }

  /** Tells Redis, if none has run. */
  async note(): Promise<void> {
    if (!this.mayHaveRun) await this.fields.ask(NO_OLDER_APPS, () => '3');
  }
}

/** Finds where earlier releases, and apps with `ledger: 'redis'`, have left one tag's counters. A process asks once for each. */
export class OlderCounters {
  /** Without `needsRedis`, a counter may go on while Redis is away. */
  constructor(
    private readonly servers: Servers,
    private readonly ledger: LedgerClient,
    private readonly apps: OlderApps,
    private readonly home: Home,
    private readonly kind: CounterKind,
    private readonly needsRedis: boolean,
  ) {}

  /** Whether the tag's counters may have keys in Redis to take over. */
  get mayHaveKeys(): boolean {
    return this.ledger.store === 'ledger' && (this.home.hasCountedInRedis !== false || this.apps.mayHaveRun);
  }

  /**
   * Ends the counter's life under `ledger: 'redis'`, if it had one. Gives the highest number that its key may have
   * given, or `undefined` if the first server is away and the counter may go on without it.
   */
  async takeOver(name: CounterName): Promise<bigint | undefined> {
    if (!this.mayHaveKeys) return 0n;
    const { ledger, kind, needsRedis } = this;
    const isCertain = this.home.hasCountedInRedis === true;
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
    composed: CounterName,
    others: readonly string[],
  ): Promise<{ name: CounterName; floor: bigint }> {
    const { ledger } = this;
    const find = async (scope: string): Promise<{ name: CounterName; high: bigint }> => {
      const name = { ...composed, scope };
      const [high, inRedis = 0n] = await Promise.all([
        ledger.read(counterRow(ledger.namespace, name)),
        this.takeOver(name),
      ]);
      return { name, high: max(high, inRedis) };
    };
    const stored = (await Promise.all(others.map(find))).filter(({ high }) => high > 0n);
    if (stored.length > 0) stored.unshift(await find(composed.scope));
    const [highest, second] = stored.sort((a, b) => Number(b.high - a.high));
    return { name: highest?.name ?? composed, floor: second?.high ?? 0n };
  }
}
