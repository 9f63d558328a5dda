import { createIdGen } from 'nestjs-idgen/core';
import { times } from './support.js';

let opened = 0;

/** A generator with a gapless tag `bill`, and a tag `quote` that is not. */
export function draftIds(ledger: object): Promise<any> {
  const serial = { strategy: 'serial', timeZone: 'UTC' };
  const generators = {
    key: { strategy: 'segment' },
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

/** The promises of `when`, for an ORM. `update` gives the row as its caller sees it afterwards. */
export function itKeepsDrafts({ add, load, update, transaction }) {
  let [branch, round] = ['', 0];
  beforeEach(() => void (branch = `d${++round}`));
  const final = { status: 'final' };
  const change = (row, data) => transaction((tx) => update(row, data, tx));
  const numberOf = async (row) => (await row).number ?? null;

  it('numbers an insert only if it is final, and by its series', async () => {
    const draft = await load(await add({ branch }));
    expect([draft.number ?? null, draft.quote ?? null]).toEqual([null, null]);
    expect(await numberOf(add({ branch, ...final }))).toBe(`${branch}-001`);
    expect(await numberOf(add({ branch, ...final, pattern: 'S/{scope}/{seq}' }))).toBe(`S/${branch}/2`);
  });

  it.each([
    ['number', final, ''],
    ['quote', { offer: 'yes' }, 'Q'],
  ])('gives one %s to requests that finalise a draft at once', async (name, data, prefix) => {
    for (const number of upTo(prefix + branch, 2)) {
      const draft = await add({ branch });
      const seen = await Promise.all(times(4, () => change(draft, data)));
      expect([...seen, await load(draft)].map((row) => row[name])).toEqual(times(5, () => number));
    }
  });

  it('gives one number to two updates at once in one transaction', async () => {
    const draft = await add({ branch });
    const seen = await transaction((tx) => Promise.all(times(2, () => update(draft, final, tx))));
    expect(seen.map(({ number }) => number)).toEqual(times(2, () => `${branch}-001`));
  });

  it('shows when the stored row with the changes', async () => {
    const draft = await add({ branch, total: 0, pattern: 'S/{scope}/{seq}' });
    expect(await numberOf(change(draft, final))).toBe(null);
    expect(await numberOf(change(draft, { total: 5 }))).toBe(`S/${branch}/1`);
  });

  it('never changes a number that is set', async () => {
    const draft = await add({ branch });
    await change(draft, final);
    expect(await numberOf(change(draft, { number: null, status: 'draft' }))).toBe(`${branch}-001`);
    await expect(change(draft, { number: 'other' })).rejects.toThrow(/never changes/);
    await change(draft, final);
    expect(await numberOf(load(draft))).toBe(`${branch}-001`);
  });

  it('sees a number that is newer than its snapshot', async () => {
    const draft = await add({ branch });
    let first;
    const late = transaction(async (tx) => {
      await load(draft, tx);
      await (first ??= change(draft, final));
      return update(draft, final, tx);
    });
    expect(await numberOf(late)).toBe(`${branch}-001`);
  });

  it('leaves no gap after a failure or a rollback', async () => {
    await add({ branch, note: branch });
    const draft = await add({ branch });
    await expect(change(draft, { ...final, note: branch })).rejects.toThrow(/duplicate|unique/i);
    const undone = transaction(async (tx) =>
      Promise.reject(new Error(await numberOf(update(draft, final, tx)))),
    );
    await expect(undone).rejects.toThrow(`${branch}-001`);
    expect(await numberOf(load(draft))).toBe(null);
    expect(await numberOf(change(draft, final))).toBe(`${branch}-001`);
  });
}
