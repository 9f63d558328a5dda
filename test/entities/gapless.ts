import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import { generators } from './support.js';

let opened = 0;
const statements: bigint[][] = [];

/** A ledger whose gapless statements `statementsOf` sees. */
export function watchedLedger(url: string) {
  const ledger = sqlLedger(url);
  const reserveIn: typeof ledger.reserveIn = (transaction, reservations, proof) => {
    statements.push(reservations.map(({ size }) => size));
    return ledger.reserveIn(transaction, reservations, proof);
  };
  return { ...ledger, reserveIn };
}

/** For each gapless statement of a write, how many numbers it takes from each counter. */
export async function statementsOf(write: () => Promise<unknown>) {
  statements.length = 0;
  await write();
  return [...statements];
}

/** A generator whose `invoice` tag is gapless and starts afresh, with its ledger in the given database. */
export function gaplessIds(url: string) {
  const invoice = { strategy: 'serial', pattern: '{yyyy}-{scope}-{seq:3}', timeZone: 'UTC', gapless: true };
  const namespace = `gapless${opened++}`;
  return createIdGen({
    ledger: watchedLedger(url),
    namespace,
    generators: { ...generators, invoice },
  } as any);
}
