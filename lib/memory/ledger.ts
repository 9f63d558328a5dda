import { byteOrder, max } from '../ledger/counter-row.js';
import type { Ledger, Reservation } from '../ledger/ledger.js';

/** It takes any object for a transaction, and knows nothing of a rollback. */
export function memoryLedger(): Ledger {
  const highs = new Map<string, bigint>();
  const reserve = (name: string, { floor, size }: Reservation): bigint => {
    const high = max(highs.get(name) ?? 0n, floor) + size;
    if (high > 0n) highs.set(name, high);
    return high;
  };
  return {
    reserve: async (name, reservation) => reserve(name, reservation),
    reserveIn: async (_transaction, reservations) => reservations.map((one) => reserve(one.name, one)),
    async delete(prefix) {
      for (const name of highs.keys()) if (name.startsWith(prefix)) highs.delete(name);
    },
    list: async (prefix, { after = '', limit }) =>
      [...highs]
        .filter(([name]) => name.startsWith(prefix) && byteOrder(name, after) > 0)
        .sort(([a], [b]) => byteOrder(a, b))
        .slice(0, limit)
        .map(([name, high]) => ({ name, high })),
  };
}
