import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import type { Ledger, Reservation } from '../../lib/ledger/ledger.js';

export const TEN = { floor: 0n, size: 10n };
export const READ = { floor: 0n, size: 0n };

export interface Block {
  high: bigint;
  size: bigint;
}

/** Blocks of one name must cover 1 to their total, with no overlap and no gap. */
export function expectToTile(blocks: Block[]) {
  expect(blocks.length).toBeGreaterThan(0);
  const sorted = blocks.toSorted((a, b) => Number(a.high - b.high));
  expect(sorted.map(({ high, size }) => high - size)).toEqual([
    0n,
    ...sorted.slice(0, -1).map((b) => b.high),
  ]);
}

/** What every ledger must do. */
export function ledgerContract(ledger: () => Ledger) {
  const reserve = (name: string, reservation: Reservation) => ledger().reserve(name, reservation);

  test('a new name starts at 0, and each block follows the last', async () => {
    const name = randomUUID();
    expect(await reserve(name, TEN)).toBe(10n);
    expect(await reserve(name, { floor: 0n, size: 1n })).toBe(11n);
    expect(await reserve(randomUUID(), TEN)).toBe(10n);
  });

  test('a floor raises the mark as a number, and never lowers it', async () => {
    const name = randomUUID();
    expect(await reserve(name, { floor: 8n, size: 1n })).toBe(9n);
    expect(await reserve(name, { floor: 10n, size: 1n })).toBe(11n);
    expect(await reserve(name, { floor: 9n, size: 1n })).toBe(12n);
  });

  test('size 0 reads the mark, or raises it to the floor', async () => {
    const name = randomUUID();
    expect(await reserve(name, READ)).toBe(0n);
    expect(await reserve(name, { floor: 7n, size: 0n })).toBe(7n);
    expect(await reserve(name, { floor: 3n, size: 0n })).toBe(7n);
    expect(await reserve(name, TEN)).toBe(17n);
    expect(await reserve(name, READ)).toBe(17n);
  });

  test('concurrent reservations of one name, with any floors, are steps taken in some order', async () => {
    const step = fc.record({ floor: fc.bigInt(0n, 60n), size: fc.bigInt(1n, 9n) });
    const property = fc.asyncProperty(fc.bigInt(0n, 60n), fc.array(step), async (start, steps) => {
      const name = randomUUID();
      let high = await reserve(name, { floor: start, size: 0n });
      const done = await Promise.all(
        steps.map(async (step) => ({ ...step, got: await reserve(name, step) })),
      );
      for (const { floor, size, got } of done.toSorted((a, b) => Number(a.got - b.got))) {
        expect(got).toBe((high = (high > floor ? high : floor) + size));
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 20 });
  });

  test('is exact past 2^53, 2^63 and 2^64', async () => {
    const name = randomUUID();
    expect(await reserve(name, { floor: 2n ** 53n, size: 1n })).toBe(2n ** 53n + 1n);
    expect(await reserve(name, { floor: 2n ** 63n - 1n, size: 2n })).toBe(2n ** 63n + 1n);
    expect(await reserve(name, { floor: 0n, size: 2n ** 63n })).toBe(2n ** 64n + 1n);
    expect(await reserve(randomUUID(), { floor: 2n ** 63n - 1n, size: 2n ** 64n })).toBe(3n * 2n ** 63n - 1n);
  });

  test('follows high = max(high, floor) + size for any sequence', async () => {
    const step = fc.record({ floor: fc.bigInt(0n, 2n ** 63n - 1n), size: fc.bigInt(1n, 2n ** 60n) });
    const property = fc.asyncProperty(fc.array(step, { minLength: 1, maxLength: 6 }), async (steps) => {
      const name = randomUUID();
      let high = 0n;
      for (const { floor, size } of steps) {
        high = (high > floor ? high : floor) + size;
        expect(await reserve(name, { floor, size })).toBe(high);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 20 });
  });

  test('names that differ in any byte stay apart, and are only ever text', async () => {
    const prefix = randomUUID();
    const similar = ['order', 'Order', 'ORDER', 'order ', 'order\0', 'ordér', 'orde\u0301r', '😀', '😁'];
    const special = ['', "'", '\\', '%', '?', '$1', "'); SELECT 1; --", '__proto__'];
    const long = ['a', 'b'].map((last) => last.padStart(2048 - prefix.length, 'x'));
    for (const high of [10n, 20n]) {
      for (const name of [...similar, ...special, ...long])
        expect(await reserve(prefix + name, TEN)).toBe(high);
    }
  });

  test('lists the rows in use under a prefix, in byte order, page by page', async () => {
    const prefix = `["${randomUUID()}",null,".*`;
    const names = ['', '%', 'B', 'a', 'a ', '\uffff', '😀'].map((end) => prefix + end);
    const others = [prefix.slice(0, -1), `${prefix.slice(0, -1)}z`, `x${prefix}`];
    await Promise.all([...names, ...others].map((name) => reserve(name, { floor: 2n ** 63n, size: 1n })));
    await reserve(`${prefix}only read`, READ);
    const rows = names.map((name) => ({ name, high: 2n ** 63n + 1n }));
    expect(await ledger().list(prefix, { limit: 100 })).toEqual(rows);
    expect(await ledger().list(prefix, { after: names[1], limit: 2 })).toEqual(rows.slice(2, 4));
    expect(await ledger().list(prefix, { after: names[5], limit: 2 })).toEqual(rows.slice(6));
  });

  test('concurrent reservations each get a block of their own name', async () => {
    const names = [randomUUID(), randomUUID(), randomUUID()];
    const blocks = await Promise.all(
      Array.from({ length: 300 }, async (_, i) => {
        const [name, size] = [names[i % 3], BigInt(i + 1)];
        return { name, size, high: await reserve(name, { floor: 0n, size }) };
      }),
    );
    for (const name of names) expectToTile(blocks.filter((block) => block.name === name));
  });
}
