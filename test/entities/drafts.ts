import { createIdGen } from 'nestjs-idgen/core';
import { times } from './support.js';

let opened = 0;

/** A generator with a gapless tag `bill`, and a tag `quote` that is not. */
export function draftIds(ledger: object): Promise<any> {
  const serial = { strategy: 'serial', timeZone: 'UTC' };
  const generators = {
    bill: { ...serial, pattern: '{scope}-{seq:3}', gapless: true },
    quote: { ...serial, pattern: 'Q{scope}-{seq:3}' },
  };
  return createIdGen({ ledger, namespace: `drafts${opened++}`, default: false, generators } as any);
}

export const upTo = (branch: string, count: number) =>
  times(count, (i) => `${branch}-${String(i + 1).padStart(3, '0')}`);

export const billOptions = {
  as: 'string',
  scope: (bill) => bill.branch,
  series: (bill) => (bill.pattern ? { pattern: bill.pattern } : null),
  when: (bill) => bill.status === 'final' && bill.total > 0,
} as const;

export const quoteOptions = {
  as: 'string',
  scope: (bill) => bill.branch,
  when: (bill) => bill.offer !== null,
} as const;
