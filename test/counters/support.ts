import { setTimeout as sleep } from 'node:timers/promises';
import { IdGenError } from '../../lib/index.js';
import { boot, redisServer, refusal } from '../redis/server.js';

/** A ledger as the manual tells users to write one, whose rows a test can read, restore and cut off. */
export function testLedger(rows = new Map<string, bigint>()) {
  const ledger = {
    rows,
    delayMs: 0,
    /** Runs before each reservation, to fail it or hold it up. */
    before: (() => undefined) as (name: string, reservation: any) => unknown,
    async reserve(name: string, reservation: { floor: bigint; size: bigint }) {
      await ledger.before(name, reservation);
      const stored = rows.get(name) ?? 0n;
      const high = (stored > reservation.floor ? stored : reservation.floor) + reservation.size;
      if (high > 0n) rows.set(name, high);
      if (ledger.delayMs) await sleep(ledger.delayMs, undefined, { ref: false });
      return high;
    },
    /** It knows nothing of a rollback. */
    async reserveIn(_: unknown, reservations: readonly any[], proof: string) {
      if (!rows.has(proof)) throw new IdGenError('STATE_MISMATCH', 'This is another ledger.');
      return Promise.all(reservations.map((one) => ledger.reserve(one.name, one)));
    },
    async list(prefix: string, { after = '', limit }: { after?: string; limit: number }) {
      await ledger.before(prefix, { floor: 0n, size: 0n });
      const names = [...rows.keys()].filter((name) => name.startsWith(prefix) && name > after).sort();
      return names.slice(0, limit).map((name) => ({ name, high: rows.get(name)! }));
    },
    /** Gives what puts the rows back as they are now. */
    backUp() {
      const copy = [...rows];
      return () => {
        rows.clear();
        for (const [name, high] of copy) rows.set(name, high);
      };
    },
  };
  return ledger;
}

export const ANOTHER_LEDGER = refusal('STATE_MISMATCH', /another ledger/);
export const rowOf = (tag: string, scope = '', period = '') => JSON.stringify(['idgen', tag, scope, period]);
export const never = () => new Promise(() => undefined);

/** A wait that lasts until it is ended. */
export function hang() {
  let end = () => undefined as void;
  return { over: new Promise<void>((resolve) => (end = resolve)), end };
}

export const logged = (logs: { message: string }[], text: string) =>
  logs.filter(({ message }) => message.includes(text)).length;

/** A Redis and a ledger, and how to deploy an app on them. */
export async function site(shared: object = {}) {
  const [redis, ledger] = [await redisServer(), testLedger()];
  const deploy = (options: object = {}, extra?: object) =>
    boot({ redis: redis.url, ledger, ...shared, ...options }, extra);
  return { redis, ledger, deploy, flush: () => redis.admin.flushall() };
}
