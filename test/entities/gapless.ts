import { createIdGen } from 'nestjs-idgen/core';
import { sqlLedger } from 'nestjs-idgen/sql';
import { generators } from './support.js';

let opened = 0;

/** A generator whose `invoice` tag is gapless and starts afresh, with its ledger in the given database. */
export function gaplessIds(url: string) {
  const invoice = { strategy: 'serial', pattern: '{yyyy}-{scope}-{seq:3}', timeZone: 'UTC', gapless: true };
  const namespace = `gapless${opened++}`;
  return createIdGen({ ledger: sqlLedger(url), namespace, generators: { ...generators, invoice } } as any);
}
